"""The Cortex-A targets, the Zynq's processors: cross-compiled, and measured in QEMU on bare metal."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.model import Model, Records
from pulsesmith.targets.c_build import CTarget, build_batch_comparison, compute_run_timeout, render_c_files
from pulsesmith.targets.emulation import (
    IDLE_BLOCK_LENGTH,
    QEMU_OPTIONS,
    Image,
    convert_to_instructions,
    read_results,
    write_records,
)
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.stream_verification import StreamTestCase
from pulsesmith.targets.target import Cost, RunResult
from pulsesmith.targets.tools import get_tool_version, require_tool, run_tool

_BATCH_SIZE = 64
# These override a distribution's defaults, so that the image has neither the C library nor its start-up code.
_BARE_METAL_FLAGS = "-static -nostdlib -fno-stack-protector -fno-asynchronous-unwind-tables -Wl,--build-id=none"
_GC_SECTIONS_FLAGS = "-ffunction-sections -fdata-sections -Wl,--gc-sections"


@dataclass(frozen=True)
class Processor:
    """A core, its compiler, and a QEMU machine that has it."""

    core: str
    triple: str
    flags: tuple[str, ...]
    emulator: str
    machine: str
    ram_address: int

    @property
    def compile_command(self) -> tuple[str, ...]:
        """The compiler for Linux, with all flags that the generated C needs. A bare-metal compiler takes the same."""
        return f"{self.triple}-gcc", f"-mcpu={self.core}", *self.flags, "-O2"


A9 = Processor(
    "cortex-a9",
    "arm-linux-gnueabihf",
    ("-mfpu=neon", "-mfloat-abi=hard", "-mthumb"),
    "qemu-system-arm",
    "xilinx-zynq-a9",
    ram_address=0x0010_0000,
)
A53 = Processor("cortex-a53", "aarch64-linux-gnu", (), "qemu-system-aarch64", "virt", ram_address=0x4020_0000)


class CortexARunner:
    """An image of the classifier and the harness, for a Cortex-A core."""

    def __init__(
        self,
        processor: Processor,
        directory: OutputDirectory,
        build_directory: Path,
        extra_arguments: Sequence[str] = (),
    ) -> None:
        """Build the image.

        Args:
            processor: The core and the QEMU machine.
            directory: The generated directory.
            build_directory: Where the image is built and run.
            extra_arguments: Additional flags, sources or object files for the compiler.

        Raises:
            PulsesmithError: A tool is missing, or the C does not build.
        """
        compiler, name = processor.compile_command[0], directory.manifest.name
        require_tool(compiler, f"gcc-{processor.triple}")
        require_tool(processor.emulator, "qemu-system-arm")
        self._model, self._build_directory = directory.model, build_directory
        link_flags = f"{_BARE_METAL_FLAGS} {_GC_SECTIONS_FLAGS} -Wl,-Ttext-segment={processor.ram_address:#x}".split()
        image = Image(directory, build_directory, [*processor.compile_command, *link_flags], extra_arguments)
        image.link_harness("harness/cortex_a.c.j2", ["-lgcc"], batch_size=_BATCH_SIZE)
        entry_points = ["-e", f"{name}_classify_batch", "-u", f"{name}_classify"]
        self._flash_bytes, self._static_bytes = image.measure_sizes(
            f"{processor.triple}-size", ["-lgcc", *entry_points, "-Wl,--unresolved-symbols=ignore-all"]
        )

        self.command = [processor.emulator, "-M", processor.machine, "-cpu", processor.core, "-m", "512M"]
        self.command += [*QEMU_OPTIONS, "-icount", "shift=7", "-kernel", "image.elf"]
        qemu_version, compiler_version = (
            get_tool_version([tool], build_directory) for tool in (processor.emulator, compiler)
        )
        self.ran_on = (
            f"{qemu_version.partition(' (')[0]}, {processor.machine} ({processor.core}) on bare metal, "
            f"built by {compiler_version} at -O2"
        )

    def expect_model(self, model: Model) -> None:
        """Take the expected streams and batches of later runs from `model`, whose parameters the harness loads."""
        self._model = model

    def __call__(self, records: Records) -> RunResult:
        """Return the firmware's output and cost for `records`. Raise `PulsesmithError` if it crashes or hangs."""
        model, build_directory = self._model, self._build_directory
        write_records(records, build_directory)
        stream_test = StreamTestCase(model, records, build_directory)
        timeout_s = compute_run_timeout(model, 2 * len(records))
        run_tool(self.command, build_directory, "the firmware failed in QEMU", timeout_s)
        results = read_results(model, len(records), build_directory)
        summary = struct.unpack("<7Q", (build_directory / "summary").read_bytes())
        short_ticks, long_ticks, *call_ticks, stack_bytes, selftest_failure_count = summary
        # A call that the harness did not time has 0 ticks.
        single_instructions, batch_instructions, idle_instructions = (
            ticks and convert_to_instructions(ticks, short_ticks, long_ticks) for ticks in call_ticks
        )
        cost = Cost(
            instructions=single_instructions,
            flash_bytes=self._flash_bytes,
            ram_bytes=stack_bytes + self._static_bytes,
            idle_instructions=round(idle_instructions / IDLE_BLOCK_LENGTH, 2) or None,
            batch_instructions=math.ceil(batch_instructions / _BATCH_SIZE) or None,
        )
        batch_comparison = build_batch_comparison(model, records, results, build_directory)
        return RunResult(results, selftest_failure_count, cost, [batch_comparison, *stream_test.build_comparisons()])


_BASE_CONDITION = "defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)"
_KERNELS = {
    # The Cortex-A9 also has the packed instructions of the Cortex-M4, whose FFT is written for Thumb-2.
    A9: Kernel(
        template="c/kernels/neon.c.j2",
        # Unoptimized position-independent code has too few free registers for the packed kernel.
        condition=f"{_BASE_CONDITION} && defined(__ARM_FEATURE_SIMD32) && "
        "(defined(__ARM_NEON) || (defined(__thumb2__) && defined(__OPTIMIZE__)))",
        description="NEON vectors and packed 16-bit DSP instructions",
        has_packed_instructions=True,
        vector_macro="__ARM_NEON",
        has_planar_fft=True,
    ),
    A53: Kernel(
        template="c/kernels/neon.c.j2",
        condition=f"{_BASE_CONDITION} && defined(__ARM_NEON)",
        description="NEON vectors",
        vector_macro="__ARM_NEON",
        has_planar_fft=True,
    ),
}

CORTEX_A = tuple(
    CTarget(
        name=processor.core,
        description=f"Arm {processor.core.title()}",
        run_environment="in the QEMU emulator",
        render_files=render_c_files,
        compile_command=processor.compile_command,
        build=partial(CortexARunner, processor),
        kernel=kernel,
        simd_families=("neon",),
    )
    for processor, kernel in _KERNELS.items()
)
