"""The position of the gamma band, and its shift since training."""

from typing import NamedTuple

import numpy as np

from pulsesmith.analysis.histograms import CHARGE_BINS_PER_OCTAVE, ScoreHistogram
from pulsesmith.model.provenance import BandSlice

_MIN_SLICE_EVENT_COUNT = 30
_MIN_SLICE_COUNT = 2
# Where other particles dominate, those of them that fall below the cut would be measured as the gamma band.
_MIN_GAMMA_FRACTION = 0.3
# A shift of 0.4 sigma towards the cut nearly quadruples a Gaussian band's leakage of 0.1%.
_MAX_SHIFT_SIGMAS = 0.4
_MEDIAN_ERROR_FACTOR = 1.2533


class BandShift(NamedTuple):
    """The shift of the gamma band towards the cut, and its standard error, in the band's sigmas during training."""

    sigmas: float
    error: float

    @property
    def is_significant(self) -> bool:
        """Whether the shift is both large enough to matter and beyond its statistical error."""
        return abs(self.sigmas) > max(_MAX_SHIFT_SIGMAS, 3 * self.error)


def measure_band(scores: ScoreHistogram, gamma_label: int) -> tuple[BandSlice, ...]:
    """Return the band of the events of `scores` that have `gamma_label`, in each half octave with enough events."""
    edges = scores.score_edges
    slice_counts = scores.counts.reshape(len(scores.counts), -1, CHARGE_BINS_PER_OCTAVE // 2, len(edges) - 1).sum(
        axis=2
    )
    # For each class and slice, the events at that energy and above.
    tail_counts = slice_counts.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1]
    is_usable = tail_counts[gamma_label] >= _MIN_GAMMA_FRACTION * tail_counts.sum(axis=0)
    slices = []
    for index, counts in enumerate(slice_counts[gamma_label]):
        if is_usable[index] and (event_count := int(counts.sum())) >= _MIN_SLICE_EVENT_COUNT:
            cumulative = np.append(0, counts.cumsum()) / event_count
            lower, median, upper = np.interp([0.1587, 0.5, 0.8413], cumulative, edges)
            # Four digits keep the last bits of floating-point functions out of the model file.
            distance, sigma = (float(f"{value:.4g}") for value in (abs(median), (upper - lower) / 2))
            slices.append(BandSlice(index=index, event_count=event_count, distance=distance, sigma=sigma))
    return tuple(slices)


def compute_band_shift(training_band: tuple[BandSlice, ...], run_band: tuple[BandSlice, ...]) -> BandShift | None:
    """Return the median shift of `run_band` from `training_band`, or None if they share too few slices.

    The median over the slices ignores the lowest energies, where neutrons below the cut distort the band.
    """
    references = {band_slice.index: band_slice for band_slice in training_band}
    pairs = [(references[band_slice.index], band_slice) for band_slice in run_band if band_slice.index in references]
    if len(pairs) < _MIN_SLICE_COUNT:
        return None
    shifts = [(reference.distance - actual.distance) / reference.sigma for reference, actual in pairs]
    variances = [1 / reference.event_count + 1 / actual.event_count for reference, actual in pairs]
    error = _MEDIAN_ERROR_FACTOR**2 * np.sqrt(np.mean(variances) / len(pairs))
    return BandShift(float(np.median(shifts)), float(error))
