"""The 32-bit RISC-V target and its kernel."""

from functools import partial

from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.targets.c_build import CTarget, render_c_files
from pulsesmith.targets.mcu.qemu import Architecture, Board, QemuRunner

RV32_KERNEL = Kernel(
    template="c/kernels/rv32.c.j2",
    condition="defined(__GNUC__) && defined(__riscv_mul) && !defined(__riscv_32e) && (__riscv_xlen == 32)",
    description="a kernel that is tuned for RV32IM",
    is_scalar=True,
)

RV32IMC_BOARD = Board(
    "rv32imc",
    "virt",
    code=0x8000_0000,
    ram=0x8040_0000,
    vector_table_address=0x8000_0000,
    qemu_options=("-bios", "none"),
    icount_shift=0,
    architecture=Architecture(
        compiler="riscv64-unknown-elf-gcc",
        size_tool="riscv64-unknown-elf-size",
        emulator="qemu-system-riscv32",
        packages=(
            "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
            "binutils-riscv64-unknown-elf",
            "qemu-system-misc",
        ),
        core_flags=("-march={core}", "-mabi=ilp32", "--specs=picolibc.specs"),
        harness_template="harness/riscv.c.j2",
    ),
)

RV32IMC = CTarget(
    name=RV32IMC_BOARD.core,
    description="32-bit RISC-V",
    run_environment="in the QEMU emulator",
    render_files=render_c_files,
    compile_command=RV32IMC_BOARD.compile_command,
    build=partial(QemuRunner, RV32IMC_BOARD),
    kernel=RV32_KERNEL,
)
