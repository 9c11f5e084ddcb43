"""A workaround for GHDL 2, which can synthesize a constant as zero if only its first 32 bits are not."""

from collections.abc import Sequence

_WORD_BITS = 32


def needs_guard(values: Sequence[int], bits: int = _WORD_BITS) -> bool:
    """Return whether GHDL might synthesize a table of `values` as zero. Each has `bits` bits, including any sign."""
    # A subtype without negative values has no sign bit.
    first_word_count = 1 if bits >= _WORD_BITS else -(-_WORD_BITS // max(bits - 1, 1))
    return len(values) > 1 and any(values) and not any(values[first_word_count:])


def append_guard_value(values: Sequence[int]) -> list[int]:
    """Return the 32-bit `values`, followed by an unused non-zero value if they need a guard."""
    return [*values, *values[: needs_guard(values)]]


def append_guard_row(rows: list[list[int]], bits: int = _WORD_BITS) -> list[list[int]]:
    """Return `rows`, followed by an unused row without zeros if their values of `bits` bits need a guard."""
    values = [value for row in rows for value in row]
    return [*rows, [max(values, key=abs)] * len(rows[0])] if needs_guard(values, bits) else rows
