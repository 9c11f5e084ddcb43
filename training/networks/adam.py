"""Adam with L2 weight decay and a cosine learning rate, on NumPy arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

type Singles = NDArray[np.float32]

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8


@dataclass
class Parameter:
    """A fitted array. The backward pass overwrites `gradient` in place."""

    value: Singles
    has_weight_decay: bool = False
    gradient: Singles = field(init=False)

    def __post_init__(self) -> None:
        self.gradient = np.zeros_like(self.value)


class Adam:
    """Updates parameters from their gradients, with a learning rate that falls to zero over `step_count` steps."""

    def __init__(
        self, parameters: Sequence[Parameter], learning_rate: float, weight_decay: float, step_count: int
    ) -> None:
        """Replace the arrays of `parameters` with views of one vector, so that a step takes few NumPy calls."""
        sizes = [parameter.value.size for parameter in parameters]
        self._values = np.concatenate([parameter.value.ravel() for parameter in parameters])
        self._gradients, self._means, self._squares = np.zeros((3, len(self._values)), np.float32)
        decays = [weight_decay * parameter.has_weight_decay for parameter in parameters]
        self._decays = np.repeat(decays, sizes).astype(np.float32)
        for parameter, stop in zip(parameters, np.cumsum(sizes), strict=True):
            span, shape = slice(stop - parameter.value.size, stop), parameter.value.shape
            parameter.value, parameter.gradient = (
                self._values[span].reshape(shape),
                self._gradients[span].reshape(shape),
            )
        self._learning_rate, self._step_count, self._step = learning_rate, step_count, 0

    def update_parameters(self) -> None:
        """Take one step."""
        learning_rate = self._learning_rate * (1 + math.cos(math.pi * self._step / self._step_count)) / 2
        self._step += 1
        gradients = self._gradients + self._decays * self._values
        self._means += (1 - _MEAN_DECAY) * (gradients - self._means)
        self._squares += (1 - _SQUARE_DECAY) * (gradients * gradients - self._squares)
        deviations = np.sqrt(self._squares / (1 - _SQUARE_DECAY**self._step)) + _EPSILON
        self._values -= learning_rate / (1 - _MEAN_DECAY**self._step) * self._means / deviations
