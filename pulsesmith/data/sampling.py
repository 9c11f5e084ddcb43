"""A random sample of a run of any size, in bounded memory."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.concatenation import join_recordings
from pulsesmith.data.recording import Recording
from pulsesmith.data.run import Run
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Floats
from pulsesmith.model.class_names import MAX_CLASSES

DEFAULT_MAX_EVENTS = 250_000
_MAX_SAMPLES = 2**27
_MAX_STREAM_SAMPLES = 2**29
_CHUNK_EVENTS = 2**14


def sample_events(source: Run | Recording, max_events: int | None, seed: int, by_label: bool = True) -> Recording:
    """Draw a random sample of `source`. The sample does not depend on how the events are stored.

    Args:
        source: The events. Of a continuous run, the start is returned.
        max_events: The limit for each label. None selects `DEFAULT_MAX_EVENTS`, or fewer if the records are long.
        seed: The seed of the sample.
        by_label: Whether the limit applies to each label separately, or to all events.

    Returns:
        The sampled events, in their original order.

    Raises:
        PulsesmithError: If `max_events` is below 2, `seed` is negative, or `source` cannot be read.
    """
    if max_events is not None and max_events < 2:
        raise PulsesmithError(f"--max-events is {max_events}; it must be 2 or more")
    if seed < 0:
        raise PulsesmithError(f"--seed is {seed}; it cannot be negative")
    if isinstance(source, Recording):
        if (
            source.continuous
            or source.total_event_count
            or len(source) <= (max_events or _compute_default_max_events(source))
        ):
            return source
        chunks = (source[start : start + _CHUNK_EVENTS] for start in range(0, len(source), _CHUNK_EVENTS))
        return _sample_reservoir(chunks, source.source, max_events, seed, by_label)
    first_chunk = next(remaining_chunks := iter(source))
    recordings = (chunk.pulses for chunk in chain([first_chunk], remaining_chunks))
    if first_chunk.pulses.continuous:
        return join_recordings(
            list(_limit_stream_length(recordings, source.name)), source.name, first_chunk.is_stream_segment
        )
    return _sample_reservoir(recordings, source.name, max_events, seed, by_label)


def _compute_default_max_events(recording: Recording) -> int:
    return min(DEFAULT_MAX_EVENTS, _MAX_SAMPLES // max(recording.records.shape[1], 1) + 2)


def _limit_stream_length(recordings: Iterable[Recording], name: str) -> Iterator[Recording]:
    sample_count = 0
    for recording in recordings:
        if sample_count >= _MAX_STREAM_SAMPLES:
            warnings.warn(
                f"{name}: only the first {sample_count:,} samples are used; `pulsesmith trigger` processes all",
                stacklevel=2,
            )
            return
        sample_count += recording.records.size
        yield recording


def _sample_reservoir(
    recordings: Iterable[Recording], name: str, max_events: int | None, seed: int, by_label: bool
) -> Recording:
    """Assign each event a random key, and retain the `max_events` events with the lowest keys in each label group."""
    rng, total_count, retained_count, groups_by_label = np.random.default_rng(seed), 0, 0, dict[str, int]()
    reservoir: list[tuple[Recording, Floats, NDArray[np.intp]]] = []
    key_limits = np.ones(MAX_CLASSES + 1)

    def select_below_limits(
        recording: Recording, keys: Floats, groups: NDArray[np.intp]
    ) -> tuple[Recording, Floats, NDArray[np.intp]]:
        is_retained = keys < key_limits[groups]
        return (
            (recording, keys, groups)
            if is_retained.all()
            else (recording[is_retained], keys[is_retained], groups[is_retained])
        )

    def shrink_reservoir(max_events: int) -> int:
        keys, groups = (
            np.concatenate([entry[1] for entry in reservoir]),
            np.concatenate([entry[2] for entry in reservoir]),
        )
        for group in np.flatnonzero(np.bincount(groups) > max_events):
            key_limits[group] = np.partition(keys[groups == group], max_events)[max_events]
        for index, entry in enumerate(reservoir):
            reservoir[index] = select_below_limits(*entry)
        reservoir[:] = [entry for entry in reservoir if len(entry[1])]
        return sum(len(entry[1]) for entry in reservoir)

    for recording in recordings:
        max_events, groups = max_events or _compute_default_max_events(recording), np.zeros(len(recording), np.intp)
        if by_label and recording.labels is not None:
            labels, label_indices = np.unique(recording.labels, return_inverse=True)
            # More than MAX_CLASSES labels are rejected later. Until then the excess labels are one group, to bound
            # memory.
            label_groups = [
                groups_by_label.setdefault(label, min(len(groups_by_label), MAX_CLASSES))
                for label in labels[: MAX_CLASSES + 1]
            ]
            groups = np.array(label_groups)[np.minimum(label_indices, MAX_CLASSES)]
        reservoir.append(select_below_limits(recording, rng.random(len(recording)), groups))
        total_count, retained_count = total_count + len(recording), retained_count + len(reservoir[-1][1])
        if retained_count > max_events * min(max(len(groups_by_label), 1), MAX_CLASSES) * 5 // 4:
            retained_count = shrink_reservoir(max_events)
    retained_count = shrink_reservoir(max_events or 1)
    retained_recordings = [entry[0] for entry in reservoir]
    reservoir.clear()
    with prefix_errors(name):
        return replace(
            join_recordings(retained_recordings, name),
            total_event_count=total_count if retained_count < total_count else None,
        )
