"""A session of `monitor`: acquisitions on one instrument, across disconnections, resets and uploads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from pulsesmith.analysis.rates import Exposure
from pulsesmith.device.client import Instrument
from pulsesmith.device.dashboard.live_view import LiveView
from pulsesmith.device.errors import AcquisitionLostError, ConnectionLostError, RequestError
from pulsesmith.device.recording.recorder import Recorder
from pulsesmith.device.report import MonitorReport
from pulsesmith.device.timeline import Timeline
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.inference.acquisition_log import AcquisitionLog, ThresholdChange
from pulsesmith.inference.event_table import Origin
from pulsesmith.model.results import PILED_UP
from pulsesmith.protocol.event_decoder import EventBatch
from pulsesmith.protocol.messages import Command, StatusCode

type ReportCallback = Callable[[MonitorReport], object]

_POLL_INTERVAL_S = 0.02
_BUSY_POLL_BYTES = 2048
_REPORT_INTERVAL_S = 0.25
_RECONNECT_INTERVAL_S = 0.2
_PAGE_RECORD_RATE_HZ = 20


@dataclass(frozen=True)
class SessionOptions:
    """The user's choices. `thresholds` and `alarm` hold only the values to change."""

    thresholds: Mapping[str, int]
    alarm: Mapping[str, float | str]
    saves_records: bool
    page_url: str | None

    def apply_to(self, instrument: Instrument) -> None:
        """Send the settings to `instrument`. Raises `PulsesmithError` if one is invalid."""
        if self.alarm:
            instrument.set_alarm_settings(**self.alarm)
        instrument.set_thresholds(**self.thresholds)


class Session:
    """Passes the data of `instrument` to `recorder`, and to `view` if there is a page.

    Creating it starts an acquisition, or raises `PulsesmithError`. The settings of `options` are applied already.
    """

    def __init__(
        self, instrument: Instrument, options: SessionOptions, recorder: Recorder, view: LiveView | None
    ) -> None:
        self._instrument, self._options, self._recorder, self._view = instrument, options, recorder, view
        self._description, self._url = instrument.description, instrument.connection.url
        self._has_records = options.saves_records or view is not None
        self._batches: deque[EventBatch] = deque()
        self._label_counts = np.zeros(len(self._description.label_names), np.int64)
        self._threshold_changes: list[ThresholdChange] = []
        self._piled_up_count = self._record_count = self._disconnection_count = self._reset_count = 0
        self._earlier_alarm_count = self._earlier_dropped_records = 0
        self._is_connected, self._is_finished, self._is_reset = True, False, False
        self._start_acquisition()
        self._started_at = datetime.now().astimezone().isoformat(timespec="seconds")
        self._timeline = Timeline(self._description.input.sample_rate_hz, self._status)
        self._log_thresholds()
        self._publish_log(is_complete=False)
        recorder.commit_pending()  # If the first rows are written only in part, `analyze` needs a log that says so.

    def run_until_stopped(
        self, duration_s: float, stop: threading.Event, callback: ReportCallback | None
    ) -> MonitorReport:
        """Record until `stop` is set, `duration_s` has elapsed, or the acquisition ends while there is no page.

        `callback` receives a report several times a second. The result is the final report.

        Raises:
            PulsesmithError: A file cannot be written, another host has started an acquisition, or the instrument has
                returned with other classes or another input.
        """
        report_time = time.monotonic()
        deadline = report_time + duration_s
        try:
            while not stop.is_set() and time.monotonic() < deadline and (self._view or not self._is_finished):
                time.sleep(self._advance_session())
                self._recorder.check_progress()
                if time.monotonic() >= report_time:
                    report_time, report = time.monotonic() + _REPORT_INTERVAL_S, self._publish_report()
                    if callback:
                        callback(report)
            self._finish_acquisition()
        finally:
            self._publish_log(is_complete=True)
        return self._build_report()

    def _advance_session(self) -> float:
        """Do one step of polling or of recovery, and return the delay before the next, in seconds."""
        try:
            if not self._is_connected:
                self._instrument.reconnect()
                self._is_connected = True
            if self._is_reset:
                self._restart_acquisition()
            if self._view:
                self._view.execute_requests(self._change_thresholds)
            return 0 if self._poll_instrument() >= _BUSY_POLL_BYTES else _POLL_INTERVAL_S
        except ConnectionLostError:
            self._disconnection_count += self._is_connected
            self._is_connected = False
            return _RECONNECT_INTERVAL_S
        except AcquisitionLostError:
            self._is_reset = True
            return 0

    def _start_acquisition(self) -> None:
        instrument, options = self._instrument, self._options
        self._thresholds, self._signal_class = instrument.get_thresholds(), instrument.get_alarm_settings().signal_class
        spacing = 0 if options.saves_records else int(self._description.input.sample_rate_hz / _PAGE_RECORD_RATE_HZ)
        try:
            instrument.start(records=self._has_records, record_spacing=spacing)
        except RequestError as error:
            if error.status != StatusCode.UNSUPPORTED or options.saves_records:
                raise
            self._has_records = False  # The page works without raw pulses.
            instrument.start()
        self._status, self._contact_time = instrument.get_status(), time.monotonic()
        self._configured_hash, self._next_settings_time = self._status.model_hash, 0.0

    def _restart_acquisition(self) -> None:
        self._record_batches()
        connection = self._instrument.connection
        # A reset leaves the identifier 0. Two hosts that restarted each other's acquisitions would never end.
        if connection.send_request(Command.GET_STATUS).fields["acquisition"] and self._is_acquisition_foreign():
            raise PulsesmithError(f"another host has started an acquisition on {self._url}; this recording has ended")
        previous_status, contact_time = self._status, self._contact_time
        self._identify_instrument()
        self._options.apply_to(self._instrument)
        self._start_acquisition()
        self._earlier_alarm_count += previous_status.alarm.alarm_count
        self._earlier_dropped_records += previous_status.dropped_records
        self._timeline.restart_acquisition(self._status, time.monotonic() - contact_time)
        self._is_reset, self._is_finished, self._reset_count = False, False, self._reset_count + 1
        self._log_thresholds()

    def _is_acquisition_foreign(self) -> bool:
        """Return False if the acquisition is that of an interrupted restart by this session."""
        try:
            self._instrument.get_status()
        except AcquisitionLostError:
            return True
        return False

    def _identify_instrument(self) -> None:
        description, previous = self._instrument.identify(), self._description
        if (description.classes, description.input) != (previous.classes, previous.input):
            raise PulsesmithError(
                f"{self._url} now runs the model {description.model_hash}, whose classes or input differ from those "
                f"of {previous.model_hash}: start a new recording"
            )
        self._description = description

    def _poll_instrument(self) -> int:
        """Read what is waiting, and return its size in bytes."""
        instrument = self._instrument
        # The status precedes the events, so that the events which it counts have usually arrived.
        was_finished, status = instrument.is_finished, instrument.get_status()
        self._batches += instrument.read_events()
        self._contact_time, byte_count = time.monotonic(), sum(batch.events.nbytes for batch in self._batches)
        self._record_batches()
        self._status = status
        self._timeline.update_status(status)
        self._publish_log(is_complete=False)
        if self._has_records:
            byte_count += self._record_pulses()
        if status.model_hash != self._configured_hash:
            self._identify_instrument()
            self._options.apply_to(instrument)  # An upload restores the defaults.
            self._configured_hash, self._next_settings_time = status.model_hash, 0.0
        if was_finished or time.monotonic() >= self._next_settings_time:
            self._poll_settings()
        self._is_finished = was_finished
        return byte_count

    def _poll_settings(self) -> None:
        """Read the settings, which another host may change at any time."""
        instrument = self._instrument
        thresholds, signal_class = instrument.get_thresholds(), instrument.get_alarm_settings().signal_class
        # After an upload or a reset, the values belong to a segment that the next poll opens.
        if instrument.get_status().model_hash == self._configured_hash:
            self._thresholds, self._signal_class = thresholds, signal_class
            self._next_settings_time = time.monotonic() + _REPORT_INTERVAL_S
            self._log_thresholds()

    def _record_batches(self) -> None:
        """Record the batches in `_batches`. The instrument no longer has them, so they stay there if this fails."""
        while self._batches:
            if self._batches[0].model_hash != self._description.model_hash:
                self._identify_instrument()
            batch = self._batches[0]
            events, times_ps = batch.events, self._timeline.convert_times(batch.events["time"])
            self._batches.popleft()
            calibration = self._description.calibration if batch.model_hash == self._description.model_hash else None
            start = 0
            if gap_flags := self._timeline.add_batch(batch):
                origin, start = Origin(self._url, None, times_ps[:1], np.array([gap_flags], np.uint32)), 1
                self._recorder.add_events(origin, events[:1], calibration)
            if start < len(events):
                self._recorder.add_events(Origin(self._url, None, times_ps[start:], None), events[start:], calibration)
            self._label_counts += np.bincount(events["label"], minlength=len(self._label_counts))
            self._piled_up_count += int(np.count_nonzero(events["reason"] == PILED_UP))
            if self._view:
                self._view.add_events(self._description, events)

    def _record_pulses(self) -> int:
        batch = self._instrument.read_records()
        if len(batch.events) and self._options.saves_records:
            self._recorder.add_records(batch, self._timeline.convert_times(batch.events["time"]))
            self._record_count += len(batch.events)
        if self._view:
            self._view.add_records(batch)
        return batch.records.nbytes

    def _finish_acquisition(self) -> None:
        """Stop the instrument and read its queues, if it is reachable."""
        if not self._is_connected or self._is_reset:
            return
        last_alarm = self._status.alarm
        try:
            if not self._is_finished:
                self._instrument.stop()
            while not self._is_finished:
                self._poll_instrument()
                self._recorder.check_progress()
        except ConnectionLostError, AcquisitionLostError:
            self._is_connected = False
        # Stopping clears the alarm and its window, so the final report has the state before that.
        self._status = replace(self._status, alarm=replace(last_alarm, alarm_count=self._status.alarm.alarm_count))

    def _change_thresholds(self, values: Mapping[str, int]) -> dict[str, int]:
        for name in values:
            require_choice("threshold", name, self._description.threshold_names)
        self._thresholds = self._instrument.set_thresholds(**values)
        self._options = replace(self._options, thresholds={**self._options.thresholds, **values})
        self._log_thresholds()
        self._publish_report()
        return self._thresholds

    def _log_thresholds(self) -> None:
        changes, model_hash = self._threshold_changes, self._configured_hash
        if not changes or (changes[-1].model_hash, changes[-1].thresholds) != (model_hash, self._thresholds):
            time_s = self._timeline.time_s if changes else self._timeline.list_segments()[0].start_s
            changes.append(ThresholdChange(time_s=time_s, model_hash=model_hash, thresholds=self._thresholds))

    def _publish_log(self, is_complete: bool) -> None:
        self._recorder.log = AcquisitionLog(
            url=self._url,
            started_at=self._started_at,
            sample_rate_hz=self._description.input.sample_rate_hz,
            is_complete=is_complete,
            segments=self._timeline.list_segments(),
            threshold_changes=tuple(self._threshold_changes),
        )

    def _publish_report(self) -> MonitorReport:
        report = self._build_report()
        if self._view:
            self._view.set_report(report, self._timeline.time_s)
        return report

    def _build_report(self) -> MonitorReport:
        description, status, segments = self._description, self._status, self._timeline.list_segments()
        counts, live_time_s = self._label_counts.tolist(), sum(segment.live_time_s for segment in segments)
        exposure = Exposure(counts[:-1], sum(counts), self._piled_up_count, live_time_s)
        hz_per_count = exposure.hz_per_count.value if live_time_s else 0
        dropped_records = self._earlier_dropped_records + status.dropped_records
        return MonitorReport(
            url=self._url,
            page_url=self._options.page_url,
            board=description.board,
            model_hash=description.model_hash,
            state=status.state if self._is_connected else "disconnected",
            real_time_s=sum(segment.real_time_s for segment in segments),
            live_time_s=live_time_s,
            events=sum(counts),
            counts=dict(zip(description.label_names, counts, strict=True)),
            mean_rates_hz={name: counts[label] * hz_per_count for label, name in enumerate(description.classes)},
            rates_hz=dict(zip(description.classes, status.rates_hz, strict=True)),
            window_s=status.window_s,
            alarm=replace(status.alarm, alarm_count=self._earlier_alarm_count + status.alarm.alarm_count),
            signal_class=self._signal_class,
            thresholds=self._thresholds,
            records=self._record_count,
            dropped_events=sum(segment.dropped_events for segment in segments),
            dropped_records=dropped_records if self._options.saves_records else 0,
            overrun_time_s=sum(segment.overrun_time_s for segment in segments),
            disconnections=self._disconnection_count,
            resets=self._reset_count,
            retries=self._instrument.retry_count,
        )
