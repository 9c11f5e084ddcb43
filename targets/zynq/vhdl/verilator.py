"""Simulation of a core's Verilog in Verilator, which is some 50 times as fast as GHDL but takes seconds to build."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import Model, Records
from pulsesmith.targets.artifact_cache import load_or_build_artifact
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.tools import get_tool_version, require_tool, run_tool
from pulsesmith.targets.zynq.interface import RECORD_MODE
from pulsesmith.targets.zynq.vhdl import testbench, verilog
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from pulsesmith.targets.zynq.vhdl.testbench import Responses, Simulation

# Verilator's generated Makefile calls the other two. Each is also the name of its Debian package.
_PROGRAMS = ("verilator", "make", "g++")
_BUILD_TIMEOUT_SECONDS = 3600
_SAMPLE_BITS = 16


def is_installed() -> bool:
    """Return whether Verilator and the programs that it needs are on the PATH."""
    return all(map(shutil.which, _PROGRAMS))


def build_program(sources: Mapping[str, str], top: str, build_directory: Path, options: Sequence[str] = ()) -> Path:
    """Compile a design with its bench, or load that program from the cache, and return its path.

    Args:
        sources: The text of each Verilog and C++ file, by its name.
        top: The name of the top module, which C++ sees as the class `Vcore` of `Vcore.h`.
        build_directory: Receives the program and the intermediate files.
        options: More options for Verilator, such as `--binary` for a bench in SystemVerilog.

    Raises:
        PulsesmithError: A tool is missing, or the sources do not compile.
    """
    for program in _PROGRAMS:
        require_tool(program, program)
    build_directory.mkdir(exist_ok=True)
    arguments = f"--cc --exe --build -O3 -Wno-fatal -Wno-lint -Wno-style --prefix Vcore --top-module {top}".split()
    # Only the code that runs in every clock is worth the compiler's time.
    arguments += ["-MAKEFLAGS", "OPT_FAST=-O1 OPT_SLOW=-O0 OPT_GLOBAL=-O0", *options, *sources]

    def compile_sources() -> bytes:
        for file_name, text in sources.items():
            (build_directory / file_name).write_text(text)
        run_tool(
            ["verilator", "-j", str(os.process_cpu_count() or 1), *arguments],
            build_directory,
            f"{top} does not build in Verilator",
            _BUILD_TIMEOUT_SECONDS,
        )
        return (build_directory / "obj_dir" / "Vcore").read_bytes()

    versions = [get_tool_version([program], build_directory) for program in ("verilator", "g++")]
    machine = run_tool(["g++", "-dumpmachine"], build_directory, "g++ does not run")
    program_path = build_directory / "bench"
    program_path.write_bytes(
        load_or_build_artifact((versions, machine, arguments, [*sources.values()]), compile_sources)
    )
    program_path.chmod(0o700)
    return program_path


def build_in_verilator(directory: OutputDirectory, architecture: Architecture, build_directory: Path) -> Simulation:
    """Convert the VHDL core in `directory` to Verilog, and compile it with a bench that runs the VHDL bench's scripts.

    Args:
        directory: The generated directory.
        architecture: The description of its core.
        build_directory: The directory for Verilator's files.

    Raises:
        PulsesmithError: A tool is missing, or the sources do not compile.
    """
    name = directory.manifest.name
    design = verilog.convert_core(testbench.list_source_files(directory, architecture), name, build_directory)
    context: dict[str, Any] = testbench.build_template_context(directory.model, name, architecture)
    [data_bits] = (port.bits for port in context["ports"] if port.name == "s_axis_tdata")
    bench = render_template("harness/verilator_bench.cpp.j2", context | {"lane_count": data_bits // _SAMPLE_BITS})
    program_path = build_program({"core.v": design, "bench.cpp": bench}, f"{name}_core", build_directory)
    return Simulation("Verilator", [str(program_path)], ("", ""), build_directory)


@dataclass
class _BinaryStimulus(Stimulus):
    """A stimulus whose samples are not in its script."""

    sample_chunks: list[NDArray[Any]] = field(default_factory=list)

    @override
    def send_samples(self, samples: NDArray[Any], has_last: bool = False) -> None:
        self.commands.append(f"B {has_last:d} {len(samples)}")
        self.sample_chunks.append(samples)


def run_records(
    simulation: Simulation, model: Model, architecture: Architecture, records: Records
) -> tuple[Responses, Stimulus]:
    """Send `records` in record mode, with gaps and stalls, to a `simulation` from `build_in_verilator`.

    This is thread-safe, and faster than a stimulus whose script contains the samples.

    Returns:
        The responses of the core `architecture` of `model`, and the stimulus with the expected ones.

    Raises:
        PulsesmithError: The simulation failed.
    """
    stimulus = _BinaryStimulus(model, architecture)
    with tempfile.NamedTemporaryFile(dir=simulation.build_directory, delete_on_close=False) as sample_file:
        stimulus.commands.append(f"F {Path(sample_file.name).name}")
        stimulus.write_registers(mode=RECORD_MODE)
        stimulus.set_stall_rates(gap_percent=2, stall_percent=50)
        stimulus.finish_records(records)
        sample_file.write(np.concatenate(stimulus.sample_chunks).astype("<u2").tobytes())
        sample_file.close()
        return simulation.run_stimulus(stimulus), stimulus
