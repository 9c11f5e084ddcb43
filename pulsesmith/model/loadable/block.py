"""The parameter block: a model's parameters as little-endian 32-bit words, with a header and a CRC-32."""

import math
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.loadable.bounds import compute_layer_bounds, compute_sum_ranges
from pulsesmith.model.loadable.layout import (
    MAGIC,
    PARTS_PER_MILLION,
    VERSION,
    Field,
    build_layout,
    get_unreachable_code,
)
from pulsesmith.model.loadable.structure import compute_structure_hash
from pulsesmith.model.model import Model
from pulsesmith.model.stages.energy import MAX_KNOT_COUNT

type Values = dict[str, NDArray[np.int64]]

# The names of the codes with which firmware answers a block.
LOAD_STATUSES = ("ok", "size", "crc", "format", "structure", "range", "overflow")


def read_parameters(model: Model) -> Values:
    """Return the value of each field of the block of `model` by its name, as an array of the field's shape.

    Raises `PulsesmithError` if the calibration exceeds 60 bits.
    """
    document, values = model.model_dump(by_alias=True, exclude={"training"}), _read_metadata(model)
    alignment = model.conditioning.alignment
    neutral_values = {
        "stream_saturation": get_unreachable_code(model),
        "anchors": alignment and (alignment.start, alignment.stop - 1),
        "cut_first": 0,
        "cut_knots": (0,),
    }
    for field in build_layout(model).fields:
        if field.path:
            value: Any = document
            for key in field.path:
                value = value and value[key]
            values[field.name] = neutral_values[field.name] if value is None else value
    if knots := values.get("cut_knots"):
        # The cut is constant beyond its last knot.
        values["cut_knots"] = knots + knots[-1:] * (MAX_KNOT_COUNT - len(knots))
    return {name: np.array(value, dtype=np.int64) for name, value in values.items()}


def encode_block(model: Model) -> bytes:
    """Return the parameter block of `model`.

    Raises `PulsesmithError` if a sum or the calibration exceeds what loadable firmware is sized for.
    """
    for index, (bounds, sums) in enumerate(zip(compute_layer_bounds(model), compute_sum_ranges(model), strict=True)):
        if not bounds.sum_range.contains(sums):
            raise PulsesmithError(
                f"the sums of layers.{index} range from {sums.low} to {sums.high}; "
                f"loadable firmware allows {bounds.sum_range.low} to {bounds.sum_range.high}"
            )
    return pack_block(model, read_parameters(model))


def pack_block(model: Model, values: Mapping[str, NDArray[np.int64]]) -> bytes:
    """Return a block with the header of `model` and the fields in `values`, which are not checked."""
    layout = build_layout(model)
    hashes = (int(digits, 16) for digits in (compute_structure_hash(model), model.hash))
    header = struct.pack("<3I2Q", MAGIC, VERSION, layout.word_count, *hashes)
    return append_crc(header + b"".join(_pack_field(field, values[field.name]) for field in layout.fields))


def append_crc(content: bytes) -> bytes:
    """Return `content` followed by its CRC-32."""
    return content + struct.pack("<I", zlib.crc32(content))


def _pack_field(field: Field, value: NDArray[np.int64]) -> bytes:
    rows = np.atleast_2d(value)
    padded_rows = np.pad(rows, [(0, 0), (0, field.row_word_count * 32 // field.bits - rows.shape[1])])
    return padded_rows.astype(f"<i{field.bits // 8}").tobytes()


def _read_metadata(model: Model) -> dict[str, Any]:
    max_charge = model.conditioning.compute_charge_range(model.input.adc).magnitude
    gain, offset, shift, _ = model.calibration.quantize(max_charge) if model.calibration else (0, 0, 0, 0)
    gamma_label, leakage = estimate_gamma_leakage(model)
    return {
        "score_unit": model.decision.unit,
        "gamma_label": gamma_label,
        "gamma_leakage_ppm": math.ceil(round(leakage * PARTS_PER_MILLION, 3)),
        "has_calibration": int(model.calibration is not None),
        "calibration_shift": shift,
        "calibration_gain": gain,
        "calibration_offset": offset,
    }


def estimate_gamma_leakage(model: Model) -> tuple[int, float]:
    """Return the label of the gammas of `model`, and the fraction of the accepted gammas that get another label.

    The fraction is the cut's target, or the held-out measurement if that is higher. If training did not identify the
    gammas, the result is the number of classes and 0.
    """
    training = model.training
    if not training or not training.gamma or training.gamma not in model.classes:
        return len(model.classes), 0.0
    label = model.classes.index(training.gamma)
    counts = training.held_out.confusion[label][: len(model.classes)]
    # The rows of a self-labelled model's confusion matrix are bands, so they do not measure the leakage.
    measured_leakage = 0 if training.self_labelled else (sum(counts) - counts[label]) / max(sum(counts), 1)
    return label, max(training.gamma_leakage or 0.0, measured_leakage)
