"""The files, the harness and the run timeout that all C targets share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pulsesmith.codegen.c import packaging, pipeline
from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.codegen.c.registry import create_pipeline_emitter
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Records, Results
from pulsesmith.targets.output_directory import OptionalFile, OutputDirectory
from pulsesmith.targets.stream_verification import MAX_PUSH_LENGTH
from pulsesmith.targets.target import Comparison, Files, GenerateRequest, Target

# A user's warning flags apply to the firmware, not to the harness. Compilers suppress warnings in a system header, and
# only an included file can be one, so the harness includes itself.
_SYSTEM_HEADER_WRAPPER = """#if __INCLUDE_LEVEL__ == 0
#include "{file_name}"
#else
#pragma GCC system_header
{source}
#endif
"""
_MIN_RUN_TIMEOUT_S = 20
# A lower bound on the speed of an emulator.
_OPERATIONS_PER_SECOND = 2e6


@dataclass(frozen=True, kw_only=True)
class CTarget(Target):
    """A target that generates C."""

    compile_command: tuple[str, ...]
    kernel: Kernel | None = None
    """The primitives that replace the portable ones on the target's cores."""
    simd_families: tuple[str, ...] = ()
    """The instruction set families of the vectorized batch call: `neon`, and optionally `x86`."""
    has_stable_interface: bool = True
    options: tuple[str, ...] = ("board", "loadable")


def render_c_files(request: GenerateRequest) -> Files:
    """Return the sources, the README and the packaging files of the C target in `request`."""
    packaging_files = packaging.render_files(request.model, request.name)
    optional_files = {path: OptionalFile(text) for path, text in packaging_files.items()}
    return pipeline.render_files(request.model, request.name, request.target, request.loadable) | optional_files


def write_harness(directory: OutputDirectory, build_directory: Path, template: str, **context: object) -> list[str]:
    """Write a harness, and return the compiler arguments that build it with the classifier and the self-test.

    A harness may use only the C interface that the header documents, so that it builds with every release's code.

    Args:
        directory: The generated directory.
        build_directory: Where to write the harness.
        template: The template of the harness.
        **context: Additional template variables.

    Raises:
        PulsesmithError: A generated file is missing, or the header predates release 0.2.0.
    """
    name, header, front_end = directory.manifest.name, directory.get_file(".h"), directory.model.stream_front_end
    if f"{name}_classify_batch".encode() not in header.read_bytes():
        raise PulsesmithError(
            f"{header} does not declare {name}_classify_batch, as every header since pulsesmith 0.2.0 "
            f"does: {directory.format_regeneration_advice()}"
        )
    context |= {"max_push_length": MAX_PUSH_LENGTH, "first_armed_sample": front_end and front_end.first_armed}
    source = render_template(
        template,
        pipeline.build_interface_context(directory.model, name, loadable=directory.manifest.loadable) | context,
    )
    harness = build_directory / "pulsesmith-harness.c"
    harness.write_text(_SYSTEM_HEADER_WRAPPER.format(file_name=harness.name, source=source))
    sources = [harness, directory.get_file(".c"), directory.get_file("_selftest.c")]
    return ["-iquote", str(header.parent), f"-D{name.upper()}_NO_MAIN", *map(str, sources)]


def compute_run_timeout(model: Model, event_count: int) -> float:
    """Return the seconds after which a run of `model` on `event_count` records counts as hung, even in an emulator."""
    point_operation_count = create_pipeline_emitter(model).operations_per_point * model.width
    weight_count = sum(layer.matrix.size for layer in model.layers)
    operation_count = model.input.record_length + point_operation_count + weight_count
    return _MIN_RUN_TIMEOUT_S + event_count * operation_count / _OPERATIONS_PER_SECOND


def build_batch_comparison(
    model: Model, records: Records, single_results: Results, build_directory: Path
) -> Comparison:
    """Return the comparison of a harness's batch results with its single-record results.

    Args:
        model: The model that the firmware implements.
        records: The records that the harness classified.
        single_results: The results of `psd_classify`, which the caller compares with the reference.
        build_directory: The directory in which the harness wrote the file "batches".
    """
    batch_results = np.fromfile(build_directory / "batches", dtype=single_results.dtype)
    expected = single_results.copy()
    if len(batch_results) == len(single_results):
        # An event whose single-record result is wrong is already a mismatch, and must not count twice.
        differing_indices = np.flatnonzero(batch_results != single_results)
        is_already_counted = single_results[differing_indices] != model.reference(records[differing_indices])
        counted_indices = differing_indices[is_already_counted]
        expected[counted_indices] = batch_results[counted_indices]
    return Comparison("results of batches", batch_results, expected)
