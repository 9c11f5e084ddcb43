"""Charge as a measure of energy: its integer logarithm, the energy-dependent cut, and the calibration."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import INT32, Floats, round_half_up
from pulsesmith.model.base import FrozenModel

OCTAVE = 256
KNOT_STEP = OCTAVE // 2
MAX_LOG_CHARGE = 31 * OCTAVE
# The step from one knot to the next, times KNOT_STEP, then fits 32 bits.
MAX_KNOT = 2**22
MAX_KNOT_COUNT = 64


def compute_log_charge(charge: NDArray[Any]) -> Floats:
    """Return 256 * log2(max(`charge`, 1)), interpolated linearly between powers of two and rounded down."""
    mantissa, exponent = np.frexp(np.maximum(charge, 1).astype(np.float64))
    logarithm: Floats = np.floor(OCTAVE * (exponent - 2 + 2 * mantissa))
    return logarithm


class Cut(FrozenModel):
    """A score for each half octave of charge, interpolated linearly between the knots and constant outside them."""

    first: Annotated[int, Field(ge=0, le=MAX_LOG_CHARGE)]
    """The position of the first knot, on the scale of `compute_log_charge`."""
    knots: Annotated[
        tuple[Annotated[int, Field(ge=-MAX_KNOT, le=MAX_KNOT)], ...], Field(min_length=2, max_length=MAX_KNOT_COUNT)
    ]

    def __call__(self, charge: NDArray[Any]) -> Floats:
        """Return the cut at each `charge`."""
        knot_positions = self.first + KNOT_STEP * np.arange(len(self.knots))
        return round_half_up(np.interp(compute_log_charge(charge), knot_positions, self.knots))


class IntegerCalibration(NamedTuple):
    """An energy calibration in fixed point: keVee = `(charge * gain + offset) >> shift`."""

    gain: int
    offset: int
    shift: int
    result_bits: int


class Calibration(FrozenModel):
    """A linear map from charge to electron-equivalent energy. The integer computation does not use it."""

    kevee_per_charge: Annotated[float, Field(gt=0)]
    offset_kevee: float

    def kevee(self, charge: ArrayLike) -> Floats:
        """Return the energy in keVee of each `charge`."""
        return self.offset_kevee + self.kevee_per_charge * np.asarray(charge, dtype=np.float64)

    def quantize(self, max_charge: int) -> IntegerCalibration:
        """Return the fixed-point form for charges up to `max_charge`. Raises `PulsesmithError` beyond 60 bits."""
        max_energy = abs(self.offset_kevee) + self.kevee_per_charge * max_charge + 1
        if not max_energy < 2**60:
            raise PulsesmithError(
                f"the calibration reaches {max_energy:.3g} keVee at charge {max_charge}; "
                "the firmware's limit is 2^60 keVee"
            )
        # With 20 more fraction bits than the charge has bits, the gain's rounding error is negligible in the result.
        shift = min(max_charge.bit_length() + 20, 62 - math.ceil(max_energy).bit_length())
        gain, offset = (round(value * 2**shift) for value in (self.kevee_per_charge, self.offset_kevee + 0.5))
        return IntegerCalibration(gain, offset, shift, 32 if max_energy <= INT32.high else 64)
