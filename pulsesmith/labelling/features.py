"""Pulse measurements for `label`: the height and rise time of Garcia et al., and checks of the pulse shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.pulse_extent import compute_robust_std, find_fraction_crossings
from pulsesmith.model import Baseline, Floats, Input, Records

type Mask = NDArray[np.bool_]

_THRESHOLD_SIGMAS = 6
_BATCH_SAMPLE_COUNT = 2**18
_NOISE_EVENT_COUNT = 10_000
# Fractions of a pulse's height, in excess of the run's median.
_MAX_UNDERSHOOT, _MAX_SECONDARY_PEAK, _MAX_FINAL_LEVEL = 0.15, 0.5, 0.5


class Features(NamedTuple):
    """One value for each record. Heights are in ADC codes."""

    heights: Floats
    rise_times_ns: Floats
    is_noise: Mask
    """Whether the record stays below the noise threshold."""
    is_clipped: Mask
    is_malformed: Mask
    """Whether the pulse rings, is double, does not return to the baseline, or is away from the trigger position."""

    @property
    def is_regular(self) -> Mask:
        """Whether the pulse is consistent with a particle."""
        return ~(self.is_noise | self.is_clipped | self.is_malformed)


@dataclass(frozen=True)
class PulseRun:
    """Records, with the polarity and the baseline that are needed to measure their pulses."""

    records: Records
    input: Input
    sign: int
    baseline: Baseline

    @property
    def duration_us(self) -> float:
        """The duration of a record."""
        return self.input.record_length * 1e6 / self.input.sample_rate_hz

    @cached_property
    def levels(self) -> Floats:
        """Each record's baseline."""
        return np.asarray(self.records[:, self.baseline.start : self.baseline.stop].mean(axis=1))

    @cached_property
    def threshold(self) -> float:
        """The noise threshold, as a height in ADC codes."""
        baseline_samples = self.records[:_NOISE_EVENT_COUNT, self.baseline.start : self.baseline.stop]
        # A baseline of a sample or two shows its noise only from one record to the next.
        noise = (
            np.median(baseline_samples.std(axis=1, ddof=1))
            if baseline_samples.shape[1] >= 4
            else compute_robust_std(baseline_samples[:, 0])
        )
        return _THRESHOLD_SIGMAS * max(float(noise), 0.5)

    def measure_features(self) -> Features:
        """Return the measurements of the highest pulse in each record."""
        batch_size = max(_BATCH_SAMPLE_COUNT // self.records.shape[1], 1)
        batches = [slice(start, start + batch_size) for start in range(0, len(self.records), batch_size)]
        heights, rise_times, edge_times, undershoots, secondary_peak_heights, last_samples = np.concatenate(
            [_measure_pulses(self.sign * (self.records[batch] - self.levels[batch, np.newaxis])) for batch in batches],
            axis=1,
        )
        is_noise = heights < self.threshold
        if is_noise.all():
            return Features(heights, rise_times, is_noise, ~is_noise, ~is_noise)

        def is_above_limit(values: Floats, fraction: float, min_limit: float) -> Mask:
            median_fraction = np.median(values[~is_noise] / heights[~is_noise])
            return np.asarray(values > np.maximum((median_fraction + fraction) * heights, min_limit))

        signal_times = edge_times[~is_noise]
        is_mistimed = np.abs(edge_times - np.median(signal_times)) > 1.5 + 4 * compute_robust_std(signal_times)
        is_malformed = (
            is_above_limit(undershoots, _MAX_UNDERSHOOT, self.threshold)
            # A small pulse is a few photoelectrons, which arrive separately.
            | is_above_limit(
                secondary_peak_heights,
                _MAX_SECONDARY_PEAK,
                max(float(np.median(heights[~is_noise])) / 4, self.threshold),
            )
            | is_above_limit(last_samples, _MAX_FINAL_LEVEL, self.threshold)
            | is_mistimed
            | (rise_times <= 0)
        )
        is_clipped = self._detect_clipping() & ~is_noise
        return Features(
            heights,
            rise_times * 1e9 / self.input.sample_rate_hz,
            is_noise,
            is_clipped,
            is_malformed & ~is_noise & ~is_clipped,
        )

    def _detect_clipping(self) -> Mask:
        """Return which records are clipped: at a rail or, as the ADC width may be unknown, at a shared flat top."""
        peaks = self.records.max(axis=1) if self.sign > 0 else self.records.min(axis=1)
        extreme_code = peaks.max() if self.sign > 0 else peaks.min()
        is_at_extreme = peaks == extreme_code
        flat_top_count = ((self.records[is_at_extreme] == extreme_code).sum(axis=1) > 1).sum()
        return np.asarray(is_at_extreme & (extreme_code in tuple(self.input.adc.range) or flat_top_count > 1))


def _measure_pulses(pulses: Floats) -> Floats:
    """Return rows of height, rise time, edge time, undershoot, rebound and last sample. Times are in samples."""
    event_indices, sample_indices = np.arange(len(pulses)), np.arange(pulses.shape[1])
    peak_indices = pulses.argmax(axis=1)
    heights = pulses[event_indices, peak_indices]

    def interpolate_crossing(fraction: float, indices: NDArray[np.intp]) -> Floats:
        high, low = pulses[event_indices, indices], pulses[event_indices, np.maximum(indices - 1, 0)]
        return np.asarray(indices - (high - fraction * heights) / np.where(high > low, high - low, np.inf))

    # The 10% point is sought backwards from the edge, since noise may reach it earlier.
    half_height_indices = find_fraction_crossings(pulses, 0.5)
    is_below = (pulses < 0.1 * heights[:, np.newaxis]) & (sample_indices < half_height_indices[:, np.newaxis])
    onset_indices = np.where(is_below.any(axis=1), len(sample_indices) - is_below[:, ::-1].argmax(axis=1), 0)
    rise_ends = interpolate_crossing(0.9, find_fraction_crossings(pulses, 0.9))
    rise_times = rise_ends - interpolate_crossing(0.1, onset_indices)
    falling_edges = np.where(sample_indices < peak_indices[:, np.newaxis], heights[:, np.newaxis], pulses.clip(0))
    secondary_peak_heights = (falling_edges - np.minimum.accumulate(falling_edges, axis=1)).max(axis=1)
    return np.array(
        [
            heights,
            rise_times,
            interpolate_crossing(0.5, half_height_indices),
            -pulses.min(axis=1),
            secondary_peak_heights,
            pulses[:, -1],
        ]
    )
