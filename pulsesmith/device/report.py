"""The progress and the result of `monitor`."""

from typing import Literal

from pulsesmith.device.status import AcquisitionStateName, AlarmStatus
from pulsesmith.model.base import FrozenModel


class MonitorReport(FrozenModel):
    """The state of a session. The attributes are the keys of the JSON, and totals cover all of its acquisitions."""

    url: str
    page_url: str | None
    board: str
    model_hash: str
    state: AcquisitionStateName | Literal["disconnected"]
    real_time_s: float
    """The duration of the acquisitions, by the instrument's clock."""
    live_time_s: float
    """The live time of the received events."""
    events: int
    """The received events, which are the rows of the table."""
    counts: dict[str, int]
    """The received events of each class, and the rejected ones."""
    mean_rates_hz: dict[str, float]
    """The rate of each class over the session, corrected for dead time and pile-up."""
    rates_hz: dict[str, float]
    """The instrument's rates over the last `window_s`, with the same corrections."""
    window_s: float
    alarm: AlarmStatus
    signal_class: str
    """The class whose excess raises the alarm."""
    thresholds: dict[str, int]
    records: int
    """The raw pulses in the records file."""
    dropped_events: int
    dropped_records: int
    overrun_time_s: float
    """The duration of the samples that the instrument lost."""
    disconnections: int
    resets: int
    retries: int
    """The requests that were repeated because of a damaged or late message."""
