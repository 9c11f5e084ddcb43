"""`Recording`: pulses in memory, and their .npz file format."""

import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pulsesmith.data.units import format_rate, parse_rate
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.model import Records
from pulsesmith.model.input import MAX_RECORD_LENGTH, validate_integer_samples

VERSION_ARRAY = "pulsesmith_recording"
VERSION = 1
# Measured pulses are irreplaceable, so only simulated ones get the signature that permits overwriting the file. The
# signature is the name of the archive's first array.
SIMULATED_ARRAY = "pulsesmith_simulated"
RECORDING_FILE = OutputKind("a file of simulated pulses", SIMULATED_ARRAY.encode())
LABEL_NOTE_ARRAY = "pulsesmith_label_note"
LABELLED_FILE = OutputKind("an output of `label`", LABEL_NOTE_ARRAY.encode())
TRIGGERED_ARRAY = "pulsesmith_triggered"
TRIGGERED_FILE = OutputKind("an output of `trigger`", TRIGGERED_ARRAY.encode())


def validate_recording_suffix(path: PathLike) -> None:
    """Raise `PulsesmithError` unless `path` ends in .npz."""
    if Path(path).suffix.lower() != ".npz":
        raise PulsesmithError(f"{path}: the name of a recording must end in .npz")


def validate_integer_streams(rows: NDArray[Any]) -> NDArray[Any]:
    """Return `rows`, which may have any length, or raise `PulsesmithError` if a value is not an integer."""
    for start in range(0, rows.shape[1], MAX_RECORD_LENGTH):
        try:
            validate_integer_samples(rows[:, start : start + MAX_RECORD_LENGTH])
        except PulsesmithError as error:
            message = re.sub(r"(?<=^sample )\d+", lambda sample: str(int(sample[0]) + start), str(error))  # noqa: B023
            raise PulsesmithError(message) from error
    return rows


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Records of ADC codes, one event per row, and their metadata. `source` names the file in messages."""

    is_trigger_output: ClassVar[bool] = False

    records: Records
    sample_rate_hz: float | None = None
    adc_bits: int | None = None
    labels: NDArray[np.str_] | None = None
    source: str = ""
    simulated: bool = False
    times_ps: NDArray[np.int64] | None = None
    """Each event's time stamp, in picoseconds on the digitizer's clock."""
    label_note: str = ""
    """How `label` assigned the labels. It is empty for labels of any other origin."""
    channel: int | None = None
    flags: NDArray[np.uint32] | None = None
    """The digitizer's flags of each event, in the bits of `pulsesmith.data.flags`."""
    polarity: str | None = None
    """`positive` or `negative`, if the digitizer's settings state it."""
    volts_per_code: float | None = None
    """The size of a code, if the file stores volts. It is in the file's unit if the file does not name that unit."""
    continuous: bool = False
    """Whether each row is a segment of the ADC's stream instead of a triggered record."""
    total_event_count: int | None = None
    """The event count of the source, if this recording is a random sample of it."""

    def __post_init__(self) -> None:
        if not isinstance(self.records, np.ndarray):
            object.__setattr__(self, "records", validate_integer_samples(self.records))
        if self.sample_rate_hz is not None:
            object.__setattr__(self, "sample_rate_hz", parse_rate(self.sample_rate_hz))
        if self.records.ndim != 2:
            raise PulsesmithError(
                f"`records` has the shape {self.records.shape}; expected 2 dimensions, one record per row"
            )
        for field_name, column in (("labels", self.labels), ("times_ps", self.times_ps), ("flags", self.flags)):
            if column is not None and np.shape(column) != (len(self),):
                raise PulsesmithError(
                    f"`{field_name}` has the shape {np.shape(column)}; expected ({len(self)},), one value for each "
                    "event"
                )

    def __len__(self) -> int:
        return len(self.records)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.records, dtype=dtype, copy=copy)

    def __getitem__(self, events: slice | ArrayLike) -> Recording:
        """Return the events that a slice, a mask or indices select, with their labels, times and flags."""
        index: slice | NDArray[Any] = events if isinstance(events, slice) else np.atleast_1d(events)
        if not isinstance(index, slice) and not index.size:
            index = index.astype(np.intp)  # An empty list would be an array of floats.
        columns = {name: getattr(self, name) for name in ("records", "labels", "times_ps", "flags")}
        selected_columns: dict[str, Any] = {
            name: np.asarray(rows)[index] for name, rows in columns.items() if rows is not None
        }
        return replace(self, **selected_columns)

    def __repr__(self) -> str:
        descriptions = [
            self.source,
            f"{len(self):,} {'streams' if self.continuous else 'events'} of {self.records.shape[1]:,} samples",
            self.sample_rate_hz and format_rate(self.sample_rate_hz),
            self.adc_bits and f"{self.adc_bits} bit",
            self.labels is not None and "labelled",
        ]
        return f"<Recording: {', '.join(str(description) for description in descriptions if description)}>"

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an .npz file that `read` accepts without options. The same recording always gives the same bytes.

        Args:
            path: The output file, which must end in .npz.
            force: Whether to replace any existing file. Without it, simulated pulses may replace simulated ones, and an
                output of `label` or `trigger` may replace another of the same command.

        Raises:
            PulsesmithError: If `path` has another suffix, may not be replaced, or cannot be written.
        """
        validate_recording_suffix(path)
        output_kind = LABELLED_FILE if self.label_note else TRIGGERED_FILE if self.is_trigger_output else RECORDING_FILE
        with output_kind.open(path, force) as stream, zipfile.ZipFile(stream, "w") as archive:
            for name, array in self.build_arrays().items():
                # A default ZipInfo has a fixed date, which keeps the file reproducible.
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)

    def build_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays of the .npz file by name, in the file's order."""
        arrays: dict[str, ArrayLike | None] = {
            LABEL_NOTE_ARRAY: self.label_note or None,
            TRIGGERED_ARRAY: self.is_trigger_output or None,
            SIMULATED_ARRAY: self.simulated or None,
            VERSION_ARRAY: VERSION,
            "records": np.ascontiguousarray(self.records[0] if self.continuous and len(self) == 1 else self.records),
            "labels": None if self.labels is None else np.asarray(self.labels, dtype=np.str_),
            "sample_rate_hz": None if self.sample_rate_hz is None else float(self.sample_rate_hz),
            "adc_bits": self.adc_bits,
            "times_ps": None if self.times_ps is None else np.asarray(self.times_ps, dtype=np.int64),
            "flags": None if self.flags is None else np.asarray(self.flags, dtype=np.uint32),
        }
        return {name: np.asarray(array) for name, array in arrays.items() if array is not None}
