"""The Arm Cortex-M targets and their kernels."""

from functools import partial

from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.targets.c_build import CTarget, render_c_files
from pulsesmith.targets.mcu.qemu import Board, QemuRunner

ARMV7EM_KERNEL = Kernel(
    template="c/kernels/armv7em.c.j2",
    condition="defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN)",
    description="packed 16-bit DSP instructions",
    has_packed_instructions=True,
)
_HELIUM_KERNEL = Kernel(
    template="c/kernels/helium.c.j2",
    condition=ARMV7EM_KERNEL.condition,
    description="Helium vectors (which need -mfloat-abi=hard or softfp), or else packed 16-bit DSP instructions",
    has_packed_instructions=True,
    vector_macro="__ARM_FEATURE_MVE",
    has_vector_dot_product=True,
    has_vector_gather=True,
    has_complex_vectors=True,
)
ARMV6M_KERNEL = Kernel(
    template="c/kernels/armv6m.c.j2",
    condition="defined(__GNUC__) && defined(__thumb__) && !defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)",
    description="Thumb-1 assembly for eight registers and a 32-bit multiplier",
    has_few_registers=True,
    is_scalar=True,
)
ARMV7M_KERNEL = Kernel(
    template="c/kernels/armv7m.c.j2",
    condition="defined(__GNUC__) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)",
    description="32-bit Thumb-2 instructions",
    is_scalar=True,
)
_KERNELS_BY_CORE = {"cortex-m0": ARMV6M_KERNEL, "cortex-m3": ARMV7M_KERNEL, "cortex-m55": _HELIUM_KERNEL}

BOARDS = (
    Board("cortex-m3", "mps2-an385", code=0, ram=0x2000_0000),
    Board("cortex-m4", "mps2-an386", code=0, ram=0x2000_0000),
    Board("cortex-m7", "mps2-an500", code=0, ram=0x2000_0000),
    Board("cortex-m33", "mps2-an505", code=0x1000_0000, ram=0x3800_0000, vector_table_address=0x1000_0000),
    # The Cortex-M0+ has the same instruction set.
    Board(
        "cortex-m0",
        "microbit",
        code=0,
        ram=0x2000_0000,
        qemu_options=("-global", "nrf51-soc.flash-size=0x400000", "-global", "nrf51-soc.sram-size=0x400000"),
        modification_note=" with its flash and RAM enlarged to 4 MB each",
        icount_shift=8,
    ),
    # The compiler enables Helium only with a float ABI that may use the vector registers.
    Board("cortex-m55", "mps3-an547", code=0x6000_0000, ram=0x2100_0000, flags=("-mfloat-abi=hard",)),
)

CORTEX_M = tuple(
    CTarget(
        name=board.core,
        description=f"Arm {board.core.title()}",
        run_environment="in the QEMU emulator",
        render_files=render_c_files,
        compile_command=board.compile_command,
        build=partial(QemuRunner, board),
        kernel=_KERNELS_BY_CORE.get(board.core, ARMV7EM_KERNEL),
    )
    for board in BOARDS
)
