"""Batch classification: files are classified independently, and their results are merged in input order."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pulsesmith.data import Recording
from pulsesmith.data.paths import strip_compression_suffix
from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import NoEventsError, NoPulsesError
from pulsesmith.data.run_files import InputFile, SplitRun, make_file_fingerprinter
from pulsesmith.data.run_state import AmbiguousChannelError, RunState, add_channel
from pulsesmith.data.sources import iter_chunks
from pulsesmith.data.validation import validate_compatible
from pulsesmith.errors import BadFilesError, PulsesmithError
from pulsesmith.inference.batch import checkpoints, executors
from pulsesmith.inference.batch.checkpoints import FileReport
from pulsesmith.inference.batch.executors import Executor
from pulsesmith.inference.batch.tasks import ScaleGetter, Task, TaskResult, probe_file, run_task
from pulsesmith.inference.event_table import EventBatch, open_event_table
from pulsesmith.inference.events import classify_chunks, format_mode_mismatch, warn_if_multiple_channels
from pulsesmith.inference.request import ClassificationRequest
from pulsesmith.model import Results
from pulsesmith.model.results import STREAM_EVENT
from pulsesmith.version import VERSION

# Costs are in bytes of an uncompressed file. Starting the workers takes about as long as `_MIN_PARALLEL_COST`.
_MIN_PARALLEL_COST, _MAX_BATCH_COST = 48 * 2**20, 4 * 2**20
_COST_PER_FILE, _COST_PER_COMPRESSED_BYTE = 2**17, 16
_MIN_BATCH_COUNT = 64
# The files that are probed to decide whether an error affects all files. A large file counts as several probes.
_MAX_PROBE_COUNT, _MAX_PROBES_PER_FILE, _MIN_MATCHING_ERROR_COUNT = 64, 10, 4
# The number of further chunks whose channels are listed in the error for an ambiguous channel.
_CHANNEL_SEARCH_CHUNKS = 256


class _RunTask(NamedTuple):
    run: SplitRun
    task: Task


def classify_files(request: ClassificationRequest) -> Iterator[Results]:
    """Yield the results of the valid files of `request` in input order, and write its output.

    Raises:
        BadFilesError: Some files are bad. This follows the results of the other files.
        PulsesmithError: No file can be classified, or the output cannot be written.
    """
    model, output = request.model, request.output
    with ExitStack() as stack:
        directory = None if output is None else stack.enter_context(checkpoints.lock_directory(output))
        runner = _BatchRunner(request, directory)
        # This runs after the executor has stopped, when no worker writes checkpoints.
        stack.callback(lambda: checkpoints.delete_checkpoints(runner.obsolete_checkpoints))
        with runner.open_executor() as executor, ExitStack() as table_stack:
            write_rows = None
            for origin, results in runner.iter_events(executor):
                if output is not None:
                    write_rows = write_rows or table_stack.enter_context(
                        open_event_table(model, bool(runner.is_stream), output, request.force, directory)
                    )
                    write_rows(origin, results)
                yield results
        if runner.failures:
            raise BadFilesError.from_failures(runner.failures)
        if directory:
            checkpoints.delete_checkpoints(directory.iterdir())


def _create_tasks(request: ClassificationRequest, checkpoint_directory: Path | None) -> list[_RunTask]:
    """Return a task for each file. A checkpoint's name is a hash of everything that its content depends on."""
    model_json = request.model.model_dump_json(exclude={"training"}, exclude_defaults=True)
    key_prefix = f"{VERSION} {request.model.hash} {request.signature!r} "
    compute_fingerprint = make_file_fingerprinter()

    def get_checkpoint_path(input_file: InputFile) -> Path | None:
        if checkpoint_directory is None:
            return None
        key = hashlib.sha256((key_prefix + compute_fingerprint(input_file)).encode()).hexdigest()[:32]
        return checkpoint_directory / (key + checkpoints.CHECKPOINT_FILE_SUFFIX)

    return [
        _RunTask(run, Task(model_json, request.signature, input_file, get_checkpoint_path(input_file)))
        for run in request.runs
        for input_file in run.input_files
    ]


class _BatchRunner:
    """Schedules the tasks, and applies the checks that involve several files to their results."""

    def __init__(self, request: ClassificationRequest, checkpoint_directory: Path | None) -> None:
        self._request = request
        self._existing_checkpoints = set(checkpoint_directory.iterdir()) if checkpoint_directory else set()
        self._tasks = _create_tasks(request, checkpoint_directory)
        self._pending_tasks = [
            entry for entry in self._tasks if entry.task.checkpoint_path not in self._existing_checkpoints
        ]
        self._total_cost = sum(_estimate_cost(task) for _, task in self._tasks)
        self._channels: set[int] = set()
        self.is_stream: bool | None = None
        """Whether the sources are continuous, or None before the first valid source."""
        self.failures: dict[str, str] = {}
        self.obsolete_checkpoints: list[Path] = []

    def open_executor(self) -> AbstractContextManager[Executor | None]:
        """Return the context of the executor, which gives None if this process should run the tasks."""
        if self._request.scheduler is not None:
            return executors.open_dask_executor(self._request.scheduler)
        process_count = self._request.process_count
        if process_count is None:
            pending_cost = sum(_estimate_cost(task) for _, task in self._pending_tasks)
            process_count = executors.get_cpu_count() if pending_cost >= _MIN_PARALLEL_COST else 1
        process_count = min(process_count, len(self._pending_tasks))
        return executors.open_local_executor(process_count) if process_count > 1 else nullcontext()

    def iter_events(self, executor: Executor | None) -> Iterator[EventBatch]:
        """Yield the events of all valid sources, using `executor`. Raise `PulsesmithError` if none is valid."""
        task_results = self._iter_task_results(executor)
        for source in self._request.sources:
            if isinstance(source, SplitRun):
                yield from self._merge_run(source, task_results)
            else:
                yield from self._classify_recording(source)
        if self.is_stream is None:
            self._invalidate_checkpoints()
            if len({_normalize_error_message(name, message) for name, message in self.failures.items()}) == 1:
                raise PulsesmithError(next(iter(self.failures.values())))
            raise BadFilesError.from_failures(self.failures)
        warn_if_multiple_channels(self._channels)

    def _iter_task_results(self, executor: Executor | None) -> Iterator[tuple[Task, TaskResult]]:
        """Yield the result of each task: from its checkpoint, from `executor`, or else computed in this process."""
        executor_results = executor(self._iter_task_batches()) if executor else None
        completed_cost = 0
        for run, task in self._tasks:
            result = None
            if task.checkpoint_path and task.checkpoint_path in self._existing_checkpoints:
                report = checkpoints.read_report(task.checkpoint_path)
                # The voltage scale of a run comes from its first files, which may have changed.
                if report and (not report.has_float_samples or report.voltage_scale == run.scale[0]):
                    result = TaskResult(report)
            elif executor_results:
                result = next(executor_results)
            yield task, result or run_task(task, _make_scale_getter(run))
            completed_cost += _estimate_cost(task)
            if self._request.progress:
                self._request.progress(run.name, completed_cost / self._total_cost)

    def _iter_task_batches(self) -> Iterator[list[Task]]:
        """Group small files into batches, but keep enough batches to occupy all workers."""
        max_batch_size = max(len(self._pending_tasks) // _MIN_BATCH_COUNT, 1)
        batch, batch_cost = [], 0
        for run, task in self._pending_tasks:
            batch.append(task._replace(voltage_scale=run.scale[0]))
            batch_cost += _estimate_cost(task)
            if batch_cost >= _MAX_BATCH_COST or len(batch) >= max_batch_size:
                yield batch
                batch, batch_cost = [], 0
        if batch:
            yield batch

    def _classify_recording(self, recording: Recording) -> Iterator[EventBatch]:
        request, byte_count = self._request, 2 * recording.records.size
        is_stream, batches = classify_chunks(
            request.model, request.signature, iter_chunks(recording), byte_count, request.counts_callback
        )
        if self.is_stream not in (None, is_stream):
            raise PulsesmithError(format_mode_mismatch(recording.source, is_stream))
        self.is_stream = is_stream
        if recording.channel is not None:
            self._channels.add(recording.channel)
        return batches

    def _merge_run(self, run: SplitRun, task_results: Iterator[tuple[Task, TaskResult]]) -> Iterator[EventBatch]:
        """Consume the task results of `run`. Yield the events of its valid files, and record the other files."""
        self.failures |= run.listing_errors
        run.validate_channel_sizes()
        run_state, channels, has_failures = RunState(), set[Channel](), False
        first_recording: Recording | None = None
        run_results = islice(task_results, len(run.input_files))
        for task, result in run_results:
            path, report = task.input_file.path, result.report
            if report.is_fatal:
                raise PulsesmithError(report.error_message)
            if report.metadata and len(channels := add_channel(channels, report.metadata.channel)) > 1:
                for _, (next_report, _) in islice(run_results, _CHANNEL_SEARCH_CHUNKS // len(report.chunk_layouts)):
                    if next_report.metadata:
                        channels = add_channel(channels, next_report.metadata.channel)
                self._invalidate_checkpoints()
                raise AmbiguousChannelError.from_channels(run.name, channels)
            if report.error_message or report.has_pulses:
                run_state.pulse_file_suffixes.add(path.suffix.lower())
            if error_message := report.error_message or self._find_mismatch(str(path), report, first_recording):
                self._record_failure(str(path), error_message)
                has_failures = True
                continue
            scale_warnings = run.scale[1] if report.voltage_scale and first_recording is None else []
            for message in [*report.warnings, *scale_warnings]:
                warnings.warn(message, stacklevel=2)
            run_state.channels |= report.channels
            if report.skip_reason:
                error_type = NoPulsesError if report.skip_reason.is_unrelated_file else NoEventsError
                run_state.skipped_files[path] = error_type(report.skip_reason.message)
            if report.metadata:
                if first_recording is None:
                    first_recording = report.metadata.make_empty_recording(str(path))
                run_state.has_events = True
                yield from self._read_file_events(task, result, run_state)
        damaged_files = run_state.find_damaged_files()
        self.failures |= damaged_files
        try:
            run_state.validate_run(run.name, run.selection.channel)
        except PulsesmithError as error:
            if not (has_failures or damaged_files or run.listing_errors):
                self.failures[run.name] = str(error)

    def _find_mismatch(self, file_name: str, report: FileReport, first_recording: Recording | None) -> str:
        """Return an error message if a file is incompatible with the valid files before it, and "" otherwise."""
        if report.metadata and self.is_stream not in (None, report.is_stream):
            return format_mode_mismatch(file_name, report.is_stream)
        if report.metadata and first_recording is not None:
            recording = report.metadata.make_empty_recording(file_name)
            try:
                validate_compatible(first_recording, recording, allows_length_mismatch=report.is_stream)
            except PulsesmithError as error:
                return f"{file_name}: {error}"
        return ""

    def _read_file_events(self, task: Task, result: TaskResult, run_state: RunState) -> Iterator[EventBatch]:
        """Yield the events of one file, with time stamps that continue those of the run's preceding files."""
        report, has_time_overflow = result.report, False
        assert report.metadata
        self.is_stream = report.is_stream
        self._channels.add(report.metadata.channel.number)
        result_type = STREAM_EVENT if report.is_stream else self._request.model.result_type
        with task.checkpoint_path.open("rb") if task.checkpoint_path else io.BytesIO(result.checkpoint_bytes) as stream:
            for origin, results in checkpoints.read_rows(stream, report, str(task.input_file.path), result_type):
                times_ps = origin.times_ps
                if report.epoch_s is not None and times_ps is not None:
                    times_ps = run_state.calendar(times_ps, report.epoch_s)
                    has_time_overflow |= times_ps is None
                if report.rollover_ps and times_ps is not None:
                    times_ps = run_state.rollovers.unwrap_times(origin.channel, times_ps, report.rollover_ps)
                yield origin._replace(times_ps=times_ps), results
        if has_time_overflow:
            warnings.warn(
                f"{task.input_file.run}: time_ps is empty for events more than 106 days from the start of the run, "
                "because it would overflow: classify shorter periods",
                stacklevel=2,
            )
        if report.counts:
            self._request.counts_callback(report.counts)

    def _record_failure(self, file_name: str, error_message: str) -> None:
        """Record a bad file. Raise its error instead if it is the first file and all files have the same error."""
        if not self.failures and self.is_stream is None and self._is_common_error(file_name, error_message):
            self._invalidate_checkpoints()
            raise PulsesmithError(error_message)
        self.failures[file_name] = error_message

    def _is_common_error(self, file_name: str, error_message: str) -> bool:
        """Return whether evenly spaced files all fail with this error in their first chunk, as with a wrong model."""
        task_count = len(self._tasks)
        if task_count < 2 or len(self._pending_tasks) < task_count:
            return False
        probes_per_file = min(self._total_cost // task_count // _MAX_BATCH_COST + 1, _MAX_PROBES_PER_FILE)
        probe_count = min(_MAX_PROBE_COUNT // probes_per_file, task_count - 1)
        expected_message, match_count = _normalize_error_message(file_name, error_message), 0
        for probe_index in range(probe_count, 0, -1):
            run, task = self._tasks[probe_index * (task_count - 1) // probe_count]
            if (probe_message := probe_file(task, _make_scale_getter(run))) is not None:
                if _normalize_error_message(str(task.input_file.path), probe_message) != expected_message:
                    return False
                match_count += 1
        return match_count >= _MIN_MATCHING_ERROR_COUNT

    def _invalidate_checkpoints(self) -> None:
        """Schedule the new checkpoints for deletion, because the request cannot succeed with these arguments."""
        self.obsolete_checkpoints = [task.checkpoint_path for _, task in self._pending_tasks if task.checkpoint_path]


def _make_scale_getter(run: SplitRun) -> ScaleGetter:
    return lambda: run.scale[0]


def _estimate_cost(task: Task) -> int:
    path, size = task.input_file.path, task.input_file.size
    return _COST_PER_FILE + size * (1 if strip_compression_suffix(path) == path else _COST_PER_COMPRESSED_BYTE)


def _normalize_error_message(file_name: str, message: str) -> str:
    """Return `message` without `file_name` and without numbers, so that the errors of different files compare equal."""
    return re.sub(r"[-\d,.]+", "", message.replace(file_name, ""))
