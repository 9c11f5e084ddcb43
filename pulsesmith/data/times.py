"""Conversion of time stamps from each format's unit and clock to picoseconds."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.units import PICOSECONDS

_MAX_TIME_PS = 2**63 - 1  # 106 days.
_SECONDS_PER_DAY = 86_400


def convert_to_picoseconds(values: NDArray[Any], unit_ps: int) -> tuple[NDArray[np.int64] | None, int | None]:
    """Convert `values`, in units of `unit_ps`, to picoseconds.

    Returns the times and, if they are dates, the Unix second from which they count. Both are None for invalid times.
    """
    if values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
        return None, None
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    epoch, units_per_second = None, PICOSECONDS["s"] // unit_ps
    if max(abs(values.min().item()), abs(values.max().item())) * unit_ps > _MAX_TIME_PS:
        epoch = int(values.min()) // units_per_second
        if not 0 < epoch < 2**32 or (values.max().item() - epoch * units_per_second) * unit_ps > _MAX_TIME_PS:
            return None, None
        values = values - epoch * units_per_second
    return (np.rint(values * unit_ps) if values.dtype.kind == "f" else values * unit_ps).astype(np.int64), epoch


@dataclass
class Calendar:
    """Converts dates to picoseconds since the UTC midnight before a run's first event. Unix time would overflow."""

    midnight: int | None = None

    def __call__(self, times_ps: NDArray[np.int64], epoch: int) -> NDArray[np.int64] | None:
        if self.midnight is None:
            self.midnight = epoch - epoch % _SECONDS_PER_DAY
        offset = (epoch - self.midnight) * PICOSECONDS["s"]
        return times_ps + offset if abs(offset) + int(np.abs(times_ps).max(initial=0)) <= _MAX_TIME_PS else None


@dataclass
class TimeTagCounter:
    """A time stamp counter of `bits` bits. Calling it unwraps raw tags; a gap of a full period cannot be detected."""

    bits: int
    tick_ps: int
    ticks: int = 0

    @property
    def period_ps(self) -> int:
        """The time from one rollover to the next."""
        return self.tick_ps << self.bits

    def __call__(self, tags: NDArray[Any]) -> NDArray[np.int64]:
        steps = np.diff(tags.astype(np.int64), prepend=self.ticks) % 2**self.bits
        ticks: NDArray[np.int64] = self.ticks + np.cumsum(steps)
        self.ticks = int(ticks[-1])
        return ticks * self.tick_ps


@dataclass
class RolloverTracker:
    """Continues each channel's times across the files of a run, each of which counts its rollovers from 0."""

    period_ps: int | None = None
    """The counter's period in the latest call."""
    last_times_ps: dict[Hashable, int] = field(default_factory=dict)

    def unwrap_times(self, channel: Hashable, times_ps: NDArray[np.int64], period_ps: int) -> NDArray[np.int64]:
        """Return the sorted `times_ps` plus the minimum multiple of `period_ps` that puts them after those of `channel`
        so far.
        """
        self.period_ps = period_ps
        if len(times_ps):
            lag_ps = max(self.last_times_ps.get(channel, 0) - int(times_ps[0]), 0)
            times_ps = times_ps + np.int64(min(-(-lag_ps // period_ps) * period_ps, _MAX_TIME_PS))
            self.last_times_ps[channel] = int(times_ps[-1])
        return times_ps
