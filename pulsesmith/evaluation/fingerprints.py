"""Detection of training events, from a bottom-k sketch that is small enough for the model file.

The sketch holds the events with the lowest hashes, which are a random sample of the training set. Any other set can be
sampled with the same hash limit. The fraction of that sample that is in the sketch estimates the fraction of the set
that was used in training.
"""

import base64
import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Indices, Records
from pulsesmith.model.batches import iter_batches

_MAX_SKETCH_EVENTS = 768
# The rank decides whether an event is sampled. The signature identifies it among the sampled events.
_HASH_DTYPE = np.dtype([("rank", "<u4"), ("signature", "<u4")])
_MAX_RANK = 2**32 - 1


class TrainingOverlap(NamedTuple):
    """The result of looking up a set of events in a sketch."""

    match_count: int
    """The number of checked events that are in the sketch."""
    checked_count: int
    """The number of distinct events whose rank is within the sketch's limit."""


def compute_fingerprints(records: Records, event_indices: Indices) -> str:
    """Return a sketch of `records[event_indices]` as at most 4.1 kB of Base64. Up to 768 events are all included."""
    hashes = _compute_sorted_hashes(records, event_indices)
    max_rank = hashes["rank"][_MAX_SKETCH_EVENTS - 1] if len(hashes) > _MAX_SKETCH_EVENTS else _MAX_RANK
    words = np.array([max_rank, *hashes["signature"][:_MAX_SKETCH_EVENTS]], dtype="<u4")
    return base64.b64encode(words.tobytes()).decode()


def measure_training_overlap(sketch: str, records: Records) -> TrainingOverlap:
    """Return how many of `records` can be checked against `sketch`, and how many of those match.

    Raises `PulsesmithError` if `sketch` cannot be decoded.
    """
    try:
        max_rank, *training_signatures = np.frombuffer(base64.b64decode(sketch, validate=True), dtype="<u4")
    except ValueError as error:
        raise PulsesmithError(
            f"the model's training.fingerprints is corrupt: expected Base64 of 32-bit words, got {sketch[:20]!r}"
            + ("..." if len(sketch) > 20 else "")
        ) from error
    signatures = _compute_sorted_hashes(records, np.arange(len(records)), max_rank)["signature"]
    return TrainingOverlap(int(np.isin(signatures, training_signatures).sum()), len(signatures))


def hash_records(records: Records, event_indices: Indices) -> NDArray[np.uint64]:
    """Return a hash of each of `records[event_indices]`. It depends on the ADC codes only, not on the dtype."""
    digests = bytearray()
    for batch in iter_batches(len(event_indices), records.shape[1]):
        for record in records[event_indices[batch]].astype("<u2", order="C"):
            digests += hashlib.blake2b(record.data, digest_size=_HASH_DTYPE.itemsize).digest()
    return np.frombuffer(digests, dtype="<u8")


def _compute_sorted_hashes(records: Records, event_indices: Indices, max_rank: int = _MAX_RANK) -> NDArray[np.void]:
    """Return the distinct hashes with a rank up to `max_rank`, sorted by rank."""
    hashes = hash_records(records, event_indices).view(_HASH_DTYPE)
    hashes = hashes[hashes["rank"] <= max_rank]
    sort_keys = hashes["rank"].astype(np.uint64) << np.uint64(32) | hashes["signature"]
    return hashes[np.unique(sort_keys, return_index=True)[1]]
