"""The counts, rates and alarm state of an instrument."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, Self, cast

import numpy as np

from pulsesmith.protocol.description import Description
from pulsesmith.protocol.event_decoder import format_model_hash
from pulsesmith.protocol.messages import AcquisitionState, AlarmState

type AcquisitionStateName = Literal["stopped", "running", "ended"]
type AlarmStateName = Literal["learning", "clear", "active"]


@dataclass(frozen=True)
class AlarmStatus:
    """The state of the alarm."""

    state: AlarmStateName
    alarm_count: int
    """How often it has become active in this acquisition."""
    observed_count: int
    """The events of the signal class in the window."""
    expected_count: float
    """The upper estimate of the events that the background and the gamma leakage give in the window."""
    background_hz: float
    """The learned rate of the signal class."""


@dataclass(frozen=True)
class Status:
    """A consistent snapshot of an acquisition. Times are in samples, and counts are totals since its start."""

    state: AcquisitionStateName
    model_hash: str
    start_time: int
    """The time of the first sample. It is 0 unless the instrument has a free-running time base."""
    samples: int
    """The processed samples, which exclude `lost_samples`."""
    lost_samples: int
    overrun_count: int
    live: int
    missed: int
    piled_up: int
    labels: tuple[int, ...]
    """The events of each class, followed by the rejected events. They include `dropped_events`."""
    dropped_events: int
    dropped_records: int
    bad_frames: int
    """The damaged frames that the instrument has received since its reset."""
    window_s: float
    """The duration of the sliding window that `rates_hz` covers."""
    rates_hz: tuple[float, ...]
    """The rate of each class, corrected for dead time and pile-up."""
    alarm: AlarmStatus

    @classmethod
    def from_message(cls, values: Mapping[str, int], data: bytes, description: Description) -> Self:
        """Return the status for the `values` and `data` of a response from an instrument with `description`."""
        counters, label_count = np.frombuffer(data, "<u8").tolist(), len(description.label_names)
        return cls(
            state=cast(AcquisitionStateName, AcquisitionState(values["state"]).name.lower()),
            model_hash=format_model_hash(values["model_hash"]),
            labels=tuple(counters[:label_count]),
            window_s=values["window_samples"] / description.input.sample_rate_hz,
            rates_hz=tuple(millihertz / 1000 for millihertz in counters[label_count:]),
            alarm=AlarmStatus(
                state=cast(AlarmStateName, AlarmState(values["alarm_state"]).name.lower()),
                alarm_count=values["alarm_count"],
                observed_count=values["observed_count"],
                expected_count=values["expected_millicount"] / 1000,
                background_hz=values["background_millihertz"] / 1000,
            ),
            **{field.name: values[field.name] for field in fields(cls) if field.type is int},
        )
