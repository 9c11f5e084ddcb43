"""Integer ranges, and the rounding and saturation rules that all stages use.

The reference implementation stores integers in float64, which is exact below 2^53.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]

# Two bits short of 2^53, because rounding a quotient doubles the numerator and adds to it.
EXACT_LIMIT = 2**51


class Range(NamedTuple):
    """The closed interval of integers from `low` to `high`."""

    low: int
    high: int

    @classmethod
    def from_width(cls, bits: int, signed: bool = True) -> Range:
        """Return the range of an integer type of width `bits`, in two's complement if `signed`."""
        return cls(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else cls(0, 2**bits - 1)

    @classmethod
    def union(cls, ranges: Iterable[Range]) -> Range:
        """Return the smallest range that contains all `ranges`."""
        lows, highs = zip(*ranges, strict=True)
        return cls(min(lows), max(highs))

    @property
    def signed_bits(self) -> int:
        """The minimum width of a two's complement type that holds this range."""
        return max(self.high, -self.low - 1, 0).bit_length() + 1

    @property
    def magnitude(self) -> int:
        """The maximum absolute value."""
        return max(-self.low, self.high)

    def contains(self, other: Range) -> bool:
        """Return whether `other` lies within this range."""
        return self.low <= other.low and other.high <= self.high


INT16 = Range.from_width(16)
INT32 = Range.from_width(32)


def round_half_up(values: Floats) -> Floats:
    """Return `values` rounded to the nearest integer, with ties towards plus infinity."""
    return np.floor(values + 0.5)


def divide_and_round(numerator: Floats, denominator: Floats) -> Floats:
    """Return `round_half_up(numerator / denominator)`, without an inexact division."""
    return np.floor_divide(2 * numerator + denominator, 2 * denominator)


def round_shift(value: int, shift: int) -> int:
    """Return `round_half_up(value / 2**shift)` in Python integers."""
    return (2 * value + (1 << shift)) >> (shift + 1)


def saturate(values: Floats, limits: Range) -> Floats:
    """Return `values` clipped to `limits`."""
    return np.clip(values, limits.low, limits.high)
