"""Quantization of floating-point layers to an integer model."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.model import Conditioning, Decision, Dense, Floats, Input, Model, Range
from pulsesmith.model.arithmetic import EXACT_LIMIT, INT16, INT32, round_half_up
from pulsesmith.model.stages.registry import Features

# A larger factor would only add precision to weights that are almost zero.
_MAX_FACTOR = 2.0**30
_MAX_UNIT_BITS = 16


def quantize_network(
    float_layers: Sequence[Affine],
    classes: tuple[str, ...],
    model_input: Input,
    conditioning: Conditioning,
    features: Features,
) -> Model:
    """Build an integer model in which each layer has the highest precision that cannot overflow for any input.

    A network without a divisor (on gates) is limited to 32-bit sums and 16-bit outputs, which are fastest on small
    cores.

    Args:
        float_layers: The trained layers, with a ReLU between them.
        classes: The class names.
        model_input: The records that the model takes.
        conditioning: The conditioning stage.
        features: The feature stage.

    Returns:
        The model, without a cut, rejection rules or a front end.
    """
    is_narrow = not features.needs_divisor and len(float_layers) > 1
    ranges, divisor = features.compute_ranges(conditioning, model_input.adc), conditioning.divisor_range
    scale = 1.0  # An integer value equals the float value times scale times the divisor.
    layers = []
    float_layers = list(float_layers)
    for index in range(len(float_layers) - 1):
        if is_narrow:
            float_layers[index : index + 2] = _equalize_units(
                float_layers[index], float_layers[index + 1], scale, ranges
            )
        hidden_layer = float_layers[index]
        factor = _compute_max_factor(hidden_layer, scale, ranges if is_narrow else None)
        max_output = max(
            value.high
            for value in _quantize_layer(hidden_layer, factor, scale, "relu", 0).compute_output_ranges(ranges, divisor)
        )
        # The outputs must fit 32 bits, and leave the next layer's sums exact.
        limit = min(INT32.high, EXACT_LIMIT // (2 * INT16.magnitude * len(hidden_layer.biases)))
        shift = (max_output // (INT16.high if is_narrow else limit)).bit_length()
        layers.append(_quantize_layer(hidden_layer, factor, scale, "relu", shift))
        ranges, scale = layers[-1].compute_output_ranges(ranges, divisor), scale * factor / 2**shift

    # With a power of two here, shifts alone scale the score to its unit.
    output_layer = float_layers[-1]
    exponent = math.floor(math.log2(_compute_max_factor(output_layer, scale, ranges if is_narrow else None) * scale))
    factor = 2.0**exponent / scale
    # The unit is small enough that a pulse with all its area on one side of the baseline cannot saturate the score.
    sums = _quantize_layer(output_layer, factor, scale, "none", 0).compute_output_ranges(ranges, divisor)
    max_margin = Decision(kind="margin", shift=0, unit=1).compute_numerator_range(sums).magnitude // divisor.high
    unit_bits = min(max(exponent + 31 - max_margin.bit_length(), 0), _MAX_UNIT_BITS)
    layers.append(_quantize_layer(output_layer, factor, scale, "none", max(exponent - unit_bits, 0)))
    return Model(
        classes=classes,
        input=model_input,
        conditioning=conditioning,
        features=features,
        layers=remove_dead_units(layers),
        decision=Decision(kind="margin", shift=max(unit_bits - exponent, 0), unit=2**unit_bits),
    )


def _compute_range_usage(layer: Affine, scale: float, input_ranges: list[Range] | None) -> Floats:
    """Return the fraction of its integer range that each unit uses. With `input_ranges`, sums must fit 32 bits too."""
    weights, sums = np.abs(layer.weights), np.abs(layer.biases) * scale
    if input_ranges:
        magnitudes = np.array([input_range.magnitude for input_range in input_ranges])
        # Reserve a margin for rounding each weight and the sum.
        sums = (sums + weights @ magnitudes) / (1 - (magnitudes.sum() + 2**18) / INT32.high)
    usage: Floats = np.maximum(weights.max(axis=1) / INT16.high, sums / INT32.high)
    return np.maximum(usage, 1 / _MAX_FACTOR)


def _compute_max_factor(layer: Affine, scale: float, input_ranges: list[Range] | None) -> float:
    return 1 / float(_compute_range_usage(layer, scale, input_ranges).max())


def _equalize_units(hidden_layer: Affine, next_layer: Affine, scale: float, input_ranges: list[Range]) -> list[Affine]:
    """Return equivalent layers in which each hidden unit uses its full range. ReLU commutes with a positive gain."""
    usage = _compute_range_usage(hidden_layer, scale, input_ranges)
    gains = usage.max() / usage
    return [
        Affine(hidden_layer.weights * gains[:, None], hidden_layer.biases * gains),
        Affine(next_layer.weights / gains, next_layer.biases),
    ]


def _quantize_layer(
    layer: Affine, factor: float, scale: float, activation: Literal["relu", "none"], shift: int
) -> Dense:
    weights, biases = (
        round_half_up(values * factor).astype(int).tolist() for values in (layer.weights, layer.biases * scale)
    )
    return Dense(kind="dense", activation=activation, shift=shift, biases=biases, weights=weights)


def remove_dead_units(all_layers: Sequence[Dense]) -> tuple[Dense, ...]:
    """Return `all_layers` without the hidden units whose outgoing weights are all zero. The outputs do not change."""
    layers = list(all_layers)
    for index in reversed(range(len(layers) - 1)):
        hidden_layer, next_layer = layers[index : index + 2]
        live_indices = np.flatnonzero(next_layer.matrix.any(axis=0)).tolist() or [0]
        live_fields = {
            "biases": tuple(hidden_layer.biases[i] for i in live_indices),
            "weights": tuple(hidden_layer.weights[i] for i in live_indices),
        }
        layers[index] = hidden_layer.model_copy(update=live_fields)
        columns = tuple(tuple(row[i] for i in live_indices) for row in next_layer.weights)
        layers[index + 1] = next_layer.model_copy(update={"weights": columns})
    return tuple(layers)
