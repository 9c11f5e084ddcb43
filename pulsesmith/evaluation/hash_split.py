"""Splitting of events by a seeded hash of their samples.

An event's partition does not depend on the order of files and events, duplicate events get the same partition, and one
threshold for each class identifies the held-out events.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.evaluation.fingerprints import hash_records
from pulsesmith.evaluation.splits import compute_split_boundaries, split_stratified
from pulsesmith.model import Indices, Records

# A key must be exact as a number in any JSON parser.
_KEY_BITS = 48

type Keys = NDArray[np.int64]


class HashSplit(NamedTuple):
    """A split of events into disjoint partitions."""

    partitions: list[Indices]
    """The event indices of each partition, in ascending order."""
    thresholds: dict[int, int]
    """By label, the minimum key of the last partition. A class whose records are all identical has no entry."""


def compute_split_keys(records: Records, seed: int) -> Keys:
    """Return a pseudo-random key for each of `records`, from its samples and `seed` (the finalizer of SplitMix64)."""
    keys = hash_records(records, np.arange(len(records))) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(multiplier)
    return (keys >> np.uint64(64 - _KEY_BITS)).astype(np.int64)


def split_by_keys(keys: Keys, labels: Indices, ratios: Sequence[int]) -> HashSplit:
    """Return a split of each class in `labels` by the rank of its `keys`, into partitions with the size `ratios`.

    The first and the last partition contain every class.
    """
    partition_indices, thresholds = np.zeros(len(keys), np.intp), {}
    for label in np.unique(labels).tolist():
        class_indices = np.flatnonzero(labels == label)
        sorted_keys = np.sort(keys[class_indices])
        min_key_count = int(np.searchsorted(sorted_keys, sorted_keys[0], "right"))
        if min_key_count == len(class_indices):
            for index, partition in enumerate(split_stratified(labels[class_indices], ratios, seed=0)):
                partition_indices[class_indices[partition]] = index
            continue
        boundary_keys = sorted_keys[compute_split_boundaries(len(class_indices), ratios, min_key_count)]
        partition_indices[class_indices] = np.searchsorted(boundary_keys, keys[class_indices], "right")
        thresholds[label] = int(boundary_keys[-1])
    return HashSplit([np.flatnonzero(partition_indices == index) for index in range(len(ratios))], thresholds)
