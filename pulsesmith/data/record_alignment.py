"""Validation of `--record-length` against the spacing of the pulses in a flat sequence of samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError

_MIN_EXAMINED_SAMPLES, _MAX_EXAMINED_SAMPLES, _EXAMINED_RECORDS = 2**16, 2**19, 256
_MAX_EDGE_COUNT = 2**14
_MIN_PERIOD, _MIN_PULSE_COUNT = 8, 6
# Slow pulses need the longer window, and small ones the lower threshold, which is a multiple of the median rise.
_RISE_WINDOWS_AND_THRESHOLDS = ((4, 6), (32, 6), (16, 3.5))
_MAX_LAG_ERROR = 16
_MIN_CONCENTRATION = 3
_STEP_NEIGHBOR_OFFSETS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
# A step exceeds its 8 neighbors with a probability of 1/9, or 1/5 if every sample is stored twice.
_RANDOM_STEP_FRACTION, _MAX_LOG_P_VALUE = 0.2, -16


def validate_record_length(samples: NDArray[Any], record_length: int) -> None:
    """Raise `PulsesmithError` if the pulses or record boundaries in `samples` have a period other than `record_length`.

    Pulses at random positions, and records without pulses, are consistent with any length.
    """
    values = samples.ravel()[: np.clip(_EXAMINED_RECORDS * record_length, _MIN_EXAMINED_SAMPLES, _MAX_EXAMINED_SAMPLES)]
    with np.errstate(invalid="ignore"):
        if len(values) < 2 * _MIN_PERIOD * _MIN_PULSE_COUNT or not (np.abs(values) < 2.0**32).all():
            return
    values = values.astype(np.float64)
    if period := _find_boundary_period(values, record_length) or _find_pulse_period(values, record_length):
        raise PulsesmithError(
            f"the pulses are misaligned with --record-length {record_length}, but repeat every {period:,} "
            "samples: check the length, and that the records have no headers"
        )


def _find_boundary_period(values: NDArray[np.float64], record_length: int) -> int | None:
    """Return a length near `record_length` whose boundaries have far more discontinuities, or None if there is none.

    Unlike the pulses' edges, boundaries have no jitter, so this resolves a difference of one sample for slow pulses.
    """
    steps = np.abs(np.diff(values))

    def measure_discontinuities(length: int) -> tuple[float, int]:
        """Return the fraction of the boundaries whose step exceeds its neighbors, and the count of boundaries."""
        indices = np.arange(length - 1, len(steps) - _STEP_NEIGHBOR_OFFSETS[-1], length)
        is_discontinuous = steps[indices] > steps[indices[:, None] + _STEP_NEIGHBOR_OFFSETS].max(axis=1)
        return np.count_nonzero(is_discontinuous) / max(len(indices), 1), len(indices)

    if record_length <= 2 * _MAX_LAG_ERROR:
        return None
    lengths = range(record_length - _MAX_LAG_ERROR, record_length + _MAX_LAG_ERROR + 1)
    (fraction, count), length = max((measure_discontinuities(length), length) for length in lengths)
    if fraction <= 2 * max(measure_discontinuities(record_length)[0], _RANDOM_STEP_FRACTION):
        return None
    # The Chernoff bound on the binomial tail.
    observed_fractions = np.array([fraction, 1 - fraction]).clip(1e-9)
    divergence = observed_fractions @ np.log(observed_fractions / [_RANDOM_STEP_FRACTION, 1 - _RANDOM_STEP_FRACTION])
    return length if -count * divergence < _MAX_LOG_P_VALUE else None


def _find_pulse_period(values: NDArray[np.float64], record_length: int) -> int | None:
    """Return the period of the pulses if it contradicts `record_length`, and otherwise None."""
    low, median, high = np.quantile(values, [0.0005, 0.5, 0.9995])
    values = values if high - median >= median - low else -values
    for window, threshold_factor in _RISE_WINDOWS_AND_THRESHOLDS:
        rises = values[window:] - values[:-window]
        threshold = max(threshold_factor * np.median(np.abs(rises)), 0.1 * np.quantile(rises, 0.9995))
        edges = np.flatnonzero(rises > threshold)[:_MAX_EDGE_COUNT]
        if (period := _find_period(edges, record_length)) is not None:
            return period if _is_misaligned(rises, edges, period, record_length) else None
    return None


def _measure_concentration(edges: NDArray[np.intp], period: int) -> float:
    """Return how much more often two edges have the same phase than they would at random positions."""
    counts = np.bincount(edges % period)
    return float(period * (counts @ (counts - 1)) / (len(edges) * (len(edges) - 1)))


def _find_period(edges: NDArray[np.intp], record_length: int) -> int | None:
    """Return the shortest period at which the indices of rising samples line up, or None if there is none."""
    if len(edges) < _MIN_PULSE_COUNT or (max_lag := int(edges[-1]) // (_MIN_PULSE_COUNT - 1)) <= _MIN_PERIOD:
        return None
    indicator = np.bincount(edges)
    spectrum = np.fft.rfft(indicator, 1 << (len(indicator) + max_lag).bit_length())
    autocorrelation = np.fft.irfft(np.abs(spectrum) ** 2)[: max_lag + 1]
    # The central lobe ends where the autocorrelation first rises again.
    min_lag = max(int((np.diff(autocorrelation) > 0.5).argmax()), _MIN_PERIOD)
    max_lags = {min(max(4 * record_length, 2 * min_lag), max_lag), max_lag}
    peaks = [min_lag + int(autocorrelation[min_lag : lag + 1].argmax()) for lag in max_lags]
    offsets = range(-_MAX_LAG_ERROR, _MAX_LAG_ERROR + 1)
    lags = {peak + offset for peak in (*peaks, record_length) for offset in offsets}
    lags = {lag for lag in lags if _MIN_PERIOD <= lag <= max_lag + _MAX_LAG_ERROR}
    concentration, lag = max((_measure_concentration(edges, lag), lag) for lag in lags)
    # Every multiple of the period has about the same concentration, and half the period has half of it.
    divisors: list[int] = (np.flatnonzero(lag % np.arange(_MIN_PERIOD, lag + 1) == 0) + _MIN_PERIOD).tolist()
    period = next(size for size in divisors if _measure_concentration(edges, size) >= 0.75 * concentration)
    is_frequent = np.bincount(edges % period).max() >= max(_MIN_PULSE_COUNT, 0.1 * edges[-1] / period)
    return period if is_frequent and concentration >= _MIN_CONCENTRATION else None


def _is_misaligned(rises: NDArray[np.float64], edges: NDArray[np.intp], period: int, record_length: int) -> bool:
    if record_length % period == 0:
        return record_length > period
    if period % record_length == 0:
        # Pulses that alternate in height have such a period too, but then every record has one.
        profile = rises[: len(rises) // period * period].reshape(-1, period).mean(axis=0)
        peaks = profile.reshape(-1, record_length)[:, profile.argmax() % record_length]
        return bool(peaks.min() < 0.02 * peaks.max())
    return _measure_concentration(edges, record_length) < 0.6 * _measure_concentration(edges, period)
