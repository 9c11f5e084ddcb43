"""Classification of one file of a batch, in the main process or in a worker."""

import io
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pulsesmith.data.continuous import RowChunk
from pulsesmith.data.readers.base import NoPulsesError
from pulsesmith.data.run_files import InputFile, RunFile
from pulsesmith.data.run_state import AmbiguousChannelError
from pulsesmith.data.volts import Scale
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference.batch.checkpoints import CheckpointWriter, FileReport, RecordingMetadata, SkipReason
from pulsesmith.inference.event_table import EventBatch
from pulsesmith.inference.events import classify_chunks
from pulsesmith.io.atomic_write import open_temporary_output, translate_write_error
from pulsesmith.model import Counts, Model
from pulsesmith.model.provenance import RunSignature

type ScaleGetter = Callable[[], Scale | None]
"""Returns the voltage scale of a run. Computing it reads files, so it is called only for float samples."""


class Task(NamedTuple):
    """One file to classify."""

    model_json: str
    signature: RunSignature | None
    """The reference of the run check, or None to skip the check."""
    input_file: InputFile
    checkpoint_path: Path | None
    """The destination of the results. If it is None, the `TaskResult` contains them."""
    voltage_scale: Scale | None = None


class TaskResult(NamedTuple):
    """The result of a task."""

    report: FileReport
    checkpoint_bytes: bytes = b""
    """The checkpoint, if the task has no `checkpoint_path`."""


class _InputError(Exception):
    """An error in the input file or the options, as opposed to an error in writing the checkpoint."""


def run_task(task: Task, get_scale: ScaleGetter | None = None) -> TaskResult:
    """Classify the file of `task`, and return its result. Errors are stored in the report instead of being raised.

    `get_scale`, if given, overrides `task.voltage_scale`.
    """
    report, buffer, checkpoint_path = FileReport(), io.BytesIO(), task.checkpoint_path
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as warning_records,
            translate_write_error(checkpoint_path.parent if checkpoint_path else Path()),
            open_temporary_output(checkpoint_path) if checkpoint_path else nullcontext(buffer) as stream,
        ):
            writer = CheckpointWriter(stream, report)
            for origin, results in _classify_file(task, report, get_scale or (lambda: task.voltage_scale)):
                writer.write_rows(origin, results)
            report.warnings = [
                str(record.message) for record in warning_records or () if record.category is UserWarning
            ]
            writer.write_trailer()
    except _InputError as error:
        is_fatal = isinstance(error.__cause__, AmbiguousChannelError)
        return TaskResult(FileReport(error_message=str(error), is_fatal=is_fatal))
    except PulsesmithError as error:
        return TaskResult(FileReport(error_message=str(error), is_fatal=True))
    return TaskResult(report, buffer.getvalue())


def probe_file(task: Task, get_scale: ScaleGetter) -> str | None:
    """Classify only the first chunk of the file of `task`, with the voltage scale from `get_scale`.

    Returns:
        The error message, "" if there is no error, or None if the file has no events of the selected channel.
    """
    batches = _classify_file(task, FileReport(), get_scale, is_probe=True)
    try:
        with warnings.catch_warnings(action="ignore"), closing(batches):
            return "" if list(batches) else None  # Exhaust the generator, because the run check follows the last rows.
    except _InputError as error:
        return str(error)


@lru_cache(maxsize=1)
def _parse_model(model_json: str) -> Model:
    return Model.model_validate_json(model_json)


def _classify_file(
    task: Task, report: FileReport, get_scale: ScaleGetter, is_probe: bool = False
) -> Generator[EventBatch]:
    """Yield the events of the file, or of its first chunk if `is_probe`, and fill in `report`."""
    model, file = _parse_model(task.model_json), RunFile(task.input_file, get_scale)

    def read_chunks() -> Iterator[RowChunk]:
        for chunk in file:
            pulses = chunk.pulses
            report.metadata = report.metadata or RecordingMetadata(
                record_length=pulses.records.shape[1],
                sample_rate_hz=pulses.sample_rate_hz,
                adc_bits=pulses.adc_bits,
                volts_per_code=pulses.volts_per_code,
                has_label_note=bool(pulses.label_note),
                channel=chunk.channel,
            )
            yield RowChunk(pulses, chunk.first_event_index, chunk.is_continuation)

    def add_counts(counts: Counts) -> None:
        report.counts = report.counts + counts if report.counts else counts

    try:
        chunks, byte_count = (islice(read_chunks(), 1), 0) if is_probe else (read_chunks(), task.input_file.size)
        report.is_stream, batches = classify_chunks(model, task.signature, chunks, byte_count, add_counts)
        yield from batches
    except Exception as error:  # No exception from one file may prevent the classification of the others.
        raise _InputError(_format_file_error(task.input_file, error)) from error
    run_state = file.state
    report.channels, report.has_pulses = run_state.channels, bool(run_state.pulse_file_suffixes)
    report.epoch_s, report.has_float_samples = run_state.calendar.midnight, file.has_floats
    report.rollover_ps = run_state.rollovers.period_ps
    report.voltage_scale = get_scale() if file.has_floats else None
    for skip_error in run_state.skipped_files.values():
        report.skip_reason = SkipReason(isinstance(skip_error, NoPulsesError), str(skip_error))


def _format_file_error(input_file: InputFile, error: Exception) -> str:
    """Return a one-line message that starts with the file's path, or with the run's name for an ambiguous channel."""
    message = str(error) if isinstance(error, PulsesmithError) else f"classification failed with {error!r}"
    if not isinstance(error, AmbiguousChannelError) and not message.startswith(f"{input_file.path}: "):
        message = f"{input_file.path}: {message.removeprefix(f'{input_file.run}: ')}"
    return " ".join(message.splitlines())
