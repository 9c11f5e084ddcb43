"""The template variables of the parameter banks and their loader."""

import struct
from typing import Any, NamedTuple

from pulsesmith.model import Model, Range
from pulsesmith.model.loadable.block import encode_block, read_parameters
from pulsesmith.model.loadable.bounds import compute_layer_bounds
from pulsesmith.model.loadable.layout import MODEL_HASH_OFFSET, VERSION, Field, Layout, build_layout
from pulsesmith.model.loadable.structure import compute_structure_hash

# The charge at which `verify` compares the energy calibration.
TEST_CHARGE = 251

_INFO_NAMES = ("score_unit", "gamma_label", "gamma_leakage_ppm", "has_calibration")
_THRESHOLD_TYPES = {
    "threshold": "uint16_t",
    "release": "uint16_t",
    "hold_off": "uint32_t",
    "dead_time": "uint32_t",
    "histogram_shift": "uint8_t",
}
# The FIR also applies these thresholds to triggered records.
_RECORD_THRESHOLD_NAMES = ("threshold", "release")


class LoadableLayout(NamedTuple):
    """The variable `loadable` of the C templates."""

    layout: Layout
    structure_hash: str
    header_words: tuple[int, ...]
    """The words that every block of this structure starts with."""
    values: dict[str, Any]
    """The built-in model's value of each field."""
    bank_fields: list[Field]
    """The fields that a bank stores unchanged."""
    info_fields: list[Field]
    threshold_types: dict[str, str]
    """The C type of each run-time threshold that the block has a default for."""
    limited_fields: list[Field]
    """The 32-bit fields that need a range check."""
    ordered_words: list[tuple[int, int]]
    """The indices of the pairs of words whose values must be in ascending order."""
    feature_range: Range | None
    """The range of the first layer's inputs, except the energy."""
    version: int = VERSION
    model_hash_offset: int = MODEL_HASH_OFFSET
    test_charge: int = TEST_CHARGE


def build_loadable_layout(model: Model) -> LoadableLayout:
    """Return the layout for the structure of `model`. Raise `PulsesmithError` if the model exceeds its bounds."""
    layout = build_layout(model)
    stream_names = _THRESHOLD_TYPES.keys() - (_RECORD_THRESHOLD_NAMES if model.fir else ())
    bank_fields = [
        field
        for field in layout.fields
        if field.name not in (*_INFO_NAMES, *stream_names) and (not field.shape or field.name in ("anchors", "energy"))
    ]
    ordered_words = [(field.offset, field.offset + 1) for field in bank_fields if field.shape]
    if model.front_end:
        ordered_words.append((layout["release"].offset, layout["threshold"].offset))
    bounds = compute_layer_bounds(model)
    return LoadableLayout(
        layout=layout,
        structure_hash=compute_structure_hash(model),
        header_words=struct.unpack_from(f"<{MODEL_HASH_OFFSET}I", encode_block(model)),
        values={name: value.tolist() for name, value in read_parameters(model).items()},
        bank_fields=bank_fields,
        info_fields=[layout[name] for name in _INFO_NAMES],
        threshold_types={name: c_type for name, c_type in _THRESHOLD_TYPES.items() if name in layout},
        limited_fields=[field for field in layout.fields if field.bits == 32 and field.range != Range.from_width(32)],
        ordered_words=ordered_words,
        feature_range=Range.union(bounds[0].input_ranges) if bounds else None,
    )
