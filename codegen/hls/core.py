"""Rendering of the files of an HLS core."""

from collections.abc import Mapping

from pulsesmith.codegen.c import pipeline
from pulsesmith.codegen.hls.ap_types import format_ap_type, format_counter_type
from pulsesmith.codegen.hls.design import Design
from pulsesmith.codegen.hls.timing import PROCESS_CYCLES
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import EVENT
from pulsesmith.model.stages.conditioning import GAIN_BITS
from pulsesmith.model.stages.rejection import SLOPE_BITS
from pulsesmith.testing.vectors import generate_selftest_records


def render_core_files(design: Design, name: str, target_context: Mapping[str, object]) -> dict[str, str]:
    """Render the sources, test bench, build script and README of a core.

    Args:
        design: The parameters of the core.
        name: The prefix of file names and public identifiers.
        target_context: The template variables `target`, `board`, `has_board` (whether the user selected the board),
            `clock_mhz`, `registers`, and `network` (None unless hls4ml generates the layers).

    Returns:
        The text of each file, by file name.
    """
    model = design.model
    records = generate_selftest_records(model)
    context = {
        **pipeline.build_interface_context(model, name, adjustable=False),
        **target_context,
        "model": model,
        "conditioning": model.conditioning,
        "window": model.conditioning.window,
        "has_baseline_fifo": bool(model.conditioning.baseline or model.conditioning.alignment),
        "design": design,
        "features": design.features,
        "decision": design.decision,
        "test_vectors": list(zip(records.tolist(), model.reference(records).tolist(), strict=True)),
        "result_bits": {field: _compute_bit_range(field) for field in EVENT.names or ()},
        "format_ap_type": format_ap_type,
        "format_counter_type": format_counter_type,
        "GAIN_BITS": GAIN_BITS,
        "SLOPE_BITS": SLOPE_BITS,
        "PROCESS_CYCLES": PROCESS_CYCLES,
    }
    suffixes = ["core.h", "core.cpp", "bench.cpp", "hls.tcl", *(["tables.h"] if design.has_tables else [])]
    templates = {f"{name}_{suffix}": suffix for suffix in suffixes} | {"README.md": "README.md"}
    return {file_name: render_template(f"hls/{template}.j2", context) for file_name, template in templates.items()}


def _compute_bit_range(field: str) -> tuple[int, int]:
    """Return the highest and the lowest bit of `field` in a result beat."""
    assert EVENT.fields
    dtype, byte_offset = EVENT.fields[field][:2]
    return 8 * (byte_offset + dtype.itemsize) - 1, 8 * byte_offset
