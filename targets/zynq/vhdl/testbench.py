"""Simulation of a core under a stimulus: its VHDL in GHDL, or its Verilog in Icarus."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl import core
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Records, Results
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.target import Comparison
from pulsesmith.targets.tools import require_tool, run_tool
from pulsesmith.targets.zynq.interface import list_registers
from pulsesmith.targets.zynq.vhdl import fir_stimulus, front_end_stimulus
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import BEAT_DTYPE, Stimulus, build_stress_record_stimuli

# A bench has its own timeout for a core that does not respond. This one is only for a simulator that hangs.
_SIMULATION_TIMEOUT_SECONDS = 24 * 3600
_BASE_TIMEOUT_CLOCKS = 100_000


class Responses(NamedTuple):
    """The output of a core for one stimulus."""

    beats: Results
    clocks: NDArray[np.int64]
    """For each beat, the clocks from the transfer of the first sample to the transfer of the beat."""
    words: NDArray[np.int64]


@dataclass(frozen=True)
class Simulation:
    """A compiled test bench. `path_options` are the simulator's options for the script and for the log."""

    simulator: str
    command: Sequence[str]
    path_options: tuple[str, str]
    build_directory: Path

    def run_stimulus(self, stimulus: Stimulus) -> Responses:
        """Simulate `stimulus` and return the responses. This is thread-safe.

        Raises:
            PulsesmithError: The simulation failed, or an output has undefined bits.
        """
        with tempfile.TemporaryDirectory(dir=self.build_directory) as run_directory:
            script, log = Path(run_directory, "script"), Path(run_directory, "log")
            script.write_text("\n".join(stimulus.commands) + "\n")
            files = (
                option + str(file.relative_to(self.build_directory))
                for option, file in zip(self.path_options, (script, log), strict=True)
            )
            self.run_simulator(*files)
            lines = [line.split() for line in log.read_text().splitlines()]
        results = [line for line in lines if line[1] != "R"]
        try:
            data = b"".join(bytes.fromhex(word)[::-1] + bytes([int(last)]) for _, word, last in results)
            words = [int(line[2], 16) for line in lines if line[1] == "R"]
        except ValueError as error:
            raise PulsesmithError(
                f"the core failed in {self.simulator}: m_axis_tdata or s_axi_rdata has undefined bits ({error})"
            ) from error
        return Responses(np.frombuffer(data, BEAT_DTYPE), np.array([int(line[0]) for line in results]), np.array(words))

    def run_simulator(self, *options: str) -> str:
        """Run the simulator with `options` and return its output, or raise `PulsesmithError` if it fails."""
        return run_tool(
            [*self.command, *options],
            self.build_directory,
            f"the core failed in {self.simulator}",
            _SIMULATION_TIMEOUT_SECONDS,
        )


def build_template_context(model: Model, name: str, architecture: Architecture) -> dict[str, object]:
    """Return the context for the templates of the core `architecture` of `model`, with the prefix `name`."""
    registers = list_registers(model, architecture.spacing, architecture.loadable)
    return core.build_template_context(model, name, registers, architecture.samples_per_clock) | {
        "interval": architecture.interval,
        "spacing": architecture.spacing,
        "is_loadable": architecture.loadable,
        "architecture": architecture,
        "timeout_clocks": _BASE_TIMEOUT_CLOCKS + architecture.interval + architecture.latency,
    }


def build_in_ghdl(
    directory: OutputDirectory, architecture: Architecture, build_directory: Path, is_generated_bench: bool = False
) -> Simulation:
    """Compile the VHDL core in `directory` with a test bench.

    Args:
        directory: The generated directory.
        architecture: The description of its core.
        build_directory: A new directory for GHDL's files.
        is_generated_bench: Use the bench in `directory` instead of a newly rendered one.

    Raises:
        PulsesmithError: GHDL is not installed, or the sources do not compile.
    """
    require_tool("ghdl", "ghdl")
    build_directory.mkdir()
    name, error_message = directory.manifest.name, f"{directory.path} does not build"
    bench = directory.get_file("_bench.vhd") if is_generated_bench else build_directory / "bench.vhd"
    if not is_generated_bench:
        bench.write_text(
            render_template("vhdl/testbench/bench.vhd.j2", build_template_context(directory.model, name, architecture))
        )
    run_tool(
        ["ghdl", "-a", "--std=08", *list_source_files(directory, architecture), bench], build_directory, error_message
    )
    run_tool(["ghdl", "-e", "--std=08", f"{name}_bench"], build_directory, error_message)
    command = ["ghdl", "-r", "--std=08", f"{name}_bench", *([] if is_generated_bench else ["-gEXPECTED=-"])]
    return Simulation("GHDL", [*command, "--ieee-asserts=disable"], ("-gSCRIPT=", "-gLOG="), build_directory)


def build_in_icarus(
    directory: OutputDirectory, architecture: Architecture, build_directory: Path, files: Sequence[Path]
) -> Simulation:
    """Compile a Verilog core with a test bench.

    Args:
        directory: The generated directory.
        architecture: The description of its core.
        build_directory: The directory for Icarus's files.
        files: The Verilog sources, which define the module `psd_core`.

    Raises:
        PulsesmithError: Icarus is not installed, or the sources do not compile.
    """
    require_tool("iverilog", "iverilog")
    build_directory.mkdir(exist_ok=True)
    (build_directory / "bench.sv").write_text(
        render_template(
            "harness/bench.sv.j2", build_template_context(directory.model, directory.manifest.name, architecture)
        )
    )
    run_tool(["iverilog", "-g2012", "-s", "bench", "bench.sv", *files], build_directory, f"{files[0]} does not build")
    return Simulation("Icarus", ["vvp", "-n", "a.out"], ("+script=", "+log="), build_directory)


def list_source_files(directory: OutputDirectory, architecture: Architecture) -> list[Path]:
    """Return the paths in `directory` of the VHDL files of `architecture`, in compile order."""
    return [directory.get_file(f"_{unit}.vhd") for unit in architecture.units]


def build_nominal_streams(
    model: Model, architecture: Architecture, records: Records, sample_count: int
) -> list[Stimulus]:
    """Return an undisturbed stream of about `sample_count` samples from `records`, as a list of one stimulus.

    The list is empty if the core `architecture` of `model` has no stream mode.
    """
    if model.fir:
        return [
            fir_stimulus.build_nominal_stimulus(
                model, architecture, model.fir, fir_stimulus.build_stream(model, records, sample_count)
            )
        ]
    return (
        [front_end_stimulus.build_nominal_stimulus(model, architecture, model.front_end, records, sample_count)]
        if model.front_end
        else []
    )


def build_stress_streams(
    model: Model, architecture: Architecture, records: Records, sample_count: int
) -> list[Stimulus]:
    """Return streams of about `sample_count` samples each, with resets, gaps, stalls and modified registers.

    Only the FIR's streams use `records`. The list is empty if the core `architecture` of `model` has no stream mode.
    """
    if model.fir:
        return fir_stimulus.build_stress_stimuli(
            model, architecture, model.fir, fir_stimulus.build_stream(model, records, sample_count)
        )
    return (
        front_end_stimulus.build_stress_stimuli(model, architecture, model.front_end, sample_count)
        if model.front_end
        else []
    )


def build_stress_records(
    model: Model, architecture: Architecture, records: Records, clock_count: int
) -> list[Stimulus]:
    """Return stimuli with resets, gaps, stalls and modified registers, for the core `architecture` of `model`.

    They use as many of `records` as take about `clock_count` clocks.
    """
    record_count = max(clock_count // max(architecture.spacing, model.input.record_length), 2)
    return build_stress_record_stimuli(model, architecture, records[:: -(-len(records) // record_count)])


def compare_responses(
    description: str, responses: Sequence[Responses], stimuli: Sequence[Stimulus], field: str = "beats"
) -> Comparison:
    """Return a comparison, named `description`, of the `field` (beats or words) of `responses` and of `stimuli`."""
    actual, expected = (np.concatenate([getattr(item, field) for item in items]) for items in (responses, stimuli))
    return Comparison(description, actual, expected)
