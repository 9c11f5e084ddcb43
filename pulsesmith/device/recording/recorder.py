"""The output files of `monitor`, which a thread commits while the connection may be blocked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import Recording
from pulsesmith.data.event_table_files import get_log_path
from pulsesmith.data.recording import validate_recording_suffix
from pulsesmith.data.triggering import convert_reasons_to_flags
from pulsesmith.device.client import RecordBatch
from pulsesmith.device.recording.archive import open_archive
from pulsesmith.device.recording.tables import TABLE_OPENERS, TableAppender
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference.acquisition_log import AcquisitionLog
from pulsesmith.inference.event_table import EventBatch, Origin, TableLayout, select_format
from pulsesmith.io.atomic_write import open_atomic, open_temporary_output, translate_write_error
from pulsesmith.model import Results
from pulsesmith.model.results import FIR_RESULT
from pulsesmith.model.stages.energy import Calibration
from pulsesmith.protocol.description import Description

COMMIT_INTERVAL_S = 0.25
_MAX_PENDING_BYTES = 2**22


@dataclass(frozen=True)
class OutputPaths:
    """The files that the user has named."""

    table: Path | None
    records: Path | None

    def validate_paths(self, force: bool) -> None:
        """Raise `PulsesmithError` if a format is unsupported, or if a file exists and `force` is false."""
        if self.table and select_format(self.table) not in TABLE_OPENERS:
            raise PulsesmithError(f"{self.table}: monitor cannot write {self.table.suffix}: use .csv or .parquet")
        if self.records:
            validate_recording_suffix(self.records)
        # A measurement cannot be repeated, so not even an earlier output is replaced.
        for path in filter(None, (self.table, self.table and get_log_path(self.table), self.records)):
            if path.exists() and not path.is_file():
                raise PulsesmithError(f"{path} is not a regular file: give the output a file name")
            if path.exists() and path.stat().st_size and not force:
                raise PulsesmithError(f"{path} exists: choose another name, or use --force")


class Recorder:
    """Collects events and raw pulses, and commits them to the files. `open_recorder` creates it."""

    def __init__(self, paths: OutputPaths, description: Description) -> None:
        self._paths = paths
        self._layout = TableLayout(
            description.model_hash, description.label_names, FIR_RESULT, description.calibration is not None
        )
        adc, record_length = description.input.adc, description.input.record_length
        self._empty_recording = Recording(
            np.empty((0, record_length), adc.dtype),
            description.input.sample_rate_hz,
            adc.bits,
            times_ps=np.empty(0, np.int64),
            flags=np.empty(0, np.uint32),
        )
        self._append_batches: TableAppender | None = None
        self._append_records: Callable[[Recording], None] | None = None
        self._pending_lock, self._commit_lock = threading.Lock(), threading.Lock()
        self._batches: list[EventBatch] = []
        self._record_batches: list[tuple[RecordBatch, NDArray[np.int64]]] = []
        self._pending_bytes = 0
        self._error: Exception | None = None
        self.log: AcquisitionLog | None = None
        """The log of the events so far. The session replaces it, and each commit writes it."""

    def add_events(self, origin: Origin, events: Results, calibration: Calibration | None) -> None:
        """Queue `events` from `origin` for the table, with the energies of `calibration`."""
        if self._append_batches:
            rows = self._layout.build_rows(events, calibration)
            with self._pending_lock:
                self._batches.append((origin, rows))
                self._pending_bytes += events.nbytes

    def add_records(self, batch: RecordBatch, times_ps: NDArray[np.int64]) -> None:
        """Queue the raw pulses of `batch`, with their `times_ps`."""
        if self._append_records:
            with self._pending_lock:
                self._record_batches.append((batch, times_ps))
                self._pending_bytes += batch.records.nbytes

    def check_progress(self) -> None:
        """Commit in the calling thread if the disk lags, which bounds the memory. Raise the error of any commit."""
        if self._pending_bytes > _MAX_PENDING_BYTES:
            self.commit_pending()
        if self._error:
            raise self._error

    def commit_pending(self) -> None:
        """Write everything that is queued. After an error, which `check_progress` raises, nothing more is written."""
        with self._commit_lock:
            with self._pending_lock:
                log, batches, record_batches = self.log, self._batches, self._record_batches
                self._batches, self._record_batches, self._pending_bytes = [], [], 0
            if self._error:
                return
            try:
                self._write_table(batches, log)
                self._write_records(record_batches)
            except Exception as error:
                self._error = error

    def create_files(self, stack: ExitStack, created_paths: list[Path]) -> None:
        """Create the empty files, which `stack` closes, and add them to `created_paths`."""
        if path := self._paths.table:
            stack.enter_context(translate_write_error(path))
            self._append_batches = stack.enter_context(TABLE_OPENERS[select_format(path)](path, self._layout))
            created_paths.append(path)
            get_log_path(path).unlink(missing_ok=True)
        if path := self._paths.records:
            stack.enter_context(translate_write_error(path))
            self._append_records = stack.enter_context(open_archive(path, self._empty_recording))
            created_paths.append(path)

    def _write_table(self, batches: list[EventBatch], log: AcquisitionLog | None) -> None:
        if self._paths.table and self._append_batches and log:
            with translate_write_error(self._paths.table):
                self._append_batches(batches)
                open_log = open_atomic if log.is_complete else open_temporary_output  # Only the last is synchronised.
                with open_log(get_log_path(self._paths.table)) as stream:
                    stream.write(f"{log.model_dump_json(indent=2)}\n".encode())

    def _write_records(self, batches: list[tuple[RecordBatch, NDArray[np.int64]]]) -> None:
        if self._paths.records and self._append_records and batches:
            columns = zip(*((batch.records, batch.events["reason"], times) for batch, times in batches), strict=True)
            records, reasons, times_ps = map(np.concatenate, columns)
            flags = convert_reasons_to_flags(reasons)
            with translate_write_error(self._paths.records):
                self._append_records(replace(self._empty_recording, records=records, times_ps=times_ps, flags=flags))


@contextmanager
def open_recorder(paths: OutputPaths, description: Description) -> Iterator[Recorder]:
    """Create the files of `paths` for an instrument with `description`, and commit to them during the block.

    If the block ends before the recorder has a `log`, which means that no acquisition has started, they are deleted.

    Raises:
        PulsesmithError: A file cannot be written.
    """

    def commit_periodically() -> None:
        while not is_closing.wait(COMMIT_INTERVAL_S):
            recorder.commit_pending()

    recorder, is_closing, created_paths = Recorder(paths, description), threading.Event(), list[Path]()
    try:
        with ExitStack() as stack:
            recorder.create_files(stack, created_paths)
            thread = threading.Thread(target=commit_periodically, name="pulsesmith-recorder")
            thread.start()
            try:
                yield recorder
            finally:
                is_closing.set()
                thread.join()
                recorder.commit_pending()
            recorder.check_progress()
    finally:
        if recorder.log is None:
            for path in created_paths:
                path.unlink()
