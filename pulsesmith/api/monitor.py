"""The public function `monitor`."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pulsesmith.device.client import Instrument
from pulsesmith.device.dashboard.live_view import LiveView
from pulsesmith.device.recording.recorder import OutputPaths, open_recorder
from pulsesmith.device.report import MonitorReport
from pulsesmith.device.session import ReportCallback, Session, SessionOptions
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S

_MAX_PORT = 65535


def monitor(
    url: str,
    *,
    output: PathLike | None = None,
    records: PathLike | None = None,
    duration: float | None = None,
    http: int | None = None,
    threshold: int | None = None,
    release: int | None = None,
    hold_off: int | None = None,
    dead_time: int | None = None,
    cut: int | None = None,
    smallest_charge: int | None = None,
    alarm_class: str | None = None,
    window: float | None = None,
    background_time: int | None = None,
    false_alarms_per_hour: float | None = None,
    min_leakage: float | None = None,
    max_leakage: float | None = None,
    baud_rate: int = DEFAULT_BAUD_RATE,
    timeout: float = DEFAULT_TIMEOUT_S,
    force: bool = False,
    callback: ReportCallback | None = None,
    stop: threading.Event | None = None,
) -> MonitorReport:
    """Start an acquisition on an instrument, and record it. A disconnection or a reset does not end the recording.

    It ends after `duration`, when `stop` is set, when a replay ends and there is no page, and in the main thread also
    on SIGINT or SIGTERM. A threshold or alarm setting that is None keeps the instrument's value.

    Args:
        url: A pyserial URL, such as "/dev/ttyACM0", "COM3" or "socket://127.0.0.1:5025".
        output: An event table to write, as CSV or Parquet. Its live time is stored in `<output>.acquisition.json`.
        records: An .npz file for the raw pulses, which `train` reads.
        duration: The maximum duration in seconds, by the host's clock.
        http: The loopback port of the live page. 0 selects a free one, which each report has in `page_url`.
        threshold: The trigger threshold, in ADC codes.
        release: The threshold at which a pulse ends, in ADC codes.
        hold_off: The number of samples after a pulse in which a crossing is not a new pulse.
        dead_time: The minimum distance between two pulses, in samples.
        cut: An offset that is subtracted from the score of a model with two classes.
        smallest_charge: The charge below which an event is rejected.
        alarm_class: The class whose excess raises the alarm.
        window: The sliding window of the rates and the alarm, in seconds.
        background_time: The time constant of the alarm's learned background, in seconds.
        false_alarms_per_hour: The rate of false alarms.
        min_leakage: The minimum fraction of gammas that the alarm expects in its class.
        max_leakage: The maximum of that fraction.
        baud_rate: The rate of a UART. USB ports and sockets ignore it.
        timeout: How long a request may remain unanswered before the connection counts as lost, in seconds.
        force: Whether `output` and `records` may replace existing files.
        callback: Receives a report about four times a second.
        stop: An event that ends the recording. Another thread or `callback` may set it.

    Returns:
        The final counts, rates, alarm state and losses.

    Raises:
        PulsesmithError: An option is invalid, a file exists or cannot be written, the first connection fails, or
            another host starts an acquisition.
    """
    if duration is not None and not 0 < duration < math.inf:
        raise PulsesmithError(f"--duration is {duration:g}; it must be a positive number of seconds")
    if http is not None and not 0 <= http <= _MAX_PORT:
        raise PulsesmithError(f"--http is {http}; the valid range is 0 to {_MAX_PORT}")
    paths = OutputPaths(None if output is None else Path(output), None if records is None else Path(records))
    paths.validate_paths(force)
    thresholds = {"threshold": threshold, "release": release, "hold_off": hold_off, "dead_time": dead_time}
    thresholds |= {"cut": cut, "smallest_charge": smallest_charge}
    alarm: dict[str, float | str | None] = {
        "signal_class": alarm_class,
        "window_s": window,
        "background_s": background_time,
        "false_alarms_per_hour": false_alarms_per_hour,
        "min_leakage": min_leakage,
        "max_leakage": max_leakage,
    }
    stop, view, page_url = stop or threading.Event(), None, None
    with ExitStack() as stack:
        if http is not None:
            from pulsesmith.device.dashboard.server import serve_page  # Only the page needs Flask.

            view = LiveView()
            page_url = stack.enter_context(serve_page(view, http))
        instrument = stack.enter_context(Instrument(url, timeout_s=timeout, baud_rate=baud_rate))
        options = SessionOptions(_omit_none(thresholds), _omit_none(alarm), records is not None, page_url)
        options.apply_to(instrument)
        stack.enter_context(_stop_on_signals(stop))
        recorder = stack.enter_context(open_recorder(paths, instrument.description))
        return Session(instrument, options, recorder, view).run_until_stopped(duration or math.inf, stop, callback)


def _omit_none[T](values: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Let SIGINT and SIGTERM set `stop` during the block, because an exception could interrupt a commit."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM) if is_main_thread else ():
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield
