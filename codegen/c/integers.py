"""Integer widths and array lengths in the generated C."""

from pulsesmith.model import Range
from pulsesmith.model.arithmetic import INT32


def select_type_bits(value_range: Range) -> int:
    """Return the width, 32 or 64 bits, of the signed C type that holds `value_range`."""
    return 32 if INT32.contains(value_range) else 64


def round_up(count: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return count + -count % multiple
