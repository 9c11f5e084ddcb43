"""Building, running and measuring a bare-metal image in QEMU, for the Cortex-M and Cortex-A runners."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Records, Results
from pulsesmith.targets.c_build import write_harness
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.tools import run_tool

# The instruction count of the harness's long calibration function. The short one has a single instruction.
CALIBRATION_INSTRUCTIONS = 2_000_000
# The number of words in each push with which the harness measures the front end between pulses.
IDLE_BLOCK_LENGTH = 256
QEMU_OPTIONS = ("-display", "none", "-serial", "null", "-monitor", "none", "-nic", "none", "-semihosting")


class Image:
    """The classifier's object file, and the programs that are linked from it in a build directory."""

    def __init__(
        self, directory: OutputDirectory, build_directory: Path, command: Sequence[str], extra_arguments: Sequence[str]
    ) -> None:
        """Compile the classifier into "unit.o".

        Args:
            directory: The generated directory.
            build_directory: Where the compiler runs.
            command: The compiler, with its flags for compiling and linking.
            extra_arguments: Additional flags, sources or object files.

        Raises:
            PulsesmithError: The C does not build.
        """
        self._directory, self._build_directory = directory, build_directory
        self._source, self._link_command = str(directory.get_file(".c")), [*command, *extra_arguments, "unit.o"]
        extra_flags = [argument for argument in extra_arguments if argument.startswith("-")]
        self._run_build_tool([*command, *extra_flags, "-c", self._source, "-o", "unit.o"])

    def link_harness(self, template: str, libraries: Sequence[str] = (), **context: object) -> None:
        """Link "image.elf" from the classifier, `libraries` and the harness `template`, rendered with `context`.

        Raises:
            PulsesmithError: The image does not build.
        """
        context |= {"calibration_instructions": CALIBRATION_INSTRUCTIONS, "idle_block_length": IDLE_BLOCK_LENGTH}
        arguments = write_harness(self._directory, self._build_directory, template, **context)
        arguments.remove(self._source)
        self._run_build_tool([*self._link_command, *arguments, *libraries, "-e", "harness_reset", "-o", "image.elf"])

    def measure_sizes(self, size_tool: str, link_arguments: Sequence[str]) -> tuple[int, int]:
        """Link the classifier without the harness, and return its bytes of flash and of static RAM.

        `size_tool` reports the sizes, which include any library routine that the entry points in `link_arguments` call.

        Raises:
            PulsesmithError: The classifier does not link.
        """
        self._run_build_tool([*self._link_command, *link_arguments, "-o", "classifier.elf"])
        size_row = self._run_build_tool([size_tool, "classifier.elf"]).splitlines()[1]
        text_bytes, data_bytes, bss_bytes = map(int, size_row.split()[:3])
        return text_bytes + data_bytes, data_bytes + bss_bytes

    def measure_stream_sizes(self, size_tool: str) -> tuple[int, int]:
        """Return the bytes of flash and of static RAM of a program with one stream, as `size_tool` reports them.

        Raises:
            PulsesmithError: The program does not link.
        """
        source = render_template("harness/stream_size.c.j2", {"name": self._directory.manifest.name})
        (self._build_directory / "stream_size.c").write_text(source)
        include_flags = ["-iquote", str(Path(self._source).parent)]
        return self.measure_sizes(size_tool, [*include_flags, "-w", "stream_size.c", "-e", "count_stream_events"])

    def _run_build_tool(self, command: Sequence[str]) -> str:
        return run_tool(command, self._build_directory, f"{self._directory.path} does not build")


def write_records(records: Records, build_directory: Path) -> None:
    """Write `records`, little-endian, to the harness's input file in `build_directory`."""
    records.astype(records.dtype.newbyteorder("<"), copy=False).tofile(build_directory / "records")


def read_results(model: Model, record_count: int, build_directory: Path) -> Results:
    """Return the results of `model` that the harness wrote in `build_directory`.

    Raises:
        PulsesmithError: The number of results differs from `record_count`.
    """
    results = np.fromfile(build_directory / "results", dtype=model.result_type)
    if len(results) != record_count:
        raise PulsesmithError(f"the firmware returned {len(results)} results for {record_count} records in QEMU")
    return results


def convert_to_instructions(ticks: int, short_ticks: int, long_ticks: int) -> int:
    """Return the instruction count of a call that took `ticks` of the timer.

    `short_ticks` and `long_ticks` are the durations of the two calibration functions. With `-icount`, QEMU advances
    the timer by a fixed step for each instruction.
    """
    return 1 + round((ticks - short_ticks) * (CALIBRATION_INSTRUCTIONS - 1) / (long_ticks - short_ticks))
