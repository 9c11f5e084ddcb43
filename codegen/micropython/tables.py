"""Constant tables of the viper module."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Viper loads are unsigned, so signed 16-bit values are stored with this offset.
SIGN_OFFSET = 2**15
_BYTES_PER_LINE = 28


class Table(NamedTuple):
    """An array as the lines of a bytes literal, which the board compiles in far less memory than a list of numbers."""

    description: str
    typecode: str
    lines: list[str]

    @classmethod
    def from_values(cls, description: str, typecode: str, values: ArrayLike) -> Table:
        """Return the table that holds `values` as an array of `typecode`, with `description` as its comment."""
        return cls(description, typecode, format_bytes_lines(values, typecode))


def format_bytes_lines(values: ArrayLike, typecode: str) -> list[str]:
    """Return bytes literals whose concatenation is `values` as a little-endian array of `typecode`."""
    content = np.asarray(values).astype(np.int64).astype(f"<{typecode}").tobytes()
    rows = (content[start : start + _BYTES_PER_LINE] for start in range(0, len(content), _BYTES_PER_LINE))
    return ['b"' + "".join(f"\\x{byte:02x}" for byte in row) + '"' for row in rows]
