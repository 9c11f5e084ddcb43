"""The runner of the Cortex-M and RISC-V targets, which cross-compiles a generated directory and measures it in QEMU."""

import shutil
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import Model, Records
from pulsesmith.targets.c_build import compute_run_timeout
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

# The tick count that the harness reports for a call during which its 24-bit timer wrapped.
_TIMER_OVERFLOW = 2**32 - 1


class _Summary(NamedTuple):
    """The harness's file "summary"."""

    short_ticks: int
    long_ticks: int
    max_ticks: int
    stack_bytes: int
    selftest_failure_count: int
    idle_ticks: int
    stream_stack_bytes: int


@dataclass(frozen=True)
class Architecture:
    """The cross-compiler, the emulator and the harness of an instruction set family."""

    compiler: str
    size_tool: str
    emulator: str
    packages: tuple[str, str, str]
    """The Debian packages of the three tools."""
    core_flags: tuple[str, ...]
    """The compiler flags, in which `{core}` stands for the core's name."""
    harness_template: str

    @property
    def packages_by_tool(self) -> dict[str, str]:
        """The Debian packages that provide each tool."""
        return dict(zip((self.compiler, self.size_tool, self.emulator), self.packages, strict=True))


ARM = Architecture(
    compiler="arm-none-eabi-gcc",
    size_tool="arm-none-eabi-size",
    emulator="qemu-system-arm",
    packages=("gcc-arm-none-eabi libnewlib-arm-none-eabi", "binutils-arm-none-eabi", "qemu-system-arm"),
    core_flags=("-mcpu={core}", "-mthumb"),
    harness_template="harness/cortex_m.c.j2",
)


def has_cortex_m_tools() -> bool:
    """Return whether the tools that build and run Cortex-M firmware are installed."""
    return all(map(shutil.which, ARM.packages_by_tool))


@dataclass(frozen=True)
class Board:
    """A core, and a QEMU machine that has it, with 4 MB of memory at each of the addresses `code` and `ram`."""

    core: str
    machine: str
    code: int
    ram: int
    vector_table_address: int = 0
    flags: tuple[str, ...] = ()
    """The compiler flags in addition to the core's name."""
    qemu_options: tuple[str, ...] = ()
    """The QEMU options in addition to the machine's name."""
    modification_note: str = ""
    """How `qemu_options` make the machine differ from the real board."""
    icount_shift: int = 7
    """An instruction lasts `2**icount_shift` ns, which must be at least three ticks if a timer counts them."""
    architecture: Architecture = ARM

    @property
    def compile_command(self) -> tuple[str, ...]:
        """The compiler, with all flags that the generated C needs."""
        core_flags = (flag.format(core=self.core) for flag in self.architecture.core_flags)
        return self.architecture.compiler, *core_flags, *self.flags, "-O2"


class QemuRunner:
    """An image of the classifier and the harness, for a microcontroller core."""

    def __init__(
        self, board: Board, directory: OutputDirectory, build_directory: Path, extra_arguments: Sequence[str] = ()
    ) -> None:
        """Build the image.

        Args:
            board: The core and the QEMU machine.
            directory: The generated directory.
            build_directory: Where the image is built and run.
            extra_arguments: Additional flags, sources or object files for the compiler.

        Raises:
            PulsesmithError: A tool is missing, or the C does not build.
        """
        architecture = board.architecture
        for program, package in architecture.packages_by_tool.items():
            require_tool(program, package)
        self._model, self._build_directory = directory.model, build_directory
        (build_directory / "image.ld").write_text(render_template("harness/microcontroller.ld.j2", {"board": board}))
        link_flags = ["-nostartfiles", "-T", "image.ld", "-ffunction-sections", "-Wl,--gc-sections"]
        image = Image(directory, build_directory, [*board.compile_command, *link_flags], extra_arguments)
        image.link_harness(architecture.harness_template)
        entry_point = f"{directory.manifest.name}_classify"
        self._flash_bytes, self._static_bytes = image.measure_sizes(architecture.size_tool, ["-e", entry_point])
        self._stream_sizes = self._model.stream_front_end and image.measure_stream_sizes(architecture.size_tool)

        self.command = [architecture.emulator, "-M", board.machine, *board.qemu_options, *QEMU_OPTIONS]
        self.command += ["-kernel", "image.elf", "-icount", f"shift={board.icount_shift}"]
        qemu_version, compiler_version = (
            get_tool_version([tool], build_directory) for tool in (architecture.emulator, architecture.compiler)
        )
        machine = f"{board.machine} ({board.core}){board.modification_note}"
        self.ran_on = f"{qemu_version.partition(' (')[0]}, {machine}, built by {compiler_version} at -O2"

    def expect_model(self, model: Model) -> None:
        """Take the expected streams and batches of later runs from `model`, whose parameters the harness loads."""
        self._model = model

    def __call__(self, records: Records) -> RunResult:
        """Return the firmware's output and cost for `records`. Raise `PulsesmithError` if it crashes or hangs."""
        model, build_directory = self._model, self._build_directory
        write_records(records, build_directory)
        stream_test = StreamTestCase(model, records, build_directory)
        # A call of millions of instructions overflows the timer. The second command has tens of instructions per tick.
        for command in (self.command, [*self.command[:-1], "shift=0"]):
            run_tool(command, build_directory, "the firmware failed in QEMU", compute_run_timeout(model, len(records)))
            summary = _Summary(*struct.unpack("<7I", (build_directory / "summary").read_bytes()))
            if summary.max_ticks != _TIMER_OVERFLOW:
                break
        results = read_results(model, len(records), build_directory)
        max_instructions, idle_instructions = (
            convert_to_instructions(ticks, summary.short_ticks, summary.long_ticks)
            for ticks in (summary.max_ticks, summary.idle_ticks)
        )
        cost = Cost(
            instructions=None if summary.max_ticks == _TIMER_OVERFLOW else max_instructions,
            flash_bytes=self._flash_bytes,
            ram_bytes=summary.stack_bytes + self._static_bytes,
            stream_flash_bytes=self._stream_sizes[0] if self._stream_sizes else None,
            stream_ram_bytes=self._stream_sizes[1] + summary.stream_stack_bytes if self._stream_sizes else None,
            idle_instructions=round(idle_instructions / IDLE_BLOCK_LENGTH, 2) if summary.idle_ticks else None,
        )
        return RunResult(results, summary.selftest_failure_count, cost, stream_test.build_comparisons())
