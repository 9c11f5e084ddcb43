"""The search for the gate edges whose tail-to-total ratio separates two classes best.

The objective is the signal efficiency, averaged over the logarithm of the leakage. Background events in the signal
class add the same amount to the objective of every choice of edges, so the optimum also holds for a mixed run.
"""

from itertools import batched, combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.model import Floats, Indices

type GateEdges = tuple[int, int, int]
"""`(start, split, stop)`: the total gate is `start:stop`, and the tail gate is `split:stop`."""

_MAX_TUNING_EVENTS = 24_000
_MAX_TUNING_VALUES = 2**23
_MAX_COARSE_EVENTS = 3000
_MAX_BATCH_VALUES = 2**18
_START_POINT_COUNT = 3
# Leakages below this are not distinguished: a few gammas look like neutrons at any cut, and must not bias the search.
_LEAKAGE_FLOOR = 0.005


class GateCandidate(NamedTuple):
    """Gate edges and their objective. Candidates sort by objective."""

    objective: float
    edges: GateEdges
    sign: int
    """1 if the signal has the higher ratio, and otherwise -1."""


class TuningSet(NamedTuple):
    """Labelled events in random order, so that ties between scores favour neither class."""

    row_indices: Indices
    is_signal: NDArray[np.bool_]
    weights: Floats
    group_indices: Indices

    @classmethod
    def from_labels(
        cls, is_signal: ArrayLike, weights: ArrayLike | None, groups: ArrayLike | None, column_count: int
    ) -> TuningSet:
        """Select a repeatable random sample of events.

        Args:
            is_signal: The class of each event.
            weights: Optional event weights. Events with a weight of 0 are omitted.
            groups: An optional group, such as an energy slice, for each event.
            column_count: The number of values in each event, which limits the size of the sample.

        Returns:
            The sample.

        Raises:
            ValueError: One class has no event.
        """
        signal_mask = np.asarray(is_signal, dtype=bool)
        event_count = len(signal_mask)
        event_weights = np.ones(event_count) if weights is None else np.asarray(weights, dtype=float)
        group_indices = np.zeros(event_count, np.intp) if groups is None else np.unique(groups, return_inverse=True)[1]
        row_indices = np.random.default_rng(0).permutation(np.flatnonzero(event_weights > 0))
        signal_count = int(signal_mask[row_indices].sum())
        if signal_count in (0, len(row_indices)):
            raise ValueError(
                f"is_signal selects {signal_count} of {len(row_indices)} events; tuning needs events of both classes"
            )
        events = cls(row_indices, signal_mask[row_indices], event_weights[row_indices], group_indices[row_indices])
        max_count = max(min(_MAX_TUNING_EVENTS, _MAX_TUNING_VALUES // column_count), 2)
        return events.select(events.find_balanced_subset(max_count))

    def find_balanced_subset(self, max_count: int) -> Indices:
        """Return the indices of at most `max_count` events. The smaller class contributes up to half of them."""
        minority_indices, majority_indices = sorted(map(np.flatnonzero, (self.is_signal, ~self.is_signal)), key=len)
        minority_indices = minority_indices[: max_count // 2]
        return np.sort(np.concatenate([minority_indices, majority_indices[: max_count - len(minority_indices)]]))

    def select(self, indices: Indices) -> TuningSet:
        """Return the events at `indices` of this set."""
        return TuningSet(
            self.row_indices[indices], self.is_signal[indices], self.weights[indices], self.group_indices[indices]
        )

    def compute_objectives(self, scores: Floats) -> Floats:
        """Return the objectives of each row of `scores`, as a weighted mean over the groups.

        Row 0 of the result assumes that the signal scores higher, and row 1 that it scores lower.
        """
        common_groups = np.intersect1d(self.group_indices[self.is_signal], self.group_indices[~self.is_signal])
        groups = [np.flatnonzero(self.group_indices == group) for group in common_groups]
        class_weights = np.array(
            [self.weights * mask / self.weights[mask].sum() for mask in (self.is_signal, ~self.is_signal)]
        )
        objectives, total_weight = np.zeros((2, len(scores))), 0.0
        for event_indices in groups or [np.arange(len(self.is_signal))]:
            class_totals = class_weights[:, event_indices].sum(axis=1)
            group_weight = class_totals.prod() / class_totals.sum()
            normalized_weights = class_weights[:, event_indices] / class_totals[:, None]
            objectives += group_weight * _compute_group_objectives(scores[:, event_indices], normalized_weights)
            total_weight += group_weight
        return objectives / total_weight


def compute_cumulative_sums(values: NDArray[np.generic]) -> Floats:
    """Return an array whose element `[edge, event]` is the sum of `values[event, :edge]`."""
    sums = np.zeros((values.shape[1] + 1, len(values)))
    sums[1:] = np.cumsum(values, axis=1, dtype=float).T
    return sums


def compute_tail_ratios(edge_sums: Floats, default_ratio: float = 0.0) -> Floats:
    """Return tail over total from `edge_sums`, the cumulative sums at the start, split and stop edges on axis 0.

    The ratio is `default_ratio` where the total is not positive.
    """
    start_sums, split_sums, stop_sums = edge_sums
    ratios = np.full_like(stop_sums, default_ratio)
    return np.asarray(np.divide(stop_sums - split_sums, stop_sums - start_sums, ratios, where=stop_sums > start_sums))


def search_gates(sums: Floats, events: TuningSet) -> GateCandidate:
    """Return the best gates for `events`, whose cumulative sums are `sums`.

    A coarse grid is evaluated on a subset of the events. A pattern search on all events then refines its best points.
    Raises `ValueError` if an event has fewer than 2 values.
    """
    subset_indices = events.find_balanced_subset(_MAX_COARSE_EVENTS)
    subset_sums = sums[:, subset_indices]
    grid = _build_coarse_grid(np.diff(subset_sums.mean(axis=1)))
    coarse_candidates = _evaluate_edges(subset_sums, events.select(subset_indices), grid)
    directions = np.vstack([np.zeros(3, dtype=int), np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    candidates: dict[GateEdges, GateCandidate] = {}
    for start_point in sorted(coarse_candidates, reverse=True)[:_START_POINT_COUNT]:
        current_edges = start_point.edges
        step = max((current_edges[2] - current_edges[0]) // 4, 2)
        while step:
            shifted_edges = (current_edges + step * directions).clip(0, len(sums) - 1).tolist()
            neighbors = [(start, split, stop) for start, split, stop in shifted_edges if start < split < stop]
            new_candidates = _evaluate_edges(sums, events, sorted(set(neighbors) - set(candidates)))
            candidates |= {candidate.edges: candidate for candidate in new_candidates}
            best_edges = max(neighbors, key=lambda edges: candidates[edges].objective)
            if best_edges == current_edges:
                step //= 2
            current_edges = best_edges
    return max(candidates.values())


def _evaluate_edges(sums: Floats, events: TuningSet, edge_choices: list[GateEdges]) -> list[GateCandidate]:
    candidates = []
    for batch in batched(edge_choices, max(_MAX_BATCH_VALUES // sums.shape[1], 1), strict=False):
        objectives = events.compute_objectives(compute_tail_ratios(sums[np.array(batch).T])).T.tolist()
        for edges, (positive_objective, negative_objective) in zip(batch, objectives, strict=True):
            sign = 1 if positive_objective >= negative_objective else -1
            candidates.append(GateCandidate(max(positive_objective, negative_objective), edges, sign))
    return candidates


def _compute_group_objectives(scores: Floats, class_weights: Floats) -> Floats:
    """Return the objectives of both signs. `class_weights` has a signal row and a background row, each of sum 1."""
    order = scores.astype(np.float32).argsort(axis=1)
    signal_weights, background_weights = (weights.astype(np.float32)[order] for weights in class_weights)
    background_cdf = background_weights.cumsum(axis=1)
    min_leakage = np.float32(max(_LEAKAGE_FLOOR, 2 / np.count_nonzero(class_weights[1])))
    objectives = np.array(
        [
            -(signal_weights * np.log(leakages + min_leakage)).sum(axis=1)
            for leakages in (background_cdf[:, -1:] - background_cdf, background_cdf)
        ]
    )
    # Among gates that separate the classes completely, this term prefers the largest distance between them.
    clipped_scores = scores.clip(-1, 2)
    means, mean_squares = (np.einsum("ij,kj->ki", term, class_weights) for term in (clipped_scores, clipped_scores**2))
    separation = (means[0] - means[1]) / (np.sqrt((mean_squares - means**2).clip(0)).sum(axis=0) + 1e-9)
    return np.asarray(objectives + 0.1 * np.array([[1], [-1]]) * separation / (1 + np.abs(separation)))


def _build_coarse_grid(mean_row: Floats) -> list[GateEdges]:
    """Return choices of edges that are densest where `mean_row` changes fastest: at its onset and near its peak."""
    if len(mean_row) < 2:
        raise ValueError(f"values has {len(mean_row)} column; a ratio of gates needs at least 2")
    peak_index = int(mean_row.argmax())
    onset_index = int(np.flatnonzero(mean_row[:peak_index] < 0.05 * mean_row[peak_index]).max(initial=0))
    offsets = np.unique(np.geomspace(1, len(mean_row), 11).round().astype(int))
    rise_edges = np.linspace(onset_index, peak_index, 5).astype(int)
    edges = np.concatenate([rise_edges, onset_index - offsets[[0, len(offsets) // 3]], peak_index + offsets])
    edges = np.unique(edges.clip(0, len(mean_row)))
    # A spectrum peaks in its first bins, and the ratio is often better without them.
    start_edges = {*edges[edges <= onset_index].tolist(), peak_index, *([peak_index + 1] if peak_index < 2 else [])}
    all_edges = sorted({*edges.tolist(), *start_edges})
    return [(start, split, stop) for start, split, stop in combinations(all_edges, 3) if start in start_edges]
