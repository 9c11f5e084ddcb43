"""Selection of the gate edges."""

import numpy as np

from pulsesmith.model import Floats
from pulsesmith.model.stages.gates import MAX_GATES
from pulsesmith.training.preparation.matching import SLICES_PER_OCTAVE, Examples


def compute_geometric_edges(anchor_offset: int, point_count: int, rise_time: int) -> list[int]:
    """Return fixed edges in `point_count` points, at Fibonacci distances from `anchor_offset` scaled by `rise_time`."""
    step = max(rise_time // 64, 1)
    distances = [step, 2 * step]
    while distances[-1] < point_count:
        distances.append(distances[-2] + distances[-1])
    # Before the pulse there is only baseline, for which one gate is enough.
    leading_edges = [anchor_offset - distance for distance in reversed(distances) if distance <= max(5, rise_time // 5)]
    inner_edges = [*leading_edges, anchor_offset, *(anchor_offset + distance for distance in distances)]
    edges = [
        0,
        *(edge for edge in inner_edges if 0 < edge < point_count - max(edge - anchor_offset, 0) // 4),
        point_count,
    ]
    return edges if len(edges) > 2 else [0, point_count // 2, point_count]


def compute_finest_edges(anchor_offset: int, point_count: int, rise_time: int) -> list[int]:
    """Return edges in `point_count` points whose spacing grows with the distance from `anchor_offset`.

    The minimum spacing follows from `rise_time`.
    """
    min_width = max(rise_time // 20, 1)
    while True:
        distances = [0]
        while distances[-1] < point_count + abs(anchor_offset):
            distances.append(distances[-1] + max(min_width, distances[-1] // 4))
        inner_edges = {anchor_offset + sign * distance for distance in distances for sign in (-1, 1)}
        edges = [0, *sorted(edge for edge in inner_edges if min_width <= edge <= point_count - min_width), point_count]
        if len(edges) <= MAX_GATES + 1:
            return edges if len(edges) > 2 else [0, point_count // 2, point_count]
        min_width *= 2


def merge_gates(edges: list[int], sums: Floats, examples: Examples) -> list[list[int]]:
    """Return the edges after each greedy merge of two adjacent gates, starting with `edges`.

    Each merge loses the least separation of `examples`, whose charges in the initial gates are `sums`.
    """
    fractions = sums / np.maximum(np.abs(sums).sum(axis=1, keepdims=True), 1)
    fractions = fractions.clip(*np.quantile(fractions, [0.001, 0.999], axis=0))
    octave_weights, within_scatter, between_scatter = _compute_scatter_matrices(fractions, examples)
    edge_sets = [edges]
    while len(edges := edge_sets[-1]) > 3:
        gates = np.eye(len(edges) - 1)
        merge_matrices = np.array(
            [np.delete(gates + np.outer(gates[i], gates[i + 1]), i + 1, axis=0) for i in range(len(gates) - 1)]
        )
        within_scatters, between_scatters = (
            merge_matrices[:, None] @ matrices @ merge_matrices[:, None].swapaxes(2, 3)
            for matrices in (within_scatter, between_scatter)
        )
        separations = np.trace(np.linalg.solve(within_scatters, between_scatters), axis1=2, axis2=3)
        best_index = int((np.log1p(separations) * octave_weights).sum(axis=1).argmax())
        within_scatter, between_scatter = within_scatters[best_index], between_scatters[best_index]
        edge_sets.append(edges[: best_index + 1] + edges[best_index + 2 :])
    return edge_sets


def _compute_scatter_matrices(fractions: Floats, examples: Examples) -> tuple[Floats, Floats, Floats]:
    """Return for each octave of energy its weight, and the within-class and between-class covariance."""
    octaves, octave_statistics = examples.slices // SLICES_PER_OCTAVE, []
    for octave in np.unique(octaves[examples.weights > 0]):
        rows = (octaves == octave) & (examples.weights > 0)
        values, weights, labels = fractions[rows], examples.weights[rows], examples.labels[rows]
        class_weights = (labels == np.unique(labels)[:, None]) * weights
        means = class_weights @ values / np.maximum(class_weights.sum(axis=1, keepdims=True), 1e-30)
        residuals = values - means[np.searchsorted(np.unique(labels), labels)]
        within_scatter = (residuals.T * weights) @ residuals / max(weights.sum(), 1e-30)
        # The fractions sum to one, so this matrix would be singular without a ridge.
        within_scatter += np.diag(0.02 * within_scatter.diagonal() + 1e-14)
        octave_statistics.append((weights.sum(), within_scatter, np.cov(means.T, bias=True)))
    octave_weights, within_scatters, between_scatters = map(np.array, zip(*octave_statistics, strict=True))
    return octave_weights, within_scatters, between_scatters
