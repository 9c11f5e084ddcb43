"""Decoding of the event queue's entries."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pulsesmith.model import Results
from pulsesmith.model.results import EVENT, STREAM_EVENT
from pulsesmith.protocol.messages import MARKER_ENTRY, MARKER_LABEL, MarkerKey


class EventBatch(NamedTuple):
    """Consecutive events of one model, with no loss between them."""

    events: Results
    """An array of `STREAM_EVENT`. Its times are in samples."""
    model_hash: str
    first_index: int
    """The number of events, including dropped ones, that precede this batch in the acquisition."""
    dropped_count: int
    """The number of events that the instrument dropped directly before this batch, because its queue was full."""
    lost_samples: int
    """The number of samples that ADC overruns discarded since the previous event."""


def format_model_hash(value: int) -> str:
    """Return the hexadecimal digits of a message's `model_hash`."""
    return f"{value:016x}"


class EventDecoder:
    """Applies the markers of one acquisition to its events."""

    def __init__(self) -> None:
        self._variables: dict[int, int] = dict.fromkeys(MarkerKey, 0)
        self._next_index = self._lost_samples = 0

    def decode_entries(self, entry_bytes: bytes) -> list[EventBatch]:
        """Return the events in `entry_bytes`, which holds the next complete entries of the queue."""
        entries, markers = np.frombuffer(entry_bytes, EVENT), np.frombuffer(entry_bytes, MARKER_ENTRY.dtype)
        marker_indices = np.flatnonzero(entries["label"] == MARKER_LABEL).tolist()
        batches = []
        for marker_index, stop in pairwise([-1, *marker_indices, len(entries)]):
            if marker_index >= 0:
                self._variables[int(markers["key"][marker_index])] = int(markers["value"][marker_index])
            if stop > marker_index + 1:
                batches.append(self._build_batch(entries[marker_index + 1 : stop]))
        return batches

    def _build_batch(self, entries: Results) -> EventBatch:
        variables, events = self._variables, entries.astype(STREAM_EVENT)
        events["time"] += np.uint64(variables[MarkerKey.TIME_BASE])
        first_index, lost_samples = variables[MarkerKey.EVENT_INDEX], variables[MarkerKey.LOST_SAMPLES]
        batch = EventBatch(
            events,
            format_model_hash(variables[MarkerKey.MODEL_HASH]),
            first_index,
            dropped_count=first_index - self._next_index,
            lost_samples=lost_samples - self._lost_samples,
        )
        self._next_index = variables[MarkerKey.EVENT_INDEX] = first_index + len(events)
        self._lost_samples = lost_samples
        return batch
