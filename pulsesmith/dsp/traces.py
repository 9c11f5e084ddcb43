"""Records as baseline-free, positive pulses, for methods that work in floating point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pulsesmith.dsp.pulse_extent import find_pulse_extent
from pulsesmith.model import Baseline, Floats, Indices, Records

_BATCH_VALUE_COUNT = 2**18
_MAX_EXAMINED_SAMPLES = 2**23


class MeanPulse(NamedTuple):
    """The mean pulse, normalised to a height of 1, and its timing in samples."""

    shape: Floats
    onset: int
    peak: int
    end: int
    width: int
    """At half height."""
    rise: float
    """From 10% to 90%."""


@dataclass(frozen=True)
class Traces:
    """A view of records as pulses. Each pulse is converted on access, because a float copy of a run is large."""

    records: Records
    sign: int
    baseline: Baseline

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, events: Indices | slice) -> Floats:
        return np.asarray(self.sign * (self.records[events] - self.levels[events, None]))

    @property
    def length(self) -> int:
        """The record length in samples."""
        return int(self.records.shape[1])

    @cached_property
    def levels(self) -> Floats:
        """Each record's baseline."""
        return np.asarray(self.records[:, self.baseline.start : self.baseline.stop].mean(axis=1))

    @cached_property
    def heights(self) -> Floats:
        """Each pulse's highest sample."""
        peak_codes = self.records.max(axis=1) if self.sign > 0 else self.records.min(axis=1)
        return np.asarray(self.sign * (peak_codes - self.levels))

    @cached_property
    def mean_pulse(self) -> MeanPulse:
        """The mean pulse of the events of all classes, computed without their labels."""
        shape = self[:: -(-self.records.size // _MAX_EXAMINED_SAMPLES)].mean(axis=0)
        shape /= max(shape.max(), 1e-9)
        peak, (onset, end) = int(shape.argmax()), find_pulse_extent(shape, 0.01)
        leading_edge = np.append(0, np.maximum.accumulate(shape[onset : peak + 1]))
        rise = float(np.ptp(np.interp([0.1, 0.9], leading_edge, np.arange(len(leading_edge)))))
        return MeanPulse(shape, onset, peak, end, int(np.count_nonzero(shape > 0.5)), max(rise, 0.8))

    def map_batches(self, function: Callable[[Floats], Floats]) -> Floats:
        """Apply `function` to the pulses in batches, and return the concatenated results."""
        batch_size = max(_BATCH_VALUE_COUNT // self.length, 1)
        return np.concatenate([function(self[start : start + batch_size]) for start in range(0, len(self), batch_size)])
