MEMORY { SRAM : ORIGIN = 0x20000000, LENGTH = 240K }
ENTRY(run_chunks)
SECTIONS { .all : { KEEP(*(.entry)) *(.text* .rodata* .data* .bss*) } > SRAM }
