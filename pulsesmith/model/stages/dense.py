"""Dense layers on integers."""

from functools import lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pulsesmith.model.arithmetic import EXACT_LIMIT, INT16, INT32, Floats, Range
from pulsesmith.model.stages.requantization import Requantization

MAX_UNITS = 1024


class Dense(Requantization):
    """Computes `activation(requantize(weights . inputs + bias * divisor))`, with one weight row for each output.

    Multiplying the bias by the divisor replaces dividing every input by it: ReLU commutes with a positive factor, so
    one final division normalises the entire network.
    """

    kind: Literal["dense"]
    activation: Literal["relu", "none"]
    biases: Annotated[
        tuple[Annotated[int, Field(ge=INT32.low, le=INT32.high)], ...], Field(min_length=1, max_length=MAX_UNITS)
    ]
    weights: tuple[tuple[Annotated[int, Field(ge=INT16.low, le=INT16.high)], ...], ...]

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if len(self.weights) != len(self.biases):
            raise ValueError(f"weights has {len(self.weights)} rows; expected {len(self.biases)}, one for each bias")
        if len(row_lengths := {len(row) for row in self.weights}) != 1:
            raise ValueError(f"weights has rows of the lengths {sorted(row_lengths)}; expected one length")
        return self

    @property
    def matrix(self) -> Floats:
        """The weights, outputs by inputs."""
        return _build_matrix(self.weights)

    def compute_accumulator_ranges(self, inputs: list[Range], divisor: Range) -> list[Range]:
        """Return for each output a range that contains every partial sum, in any order of addition.

        `inputs` holds the range of each input, and `divisor` that of the divisor. Raises `ValueError` if the number of
        inputs is wrong, or a sum can exceed `EXACT_LIMIT`.
        """
        if len(inputs) != len(self.weights[0]):
            raise ValueError(
                f"a layer's weights has {len(self.weights[0])} columns; expected {len(inputs)}, one for each input"
            )
        term_limits = np.column_stack([self.matrix, self.biases])[:, :, None] * np.array(
            [*inputs, divisor], dtype=float
        )
        lows, highs = term_limits.min(axis=2, initial=0).sum(axis=1), term_limits.max(axis=2, initial=0).sum(axis=1)
        if (magnitude := max(-lows.min(), highs.max())) > EXACT_LIMIT:
            raise ValueError(f"a layer's weights and biases can sum to {magnitude:.0f}; the maximum is 2^51")
        return [Range(int(low), int(high)) for low, high in zip(lows, highs, strict=True)]

    def compute_output_ranges(self, inputs: list[Range], divisor: Range) -> list[Range]:
        """Return the range of each output, given the ranges of the `inputs` and of the `divisor`."""
        outputs = map(self.compute_requantized_range, self.compute_accumulator_ranges(inputs, divisor))
        return [Range(0 if self.activation == "relu" else low, high) for low, high in outputs]

    def __call__(self, inputs: Floats, divisor: Floats) -> Floats:
        """Return the outputs for each event, from its row of `inputs` and its `divisor`."""
        outputs = self.requantize(inputs @ self.matrix.T + np.outer(divisor, self.biases))
        return np.maximum(outputs, 0) if self.activation == "relu" else outputs


@lru_cache(maxsize=16)
def _build_matrix(rows: tuple[tuple[int, ...], ...]) -> Floats:
    matrix = np.array(rows, dtype=np.float64)
    matrix.flags.writeable = False
    return matrix
