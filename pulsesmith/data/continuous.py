"""Iteration over continuous recordings in segments of bounded length."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import Recording
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.model import Records
from pulsesmith.model.input import MAX_RECORD_LENGTH


class RowChunk(NamedTuple):
    """Consecutive rows of one source."""

    pulses: Recording
    first_event_index: int
    """The index of the first row in its file."""
    is_continuation: bool
    """Whether the chunk is a single row that continues the row of the previous chunk."""


class StreamSegment(NamedTuple):
    """Consecutive samples of one stream."""

    samples: Records
    metadata: Recording
    """The metadata of the row that contains the samples."""
    is_stream_start: bool
    """Whether the segment starts a new stream."""
    offset: int
    """The total sample count of the recording's earlier streams."""

    def compute_times_ps(self, times: NDArray[np.integer], rate_hz: float) -> NDArray[np.int64]:
        """Convert `times`, in samples at `rate_hz` since the start of the stream, to time stamps in picoseconds.

        Rows without a time stamp are treated as contiguous.
        """
        time_stamps = self.metadata.times_ps
        start, offset = (0, self.offset) if time_stamps is None else (int(time_stamps[0]), 0)
        return start + convert_sample_times(times, offset, rate_hz)


def convert_sample_times(times: NDArray[np.integer], offset: int, rate_hz: float) -> NDArray[np.int64]:
    """Return `times` plus `offset`, which are in samples at `rate_hz`, in picoseconds."""
    elapsed_ps = (times.astype(np.longdouble) + offset) * PICOSECONDS["s"] / rate_hz
    picoseconds: NDArray[np.int64] = np.rint(elapsed_ps).astype(np.int64)
    return picoseconds


def iter_stream_segments(chunks: Iterable[RowChunk]) -> Iterator[StreamSegment]:
    """Yield the segments of `chunks`. Each row starts a new stream unless it continues the previous row."""
    offset = length = 0
    for recording, first_event_index, is_continuation in chunks:
        if not first_event_index:
            offset = length = 0
        for index, row in enumerate(recording.records):
            if not is_continuation:
                offset, length = offset + length, 0
            metadata = replace(recording[index : index + 1], records=recording.records[:1, :0])
            for start in range(0, len(row), MAX_RECORD_LENGTH):
                yield StreamSegment(
                    row[start : start + MAX_RECORD_LENGTH], metadata, not is_continuation and not start, offset
                )
            length += len(row)
