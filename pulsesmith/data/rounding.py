"""Numbers that were printed with three significant digits, as Rigol's exports and spreadsheets print them."""

import numpy as np

from pulsesmith.model import Floats


def compute_three_digit_resolution(values: Floats) -> Floats | None:
    """Return the unit of the third significant digit of each of `values`, or None if one has more digits."""
    resolution: Floats = 10.0 ** (np.floor(np.log10(np.abs(values).clip(1e-30) * (1 + 1e-9))) - 2)
    digits = values / resolution
    return resolution if np.abs(digits - np.rint(digits)).max() <= 1e-6 else None
