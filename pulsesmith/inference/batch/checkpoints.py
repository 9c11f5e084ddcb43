"""Checkpoints: the results of each input file, stored in a directory beside the output until the table is complete.

A checkpoint contains the rows of each chunk, a `FileReport` as JSON, the length of that JSON, and a CRC-32 of all this.
"""

import json
import os
import re
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import filelock
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from pulsesmith.data import Recording
from pulsesmith.data.paths import CHECKPOINT_SUFFIX
from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import CHUNK_BYTES
from pulsesmith.data.volts import Scale
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.io.atomic_write import PathLike, translate_write_error
from pulsesmith.model import Counts, Results

CHECKPOINT_FILE_SUFFIX = ".pulsesmith"
_GENERATED_FILE_NAME = re.compile(r"[0-9a-f]{32}\.pulsesmith|\.pulsesmith-[0-9a-f]{12}\.part")
_LOCK_FILE_NAME = ".pulsesmith-lock"
_UINT32 = struct.Struct("<I")


class RecordingMetadata(BaseModel):
    """The properties that must be equal in all files of a run."""

    record_length: int
    sample_rate_hz: float | None
    adc_bits: int | None
    volts_per_code: float | None
    has_label_note: bool
    channel: Channel

    def make_empty_recording(self, source: str) -> Recording:
        """Return a recording named `source` that has these properties and no events."""
        return Recording(
            np.empty((0, self.record_length), np.int16),
            source=source,
            sample_rate_hz=self.sample_rate_hz,
            adc_bits=self.adc_bits,
            volts_per_code=self.volts_per_code,
            label_note="labelled" if self.has_label_note else "",
        )


class ChunkLayout(NamedTuple):
    """The size and the optional columns of one chunk in a checkpoint."""

    event_count: int
    has_times: bool
    has_flags: bool


class SkipReason(NamedTuple):
    """The reason why a file in a directory contributes no events."""

    is_unrelated_file: bool
    """True if the file is not a recording, and False if it is an empty recording."""
    message: str


class FileReport(BaseModel, extra="forbid"):
    """The result of classifying one file, except for its rows."""

    error_message: str = ""
    is_fatal: bool = False
    """Whether the error is not specific to this file, and so aborts the batch."""
    warnings: list[str] = []
    channels: set[Channel] = set()
    """All channels of the file, including those that were not selected."""
    has_pulses: bool = False
    skip_reason: SkipReason | None = None
    metadata: RecordingMetadata | None = None
    """None if the file has no events."""
    has_float_samples: bool = False
    voltage_scale: Scale | None = None
    """The scale of the run, if the file's float samples were converted with it."""
    epoch_s: int | None = None
    """The Unix time from which the time stamps count, if they are dates."""
    rollover_ps: int | None = None
    """The period of the time stamp counter, if it rolls over."""
    is_stream: bool = False
    counts: Counts | None = None
    chunk_layouts: list[ChunkLayout] = []


class CheckpointWriter:
    """Writes a checkpoint to a stream, and records the layout of its chunks in a report."""

    def __init__(self, stream: BinaryIO, report: FileReport) -> None:
        self._stream, self._report, self._checksum = stream, report, 0

    def write_rows(self, origin: Origin, results: Results) -> None:
        """Append `results`, with the times and flags of `origin`, as one chunk."""
        layout = ChunkLayout(len(results), origin.times_ps is not None, origin.flags is not None)
        self._report.chunk_layouts.append(layout)
        for column, dtype in ((results, None), (origin.times_ps, "<i8"), (origin.flags, "<u4")):
            if column is not None:
                self._write_bytes(np.asarray(column, dtype).tobytes())

    def write_trailer(self) -> None:
        """Append the report, its length and the checksum."""
        # Unlike pydantic's encoder, this one accepts file names that are not valid UTF-8.
        report_json = json.dumps(self._report.model_dump(), default=list).encode()
        self._write_bytes(report_json + _UINT32.pack(len(report_json)))
        self._write_bytes(_UINT32.pack(self._checksum))

    def _write_bytes(self, data: bytes) -> None:
        self._stream.write(data)
        self._checksum = zlib.crc32(data, self._checksum)


def read_report(path: Path) -> FileReport | None:
    """Return the report of the checkpoint `path`, or None if the file is missing, incomplete or corrupt.

    The checksum is verified here, so writers do not need to synchronise checkpoints to the disk.
    """
    with suppress(OSError, struct.error, ValidationError), path.open("rb") as stream:
        remaining_bytes, checksum = path.stat().st_size - _UINT32.size, 0
        while remaining_bytes > 0 and (data := stream.read(min(remaining_bytes, CHUNK_BYTES))):
            remaining_bytes, checksum = remaining_bytes - len(data), zlib.crc32(data, checksum)
        stream.seek(-2 * _UINT32.size, os.SEEK_END)
        (report_length,), (stored_checksum,) = _UINT32.iter_unpack(stream.read())
        if checksum == stored_checksum:
            stream.seek(-2 * _UINT32.size - report_length, os.SEEK_END)
            return FileReport.model_validate(json.loads(stream.read(report_length)))
    return None


def read_rows(
    stream: BinaryIO, report: FileReport, file_name: str, result_type: np.dtype[np.void]
) -> Iterator[EventBatch]:
    """Yield the chunks of a checkpoint.

    Args:
        stream: The checkpoint, at its start.
        report: The checkpoint's report.
        file_name: The name of the input file, for each `Origin`.
        result_type: The dtype of the stored results.
    """

    def read_column(event_count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(stream.read(event_count * dtype.itemsize), dtype, event_count)

    channel = report.metadata.channel.number if report.metadata else None
    for event_count, has_times, has_flags in report.chunk_layouts:
        results = read_column(event_count, result_type)
        times_ps = read_column(event_count, np.dtype("<i8")) if has_times else None
        flags = read_column(event_count, np.dtype("<u4")) if has_flags else None
        yield Origin(file_name, channel, times_ps, flags), results


@contextmanager
def lock_directory(output: PathLike) -> Iterator[Path]:
    """Create, lock and yield the checkpoint directory of `output`. It is removed afterwards if it is empty.

    The operating system releases the lock if this process dies.

    Raises:
        PulsesmithError: The directory cannot be created, or another process holds its lock.
    """
    output_path = Path(output).resolve()
    directory = output_path.with_name(output_path.name + CHECKPOINT_SUFFIX)
    lock_path = directory / _LOCK_FILE_NAME
    with translate_write_error(Path(output)):
        if directory.exists() and not directory.is_dir():
            raise PulsesmithError(
                f"the checkpoint path {directory} exists and is not a directory: move it, or choose another output name"
            )
        directory.mkdir(parents=True, exist_ok=True)
        lock_path.open("ab").close()  # Report an unwritable directory here, because lock errors are ignored below.
    lock = filelock.FileLock(lock_path, thread_local=False, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout, FileNotFoundError:  # The previous holder may have just removed the directory.
        raise PulsesmithError(
            f"another `classify` is writing {output}: wait for it, or choose another output name"
        ) from None
    except OSError:
        pass  # Some cluster file systems have no locks. Names and checksums still separate the runs' checkpoints.
    try:
        delete_checkpoints(directory.glob(".*.part"))
        yield directory
    finally:
        delete_checkpoints(directory.glob(".*.part"))
        if sys.platform == "win32":
            lock.release()  # Windows cannot delete an open file.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
        with suppress(OSError):
            directory.rmdir()


def delete_checkpoints(paths: Iterable[Path]) -> None:
    """Delete those of `paths` that are named like checkpoints or temporary files. The user's files remain."""
    for path in list(paths):
        if _GENERATED_FILE_NAME.fullmatch(path.name):
            with suppress(OSError):
                path.unlink()
