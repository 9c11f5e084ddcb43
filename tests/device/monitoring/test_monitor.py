"""`monitor` on the board `linux`: its files, its recovery, and its command line."""

import errno
import gzip
import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pulsesmith as ps
from pulsesmith.cli.output.monitoring import format_final_report
from pulsesmith.data import flags
from pulsesmith.device.client import Instrument
from pulsesmith.device.recording import tables
from pulsesmith.inference.event_table import open_csv_writer
from pulsesmith.testing.parameters import generate_variant
from tests.support.faulty_proxy import FaultyProxy
from tests.support.instrument import TIMEOUT_S
from tests.support.monitoring import (
    HOSTILE_CLASS_NAME,
    PICOSECONDS_PER_SAMPLE,
    SAMPLE_RATE_HZ,
    generate_words,
    run_monitor,
)
from tests.support.paths import ROOT
from tests.support.processes import snapshot_directory, wait_until


def read_table(path):
    return pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)


def assert_rows_equal(table, events, time_offset_ps=0):
    for name in ("score", "charge", "height"):
        assert table[name].tolist() == events[name].tolist()
    assert (table["time_ps"] - time_offset_ps).tolist() == (events["time"] * PICOSECONDS_PER_SAMPLE).tolist()


def has_processed(words):
    return lambda report: report.real_time_s >= (len(words) - 1) / SAMPLE_RATE_HZ


@pytest.mark.parametrize("path", ["events.csv", "events.parquet"])
def test_the_table_equals_that_of_classify(model, words, replay_url, path):
    report = ps.monitor(replay_url, output=path, records="pulses.npz", timeout=TIMEOUT_S)
    events = ps.classify(model, words, output=f"expected_{path}")
    table, expected_table = read_table(path), read_table(f"expected_{path}")
    pd.testing.assert_frame_equal(table.drop(columns="file"), expected_table.drop(columns="file"))
    assert (report.state, report.events, report.records) == ("ended", len(events), len(events))

    recording, expected_recording = ps.read("pulses.npz"), ps.trigger(words, model=model)
    for name in ("records", "times_ps", "flags", "sample_rate_hz", "adc_bits"):
        assert np.array_equal(getattr(recording, name), getattr(expected_recording, name)), name

    analysis, expected_analysis = ps.analyze(model, path), ps.analyze(model, words)
    assert analysis.live_time_s == pytest.approx(expected_analysis.live_time_s) == report.live_time_s
    assert analysis.rates == expected_analysis.rates
    assert analysis.time_series.edges_s == expected_analysis.time_series.edges_s
    assert ps.analyze(model, path, live_time=7).live_time_s == 7


def test_analyze_uses_a_log_only_with_its_table(model, replay_url):
    report = ps.monitor(replay_url, output="run/events.csv", timeout=TIMEOUT_S)
    assert ps.analyze(model, "run").live_time_s == pytest.approx(report.live_time_s)
    with pytest.raises(ps.PulsesmithError, match=f"from the model {model.hash}, not"):
        ps.analyze(generate_variant(model, 1), "run")
    with pytest.raises(ps.PulsesmithError, match=f"from the model {model.hash}, not"):
        ps.analyze(generate_variant(model, 1), "run", live_time=1)
    with pytest.raises(ps.PulsesmithError, match="exists and is not"):
        ps.classify(model, generate_words(10, 400), output="run/events.csv")
    text = (path := Path("run/events.csv")).read_text()
    Path("run/events.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert ps.analyze(model, "run/events.csv.gz").live_time_s == pytest.approx(report.live_time_s)
    path.write_text("".join(text.splitlines(keepends=True)[:101]))
    with pytest.raises(ps.PulsesmithError, match=f"it has 100 rows instead of {report.events:,}"):
        ps.analyze(model, path)


def test_analyze_reads_a_table_that_was_cut_within_a_commit(model, replay_url):
    report = ps.monitor(replay_url, output="events.csv", timeout=TIMEOUT_S)
    log = json.loads((log_path := Path("events.csv.acquisition.json")).read_text())
    segment, log["is_complete"] = log["segments"][0], False
    segment |= {name: segment[name] / 2 for name in ("real_time_s", "live_time_s")} | {"events": report.events // 2}
    log_path.write_text(json.dumps(log))
    Path("events.csv").write_bytes(Path("events.csv").read_bytes()[:-8])
    analysis = ps.analyze(model, "events.csv")
    assert analysis.events == report.events - 1 == ps.analyze(model, "events.csv", live_time=1).events
    assert analysis.live_time_s == pytest.approx(report.live_time_s, rel=0.01)


def test_a_disk_that_fills_in_the_first_commit_leaves_a_table_that_analyze_reads(model, replay_url, monkeypatch):
    @contextmanager
    def open_limited_writer(layout, stream):
        def write_part(origin, rows):
            write_rows(origin._replace(times_ps=origin.times_ps[:1]), rows[:1])
            stream.write(b"1,gam")
            raise OSError(errno.ENOSPC, "No space left on device")

        with open_csv_writer(layout, stream) as write_rows:
            yield write_part

    monkeypatch.setattr(tables, "open_csv_writer", open_limited_writer)
    with pytest.raises(ps.PulsesmithError, match=r"cannot write events\.csv: No space left on device"):
        ps.monitor(replay_url, output="events.csv", timeout=TIMEOUT_S)
    assert ps.analyze(model, "events.csv").events == 1


def test_damaged_bytes_and_disconnections_change_no_event(model, words, run_live_instrument):
    with (
        run_live_instrument() as (url, feed_words),
        FaultyProxy(url, fault_interval=2500) as proxy,
        run_monitor(proxy.url, output="events.csv") as monitor,
    ):
        for index, chunk in enumerate(np.array_split(words, 2), start=1):
            feed_words(chunk)
            proxy.is_connected = False
            monitor.wait_for_report(lambda report: report.state == "disconnected")
            proxy.is_connected = True
            monitor.wait_for_report(lambda report, count=index: report.disconnections >= count)
            monitor.wait_for_report(lambda report: report.state == "running")
        monitor.wait_for_report(has_processed(words))
    assert set(proxy.fault_counts) == {"corrupted", "dropped", "repeated"}
    assert monitor.future.result().retries > 0
    assert_rows_equal(table := read_table("events.csv"), ps.classify(model, words))
    assert table["flags"].isna().all()


def test_a_reset_is_a_marked_gap_and_keeps_the_thresholds(model, words, run_live_instrument):
    stream = ps.Stream(model)
    stream.thresholds = stream.thresholds.model_copy(update={"threshold": 150})
    events = stream.push(words)
    first_instrument = run_live_instrument()
    url, feed_words = first_instrument.__enter__()
    with run_monitor(url, output="events.parquet", threshold=150) as monitor:
        feed_words(words)
        monitor.wait_for_report(lambda report: report.events == len(events) and has_processed(words)(report))
        first_instrument.__exit__(None, None, None)
        with run_live_instrument(url.rpartition(":")[2]) as (_, feed_words):
            monitor.wait_for_report(lambda report: report.resets == 1)
            feed_words(words)
            monitor.wait_for_report(has_processed(np.tile(words, 2)))
            monitor.stop.set()
            monitor.future.result()
    table = read_table("events.parquet")
    first_rows, second_rows = table[: len(events)], table[len(events) :]
    assert_rows_equal(first_rows, events)
    offset_ps = second_rows["time_ps"].iloc[0] - first_rows["time_ps"].iloc[0]
    assert offset_ps > len(words) * PICOSECONDS_PER_SAMPLE
    assert_rows_equal(second_rows, events, offset_ps)
    assert table["flags"].dropna().to_dict() == {len(events): flags.AFTER_TIME_RESET}
    expected_live_time_s = 2 * stream.counts.live / SAMPLE_RATE_HZ
    with pytest.warns(UserWarning, match="was recorded with threshold 150 "):
        assert ps.analyze(model, "events.parquet").live_time_s == pytest.approx(expected_live_time_s, rel=1e-4)


@pytest.mark.slow
def test_dropped_events_are_excluded_from_the_live_time(model, run_live_instrument):
    words = generate_words(30_000, 300)
    with (
        run_live_instrument() as (url, feed_words),
        FaultyProxy(url) as proxy,
        run_monitor(proxy.url, output="events.csv") as monitor,
    ):
        proxy.is_connected = False
        monitor.wait_for_report(lambda report: report.state == "disconnected")
        feed_words(words[:-1_000_000])
        proxy.is_connected = True
        monitor.wait_for_report(lambda report: report.events > 8000)
        feed_words(words[-1_000_000:])
        monitor.wait_for_report(has_processed(words))
    report, events, table = monitor.future.result(), ps.classify(model, words), read_table("events.csv")
    assert report.events + report.dropped_events == len(events) > 1.5 * report.events
    assert table["flags"].dropna().tolist() == [flags.AFTER_FULL_MEMORY]
    assert_rows_equal(table, events[np.isin(events["time"], table["time_ps"] // PICOSECONDS_PER_SAMPLE)])
    with pytest.warns(UserWarning, match=f"dropped events: {report.dropped_events:,}"):
        analysis = ps.analyze(model, "events.csv")
    expected_hz = sum(rate.value_hz for rate in ps.analyze(model, words).rates.values())
    assert sum(rate.value_hz for rate in analysis.rates.values()) == pytest.approx(expected_hz, rel=0.03)
    for bin_rates in zip(*analysis.time_series.rates.values(), strict=True):
        assert sum(rate.value_hz for rate in bin_rates) == pytest.approx(expected_hz, rel=0.25)


def test_an_upload_starts_a_segment_that_analyze_separates(model, words, run_live_instrument):
    new_model = generate_variant(model, 3).model_copy(update={"front_end": model.front_end})
    first_event_count = len(ps.classify(model, words))
    with run_live_instrument() as (url, feed_words), run_monitor(url, output="events.parquet") as monitor:
        feed_words(words)
        monitor.wait_for_report(lambda report: report.events == first_event_count and has_processed(words)(report))
        ps.upload(new_model, url, timeout=TIMEOUT_S)
        monitor.wait_for_report(lambda report: report.model_hash == new_model.hash)
        feed_words(words)
        monitor.wait_for_report(has_processed(np.tile(words, 2)))
    new_events = ps.classify(new_model, np.tile(words, 2))[first_event_count:]
    assert_rows_equal(read_table("events.parquet")[first_event_count:], new_events)
    for analyzed_model, event_count in (model, first_event_count), (new_model, len(new_events)):
        with pytest.warns(UserWarning, match="are omitted"):
            analysis = ps.analyze(analyzed_model, "events.parquet")
        assert analysis.events == event_count
        assert analysis.live_time_s == pytest.approx(monitor.future.result().live_time_s / 2, rel=0.01)
    with pytest.raises(ps.PulsesmithError, match=f"also has events of the model {new_model.hash}"):
        ps.analyze(model, "events.parquet", live_time=1)


def test_thresholds_from_another_host_are_reported_logged_and_named_by_analyze(model, words, run_live_instrument):
    with run_live_instrument() as (url, feed_words), Instrument(url, timeout_s=TIMEOUT_S) as other:
        other.set_thresholds(dead_time=50, threshold=30)
        with run_monitor(url, output="events.csv") as monitor:
            other.set_thresholds(cut=7)
            monitor.wait_for_report(lambda report: report.thresholds["cut"] == 7)
            feed_words(words)
            monitor.wait_for_report(has_processed(words))
    with pytest.warns(UserWarning, match=r"with threshold 30 \(the model has 20\), cut 0 and 7 \(the model has 0\):"):
        ps.analyze(model, "events.csv")


def test_the_final_report_has_an_alarm_that_was_active_at_the_end(words, run_live_instrument):
    background_words = np.full(640_000, words[0])  # The alarm learns for 20 intervals, which end with an ADC block.
    options = {"window": 0.01, "min_leakage": 0, "max_leakage": 0}
    with run_live_instrument() as (url, feed_words), run_monitor(url, **options) as monitor:
        feed_words(np.concatenate([background_words, words]))
        alarm = monitor.wait_for_report(has_processed(np.concatenate([background_words, words]))).alarm
    report = monitor.future.result()
    assert (report.state, report.alarm, alarm.state, alarm.alarm_count) == ("stopped", alarm, "active", 1)
    assert "Alarms: 1, and the last is still active." in format_final_report(report)


def test_another_host_ends_the_recording(run_live_instrument):
    with run_live_instrument() as (url, _), run_monitor(url) as monitor, Instrument(url, timeout_s=TIMEOUT_S) as other:
        other.start()
        with pytest.raises(ps.PulsesmithError, match="another host has started"):
            monitor.future.result(TIMEOUT_S)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "path"),
    [
        (signal.SIGKILL, "events.parquet"),
        (signal.SIGTERM, "events.csv"),
        pytest.param(signal.SIGKILL, "events.csv", marks=pytest.mark.exhaustive),
        pytest.param(signal.SIGINT, "events.parquet", marks=pytest.mark.exhaustive),
    ],
)
def test_a_signal_leaves_readable_files(model, words, run_live_instrument, signal_number, path):
    events, log_path = ps.classify(model, words), Path(f"{path}.acquisition.json")
    with run_live_instrument() as (url, feed_words):
        options = ["-o", path, "--records", "pulses.npz", "--json", "--timeout", str(TIMEOUT_S)]
        command = [sys.executable, "-m", "pulsesmith", "monitor", url, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            assert "Acquiring from" in process.stderr.readline()
            feed_words(words)
            wait_until(lambda: log_path.exists() and f'"events": {len(events)},' in log_path.read_text())
            wait_until(lambda: b"'shape': (%d," % len(events) in Path("pulses.npz").read_bytes()[:4096])
            wait_until(lambda: Path("pulses.npz").read_bytes().count(b"'shape': (%d," % len(events)) >= 3)
            process.send_signal(signal_number)
            stdout, _ = process.communicate()
    if signal_number != signal.SIGKILL:
        assert (process.returncode, json.loads(stdout)["events"]) == (0, len(events))
    assert_rows_equal(read_table(path), events)
    assert len(ps.read("pulses.npz")) == len(events)
    assert ps.analyze(model, path).live_time_s == pytest.approx(ps.analyze(model, words).live_time_s, rel=0.03)


def test_the_command_applies_its_options_and_prints_the_counts(cli, replay_url):
    result = cli(f"monitor {replay_url} -o events.csv --smallest-charge 900 --window 2 --timeout {TIMEOUT_S}")
    counts = read_table("events.csv")["label"].value_counts()
    assert f"{counts[HOSTILE_CLASS_NAME]:,} {HOSTILE_CLASS_NAME}, {counts['rejected']:,} rejected)" in result[1]
    assert re.search(r"Thresholds: threshold \d+, .*smallest_charge 900", result[2])
    assert "too-small" in Path("events.csv").read_text()
    with Instrument(replay_url, timeout_s=TIMEOUT_S) as instrument:
        assert instrument.get_alarm_settings().window_s == 2


def test_a_terminal_shows_a_table_with_the_class_names_as_text(cli, replay_url, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    display = cli(f"monitor {replay_url} --timeout {TIMEOUT_S}")[2]
    assert "Mean rate (Hz)" in display
    assert HOSTILE_CLASS_NAME in display


def test_the_duration_ends_a_live_acquisition(run_live_instrument):
    with run_live_instrument() as (url, _):
        report = ps.monitor(url, duration=0.05, output="events.parquet", records="pulses.npz", timeout=TIMEOUT_S)
    assert (report.state, report.events, len(read_table("events.parquet"))) == ("stopped", 0, 0)


def test_the_manuals_program_runs(replay_url, capsys):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/monitor.md").read_text(), re.DOTALL)
    exec(program.replace("/dev/ttyACM0", replay_url), {})
    assert "'gamma'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "notes.csv"}, "notes.csv exists: choose another name, or use --force"),
        ({"records": "notes.npz"}, "notes.npz exists"),
        ({"output": "events.root"}, "monitor cannot write .root"),
        ({"records": "pulses.npy"}, "must end in .npz"),
        ({"records": "notes.csv/pulses.npz"}, "cannot write notes.csv/pulses.npz"),
        ({"duration": 0}, "--duration is 0"),
        ({"http": 70000}, "--http is 70000"),
        ({"threshold": -1}, "threshold is -1"),
        ({"alarm_class": "muon"}, "muon"),
    ],
)
def test_invalid_options_change_no_file(replay_url, options, message):
    for name in ("notes.csv", "notes.npz"):
        Path(name).write_text("measured")
    expected_files = snapshot_directory()
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.monitor(replay_url, **{"output": "events.csv", "timeout": TIMEOUT_S} | options)
    assert snapshot_directory() == expected_files


def test_a_failed_connection_leaves_no_file():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with pytest.raises(ps.PulsesmithError, match="cannot open"):
            ps.monitor(f"socket://127.0.0.1:{closed_port.getsockname()[1]}", output="a.csv", records="a.npz")
    assert not snapshot_directory()
