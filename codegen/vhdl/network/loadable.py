"""Dense layers whose weights and biases are loadable. Their widths hold any 16-bit weights and 32-bit biases."""

from typing import override

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.vhdl.network.planning import MULTIPLIER_PORT_BITS, Layer
from pulsesmith.model import Dense, Model, Range
from pulsesmith.model.arithmetic import INT16, INT32
from pulsesmith.model.loadable.bounds import compute_layer_bounds

# With a divisor, a bias takes two steps: one for its upper bits, which fill a multiplier's port, and one for the rest.
_LOW_BIAS_BITS = INT32.signed_bits - MULTIPLIER_PORT_BITS


class LoadableLayer(Layer):
    """A layer whose `weights` and biases are only the values after configuration."""

    is_loadable = True

    @override
    def _compute_sum_range(self) -> Range:
        return _compute_max_sum_range(self.input_ranges, self.divisor_range)

    @override
    def _split_biases(self) -> list[tuple[int, list[int]]]:
        if not self.divisor_range:
            return []
        high_parts, low_parts = np.divmod(self.dense.biases, 2**_LOW_BIAS_BITS)
        return [(_LOW_BIAS_BITS, high_parts.tolist()), (0, low_parts.tolist())]

    @override
    def list_coefficient_bounds(self) -> list[NDArray[np.int64]]:
        bias_ranges = [Range.from_width(MULTIPLIER_PORT_BITS), Range(0, 2**_LOW_BIAS_BITS - 1)]
        column_ranges = [INT16] * len(self.input_ranges) + bias_ranges[: len(self.bias_steps)]
        return [np.tile(bounds, (len(self.weights), 1)) for bounds in np.array(column_ranges).T]

    @override
    def list_offset_bounds(self) -> list[list[int]]:
        biases = Range(0, 0) if self.divisor_range else INT32
        return [[self.rounding_offset + bias] * len(self.weights) for bias in biases]


def list_layers(model: Model, is_loadable: bool, first_layer: Dense | None = None) -> list[Layer]:
    """Return the layers of `model`, sized for its own parameters or, if `is_loadable`, for any parameters.

    In a core that is not loadable, `first_layer` can replace that of the model. Its outputs must be the same.
    """
    divisor_range = model.conditioning.divisor_range if model.conditioning.divides else None
    if not is_loadable:
        ranges, dense_layers = model.compute_layer_ranges(), [first_layer or model.layers[0], *model.layers[1:]]
        return [
            Layer(dense, ranges[index], ranges[index + 1], divisor_range) for index, dense in enumerate(dense_layers)
        ]
    all_bounds = compute_layer_bounds(model)
    input_ranges, layers = all_bounds[0].input_ranges, list[Layer]()
    for model_dense, bounds in zip(model.layers, all_bounds, strict=True):
        dense = _limit_hidden_outputs(model_dense, bounds.output_range)
        sum_range = _compute_max_sum_range(input_ranges, divisor_range)
        low, high = sum_range.low >> dense.shift, sum_range.high + 2**dense.shift // 2 >> dense.shift
        if dense.limits:
            low, high = max(low, dense.limits[0]), min(high, dense.limits[1])
        output_ranges = [Range(low, high)] * len(dense.biases)
        layers.append(LoadableLayer(dense, input_ranges, output_ranges, divisor_range))
        input_ranges = output_ranges
    return layers


def compute_value_ranges(model: Model, is_loadable: bool) -> list[list[Range]]:
    """Return the ranges of the features and of each layer's outputs, like `Model.compute_layer_ranges`.

    If `is_loadable`, they hold for any parameter block that the core of `model` accepts.
    """
    layers = list_layers(model, is_loadable)
    return [layers[0].input_ranges, *(layer.output_ranges for layer in layers)]


def _limit_hidden_outputs(dense: Dense, output_range: Range) -> Dense:
    """Saturate a hidden layer at the width of `output_range`, which no valid model of this structure exceeds."""
    if dense.activation != "relu":
        return dense
    high = 2 ** max(output_range.high.bit_length(), 1) - 1
    return dense.model_copy(update={"limits": (0, min(high, dense.limits[1]) if dense.limits else high)})


def _compute_max_sum_range(input_ranges: list[Range], divisor_range: Range | None) -> Range:
    products = [[weight * value for weight in INT16 for value in input_range] for input_range in input_ranges]
    max_divisor = divisor_range.high if divisor_range else 1
    return Range(sum(map(min, products)) + INT32.low * max_divisor, sum(map(max, products)) + INT32.high * max_divisor)
