"""Closed-form pulse-shape indices that Ai et al. use as baselines. Pulses are positive and baseline-subtracted."""

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike, NDArray

from pulsesmith.evaluation.methods.timing import compute_pulse_times
from pulsesmith.model import Floats, Indices


def normalize_min_max(pulses: Floats) -> Floats:
    """Return each of `pulses` scaled to the range from 0 to 1."""
    offset_pulses = pulses - pulses.min(axis=1, keepdims=True)
    return np.asarray(offset_pulses / np.maximum(offset_pulses.max(axis=1, keepdims=True), 1e-9))


def compute_fci(pulses: ArrayLike, start: int = 1, split: int = 25, stop: int = 90) -> Floats:
    """Return the frequency classification index (FCI) of each of `pulses`.

    It is the sum of the spectrum's modulus over bins `start:split`, divided by the sum over `start:stop`. The FFT has
    the length of the pulses. The default bins are those of Morales et al., for 2000 samples at 100 MS/s.
    """
    moduli = np.abs(scipy.fft.rfft(np.asarray(pulses, dtype=float)))
    low_band_sums, total_sums = (moduli[..., start:edge].sum(axis=-1) for edge in (split, stop))
    return np.asarray(low_band_sums / np.where(total_sums > 0, total_sums, np.inf))


def compute_zero_crossing_time(pulses: Floats, tau: float, edge_fraction: float) -> Floats:
    """Return the zero-crossing time of each of `pulses` after a bipolar shaper with a time constant of `tau` samples.

    The time is in samples from the point where the leading edge reaches `edge_fraction` of the peak height.
    """
    from scipy.signal import lfilter  # It is slow to import, and only this method needs it.

    pole, slope = np.exp(-1 / tau), 1 / (2 * tau)
    numerator, denominator = [0, pole * (1 - slope), -(pole**2) * (1 + slope)], [1, -3 * pole, 3 * pole**2, -(pole**3)]
    shaped_pulses = lfilter(numerator, denominator, pulses)
    row_indices = np.arange(len(pulses))
    crossing_indices = _find_first_true(shaped_pulses < 0, shaped_pulses.argmax(axis=1) + 1)
    upper_values = shaped_pulses[row_indices, crossing_indices - 1]
    lower_values = shaped_pulses[row_indices, crossing_indices]
    steps = np.where(upper_values > lower_values, upper_values - lower_values, np.inf)
    crossing_times = crossing_indices + (lower_values / steps).clip(-1, 0)
    return np.asarray(crossing_times - compute_pulse_times(pulses, edge_fraction))


def compute_falling_edge_slope(pulses: Floats, upper_level: float, lower_level: float) -> Floats:
    """Return the falling-edge percentage slope (FEPS) of each of `pulses`.

    It is the slope between the first samples after the peak that are at or below `upper_level` and `lower_level`.
    """
    row_indices = np.arange(len(pulses))
    upper_indices = _find_first_true(pulses <= upper_level, pulses.argmax(axis=1))
    lower_indices = _find_first_true(pulses <= lower_level, upper_indices + 1)
    differences = pulses[row_indices, lower_indices] - pulses[row_indices, upper_indices]
    return np.asarray(differences / np.maximum(lower_indices - upper_indices, 1))


def compute_frequency_gradient(pulses: Floats, point_count: int, bin_index: int) -> Floats:
    """Return the index of frequency gradient analysis (FGA) for each of `pulses`.

    It is the modulus of bin 0 minus that of `bin_index`, in the spectrum of the first `point_count` points.
    """
    moduli = np.abs(scipy.fft.rfft(pulses[:, :point_count].astype(float)))
    return np.asarray(moduli[:, 0] - moduli[:, min(bin_index, moduli.shape[1] - 1)])


def _find_first_true(mask: NDArray[np.bool_], start_indices: Indices) -> Indices:
    """Return the first true column of each row at or after its start index, or the last column if there is none."""
    mask = mask & (np.arange(mask.shape[1]) >= start_indices[:, None])
    mask[:, -1] = True
    return np.asarray(mask.argmax(axis=1))
