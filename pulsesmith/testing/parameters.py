"""Other parameters for the structure of a model, with which `verify` tests loadable firmware."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pulsesmith.model import Dense, Model, Range
from pulsesmith.model.arithmetic import INT16, INT32
from pulsesmith.model.loadable.block import Values, append_crc, encode_block, pack_block, read_parameters
from pulsesmith.model.loadable.bounds import (
    compute_layer_bounds,
    compute_max_template_norm,
    get_coefficient_range,
    select_word_widths,
)
from pulsesmith.model.loadable.layout import STRUCTURE_HASH_OFFSET, build_layout, get_unreachable_code
from pulsesmith.model.stages.energy import MAX_KNOT_COUNT

# The fields whose two values must be in ascending order.
_INTERVAL_NAMES = ("anchors", "energy")


class InvalidBlock(NamedTuple):
    """A block that firmware must refuse."""

    description: str
    content: bytes
    error: str
    """`size`, `crc`, `format`, `structure`, `range` or `overflow`."""


def generate_variant(model: Model, seed: int, is_extreme: bool = False) -> Model:
    """Return a model with the structure of `model`, and other parameters that its loadable firmware accepts.

    Args:
        model: Any model.
        seed: Selects the parameters.
        is_extreme: Whether each parameter lies at an end of its range, and each sum can reach its bound. Otherwise
            the parameters are of the size of those of `model`, so that the trigger and all rules remain active.
    """
    rng, layout, values = np.random.default_rng(seed), build_layout(model), read_parameters(model)
    for field in layout.fields:
        value = values[field.name]
        if is_extreme:
            values[field.name] = rng.choice(field.range, field.shape)
        elif field.name in ("anchors", "fixed_baseline", "histogram_shift") or field.name.endswith("saturation"):
            values[field.name] = np.clip(value + rng.integers(-2, 3, field.shape), *field.range)
        else:
            spread = int(np.abs(value).mean()) // 3 + {"cut_first": 1024, "cut_knots": 999}.get(field.name, 1)
            values[field.name] = np.clip(value + rng.integers(-spread, spread + 1, field.shape), *field.range)
    for name in values.keys() & _INTERVAL_NAMES:
        values[name] = np.sort(values[name])
    if model.front_end:
        values["release"] = np.minimum(values["release"], values["threshold"])
    if "cut_knots" in values and not is_extreme:
        values["cut_knots"] = values["cut_knots"][: rng.integers(2, MAX_KNOT_COUNT + 1)]
    _limit_sums(model, values)

    document = model.model_dump(mode="json", by_alias=True, exclude={"training"})
    for field in layout.fields:
        if field.path:
            _set_value(document, field.path, values[field.name].tolist())
    if model.front_end and values["stream_saturation"] == get_unreachable_code(model):
        document["front_end"]["saturation"] = None
    calibration = {"kevee_per_charge": rng.uniform(0.01, 10), "offset_kevee": rng.uniform(-50, 50)}
    document |= {"calibration": calibration if seed % 2 else None, "word_widths": select_word_widths(model)}
    return Model.model_validate(document)


def iter_invalid_blocks(model: Model) -> Iterator[InvalidBlock]:
    """Yield damaged, mismatched and out-of-range blocks for the firmware of `model`, made from another valid block."""
    variant = generate_variant(model, seed=0)
    block, values = encode_block(variant), read_parameters(variant)
    yield InvalidBlock("a truncated block", block[:-4], "size")
    yield InvalidBlock("a flipped bit", _flip_bit(block, len(block) - 5), "crc")
    yield InvalidBlock("another version", append_crc(_flip_bit(block[:-4], 4)), "format")
    yield InvalidBlock("another structure", append_crc(_flip_bit(block[:-4], 4 * STRUCTURE_HASH_OFFSET)), "structure")
    for field in build_layout(model).fields:
        for invalid_value in (field.range.low - 1, field.range.high + 1):
            if Range.from_width(field.bits).contains(Range(invalid_value, invalid_value)):
                value = values[field.name].copy()
                value.flat[-1] = invalid_value
                content = pack_block(variant, values | {field.name: value})
                yield InvalidBlock(f"{field.name} of {invalid_value}", content, "range")
    if (fir := model.fir) and compute_max_template_norm(model, fir) < fir.taps * get_coefficient_range(model).high:
        templates = np.full_like(values["templates"], get_coefficient_range(model).high)
        yield InvalidBlock("maximum coefficients", pack_block(variant, values | {"templates": templates}), "overflow")
    for index, bounds in enumerate(compute_layer_bounds(model)):
        input_ranges = variant.compute_layer_ranges()[index]
        max_sum = INT16.high * sum(input_range.high for input_range in input_ranges)
        if max_sum + INT32.high * model.conditioning.divisor_range.high > bounds.sum_range.high:
            limits = {f"weights_{index}": INT16.high, f"biases_{index}": INT32.high}
            content = pack_block(variant, values | {name: np.full_like(values[name], limits[name]) for name in limits})
            yield InvalidBlock(f"maximum weights in layer {index}", content, "overflow")


def _flip_bit(content: bytes, index: int) -> bytes:
    return content[:index] + bytes([content[index] ^ 2]) + content[index + 1 :]


def _set_value(document: Any, path: tuple[str | int, ...], value: object) -> None:
    for key in path[:-1]:
        document[key] = document[key] or {}
        document = document[key]
    document[path[-1]] = value


def _limit_sums(model: Model, values: Values) -> None:
    """Scale down the coefficients in `values` whose sums would exceed the bounds of `model`."""
    if fir := model.fir:
        max_point = model.conditioning.compute_point_range(model.input.adc).magnitude
        max_correlation = (INT32.high - int(values["height_weight"]) * 2**16) // 2 - 2
        max_norm = min(compute_max_template_norm(model, fir), (max_correlation << fir.shift) // max_point)
        norms = np.maximum(np.abs(values["templates"]).sum(axis=1, keepdims=True), max(max_norm, 1))
        values["templates"] = np.sign(values["templates"]) * (np.abs(values["templates"]) * max_norm // norms)
    ranges, divisor = (
        model.features.compute_ranges(model.conditioning, model.input.adc),
        model.conditioning.divisor_range,
    )
    if "energy" in values:
        ranges = [*ranges[:-1], Range(*values["energy"].tolist())]
    for index, (layer, bounds) in enumerate(zip(model.layers, compute_layer_bounds(model), strict=True)):
        parameters = np.column_stack([values[f"weights_{index}"], values[f"biases_{index}"]])
        terms = parameters[:, :, None] * np.array([*ranges, divisor], dtype=float)
        usage = np.maximum(
            terms.min(axis=2, initial=0).sum(axis=1) / bounds.sum_range.low,
            terms.max(axis=2, initial=0).sum(axis=1) / bounds.sum_range.high,
        )
        parameters = np.trunc(parameters / np.where(usage < 1, 1, usage * (1 + 1e-12))[:, None]).astype(np.int64)
        weights, biases = values[f"weights_{index}"], values[f"biases_{index}"] = parameters[:, :-1], parameters[:, -1]
        new_layer = Dense(**dict(layer) | {"weights": weights.tolist(), "biases": biases.tolist()})
        ranges = new_layer.compute_output_ranges(ranges, divisor)
