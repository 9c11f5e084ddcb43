"""Selection of the arbitrary-precision integer types of HLS from value ranges."""

import numpy as np
from numpy.typing import ArrayLike

from pulsesmith.model import Range


def compute_bit_width(value_range: Range) -> int:
    """Return the minimum width that holds `value_range`. It is at least 2, as HLS treats 1-bit types specially."""
    return max(value_range.signed_bits - (value_range.low >= 0), 2)


def format_ap_type(value_range: Range) -> str:
    """Return the narrowest `ap_int` or `ap_uint` type that holds `value_range`."""
    return f"ap_{'u' * (value_range.low >= 0)}int<{compute_bit_width(value_range)}>"


def format_counter_type(step_count: int) -> str:
    """Return the type of a counter that runs from 0 to `step_count - 1`."""
    return format_ap_type(Range(0, step_count - 1))


def compute_table_range(table: ArrayLike) -> Range:
    """Return the range that holds zero and every element of `table`."""
    elements = np.asarray(table)
    return Range(int(elements.min(initial=0)), int(elements.max(initial=0)))


def widen_for_rounding(value_range: Range, shift: int) -> Range:
    """Return a signed range that holds `value_range` and every bit that rounding by `shift` bits reads."""
    return Range.union([value_range, Range.from_width(shift + 2)])
