"""Dense networks of one shape that share their inputs, with their forward and backward passes."""

from collections.abc import Sequence

import numpy as np

from pulsesmith.model import Floats
from pulsesmith.training.networks.adam import Parameter, Singles
from pulsesmith.training.networks.run_loss import compute_sigmoid

_INITIAL_HIDDEN_BIAS = 0.1


class StackedNetworks:
    """`network_count` copies of a network. Activations are indexed by network, unit and example."""

    def __init__(self, initial_weights: Sequence[Floats], network_count: int, has_sigmoid: bool) -> None:
        """`initial_weights` holds each layer's matrix, outputs by inputs. Hidden layers use a sigmoid or a ReLU."""
        biases = [*[_INITIAL_HIDDEN_BIAS] * (len(initial_weights) - 1), 0]
        self.layers = [
            (
                Parameter(np.tile(matrix.astype(np.float32), (network_count, 1, 1)), has_weight_decay=True),
                Parameter(np.full((network_count, len(matrix), 1), bias, np.float32)),
            )
            for matrix, bias in zip(initial_weights, biases, strict=True)
        ]
        self.parameters = [parameter for layer in self.layers for parameter in layer]
        self._has_sigmoid = has_sigmoid
        self._layer_inputs: list[Singles] = []

    def __call__(self, inputs: Singles) -> Singles:
        """Return the outputs for `inputs`, which has one row for each example."""
        (weights, biases), *later_layers = self.layers
        self._layer_inputs = [inputs]
        # The inputs are shared, so the first layers of all networks are one matrix product.
        sums: Singles = (weights.value.reshape(-1, inputs.shape[1]) @ inputs.T).reshape(*biases.value.shape[:2], -1)
        sums += biases.value
        for weights, biases in later_layers:
            self._layer_inputs.append(compute_sigmoid(sums) if self._has_sigmoid else np.maximum(sums, 0))
            sums = weights.value @ self._layer_inputs[-1] + biases.value
        return sums

    def backpropagate(self, gradients: Singles) -> None:
        """Set the parameters' gradients, from the `gradients` of the loss by the outputs of the last call."""
        for (weights, biases), activations in zip(self.layers[:0:-1], self._layer_inputs[:0:-1], strict=True):
            gradients.sum(axis=2, keepdims=True, out=biases.gradient)
            np.matmul(gradients, activations.mT, out=weights.gradient)
            # A matrix product over one output is slower than the equal broadcast product.
            gradients = weights.value.mT * gradients if gradients.shape[1] == 1 else weights.value.mT @ gradients
            gradients *= activations * (1 - activations) if self._has_sigmoid else activations > 0
        (weights, biases), inputs = self.layers[0], self._layer_inputs[0]
        gradients.sum(axis=2, keepdims=True, out=biases.gradient)
        np.matmul(gradients.reshape(-1, len(inputs)), inputs, out=weights.gradient.reshape(-1, inputs.shape[1]))
