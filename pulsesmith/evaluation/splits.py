"""Stratified random splits of events."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Indices


def compute_split_boundaries(event_count: int, ratios: Sequence[int], min_first_count: int = 1) -> Indices:
    """Return the indices that divide `event_count` events into partitions with the size `ratios`.

    The first partition has at least `min_first_count` events, and the last has at least one.
    """
    fractions = np.cumsum(ratios)[:-1] / sum(ratios)
    return np.asarray(np.rint(fractions * event_count).clip(min_first_count, event_count - 1), dtype=np.intp)


def split_stratified(labels: Indices, ratios: Sequence[int], seed: int) -> list[Indices]:
    """Split each class in `labels` at random, using `seed`, into partitions with the size `ratios`.

    Returns the sorted event indices of each partition. The first and the last partition contain every class.
    """
    rng = np.random.default_rng(seed)
    class_partitions = []
    for label in np.unique(labels):
        class_indices = rng.permutation(np.flatnonzero(labels == label))
        class_partitions.append(np.split(class_indices, compute_split_boundaries(len(class_indices), ratios)))
    return [np.sort(np.concatenate(chunks)) for chunks in zip(*class_partitions, strict=True)]


def split_in_halves(is_signal: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of half of the events, stratified by `is_signal`. The selection is random but repeatable."""
    order = np.random.default_rng(0).permutation(len(is_signal))
    is_first_half = np.zeros(len(is_signal), dtype=bool)
    is_first_half[order[is_signal[order].argsort(kind="stable")][::2]] = True
    return is_first_half
