"""The layout of a model's parameter block, which its structure determines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pulsesmith.model.arithmetic import INT16, INT32, Range
from pulsesmith.model.loadable.bounds import ENERGY_RANGE, get_coefficient_range
from pulsesmith.model.model import Model
from pulsesmith.model.stages.decision import Decision
from pulsesmith.model.stages.energy import MAX_KNOT, MAX_KNOT_COUNT
from pulsesmith.model.stages.fir import MAX_DEAD_TIME, MAX_WEIGHT, Fir
from pulsesmith.model.stages.rejection import MAX_FLOOR, MAX_SLOPE
from pulsesmith.model.streaming.front_end import DURATION_RANGE, HEIGHT_RANGE

MAGIC = int.from_bytes(b"PSDP", "little")
VERSION = 1
# The magic, the version, the word count, two words of the structure hash, and two of the model hash.
STRUCTURE_HASH_OFFSET, MODEL_HASH_OFFSET, HEADER_WORD_COUNT = 3, 5, 7
PARTS_PER_MILLION = 10**6

_HISTOGRAM_SHIFT_RANGE = Range(0, 30)
_MAX_CALIBRATION_TERM = 2**62 - 1


@dataclass(frozen=True)
class Field:
    """A signed integer or an array of them. Each row of an array starts on a word, and zeros pad its last word."""

    name: str
    range: Range
    """The values that firmware accepts."""
    path: tuple[str | int, ...] = ()
    """The keys that lead to the value in the model file. A field without them has no effect on results."""
    shape: tuple[int, ...] = ()
    bits: int = 32
    offset: int = 0
    """The index of its first word in the block."""

    @property
    def count(self) -> int:
        """The number of values, without padding."""
        return math.prod(self.shape)

    @property
    def row_word_count(self) -> int:
        """The number of words in one row."""
        return -(-math.prod(self.shape[-1:]) * self.bits // 32)

    @property
    def word_count(self) -> int:
        """The number of words in the field."""
        return math.prod(self.shape[:-1]) * self.row_word_count


@dataclass(frozen=True)
class Layout:
    """The fields between a block's header and its CRC-32, in order. `layout[name]` returns one of them."""

    fields: tuple[Field, ...]

    @property
    def word_count(self) -> int:
        """The length of the block in words, including the header and the CRC."""
        return HEADER_WORD_COUNT + sum(field.word_count for field in self.fields) + 1

    @property
    def byte_count(self) -> int:
        """The length of the block in bytes."""
        return 4 * self.word_count

    def __getitem__(self, name: str) -> Field:
        return {field.name: field for field in self.fields}[name]

    def __contains__(self, name: str) -> bool:
        return any(field.name == name for field in self.fields)


def build_layout(model: Model) -> Layout:
    """Return the layout of the parameter block of `model`, and of every model with the same structure."""
    decision = model.decision
    stage_fields = (
        _iter_fir_fields(model, decision) if isinstance(decision, Fir) else _iter_dense_fields(model, decision)
    )
    fields, offset = [], HEADER_WORD_COUNT
    for field in (*_iter_metadata_fields(model), *stage_fields):
        fields.append(replace(field, offset=offset))
        offset += field.word_count
    return Layout(tuple(fields))


def get_unreachable_code(model: Model) -> int:
    """Return the code just beyond the rail at which the pulses of `model` clip, which stands for no saturation."""
    sign = model.conditioning.sign
    return model.input.adc.range[sign > 0] + sign


def _iter_metadata_fields(model: Model) -> Iterator[Field]:
    max_charge = model.conditioning.compute_charge_range(model.input.adc).magnitude
    yield Field("score_unit", Range(1, 1 if model.fir else INT32.high), () if model.fir else ("decision", "unit"))
    yield Field("gamma_label", Range(0, len(model.classes)))
    yield Field("gamma_leakage_ppm", Range(0, PARTS_PER_MILLION))
    yield Field("has_calibration", Range(0, 1))
    yield Field("calibration_shift", Range(0, 62))
    yield Field("calibration_gain", Range(0, _MAX_CALIBRATION_TERM // max_charge), bits=64)
    yield Field("calibration_offset", Range(-_MAX_CALIBRATION_TERM, _MAX_CALIBRATION_TERM), bits=64)


def _iter_dense_fields(model: Model, decision: Decision) -> Iterator[Field]:
    code_range = model.input.adc.range
    if model.front_end:
        yield Field("threshold", HEIGHT_RANGE, ("front_end", "threshold"))
        yield Field("release", HEIGHT_RANGE, ("front_end", "release"))
        yield Field("hold_off", DURATION_RANGE, ("front_end", "hold_off"))
        yield Field("histogram_shift", _HISTOGRAM_SHIFT_RANGE, ("front_end", "histogram_shift"))
        code = get_unreachable_code(model)
        yield Field("stream_saturation", Range.union([code_range, Range(code, code)]), ("front_end", "saturation"))
    if model.rejection and (alignment := model.conditioning.alignment):
        yield Field("saturation", code_range, ("rejection", "saturation"))
        yield Field("smallest_charge", INT32, ("rejection", "smallest_charge"))
        yield Field("pile_up_floor", Range(0, MAX_FLOOR), ("rejection", "pile_up", "floor"))
        yield Field("pile_up_slope", Range(0, MAX_SLOPE), ("rejection", "pile_up", "slope"))
        yield Field("anchors", Range(alignment.start, alignment.stop - 1), ("rejection", "anchors"), (2,))
    if model.features.kind == "gates" and model.features.energy:
        yield Field("energy", ENERGY_RANGE, ("features", "energy"), (2,))
    if len(model.classes) == 2 or decision.background is not None:
        yield Field("cut_first", ENERGY_RANGE, ("decision", "cut", "first"))
        yield Field("cut_knots", Range(-MAX_KNOT, MAX_KNOT), ("decision", "cut", "knots"), (MAX_KNOT_COUNT,))
    for index, layer in enumerate(model.layers):
        yield Field(f"biases_{index}", INT32, ("layers", index, "biases"), (len(layer.biases),))
        yield Field(f"weights_{index}", INT16, ("layers", index, "weights"), layer.matrix.shape, bits=16)


def _iter_fir_fields(model: Model, fir: Fir) -> Iterator[Field]:
    code_range = model.input.adc.range
    yield Field("fixed_baseline", code_range, ("conditioning", "fixed_baseline"))
    ranges = {
        "threshold": HEIGHT_RANGE,
        "release": HEIGHT_RANGE,
        "dead_time": Range(0, MAX_DEAD_TIME),
        "histogram_shift": _HISTOGRAM_SHIFT_RANGE,
        "saturation": code_range,
        "base_reference": INT32,
        "tie_height": HEIGHT_RANGE,
        "height_weight": Range(0, MAX_WEIGHT),
        "discharge_slope": Range(0, 0 if fir.discharge is None else MAX_WEIGHT),
    }
    yield from (Field(name, value_range, ("decision", name)) for name, value_range in ranges.items())
    yield Field("templates", get_coefficient_range(model), ("decision", "templates"), (2, fir.taps))
