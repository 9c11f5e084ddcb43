"""Requantization: rounding off the low bits of a wide value, and saturating the result."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pulsesmith.model.arithmetic import INT32, Floats, Range, round_half_up, saturate
from pulsesmith.model.base import FrozenModel


class Requantization(FrozenModel):
    """`saturate(round(value / 2**shift))`."""

    shift: Annotated[int, Field(ge=0, le=48)]
    rounding_mode: Annotated[Literal["up", "even"], Field(alias="ties")] = "up"
    """QKeras rounds halves to even, so a network from it needs this exception to the rounding rule."""
    limits: tuple[int, int] | None = None
    """The minimum and the maximum result. Without limits, nothing saturates."""

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.limits and not INT32.low <= self.limits[0] <= 0 < self.limits[1] <= INT32.high:
            raise ValueError(f"limits is {list(self.limits)}; expected 32-bit values with low <= 0 < high")
        return self

    def requantize(self, values: Floats) -> Floats:
        """Return `values` shifted, rounded and saturated."""
        scaled_values = values / 2**self.shift
        integers: Floats = round_half_up(scaled_values) if self.rounding_mode == "up" else np.rint(scaled_values)
        return saturate(integers, Range(*self.limits)) if self.limits else integers

    def compute_requantized_range(self, values: Range) -> Range:
        """Return the range of `requantize` for inputs in the range `values`."""
        return Range(*map(int, self.requantize(np.array(values, dtype=np.float64))))
