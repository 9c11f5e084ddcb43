"""What the page shows, in constant memory, and its requests to the session."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.analysis.histograms import Counts, GrowingHistogram, ScoreHistogram, ScoreScale
from pulsesmith.device.client import RecordBatch
from pulsesmith.device.report import MonitorReport
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Results
from pulsesmith.protocol.description import Description

_SPECTRUM_BIN_COUNT = 512
_MAX_SCORE_BIN_COUNT = 100
_MAX_HISTORY_LENGTH = 1200
_PULSE_COUNT = 12
_MAX_PULSE_LENGTH = 1024
_OUTLIER_FRACTION = 1e-4
_REQUEST_TIMEOUT_S = 10


class LiveView:
    """The session's thread adds data, and the server's threads take snapshots."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: SimpleQueue[tuple[Mapping[str, int], Future[dict[str, int]]]] = SimpleQueue()
        self._report: MonitorReport | None = None
        self._histograms: _Histograms | None = None
        self._history: deque[tuple[float, list[float], bool]] = deque(maxlen=_MAX_HISTORY_LENGTH)
        self._pulses: deque[tuple[int, NDArray[Any]]] = deque(maxlen=_PULSE_COUNT)

    def add_events(self, description: Description, events: Results) -> None:
        """Count `events` of the model of `description`. Another model clears the histograms."""
        if not len(accepted_events := np.compress(events["reason"] == 0, events)):
            return
        with self._lock:
            if not self._histograms or self._histograms.description.model_hash != description.model_hash:
                self._histograms = _Histograms(description, accepted_events)
            self._histograms.add_events(accepted_events)

    def add_records(self, batch: RecordBatch) -> None:
        """Keep the last raw pulses of `batch`."""
        labels, records = batch.events["label"][-_PULSE_COUNT:].tolist(), batch.records[-_PULSE_COUNT:].copy()
        with self._lock:
            self._pulses += zip(labels, records, strict=True)

    def set_report(self, report: MonitorReport, time_s: float) -> None:
        """Show `report`, and add its rates to the history at `time_s`."""
        with self._lock:
            self._report = report
            if report.window_s and (not self._history or time_s > self._history[-1][0]):
                self._history.append((time_s, list(report.rates_hz.values()), report.alarm.state == "active"))

    def clear_histograms(self) -> None:
        """Empty the PSD plot and the spectra. The recording is not affected."""
        with self._lock:
            self._histograms = None

    def build_snapshot(self) -> dict[str, Any] | None:
        """Return the page's data for JSON, or None before the first report."""
        with self._lock:
            if not self._report:
                return None
            pulse_step = -(-len(self._pulses[0][1]) // _MAX_PULSE_LENGTH) if self._pulses else 1
            return {
                "report": self._report.model_dump(mode="json"),
                # JavaScript reorders the keys of an object if they look like integers.
                "label_names": list(self._report.counts),
                "history": list(self._history),
                "pulse_step": pulse_step,
                "pulses": [{"label": label, "codes": codes[::pulse_step].tolist()} for label, codes in self._pulses],
                "histograms": self._histograms and self._histograms.build_snapshot(),
            }

    def request_thresholds(self, values: Mapping[str, int]) -> dict[str, int]:
        """Wait until the session has set the thresholds in `values`, and return all thresholds.

        Raises:
            PulsesmithError: A name or a value is invalid, or the instrument is unreachable.
        """
        future: Future[dict[str, int]] = Future()
        self._requests.put((values, future))
        try:
            return future.result(_REQUEST_TIMEOUT_S)
        except TimeoutError as error:
            future.cancel()
            raise PulsesmithError(f"the instrument did not respond within {_REQUEST_TIMEOUT_S} s") from error

    def execute_requests(self, set_thresholds: Callable[[Mapping[str, int]], dict[str, int]]) -> None:
        """Pass each waiting request to `set_thresholds`, in the thread that owns the connection."""
        while not self._requests.empty():
            values, future = self._requests.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(set_thresholds(values))
                except PulsesmithError as error:
                    future.set_exception(error)


class _Histograms:
    """The PSD plot and the spectra of the model of `description`."""

    def __init__(self, description: Description, first_events: Results) -> None:
        self.description = description
        # The FIR's score has no unit, so its axis gets a scale from the first events.
        self._score_unit = description.score_unit or max(float(np.median(np.abs(first_events["score"]))) / 4, 1)
        self._scores = ScoreHistogram(ScoreScale(len(description.classes), self._score_unit))
        self._spectra = GrowingHistogram(len(description.classes), _SPECTRUM_BIN_COUNT)

    def add_events(self, accepted_events: Results) -> None:
        self._scores.add_results(accepted_events)
        self._spectra.add_values(accepted_events["label"], accepted_events["charge"])

    def build_snapshot(self) -> dict[str, Any]:
        counts, calibration = self._scores.counts.sum(axis=0), self.description.calibration
        charge_start, charge_stop = _find_populated_range(counts.sum(axis=1))
        score_start, score_stop = _find_populated_range(counts.sum(axis=0))
        step = -(-(score_stop - score_start) // _MAX_SCORE_BIN_COUNT)
        score_indices = np.append(np.arange(score_start, score_stop, step), score_stop)
        counts = np.add.reduceat(counts[charge_start:charge_stop, :score_stop], score_indices[:-1], axis=1)
        convert_charges = calibration.kevee if calibration else np.asarray
        spectrum_length = np.flatnonzero(self._spectra.counts.any(axis=0))[-1] + 1
        return {
            "energy_unit": "keVee" if calibration else "ADC codes",
            "has_log_odds": self.description.score_unit is not None,
            "score_unit": self._score_unit,
            "psd_energy_edges": convert_charges(self._scores.charge_edges[charge_start : charge_stop + 1]).tolist(),
            "psd_score_edges": self._scores.score_edges[score_indices].tolist(),
            "psd_counts": counts.T.tolist(),
            "spectrum_energies": convert_charges((np.arange(spectrum_length) + 0.5) * self._spectra.bin_width).tolist(),
            "spectra": self._spectra.counts[:, :spectrum_length].tolist(),
        }


def _find_populated_range(counts: Counts) -> tuple[int, int]:
    """Return the start and stop index of the bins that hold all `counts` but the outliers."""
    cumulative_counts = counts.cumsum()
    outlier_count = int(cumulative_counts[-1] * _OUTLIER_FRACTION)
    start, last = np.searchsorted(cumulative_counts, [outlier_count + 1, cumulative_counts[-1] - outlier_count])
    return int(start), int(last) + 1
