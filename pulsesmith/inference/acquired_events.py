"""Reading a table of `monitor` as a sequence of streams, one for each segment of its acquisition log."""

import warnings
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from pulsesmith.data import flags
from pulsesmith.data.event_table_files import LOG_SUFFIX
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.inference.acquisition_log import AcquisitionLog, Segment
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.inference.event_table_reader import build_model_mismatch_error, list_accepted_hashes, read_event_table
from pulsesmith.inference.stream_events import CountsCallback
from pulsesmith.model import RESULT, Counts, Model, Results

_TIMED_RESULT = np.dtype([*RESULT.descr, ("time", "<f8")])


def read_acquired_events(
    model: Model, path: Path, log: AcquisitionLog, check_hash: bool, counts_callback: CountsCallback
) -> Iterator[EventBatch]:
    """Yield the events of the table at `path`, with a `time` in samples that omits the gaps.

    Args:
        model: The model of the events.
        path: The table.
        log: Its acquisition log.
        check_hash: Whether to omit the segments of other models.
        counts_callback: Receives the duration and the live time of each segment at its end.

    Raises:
        PulsesmithError: The table is corrupt, does not match `log`, or has no segment of `model`.
    """
    model_hashes, rate_hz = _select_model_hashes(model, path, log, check_hash), model.input.sample_rate_hz
    for index, chunks in groupby(_split_segments(model, path, log), itemgetter(0)):
        segment, row_count, elapsed_s = log.segments[index], 0, 0.0
        if segment.model_hash not in model_hashes:
            continue
        previous_time_s = segment.start_s
        for _, origin, results in chunks:
            if origin.times_ps is None or not len(results):
                continue
            times_s = origin.times_ps / PICOSECONDS["s"]
            intervals_s = np.diff(times_s, prepend=previous_time_s).clip(0)
            if origin.flags is not None:
                intervals_s[origin.flags & flags.AFTER_FULL_MEMORY > 0] = 0
            events, elapsed_times_s = np.empty(len(results), _TIMED_RESULT), elapsed_s + intervals_s.cumsum()
            events[list(RESULT.names or ())], events["time"] = results, elapsed_times_s * rate_hz
            row_count, elapsed_s, previous_time_s = row_count + len(results), elapsed_times_s[-1], times_s[-1]
            yield origin, events
        counts_callback(_build_counts(segment, row_count, elapsed_s, rate_hz))
    _warn_about_omissions(path, log, model_hashes)
    _warn_about_thresholds(model, path, log, model_hashes)


def read_unsegmented_events(model: Model, path: Path, log: AcquisitionLog, check_hash: bool) -> Iterator[EventBatch]:
    """Yield all rows of the table at `path`, for a live time that the user gives. They need not match those of `log`.

    Raises:
        PulsesmithError: The table is corrupt. With `check_hash`, also if `log` has events of another model.
    """
    model_hashes = _select_model_hashes(model, path, log, check_hash)
    if other_hashes := {segment.model_hash for segment in log.segments if segment.events} - model_hashes:
        raise PulsesmithError(
            f"{path} also has events of the model {', '.join(sorted(other_hashes))}: give no live time, so that its "
            f"{LOG_SUFFIX} file separates them, or add --skip-run-check to count all rows"
        )
    yield from read_event_table(model, path, check_hash=False, is_complete=log.is_complete)
    _warn_about_thresholds(model, path, log, model_hashes)


def _select_model_hashes(model: Model, path: Path, log: AcquisitionLog, check_hash: bool) -> set[str]:
    """Return the hashes in `log` whose events count as those of `model`, or raise `PulsesmithError` if it has none."""
    logged_hashes = {segment.model_hash for segment in log.segments}
    model_hashes = logged_hashes.intersection(list_accepted_hashes(model)) if check_hash else logged_hashes
    if not model_hashes:
        with prefix_errors(str(path)):
            raise build_model_mismatch_error(logged_hashes, model)
    return model_hashes


def _split_segments(model: Model, path: Path, log: AcquisitionLog) -> Iterator[tuple[int, Origin, Results]]:
    """Yield chunks of rows with the index of their segment. Every segment has at least one chunk."""
    segment_stops = np.cumsum([segment.events for segment in log.segments]).tolist()
    index = row_count = 0
    for origin, results in read_event_table(model, path, check_hash=False, is_complete=log.is_complete):
        if origin.times_ps is None or origin.file not in ("", log.url):
            raise _build_mismatch_error(path, f"its rows are not time-stamped events from {log.url}")
        start = 0
        while True:
            is_last = index == len(segment_stops) - 1
            rows = slice(start, len(results) if is_last else segment_stops[index] - row_count)
            row_flags = None if origin.flags is None else origin.flags[rows]
            yield index, origin._replace(times_ps=origin.times_ps[rows], flags=row_flags), results[rows]
            if rows.stop >= len(results):
                break
            index, start = index + 1, rows.stop
        row_count += len(results)
    if row_count < segment_stops[-1] or (log.is_complete and row_count > segment_stops[-1]):
        raise _build_mismatch_error(path, f"it has {row_count:,} rows instead of {segment_stops[-1]:,}")
    for remaining_index in range(index, len(segment_stops)):
        yield remaining_index, Origin(log.url, None, None, None), np.empty(0, RESULT)


def _build_mismatch_error(path: Path, reason: str) -> PulsesmithError:
    return PulsesmithError(
        f"{path} does not match its {LOG_SUFFIX} file, because {reason}: give --live-time SECONDS, or delete that file"
    )


def _build_counts(segment: Segment, row_count: int, elapsed_s: float, rate_hz: float) -> Counts:
    """Return the times of `segment`, whose `row_count` rows span `elapsed_s`, as the counters of a stream."""
    duration_s, live_time_s = segment.real_time_s - segment.dropped_time_s, segment.live_time_s
    if row_count > segment.events and elapsed_s > duration_s:
        # The table's last rows were written after the log. They get the live fraction of the other rows.
        duration_s, live_time_s = elapsed_s, elapsed_s * (live_time_s / duration_s if segment.events else 1)
    return Counts(rate_hz, round(duration_s * rate_hz), round(live_time_s * rate_hz), 0, 0, (), ())


def _warn_about_omissions(path: Path, log: AcquisitionLog, model_hashes: set[str]) -> None:
    other_segments = [segment for segment in log.segments if segment.model_hash not in model_hashes]
    if other_count := sum(segment.events for segment in other_segments):
        other_hashes = ", ".join(sorted({segment.model_hash for segment in other_segments}))
        warnings.warn(f"{path}: the events of the model {other_hashes} are omitted: {other_count:,}", stacklevel=2)
    segments = [segment for segment in log.segments if segment.model_hash in model_hashes]
    if dropped_count := sum(segment.dropped_events for segment in segments):
        dropped_time_s = sum(segment.dropped_time_s for segment in segments)
        warnings.warn(
            f"{path}: the live time excludes {dropped_time_s:.4g} s in which the instrument dropped events: "
            f"{dropped_count:,}",
            stacklevel=2,
        )


def _warn_about_thresholds(model: Model, path: Path, log: AcquisitionLog, model_hashes: set[str]) -> None:
    """Warn if the instrument did not use the thresholds of `model`. It keeps those of an earlier session."""
    changes = [change for change in log.threshold_changes if change.model_hash in model_hashes]
    differences = []
    # The live time accounts for `dead_time`, of which an FPGA core has its own minimum.
    for name, default in model.thresholds.model_dump(exclude={"dead_time", "histogram_shift"}).items():
        values = dict.fromkeys(change.thresholds[name] for change in changes if name in change.thresholds)
        if values.keys() - {default}:
            differences.append(f"{name} {' and '.join(map(str, values))} (the model has {default})")
    if differences:
        warnings.warn(
            f"{path} was recorded with {', '.join(differences)}: the rates depend on these thresholds, and the "
            "expected leakage is that of the model's own",
            stacklevel=2,
        )
