"""Position, rise time and width of baseline-free, positive pulses, interpolated between samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float32]

_POSITION_FRACTION = 0.5
_RISE_FRACTIONS = (0.1, 0.9)
_WIDTH_FRACTION = 0.3


class PulseTiming(NamedTuple):
    """One value for each pulse, in samples."""

    position: FloatArray
    """Where the record first reaches 50% of its height."""
    rise_time: FloatArray
    """From 10% to 90% of the height."""
    width: FloatArray
    """At 30% of the height, or up to the record's end."""


def measure_pulse_timing(pulses: FloatArray, decimation: int = 1) -> PulseTiming:
    """Return the timing of each row of `pulses`, after averaging groups of `decimation` samples to reduce the noise.

    With pile-up, the rise time and width are those of the highest pulse.
    """
    if decimation > 1:
        point_count = pulses.shape[1] // decimation
        groups = pulses[:, : point_count * decimation].reshape(len(pulses), point_count, decimation)
        position, rise_time, width = (decimation * values for values in measure_pulse_timing(groups.mean(axis=2)))
        return PulseTiming(position + (decimation - 1) / 2, rise_time, width)
    rows, last_index = np.arange(len(pulses)), pulses.shape[1] - 1
    peak_indices = pulses.argmax(axis=1)
    normalised_pulses = pulses / np.maximum(pulses[rows, peak_indices], 1e-6)[:, None]
    is_before_peak = np.arange(last_index + 1) < peak_indices[:, None]

    def interpolate_crossing(indices: NDArray[np.intp], fraction: float) -> FloatArray:
        indices = np.minimum(np.maximum(indices, 0), last_index - 1)
        left_values, right_values = normalised_pulses[rows, indices], normalised_pulses[rows, indices + 1]
        offsets = (fraction - left_values) / np.where(left_values == right_values, 1, right_values - left_values)
        return np.asarray(indices + np.minimum(np.maximum(offsets, 0), 1), np.float32)

    def find_leading_edge(fraction: float) -> FloatArray:
        is_below = (normalised_pulses < fraction) & is_before_peak
        is_below[:, 0] = True
        return interpolate_crossing(last_index - is_below[:, ::-1].argmax(axis=1), fraction)

    is_below_width_level = (normalised_pulses < _WIDTH_FRACTION) & ~is_before_peak
    is_below_width_level[:, last_index] = True
    return PulseTiming(
        position=interpolate_crossing((normalised_pulses >= _POSITION_FRACTION).argmax(axis=1) - 1, _POSITION_FRACTION),
        rise_time=find_leading_edge(_RISE_FRACTIONS[1]) - find_leading_edge(_RISE_FRACTIONS[0]),
        width=interpolate_crossing(is_below_width_level.argmax(axis=1) - 1, _WIDTH_FRACTION)
        - find_leading_edge(_WIDTH_FRACTION),
    )
