"""The command `monitor`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli.options import HoldOff, Release, Threshold, make_output_option
from pulsesmith.cli.output.monitoring import format_final_report, show_reports
from pulsesmith.cli.port_options import BaudRate, Timeout, Url
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S


def monitor(
    url: Url,
    output: Annotated[Path | None, make_output_option("FILE", "Write the events as .csv or .parquet.")] = None,
    records: Annotated[Path | None, Option(metavar="FILE.npz", help="Write the raw pulses, for `train`.")] = None,
    duration: Annotated[float | None, Option(metavar="SECONDS", help="Stop after this time.")] = None,
    http: Annotated[int | None, Option(metavar="PORT", help="Serve a live page on this loopback port.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the final report as JSON.")] = False,
    threshold: Threshold = None,
    release: Release = None,
    hold_off: HoldOff = None,
    dead_time: Annotated[int | None, Option(metavar="SAMPLES", help="The minimum distance of two pulses.")] = None,
    cut: Annotated[int | None, Option(metavar="SCORE", help="Subtract this from a two-class model's score.")] = None,
    smallest_charge: Annotated[int | None, Option(metavar="CODES", help="Reject events below this charge.")] = None,
    alarm_class: Annotated[str | None, Option(metavar="CLASS", help="The class that raises the alarm.")] = None,
    window: Annotated[float | None, Option(metavar="SECONDS", help="The window of the rates and the alarm.")] = None,
    background_time: Annotated[
        int | None, Option(metavar="SECONDS", help="The time constant of the alarm's learned background.")
    ] = None,
    false_alarms_per_hour: Annotated[float | None, Option(metavar="RATE", help="The rate of false alarms.")] = None,
    min_leakage: Annotated[
        float | None, Option(metavar="FRACTION", help="The minimum gamma leakage that the alarm expects.")
    ] = None,
    max_leakage: Annotated[
        float | None, Option(metavar="FRACTION", help="The maximum gamma leakage that the alarm learns.")
    ] = None,
    baud_rate: BaudRate = DEFAULT_BAUD_RATE,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
    force: Annotated[bool, Option("--force", help="Replace existing output files.")] = False,
) -> None:
    """Show and record the counts, rates and alarms of an instrument."""
    with show_reports() as callback:
        report = ps.monitor(
            url,
            output=output,
            records=records,
            duration=duration,
            http=http,
            threshold=threshold,
            release=release,
            hold_off=hold_off,
            dead_time=dead_time,
            cut=cut,
            smallest_charge=smallest_charge,
            alarm_class=alarm_class,
            window=window,
            background_time=background_time,
            false_alarms_per_hour=false_alarms_per_hour,
            min_leakage=min_leakage,
            max_leakage=max_leakage,
            baud_rate=baud_rate,
            timeout=timeout,
            force=force,
            callback=callback,
        )
    if as_json:
        print(report.model_dump_json(indent=2))
        return
    print(format_final_report(report))
    for path in filter(None, (output, records)):
        print(f"Wrote {path}")
