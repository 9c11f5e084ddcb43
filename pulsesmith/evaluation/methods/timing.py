"""The reference time of a pulse, from which gates are measured."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from pulsesmith.model import Floats


def compute_pulse_times(pulses: Floats, edge_fraction: float | None, smoothing_length: int = 1) -> Floats:
    """Compute the time of each pulse, in samples.

    Args:
        pulses: Positive, baseline-subtracted pulses, one in each row.
        edge_fraction: The fraction of the peak height for constant-fraction timing, or None for the peak's index.
        smoothing_length: The length of a moving average that is applied first.

    Returns:
        The interpolated time of the last crossing of that level before the peak, or the index of the peak.
    """
    if smoothing_length > 1:
        pulses = uniform_filter1d(pulses, smoothing_length, axis=1, mode="nearest")
    row_indices, peak_indices = np.arange(len(pulses)), pulses.argmax(axis=1)
    if edge_fraction is None:
        return np.asarray(peak_indices, dtype=float)
    levels = edge_fraction * pulses[row_indices, peak_indices]
    is_below_level = (pulses < levels[:, None]) & (np.arange(pulses.shape[1]) < peak_indices[:, None])
    edge_indices = np.where(is_below_level.any(axis=1), pulses.shape[1] - 1 - is_below_level[:, ::-1].argmax(axis=1), 0)
    lower_values = pulses[row_indices, edge_indices]
    upper_values = pulses[row_indices, np.minimum(edge_indices + 1, peak_indices)]
    slopes = np.where(upper_values > lower_values, upper_values - lower_values, np.inf)
    return np.asarray(edge_indices + ((levels - lower_values) / slopes).clip(0, 1))
