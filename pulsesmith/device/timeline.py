"""One monotonic clock, and the live time of the recorded events, over all acquisitions of a session."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import flags
from pulsesmith.data.continuous import convert_sample_times
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.device.status import Status
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference.acquisition_log import Segment
from pulsesmith.protocol.event_decoder import EventBatch

_MAX_TIME_S = (2**63 - 1) // PICOSECONDS["s"]


@dataclass
class _OpenSegment:
    """Times are in samples, on the clock of the current acquisition."""

    model_hash: str
    start: int
    event_count: int = 0
    dropped_count: int = 0
    dropped_samples: float = 0
    lost_samples: int = 0

    def add_gap(self, length: int, lost_samples: int, missing_count: int) -> None:
        """Account for an interval of `length` samples, which contains `lost_samples` and `missing_count` events."""
        self.lost_samples += lost_samples
        # The missing events divide the interval, and one part belongs to the event that ends it.
        self.dropped_samples += max(length - lost_samples, 0) * missing_count / (missing_count + 1)


class Timeline:
    """Follows an instrument whose samples have `sample_rate_hz`, from the `status` at the start of an acquisition."""

    def __init__(self, sample_rate_hz: float, status: Status) -> None:
        self._rate_hz, self._offset, self._pending_flags = sample_rate_hz, 0, 0
        self._closed_segments: list[Segment] = []
        self._begin_acquisition(status)

    def _begin_acquisition(self, status: Status) -> None:
        self._status, self._segment = status, _OpenSegment(status.model_hash, status.start_time)
        self._last_event_time = self._confirmed_time = status.start_time
        self._next_index = self._dropped_count = self._lost_samples = 0

    def restart_acquisition(self, status: Status, gap_s: float) -> None:
        """Continue with the acquisition of `status`, which has started `gap_s` after the last contact."""
        self._closed_segments.append(self._build_current_segment())
        self._offset += self._end_time + max(round(gap_s * self._rate_hz), 1) - status.start_time
        self._pending_flags = flags.AFTER_TIME_RESET
        self._begin_acquisition(status)

    @property
    def _end_time(self) -> int:
        status = self._status
        return max(status.start_time + status.samples + status.lost_samples, self._last_event_time)

    @property
    def time_s(self) -> float:
        """The latest time that the instrument has reported."""
        return (self._end_time + self._offset) / self._rate_hz

    def convert_times(self, times: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Return the time stamps of the ascending `times`. Raises `PulsesmithError` beyond 63 bits of picoseconds."""
        if (time_s := (int(times[-1]) + self._offset) / self._rate_hz) >= _MAX_TIME_S:
            raise PulsesmithError(
                f"an event's time is {time_s:,.0f} s; time_ps ends at {_MAX_TIME_S:,} s: start a new recording"
            )
        return convert_sample_times(times, self._offset, self._rate_hz)

    def add_batch(self, batch: EventBatch) -> int:
        """Account for the next `batch` of recorded events, and return the flags of the gap before it, or 0."""
        first_time = int(batch.events["time"][0])
        if batch.model_hash != self._segment.model_hash:
            self._switch_model(batch.model_hash, min(self._confirmed_time, first_time))
        segment = self._segment
        segment.add_gap(first_time - max(self._last_event_time, segment.start), batch.lost_samples, batch.dropped_count)
        segment.event_count += len(batch.events)
        segment.dropped_count += batch.dropped_count
        self._last_event_time = int(batch.events["time"][-1])
        self._next_index = batch.first_index + len(batch.events)
        self._dropped_count += batch.dropped_count
        self._lost_samples += batch.lost_samples
        gap_flags, self._pending_flags = self._pending_flags, 0
        gap_flags |= flags.AFTER_FULL_MEMORY if batch.dropped_count else 0
        return gap_flags | (flags.AFTER_DEAD_TIME if batch.lost_samples else 0)

    def update_status(self, status: Status) -> None:
        """Take the counters of `status`. The events that it counts are either added already, or count as missing."""
        self._status = status
        if self._next_index == sum(status.labels):
            if status.model_hash != self._segment.model_hash:
                self._switch_model(status.model_hash, self._confirmed_time)
            self._confirmed_time = self._end_time

    def list_segments(self) -> tuple[Segment, ...]:
        """Return the segments so far."""
        return *self._closed_segments, self._build_current_segment()

    def _switch_model(self, model_hash: str, time: int) -> None:
        time = max(time, self._last_event_time, self._segment.start)
        self._closed_segments.append(self._build_segment(self._segment, time))
        self._segment = _OpenSegment(model_hash, time)

    def _build_current_segment(self) -> Segment:
        segment, status = _OpenSegment(**vars(self._segment)), self._status
        segment.add_gap(
            self._end_time - max(self._last_event_time, segment.start),
            max(status.lost_samples - self._lost_samples, 0),
            max(sum(status.labels) - self._next_index, 0),
        )
        segment.dropped_count += max(status.dropped_events - self._dropped_count, 0)
        return self._build_segment(segment, self._end_time)

    def _build_segment(self, segment: _OpenSegment, end_time: int) -> Segment:
        status, length = self._status, end_time - segment.start
        # Every event is assumed to cause the same dead time, which is exact if the segment has all of them.
        event_fraction = segment.event_count / total_count if (total_count := sum(status.labels)) else 1
        dead_samples = (status.samples - status.live) * event_fraction
        live_samples = max(length - segment.lost_samples - segment.dropped_samples - dead_samples, 0)
        return Segment(
            model_hash=segment.model_hash,
            start_s=(segment.start + self._offset) / self._rate_hz,
            real_time_s=length / self._rate_hz,
            live_time_s=live_samples / self._rate_hz,
            events=segment.event_count,
            dropped_events=segment.dropped_count,
            dropped_time_s=segment.dropped_samples / self._rate_hz,
            overrun_time_s=segment.lost_samples / self._rate_hz,
        )
