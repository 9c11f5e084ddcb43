"""The counts and histograms of a run, accumulated over its chunks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pulsesmith.analysis.histograms import GrowingHistogram, ScoreHistogram
from pulsesmith.analysis.run_sources import RunSource, get_source_name, iter_events
from pulsesmith.inference.acquired_events import read_acquired_events, read_unsegmented_events
from pulsesmith.inference.acquisition_log import load_acquisition_log
from pulsesmith.inference.event_table import Origin
from pulsesmith.model import REASONS, Counts, Model, Results
from pulsesmith.model.results import PILED_UP

SPECTRUM_BIN_COUNT = 2048
_TIME_BIN_COUNT = 128
_PICOSECONDS_PER_NANOSECOND = 1000


class RunSummary:
    """Everything that the analysis needs to know about a run, in constant memory."""

    def __init__(self, model: Model) -> None:
        self.class_count = len(model.classes)
        self.source_names: list[str] = []
        self.reason_counts = np.zeros(len(REASONS), np.int64)
        self.spectra = GrowingHistogram(self.class_count, SPECTRUM_BIN_COUNT)
        self.scores = ScoreHistogram(model)
        # By elapsed nanoseconds: a row for each class, one for other rejections, and one for pile-up.
        self.timeline = GrowingHistogram(self.class_count + 2, _TIME_BIN_COUNT)
        self.stream_counts: Counts | None = None
        self.has_triggered_sources = False
        self.elapsed_ns = 0
        self.stream_count = 0
        self._sample_rate_hz = model.input.sample_rate_hz
        self._file: str | None = None
        self._clock_offset_ns = self._stream_start_ns = 0
        self._has_missing_times = False

    @property
    def class_counts(self) -> NDArray[np.int64]:
        """The accepted events of each class."""
        return np.asarray(self.spectra.counts.sum(axis=1))

    @property
    def event_count(self) -> int:
        """All events, including the rejected ones."""
        return int(self.reason_counts.sum())

    @property
    def has_times(self) -> bool:
        """Whether all events have time stamps."""
        return self.elapsed_ns > 0 and not self._has_missing_times

    def add_events(self, results: Results, origin: Origin, is_stream: bool) -> None:
        """Count the next `results`, whose times are their own if `is_stream`, and otherwise those of `origin`."""
        if not len(results):
            return
        reasons = results["reason"]
        self.reason_counts += np.bincount(reasons, minlength=len(REASONS))
        accepted_results = np.compress(reasons == 0, results)
        self.spectra.add_values(accepted_results["label"], accepted_results["charge"])
        self.scores.add_results(accepted_results)
        if is_stream:
            times_ns = self._stream_start_ns + (results["time"] * (1e9 / self._sample_rate_hz)).astype(np.int64)
        elif origin.times_ps is None:
            self._has_missing_times = True
            return
        else:
            times_ns = self._convert_times(origin.times_ps, origin.file)
        self.timeline.add_values(results["label"] + (reasons == PILED_UP), times_ns)
        self.elapsed_ns = max(self.elapsed_ns, int(times_ns.max()))

    def _convert_times(self, times_ps: NDArray[np.int64], file: str) -> NDArray[np.int64]:
        """Return `times_ps` as nanoseconds from the run's start. A `file` whose clock restarts follows the last one."""
        times_ns = times_ps // _PICOSECONDS_PER_NANOSECOND
        if file != self._file and (self._file is None or times_ns[0] + self._clock_offset_ns < self.elapsed_ns):
            self._clock_offset_ns = self.elapsed_ns - int(times_ns[0])
        self._file = file
        return times_ns + self._clock_offset_ns

    def start_source(self) -> None:
        """Begin another source, which has a clock of its own."""
        self._file, self._stream_start_ns = None, self.elapsed_ns

    def add_stream_counts(self, counts: Counts) -> None:
        """Add the `counts` of a continuous recording that has ended."""
        self.stream_counts = self.stream_counts + counts if self.stream_counts else counts
        self.stream_count += 1
        self._stream_start_ns += round(counts.samples * 1e9 / self._sample_rate_hz)
        self.elapsed_ns = max(self.elapsed_ns, self._stream_start_ns)
        self.timeline.extend_range(self.elapsed_ns)


def summarize_run(model: Model, sources: Sequence[RunSource], *, use_logs: bool, skip_run_check: bool) -> RunSummary:
    """Return the summary of all `sources`. Pulses are classified by `model`, and checked against its training runs.

    With `use_logs`, a table of `monitor` counts as a continuous recording, with the live time of its acquisition log.
    Its rows from other models are omitted, unless `skip_run_check` is set.

    Raises:
        PulsesmithError: A source cannot be read, or does not match the model.
    """
    summary, check_hash = RunSummary(model), not skip_run_check
    for source in sources:
        summary.start_source()
        if not isinstance(source, Path) or not (log := load_acquisition_log(source)):
            is_stream, batches = iter_events(model, source, skip_run_check, summary.add_stream_counts)
        elif use_logs:
            is_stream, batches = True, read_acquired_events(model, source, log, check_hash, summary.add_stream_counts)
        else:
            is_stream, batches = False, read_unsegmented_events(model, source, log, check_hash)
        summary.source_names.append(get_source_name(source))
        summary.has_triggered_sources |= not is_stream
        for origin, results in batches:
            summary.add_events(results, origin, is_stream)
    return summary
