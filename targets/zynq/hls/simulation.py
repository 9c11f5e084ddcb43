"""C simulation of a generated HLS core."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pulsesmith.codegen.c import pipeline
from pulsesmith.codegen.hls.design import Design
from pulsesmith.codegen.hls4ml.network import build_project_names
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.model import EVENT, RESULT, Records
from pulsesmith.model.batches import iter_batches
from pulsesmith.model.results import select_fields
from pulsesmith.targets.c_build import compute_run_timeout
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.target import Comparison, RunResult
from pulsesmith.targets.tools import get_tool_version, require_tool, run_tool

_BEAT_DTYPE = np.dtype([*EVENT.descr, ("tkeep", "<u2"), ("tlast", "u1")])
_FRAMING_FIELDS = ["height", "time", "tkeep", "tlast"]
_TABLE_DEFINITION = re.compile(r"^(\w+) (\w+)\[(\d+)\] =", re.MULTILINE)
# The run time of C simulation relative to that of the C target in an emulator.
_TIMEOUT_FACTOR = 4


class Simulation:
    """The core, its test bench and a harness, built by `$CXX`.

    Args:
        directory: The generated files.
        build_directory: The directory for the executable and its input and output files.
        network: The harness's template variables for an hls4ml project, if the core has one.

    Raises:
        PulsesmithError: The compiler, its headers or a source file is missing, or the build fails.
    """

    def __init__(
        self, directory: OutputDirectory, build_directory: Path, network: Mapping[str, object] | None = None
    ) -> None:
        self._model, self._build_directory = directory.model, build_directory
        compiler = shlex.split(os.environ.get("CXX", "")) or ["g++"]
        require_tool(compiler[0], "g++")
        project_directory = directory.path / str(network["directory"]) if network else None
        include_directory, header_description = find_ap_headers(project_directory)
        for suffix in ("_core.h", "_core.cpp", "_bench.cpp"):
            directory.get_file(suffix)
        context = pipeline.build_interface_context(directory.model, directory.manifest.name, adjustable=False)
        harness = render_template("harness/hls.cpp.j2", context | {"network": network})
        (build_directory / "pulsesmith-harness.cpp").write_text(harness)
        (build_directory / "ap_axi_sdata.h").write_text(render_axi_header_stub())
        # The stub is last in the search path, so AMD's header takes precedence where it exists.
        include_flags = ["-iquote", str(directory.path), "-isystem", str(include_directory), "-idirafter", "."]
        command = [*compiler, "-std=c++14", "-O1", "-w", *include_flags, "pulsesmith-harness.cpp", "-o", "core"]
        run_tool(command, build_directory, f"{directory.path} does not build")
        compiler_version = get_tool_version(compiler, build_directory)
        self.ran_on = f"C simulation, not synthesis: built by {compiler_version} with {header_description}"
        # The manifest does not record the reuse factor, so the timeout is that of the slowest possible core.
        self._interval = Design(directory.model, 1).interval
        self._timeout_cycles = Design(directory.model, 2**31).max_latency_cycles

    def __call__(self, records: Records) -> RunResult:
        """Simulate `records` and return the results. Raise `PulsesmithError` if the simulation fails."""
        expected_beats = np.zeros(len(records), dtype=_BEAT_DTYPE)
        expected_beats["tkeep"], expected_beats["tlast"] = 0xFFFF, np.random.default_rng(0).random(len(records)) < 0.3
        np.column_stack([records, expected_beats["tlast"]]).astype("<u2").tofile(self._build_directory / "records")
        command = [str(self._build_directory / "core"), str(self._interval), str(self._timeout_cycles)]
        timeout = _TIMEOUT_FACTOR * compute_run_timeout(self._model, len(records))
        run_tool(command, self._build_directory, f"the C simulation of {len(records):,} records failed", timeout)
        beats = np.fromfile(self._build_directory / "beats", dtype=_BEAT_DTYPE)
        model_hash, failure_count = np.fromfile(self._build_directory / "summary", dtype="<u8").tolist()
        comparisons = [
            Comparison("beats' TLAST, TKEEP and padding", beats[_FRAMING_FIELDS], expected_beats[_FRAMING_FIELDS]),
            Comparison("readings of the hash", np.array([f"{model_hash:016x}"]), np.array([self._model.hash])),
        ]
        return RunResult(select_fields(beats, RESULT), failure_count, extra_comparisons=comparisons)


class NetworkSimulation(Simulation):
    """The simulation of a core with an hls4ml network. It also compares the network's logits."""

    def __init__(self, directory: OutputDirectory, build_directory: Path) -> None:
        project_names = build_project_names(directory.manifest.name)
        weight_directory = directory.path / project_names["directory"] / "firmware" / "weights"
        weight_headers = [
            _TABLE_DEFINITION.sub(r"HARNESS_TABLE(\1, \2, \3) =", path.read_text(errors="replace"))
            for path in sorted(weight_directory.glob("[wb][0-9]*.h"))
        ]
        super().__init__(directory, build_directory, {**project_names, "weight_headers": weight_headers})

    def __call__(self, records: Records) -> RunResult:
        """Simulate `records` and return the results, with a comparison of the logits."""
        run_result, model = super().__call__(records), self._model
        pulse_batches = (model.conditioning(records[batch]) for batch in iter_batches(len(records), model.width))
        expected_logits = np.concatenate([model.compute_activations(pulses)[-1] for pulses in pulse_batches])
        logits = np.fromfile(self._build_directory / "logits").reshape(-1, expected_logits.shape[1])
        return replace(
            run_result,
            extra_comparisons=[*run_result.extra_comparisons, Comparison("sets of logits", logits, expected_logits)],
        )


def find_ap_headers(project_directory: Path | None = None) -> tuple[Path, str]:
    """Return the directory of ap_int.h and a description of its origin.

    The search order is `$XILINX_HLS`, the hls4ml project in `project_directory`, and the hls4ml package.

    Raises:
        PulsesmithError: `$XILINX_HLS` has no headers, or hls4ml is needed and is not installed.
    """
    if vitis_directory := os.environ.get("XILINX_HLS"):
        if not (Path(vitis_directory) / "include" / "ap_int.h").is_file():
            raise PulsesmithError(f"XILINX_HLS is {vitis_directory}, but that directory has no include/ap_int.h")
        return Path(vitis_directory).resolve() / "include", "the headers of $XILINX_HLS"
    if project_directory:
        return project_directory / "firmware" / "ap_types", "the project's ap_types headers"
    require_extra("hls4ml", "without $XILINX_HLS, C simulation", "hls4ml")
    package_spec = find_spec("hls4ml")
    assert package_spec and package_spec.origin
    return Path(package_spec.origin).parent / "templates" / "vivado" / "ap_types", "the ap_types headers of hls4ml"


def render_axi_header_stub() -> str:
    """Return the text of a minimal ap_axi_sdata.h, which hls4ml's headers lack."""
    return render_template("harness/hls_ap_axi_sdata.h.j2", {})
