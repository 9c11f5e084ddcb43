"""The reader interface: a `Format` receives a `DataFile` and yields `Block` objects."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel, Selection
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

# Large enough to amortize Python's overhead, and small enough for the processor's cache.
CHUNK_BYTES = 1 << 22
MAX_EVENT_SAMPLES = 2**25


class NoPulsesError(PulsesmithError):
    """The file is not a recording; it may be notes, for example. It is skipped when a directory is read."""


class NoEventsError(PulsesmithError):
    """The file is empty or has only a header, as a digitizer writes it for a channel that never triggered."""


@dataclass
class DataFile:
    """A file that is being read. `head` is its first 64 KiB, decompressed. The reader may refine `format`."""

    path: Path
    size: int
    head: bytes
    selection: Selection
    format: str = ""
    progress_fraction: float = 0.0
    """The fraction of the file that has been read, which the reader updates."""
    is_capture: bool = False
    """Whether the file is a single oscilloscope capture, which is analysed together with the others of its run."""
    decompressed_path: Path | None = None
    """The temporary decompressed copy of a compressed binary file. `size` is then the size of the copy."""

    @property
    def binary_path(self) -> Path:
        """The path from which a binary reader reads."""
        return self.decompressed_path or self.path

    def warn(self, message: str) -> None:
        """Issue a `UserWarning` with `message`, prefixed with the file's path."""
        warnings.warn(f"{self.path}: {message}", stacklevel=2)

    def report_truncation(self, position: str, event_count: int) -> None:
        """Warn about an incomplete last record at `position`, which follows `event_count` complete records.

        Raises `PulsesmithError` if `event_count` is 0.
        """
        if not event_count:
            raise PulsesmithError(f"the file is truncated in its first record, at {position}")
        self.warn(
            f"the file is truncated in the record at {position}; the {event_count:,} complete records before it were "
            "read"
        )


@dataclass(frozen=True)
class Block:
    """Consecutive events of one channel. The samples are as stored; `pulsesmith.data.validation` validates them.

    Floats may be volts. Records of length 0 represent events that were saved without waveforms.
    """

    samples: NDArray[Any]
    channel: Channel | None = None
    labels: NDArray[np.str_] | None = None
    times_ps: NDArray[np.int64] | None = None
    flags: NDArray[np.uint32] | None = None
    epoch: int | None = None
    """The Unix second from which the times count, if they are the time of day."""
    sample_rate_hz: float | None = None
    adc_bits: int | None = None
    polarity: str | None = None
    unit: float | None = None
    """The volts in one unit of the samples, if the file states it."""
    step: float | None = None
    """The size of one code in the file's unit, after volts have been converted to codes."""
    rollover_ps: int | None = None
    """The period of the time stamp counter, if it rolls over and so restarts the times in each file of a run."""
    is_decoded: bool = False
    """The samples are known to be the ADC's values, and are not checked for two's complement wraparound."""
    label_note: str = ""
    simulated: bool = False
    is_stream_segment: bool = False
    """Whether the block is one row: the next segment of a file that is one continuous recording."""

    def __getitem__(self, events: slice | NDArray[Any]) -> Self:
        columns = {name: getattr(self, name) for name in ("samples", "labels", "times_ps", "flags")}
        return replace(self, **{name: column[events] for name, column in columns.items() if column is not None})

    def split_by_channel(
        self, channel_numbers: NDArray[Any] | None, boards: NDArray[Any] | None = None
    ) -> Iterator[Self]:
        """Yield a block for each channel, given each event's number in `channel_numbers` and `boards`, if any."""
        if channel_numbers is None:
            if boards is None:
                yield self
                return
            channel_numbers = np.zeros_like(boards)
        keys = channel_numbers.astype(np.int64) + (0 if boards is None else boards.astype(np.int64) << 32)
        for key in keys[:1] if (keys == keys[:1]).all() else np.unique(keys):
            is_selected = keys == key
            first_index = is_selected.argmax()
            channel = Channel(int(channel_numbers[first_index]), None if boards is None else int(boards[first_index]))
            yield replace(self if is_selected.all() else self[is_selected], channel=channel)


@dataclass(frozen=True)
class Format:
    """A file format and its reader. `pulsesmith.data.readers.registry` lists all formats."""

    name: str
    """The name that `inspect` reports."""
    detect: Callable[[DataFile], bool]
    """Returns whether a file has this format, usually from `DataFile.head`."""
    read: Callable[[DataFile], Iterator[Block]]
    """Yields the blocks of a file. It raises `PulsesmithError` without the file name, which the caller adds."""
    accepts_sample_columns: bool = False
    """Whether --sample-columns is allowed for this format."""
    needs_decompressed_copy: bool = True
    """Whether `read` uses `DataFile.binary_path`. Text formats ignore this: they decompress while they read."""


def validate_sample_count(sample_count: int) -> None:
    """Raise `PulsesmithError` if `sample_count` exceeds the maximum record length. Call it before allocating."""
    if sample_count > MAX_RECORD_LENGTH:
        raise PulsesmithError(f"the record length is {sample_count:,} samples; the maximum is {MAX_RECORD_LENGTH:,}")


def validate_row_length(sample_count: int, is_stream: bool) -> None:
    """Raise `PulsesmithError` if `sample_count` exceeds the limit for a record or, with `is_stream`, for a row."""
    if not is_stream:
        try:
            validate_sample_count(sample_count)
        except PulsesmithError as error:
            raise PulsesmithError(f"{error}: if the samples are continuous, add --stream") from None
    if sample_count > MAX_EVENT_SAMPLES:
        raise PulsesmithError(
            f"the row length is {sample_count:,} samples; the maximum is {MAX_EVENT_SAMPLES:,}: save each row as a "
            "separate .npy file"
        )
