"""The bounds for which loadable firmware sizes its arithmetic. They are the same for all models of one structure."""

from typing import NamedTuple

import numpy as np

from pulsesmith.model.arithmetic import EXACT_LIMIT, INT16, INT32, Range
from pulsesmith.model.model import Model
from pulsesmith.model.stages.decision import Decision
from pulsesmith.model.stages.dense import Dense
from pulsesmith.model.stages.energy import MAX_LOG_CHARGE
from pulsesmith.model.stages.fir import COEFFICIENT_RANGE, Fir
from pulsesmith.model.word_widths import WordWidths

ENERGY_RANGE = Range(0, MAX_LOG_CHARGE)


class LayerBounds(NamedTuple):
    """The ranges of one dense layer, for any ADC input and any accepted parameters."""

    input_ranges: list[Range]
    sum_range: Range
    """Contains every partial sum of every unit. Parameters that could exceed it are refused."""
    output_range: Range


def select_word_widths(model: Model) -> WordWidths:
    """Return the narrowest widths that hold the values of `model`, and are at least its `word_widths`."""
    if fir := model.fir:
        point_range = model.conditioning.compute_point_range(model.input.adc)
        has_narrow_sums = INT32.contains(fir.compute_sum_range(point_range))
        has_narrow_operands = INT16.contains(Range(min(map(min, fir.templates)), max(map(max, fir.templates))))
    elif model.conditioning.divides or len(model.layers) == 1:
        # Training gives these layers full 16-bit weights, so the width of their sums would vary from run to run.
        has_narrow_sums = has_narrow_operands = False
    else:
        layer_sums = list(zip(model.layers, compute_sum_ranges(model), strict=True))
        has_narrow_sums = all(_get_type_limits(layer, 32).contains(sums) for layer, sums in layer_sums)
        has_narrow_operands = all(sums.high <= _get_max_sum(layer, INT16.high) for layer, sums in layer_sums[:-1])
    min_widths = model.word_widths or WordWidths()
    return WordWidths(
        sum_bits=min_widths.sum_bits if has_narrow_sums else 64,
        operand_bits=min_widths.operand_bits if has_narrow_operands else 32,
    )


def compute_sum_ranges(model: Model) -> list[Range]:
    """Return for each layer of `model` the range of all partial sums, with the model's own parameters."""
    return [
        Range.union(layer.compute_accumulator_ranges(input_ranges, model.conditioning.divisor_range))
        for layer, input_ranges in zip(model.layers, model.compute_layer_ranges(), strict=False)
    ]


def compute_layer_bounds(model: Model) -> list[LayerBounds]:
    """Return the bounds of each layer of `model`. They depend only on its structure."""
    if not isinstance(decision := model.decision, Decision):
        return []
    widths, bounds = select_word_widths(model), []
    input_ranges = model.features.compute_ranges(model.conditioning, model.input.adc)
    if model.features.kind == "gates" and model.features.energy:
        input_ranges = [*input_ranges[:-1], ENERGY_RANGE]
    for layer in model.layers:
        magnitude = INT16.magnitude * sum(input_range.magnitude for input_range in input_ranges)
        magnitude += INT32.magnitude * model.conditioning.divisor_range.high
        low, high = _get_type_limits(layer, widths.sum_bits)
        if layer.activation == "relu":
            high = min(high, _get_max_sum(layer, Range.from_width(widths.operand_bits).high))
        else:
            # The margin, which is the difference of two outputs if there are several, is shifted within 2^62.
            magnitude = min(magnitude, _get_max_sum(layer, 2 ** (62 - decision.shift - (len(layer.biases) > 1))))
        sum_range = Range(max(low, -magnitude), min(high, magnitude))
        output_range = layer.compute_requantized_range(sum_range)
        if layer.activation == "relu":
            output_range = Range(0, output_range.high)
        bounds.append(LayerBounds(input_ranges, sum_range, output_range))
        input_ranges = [output_range] * len(layer.biases)
    return bounds


def get_coefficient_range(model: Model) -> Range:
    """Return the range of a coefficient of the FIR `model`."""
    return INT16 if select_word_widths(model).operand_bits == 16 else COEFFICIENT_RANGE


def compute_max_template_norm(model: Model, fir: Fir) -> int:
    """Return the maximum sum of the magnitudes of one template's coefficients, for `model` and its decision `fir`.

    The margin must also fit 32 bits, which depends on `height_weight`: see `Fir.compute_margin_range`.
    """
    max_sum = INT32.high if select_word_widths(model).sum_bits == 32 else EXACT_LIMIT
    max_point = model.conditioning.compute_point_range(model.input.adc).magnitude
    return min((max_sum - (1 << fir.shift)) // max_point, fir.taps * get_coefficient_range(model).magnitude)


def _get_type_limits(layer: Dense, sum_bits: int) -> Range:
    """Return the sums that `layer` can round in `sum_bits` bits. Rounding to even first subtracts one."""
    if sum_bits == 32:
        return Range(INT32.low + 1, INT32.high - (1 << layer.shift))
    return Range(-EXACT_LIMIT, EXACT_LIMIT)


def _get_max_sum(layer: Dense, max_output: int) -> int:
    """Return a magnitude of the sum up to which the output of `layer` stays within `max_output`."""
    if layer.limits and np.abs(layer.limits).max() <= max_output:
        return EXACT_LIMIT
    return (max_output << layer.shift) + max((1 << layer.shift) // 2 - 1, 0)
