"""Charge comparison with tuned gates, the main baseline for a trained model."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.evaluation.methods.gate_search import (
    GateEdges,
    TuningSet,
    compute_cumulative_sums,
    compute_tail_ratios,
    search_gates,
)
from pulsesmith.evaluation.methods.timing import compute_pulse_times
from pulsesmith.model import Floats, Indices
from pulsesmith.model.batches import iter_batches

# A height slice holds at least this fraction of each class, and at least this many events of each.
_MIN_SLICE_FRACTION, _MIN_SLICE_EVENTS = 1 / 16, 100
_EDGE_FRACTIONS = (None, 0.5, 0.2)


def find_best_ratio(
    values: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None = None, groups: ArrayLike | None = None
) -> GateEdges:
    """Find the columns for which sum[split:stop] / sum[start:stop] separates two classes best.

    Args:
        values: Samples or spectrum bins, one row for each event.
        is_signal: The class of each event. The signal may have the higher or the lower ratio.
        weights: Optional event weights.
        groups: An optional group, such as an energy slice, for each event. Events are compared only within a group.

    Returns:
        `(start, split, stop)`.

    Raises:
        ValueError: One class has no event, or `values` has fewer than 2 columns.
    """
    value_table = np.asarray(values)
    events = TuningSet.from_labels(is_signal, weights, groups, value_table.shape[1])
    return search_gates(compute_cumulative_sums(value_table[events.row_indices]), events).edges


@dataclass(frozen=True)
class ChargeComparison:
    """The charge in the tail gate divided by the charge in the total gate. Edges are relative to the pulse's time."""

    start: int
    """The first sample of the total gate."""
    split: int
    """The first sample of the tail gate."""
    stop: int
    """The first sample after both gates."""
    sign: int
    """1 if the signal has the larger tail, and otherwise -1."""
    edge_fraction: float | None = None
    """The fraction of the peak height on the leading edge that defines the pulse's time. None selects the peak."""
    smoothing_length: int = 1
    """The length of the moving average on which the pulse's time is measured."""
    default_ratio: float = 0.0
    """The ratio of a pulse without positive charge. Tuning sets it to the background's median."""

    @classmethod
    def tune(cls, pulses: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Find the timing, the gates and the sign that separate two classes best within slices of pulse height.

        Args:
            pulses: Positive, baseline-subtracted pulses, one in each row.
            is_signal: The class of each pulse.
            weights: Optional event weights.

        Returns:
            The tuned method.

        Raises:
            ValueError: One class has no event.
        """
        pulse_table = np.asarray(pulses)
        slice_indices = _assign_height_slices(pulse_table.max(axis=1), np.asarray(is_signal, dtype=bool))
        events = TuningSet.from_labels(is_signal, weights, slice_indices, pulse_table.shape[1])
        tuning_pulses = pulse_table[events.row_indices].astype(float)
        sums, mean_pulse = compute_cumulative_sums(tuning_pulses), tuning_pulses.mean(axis=0)
        # Noise determines the position of a slow pulse's maximum, so smoothing over 1/16 of the FWHM is also tried.
        smoothing_lengths = sorted({1, int(np.count_nonzero(mean_pulse > mean_pulse.max() / 2)) // 16 | 1})
        candidates = []
        for edge_fraction, smoothing_length in product(_EDGE_FRACTIONS, smoothing_lengths):
            times = compute_pulse_times(tuning_pulses, edge_fraction, smoothing_length)
            offsets = np.arange(len(sums)) - int(np.median(times))
            aligned_sums = _interpolate_sums(sums, times + offsets[:, None])
            gates = search_gates(aligned_sums, events)
            start, split, stop = (int(offsets[edge]) for edge in gates.edges)
            default_ratio = float(np.median(compute_tail_ratios(aligned_sums[list(gates.edges)])[~events.is_signal]))
            method = cls(start, split, stop, gates.sign, edge_fraction, smoothing_length, default_ratio)
            candidates.append((gates.objective, method))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def __call__(self, pulses: ArrayLike) -> Floats:
        """Return the ratio of each of the positive, baseline-subtracted `pulses`, multiplied by `sign`."""
        pulse_table = np.asarray(pulses)
        ratios = np.empty(len(pulse_table))
        for batch in iter_batches(len(pulse_table), pulse_table.shape[1]):
            batch_pulses = pulse_table[batch].astype(float)
            times = compute_pulse_times(batch_pulses, self.edge_fraction, self.smoothing_length)
            edges = times + np.array([[self.start], [self.split], [self.stop]])
            edge_sums = _interpolate_sums(compute_cumulative_sums(batch_pulses), edges)
            ratios[batch] = compute_tail_ratios(edge_sums, self.default_ratio)
        return self.sign * ratios

    def __str__(self) -> str:
        """Describe the gates and their reference time."""
        origin = "the peak" if self.edge_fraction is None else f"{self.edge_fraction:.0%} of the leading edge"
        return f"tail gate {self.split}:{self.stop}, total gate {self.start}:{self.stop}, in samples from {origin}"


def _interpolate_sums(sums: Floats, edges: Floats) -> Floats:
    """Return the cumulative `sums` at fractional `edges`. Samples outside the record count as 0."""
    edges = edges.clip(0, len(sums) - 1)
    lower_edges, event_indices = np.minimum(edges.astype(np.intp), len(sums) - 2), np.arange(sums.shape[1])
    lower_sums = sums[lower_edges, event_indices]
    return np.asarray(lower_sums + (edges - lower_edges) * (sums[lower_edges + 1, event_indices] - lower_sums))


def _assign_height_slices(heights: Floats, is_signal: NDArray[np.bool_]) -> Indices:
    """Return the slice index of each event. Every slice holds both classes, so disjoint classes get a single slice."""
    class_heights = [np.sort(heights[mask]) for mask in (is_signal, ~is_signal)]
    class_counts = np.array([len(values) for values in class_heights])
    min_counts = np.maximum((class_counts * _MIN_SLICE_FRACTION).astype(int), _MIN_SLICE_EVENTS)
    edges, stop_indices = [], min_counts
    while (stop_indices <= class_counts).all():
        edges.append(max(values[stop - 1] for values, stop in zip(class_heights, stop_indices, strict=True)))
        stop_indices = min_counts + [np.searchsorted(values, edges[-1], "right") for values in class_heights]
    return np.searchsorted(edges[:-1], heights)
