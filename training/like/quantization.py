"""Quantization of floating-point layers into the shifts and bounds of an existing model."""

from collections.abc import Sequence

import numpy as np

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.model import Decision, Dense, Floats, Model, Range
from pulsesmith.model.arithmetic import INT16, INT32, round_half_up
from pulsesmith.model.loadable.bounds import compute_layer_bounds
from pulsesmith.model.stages.registry import Features

_MAX_UNIT_BITS = 16
# A larger gain would only add precision to a unit whose weights are almost zero.
_MAX_GAIN_RATIO = 2.0**12


def quantize_like(float_layers: Sequence[Affine], features: Features, like: Model) -> Model:
    """Build an integer model with the structure of `like`, and the highest precision that its bounds allow.

    Args:
        float_layers: The trained layers, with a ReLU between them.
        features: The feature stage of `like`, with new parameters.
        like: The model whose structure is kept.

    Returns:
        The model, without a cut, rejection rules or a front end.
    """
    assert isinstance(like.decision, Decision)
    ranges, divisor = features.compute_ranges(like.conditioning, like.input.adc), like.conditioning.divisor_range
    # An integer input equals the float value times its scale times the divisor.
    scales, layers, unit_bits = np.ones(len(ranges)), [], 0
    for float_layer, layer, bounds in zip(float_layers, like.layers, compute_layer_bounds(like), strict=True):
        parameters = np.column_stack([float_layer.weights / scales, float_layer.biases])
        max_gains = _compute_max_gains(parameters, [*ranges, divisor], layer, bounds.sum_range)
        if layer.activation == "relu":
            # ReLU commutes with a positive gain, so each unit can use its full range.
            gains = np.minimum(max_gains, _MAX_GAIN_RATIO * max_gains.min())
        else:
            # A pulse with all its area on one side of the baseline must not saturate the score.
            max_output = (np.abs(parameters) @ [item.magnitude for item in (*ranges, divisor)]).max() / divisor.high
            unit_per_gain = 2.0 ** (like.decision.shift - layer.shift)
            max_unit = min(max_gains.min() * unit_per_gain, INT32.high / max(max_output * min(len(parameters), 2), 1))
            unit_bits = int(np.clip(np.floor(np.log2(max_unit)), 0, _MAX_UNIT_BITS))
            gains = np.full(len(parameters), 2**unit_bits / unit_per_gain)
        integers = round_half_up(parameters * gains[:, None]).astype(int)
        layers.append(Dense(**dict(layer) | {"weights": integers[:, :-1].tolist(), "biases": integers[:, -1].tolist()}))
        ranges, scales = layers[-1].compute_output_ranges(ranges, divisor), gains / 2**layer.shift
    return Model(
        classes=like.classes,
        input=like.input,
        conditioning=like.conditioning,
        features=features,
        layers=tuple(layers),
        decision=Decision(kind="margin", shift=like.decision.shift, unit=2**unit_bits),
    )


def _compute_max_gains(parameters: Floats, ranges: list[Range], layer: Dense, sum_range: Range) -> Floats:
    """Return for each row of weights and bias the largest factor at which they and their sums fit, after rounding."""
    low, high = sum_range
    if layer.limits:
        high = min(high, layer.limits[1] << layer.shift)
    terms = parameters[:, :, None] * np.array(ranges, dtype=float)
    rounding_error = sum(item.magnitude for item in ranges) / 2
    usage = np.max(
        [
            terms.max(axis=2, initial=0).sum(axis=1) / max(high - rounding_error, 1),
            terms.min(axis=2, initial=0).sum(axis=1) / min(low + rounding_error, -1),
            np.abs(parameters[:, :-1]).max(axis=1) / INT16.high,
            np.abs(parameters[:, -1]) / INT32.high,
        ],
        axis=0,
    )
    gains: Floats = 1 / np.maximum(usage, 1e-30)
    return gains
