"""The acquisition log: the live time, the gaps and the models of an event table that `monitor` has recorded."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from pulsesmith.data.event_table_files import get_log_path
from pulsesmith.data.paths import strip_compression_suffix
from pulsesmith.model.base import FrozenModel, translate_validation_error

_Seconds = Annotated[float, Field(ge=0, le=1e9)]


class Segment(FrozenModel):
    """Consecutive rows of the table that have one model, and no reset between them."""

    model_hash: str
    start_s: _Seconds
    """The start on the clock of the column `time_ps`."""
    real_time_s: _Seconds
    live_time_s: _Seconds
    """The live time of the rows. It excludes dead time, `dropped_time_s` and `overrun_time_s`."""
    events: NonNegativeInt
    """The number of rows."""
    dropped_events: NonNegativeInt
    dropped_time_s: _Seconds
    """The time in which the instrument's events did not reach the table."""
    overrun_time_s: _Seconds
    """The duration of the samples that the instrument lost."""


class ThresholdChange(FrozenModel):
    """The instrument's model and thresholds from about `time_s` on, on the clock of the column `time_ps`."""

    time_s: _Seconds
    model_hash: str
    thresholds: dict[str, int]


class AcquisitionLog(FrozenModel):
    """The content of the file next to the table."""

    format: Literal["pulsesmith-acquisition"] = "pulsesmith-acquisition"
    url: str
    started_at: str
    """The host's time at the start, in ISO 8601."""
    sample_rate_hz: PositiveFloat
    is_complete: bool
    """Whether `monitor` has closed the table. If not, the table can have more rows than the segments."""
    segments: Annotated[tuple[Segment, ...], Field(min_length=1)]
    threshold_changes: tuple[ThresholdChange, ...]


def load_acquisition_log(table_path: Path) -> AcquisitionLog | None:
    """Return the log of the table at `table_path`, or None if it has none. An invalid one raises `PulsesmithError`."""
    if not (path := get_log_path(strip_compression_suffix(table_path))).is_file():
        return None
    with translate_validation_error(f"{path} is not a valid acquisition log"):
        return AcquisitionLog.model_validate_json(path.read_bytes())
