"""The target `c`: portable C, which `verify` builds and runs on the host."""

import platform
import sys
from pathlib import Path

import numpy as np

from pulsesmith.model import Model, Records
from pulsesmith.targets.c_build import CTarget, build_batch_comparison, compute_run_timeout, render_c_files
from pulsesmith.targets.host import native
from pulsesmith.targets.host.compiler import build_library, get_host_compiler
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.stream_verification import StreamTestCase
from pulsesmith.targets.target import RunResult
from pulsesmith.targets.tools import get_tool_version, run_tool


class HostRunner:
    """Runs the generated C in a subprocess, so that a crash or a hang does not terminate `verify`."""

    def __init__(self, directory: OutputDirectory, build_directory: Path) -> None:
        """Build the C of `directory` in `build_directory`. Raise `PulsesmithError` if it does not build."""
        self._model, self._build_directory = directory.model, build_directory
        self._library_path = build_library(directory, build_directory)
        compiler_version = get_tool_version(get_host_compiler(), build_directory)
        self.ran_on = f"this computer ({platform.machine()}) through cffi, built by {compiler_version}"

    def expect_model(self, model: Model) -> None:
        """Take the expected streams and batches of later runs from `model`, whose parameters the harness loads."""
        self._model = model

    def __call__(self, records: Records) -> RunResult:
        """Return the firmware's output for `records`. Raise `PulsesmithError` if it crashes or hangs."""
        model, build_directory = self._model, self._build_directory
        records.tofile(build_directory / "records")
        stream_test = StreamTestCase(model, records, build_directory)
        arguments = map(str, (self._library_path, len(records), model.result_type.itemsize))
        command = [sys.executable, "-P", native.__file__, *arguments]
        run_tool(command, build_directory, "the firmware failed", compute_run_timeout(model, len(records)))
        results = np.fromfile(build_directory / "results", dtype=model.result_type)
        selftest_failure_count = int((build_directory / "summary").read_text())
        batch_comparison = build_batch_comparison(model, records, results, build_directory)
        return RunResult(
            results, selftest_failure_count, extra_comparisons=[batch_comparison, *stream_test.build_comparisons()]
        )


PORTABLE_C = CTarget(
    name="c",
    description="any C99 compiler",
    run_environment="on your computer",
    render_files=render_c_files,
    build=HostRunner,
    compile_command=("cc", "-O2"),
    simd_families=("x86", "neon"),
)
