"""The ranges of the FIR core's arithmetic: for one model, or for every block that a loadable core accepts."""

from typing import NamedTuple

from pulsesmith.model import Fir, Model, Range
from pulsesmith.model.arithmetic import INT32, round_shift
from pulsesmith.model.loadable.bounds import compute_max_template_norm, get_coefficient_range
from pulsesmith.model.stages.fir import HEIGHT_BITS, MAX_WEIGHT


class FirRanges(NamedTuple):
    """The values that each stage can have, for any ADC input."""

    products: Range
    sums: Range
    correlations: Range
    margins: Range


def compute_ranges(model: Model, fir: Fir, is_loadable: bool) -> FirRanges:
    """Return the ranges for the stage `fir` of `model` or, if `is_loadable`, for any accepted parameters."""
    point_range = model.conditioning.compute_point_range(model.input.adc)
    if is_loadable:
        max_norm = _compute_max_norm(model, fir)
        max_product = min(get_coefficient_range(model).magnitude, max_norm) * point_range.magnitude
        max_sum = max_norm * point_range.magnitude + 2**fir.shift
        max_margin = min(fir.compute_max_margin(max_sum, MAX_WEIGHT), INT32.high)
    else:
        max_coefficient = max(abs(value) for template in fir.templates for value in template)
        max_product = max(max_coefficient, 1) << point_range.signed_bits - 1
        max_sum, max_margin = fir.compute_sum_range(point_range).high, fir.compute_margin_range(point_range).high
    return FirRanges(
        Range(-max_product, max_product),
        Range(-max_sum, max_sum),
        Range(round_shift(-max_sum, fir.shift), round_shift(max_sum, fir.shift)),
        Range(-max_margin, max_margin),
    )


def build_overflow_context(model: Model, fir: Fir) -> dict[str, object]:
    """Return the constants with which the core of `model`, whose decision is `fir`, refuses what loadable C does."""
    coefficient_range, max_bound = get_coefficient_range(model), _compute_max_bound(fir)
    weight_shift = fir.shift + HEIGHT_BITS - 1
    # The register of the height weight also holds values up to twice the limit, from a block that is out of range.
    bound_limit = (fir.taps * coefficient_range.magnitude << model.input.adc.bits) + (2 * MAX_WEIGHT << weight_shift)
    return {
        "coefficient_bits": coefficient_range.signed_bits,
        "max_norm": _compute_max_norm(model, fir),
        "weight_shift": weight_shift,
        "max_bound": max_bound,
        "bound_bits": max(bound_limit, max_bound).bit_length(),
    }


def _compute_max_bound(fir: Fir) -> int:
    """Return the maximum magnitude of a sum for which the margin fits 32 bits, if `height_weight` is 0."""
    return (INT32.high // 2 << fir.shift) - (1 << fir.shift) // 2 - 1


def _compute_max_norm(model: Model, fir: Fir) -> int:
    max_point = model.conditioning.compute_point_range(model.input.adc).magnitude
    return min(compute_max_template_norm(model, fir), _compute_max_bound(fir) // max_point)
