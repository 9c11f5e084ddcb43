"""The terminal display of `monitor`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pulsesmith.device.report import MonitorReport

_MIN_LOG_INTERVAL_S, _MAX_LOG_INTERVAL_S = 1, 60
_UNSET_THRESHOLD = -(2**31)
_ALARM_STYLES = {"learning": "yellow", "clear": "green", "active": "bold white on red"}


@contextmanager
def show_reports() -> Iterator[Callable[[MonitorReport], None]]:
    """Yield a callback that shows reports on standard error: a table on a terminal, and otherwise log lines."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    previous_report, log_time, log_interval_s = None, time.monotonic(), _MIN_LOG_INTERVAL_S

    def show_report(report: MonitorReport) -> None:
        nonlocal previous_report, log_time, log_interval_s
        for message in _describe_changes(previous_report, report):
            console.print(f"{time.strftime('%X')} {message}")
        previous_report = report
        if sys.stderr.isatty():
            live.start()
            live.update(_build_display(report), refresh=True)
        elif time.monotonic() >= log_time + log_interval_s:
            log_time, log_interval_s = time.monotonic(), min(2 * log_interval_s, _MAX_LOG_INTERVAL_S)
            rates = ", ".join(f"{name} {rate:,.1f} Hz" for name, rate in report.rates_hz.items())
            console.print(f"{time.strftime('%X')} Events: {report.events:,}; {rates}; alarm {report.alarm.state}")

    live = Live(console=console, auto_refresh=False, transient=True)
    try:
        yield show_report
    finally:
        live.stop()


def format_final_report(report: MonitorReport) -> str:
    """Return the lines that summarise the session of `report`."""
    counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items())
    rates = ", ".join(f"{rate:,.5g} {name}" for name, rate in report.mean_rates_hz.items())
    alarm_state = ", and the last is still active" if report.alarm.state == "active" else ""
    return (
        f"Events: {report.events:,} ({counts})\n{_format_times(report)}\n"
        f"Rates in Hz, corrected for dead time and pile-up: {rates}\n"
        f"Alarms: {report.alarm.alarm_count:,}{alarm_state}. {_format_losses(report)}"
    )


def _format_times(report: MonitorReport) -> str:
    records = f" Raw pulses: {report.records:,}." if report.records else ""
    return f"Live time: {report.live_time_s:,.6g} s of {report.real_time_s:,.6g} s.{records}"


def _format_losses(report: MonitorReport) -> str:
    losses = {
        "Dropped events": report.dropped_events,
        "Dropped raw pulses": report.dropped_records,
        "Seconds lost to ADC overruns": round(report.overrun_time_s, 6),
        "Disconnections": report.disconnections,
        "Resets": report.resets,
    }
    return " ".join(f"{name}: {value:,}." for name, value in losses.items() if value) or "No data was lost."


def _describe_changes(previous: MonitorReport | None, report: MonitorReport) -> Iterator[str]:
    if not previous:
        yield f"Acquiring from {report.url}: board {report.board}, model {report.model_hash}. Ctrl-C stops."
        if report.page_url:
            yield f"Live page: {report.page_url}"
    if not previous or report.thresholds != previous.thresholds:
        values = (f"{name} {value}" for name, value in report.thresholds.items() if value != _UNSET_THRESHOLD)
        yield f"Thresholds: {', '.join(values)}."
    if report.alarm.alarm_count > (previous.alarm.alarm_count if previous else 0):
        yield f"ALARM: {_format_alarm_counts(report)}"
    if not previous:
        return
    if previous.alarm.state == "active" != report.alarm.state:
        yield "The alarm has ended."
    if report.disconnections > previous.disconnections:
        yield "The connection was lost; reconnecting."
    if previous.state == "disconnected" != report.state:
        yield "The connection is restored."
    if report.resets > previous.resets:
        yield "The instrument was reset, and a new acquisition has started after a gap."
    if report.model_hash != previous.model_hash:
        yield f"The model is now {report.model_hash}."
    if report.dropped_events and not previous.dropped_events:
        yield "The instrument is dropping events, because the link or the host is too slow."
    if previous.state == "running" and report.state in ("ended", "stopped"):
        yield f"The acquisition has {report.state}."


def _format_alarm_counts(report: MonitorReport) -> str:
    alarm = report.alarm
    return f"{alarm.observed_count:,} {report.signal_class} in the window, {alarm.expected_count:,.1f} expected"


def _build_display(report: MonitorReport) -> RenderableType:
    from rich import box
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    headers = "Events", f"Rate in {report.window_s:.2g} s (Hz)", "Mean rate (Hz)"
    table = Table("Class", *(Column(header, justify="right") for header in headers), box=box.SIMPLE_HEAD)
    for name, count in report.counts.items():
        rates = (f"{rates[name]:,.2f}" if name in rates else "" for rates in (report.rates_hz, report.mean_rates_hz))
        table.add_row(Text(name), f"{count:,}", *rates)
    alarm = Text(f"Alarm {report.alarm.state}: {_format_alarm_counts(report)}", _ALARM_STYLES[report.alarm.state])
    return Group(table, alarm, Text(f"State: {report.state}. {_format_times(report)}\n{_format_losses(report)}"))
