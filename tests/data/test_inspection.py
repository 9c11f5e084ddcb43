"""Tests of `inspect` and its command."""

import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS as SHORT_RECORDS
from tests.support.workloads import make_exponential_pulses, make_two_classes

RECORDS = make_exponential_pulses(np.linspace(100, 4500, 400), decay=10, noise=3)


def test_inspect_reports_channel_statistics(cli):
    event_flags = np.zeros(400, int)
    event_flags[[2, 4]], event_flags[6] = 0x8000, 0x8
    records = np.where(np.arange(400)[:, None] % 2, 4095 - RECORDS, RECORDS)
    Path("run.BIN").write_bytes(writers.encode_compass(records, channel=np.arange(400) % 2, flags=event_flags))
    first_entry, second_entry = json.loads(cli("inspect run.BIN --json").out)
    assert first_entry == first_entry | {
        "file": "run.BIN",
        "format": "CoMPASS binary, version 2",
        "channel": 0,
        "events": 199,
        "samples": 256,
        "minimum": 0,
        "maximum": np.delete(RECORDS[::2], 3, axis=0).max(),
        "polarity": "negative",
        "baseline": pytest.approx(3850.7, abs=0.3),
        "noise": pytest.approx(3, abs=0.2),
        "clipped": (RECORDS[::2].min(axis=1) == 0).sum(),
        "flags": {"pile-up": 2},
        "fake_events": 1,
        "event_rate_hz": pytest.approx(5e5, rel=0.01),
        "sample_rate_hz": None,
    }
    assert (second_entry["polarity"], second_entry["clipped"]) == ("positive", (RECORDS[1::2].min(axis=1) == 0).sum())
    assert [inspection["channel"] for inspection in json.loads(cli("inspect run.BIN --json --channel 1").out)] == [1]


def test_counts_include_all_events_of_subsampled_file(tmp_path):
    records = make_exponential_pulses(np.linspace(100, 3000, 40_001), decay=10)
    records[-1, 200] = 4000
    np.save(tmp_path / "run.npy", records)
    (inspection,) = ps.inspect(tmp_path / "run.npy")
    assert (inspection.events, inspection.maximum, inspection.clipped) == (40_001, 4000, 0)
    assert inspection.traces.height_counts.sum() == pytest.approx(40_001, abs=8)


def test_suggested_command_trains_a_model(cli):
    fast_records, slow_records = make_two_classes(60).values()
    for name, records in {
        "my run.BIN": fast_records[:20],
        "my run_1.BIN": fast_records[20:],
        "other.BIN": slow_records,
    }.items():
        Path(name).write_bytes(writers.encode_compass(np.repeat(records, 2, axis=0), channel=[0, 1] * len(records)))
    line = cli("inspect 'my run.BIN'").out.split("Try: pulsesmith ")[1].splitlines()[0]
    assert shlex.split(line)[1] == "CLASS=my run*.BIN"
    assert cli(line.replace("RATE", "250MHz").replace("=FILE", "=other.BIN"), "--epochs=1").status == 0
    assert ps.load("model.json").training.events == 60


@pytest.mark.filterwarnings("ignore:.*its samples are not ADC codes")
def test_directory_of_captures_is_one_entry(tmp_path):
    for index, record in enumerate(RECORDS[:12]):
        (tmp_path / f"{index}.csv").write_bytes(writers.encode_picoscope(record))
    assert [(inspection.file, inspection.events) for inspection in ps.inspect(tmp_path)] == [(str(tmp_path), 12)]


@pytest.mark.parametrize("records", [RECORDS, RECORDS[:1], np.zeros((3, 2), int)], ids=["many", "one", "flat"])
def test_inspect_writes_text_and_plot(cli, records):
    np.save("$a_$.npy", records)
    result = cli("inspect $a_$.npy -o plot.png")
    assert result.status == 0
    assert f"{len(records)} of {records.shape[1]} samples" in result.out
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert result.out.isascii()
    assert ps.inspect(records)[0].events == len(records)


def test_progress_bar_goes_to_terminal_and_json_to_pipe(tmp_path):
    np.save(tmp_path / "run.npy", RECORDS)
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-m", "pulsesmith", "inspect", "run.npy", "--json"]
    process_result = subprocess.run(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=slave_fd, env=os.environ | {"TERM": "xterm"}
    )
    assert json.loads(process_result.stdout)[0]["events"] == 400
    assert b"100%" in os.read(master_fd, 2**16)
    os.close(master_fd)
    os.close(slave_fd)


def test_inspect_real_compass_file(data):
    pulser_channel, noise_channel = ps.inspect(data / "compass" / "compass_test_data.BIN")
    assert (pulser_channel.events + noise_channel.events, pulser_channel.adc_bits, pulser_channel.stated_polarity) == (
        102,
        14,
        "positive",
    )
    assert (pulser_channel.event_rate_hz, noise_channel.flags, noise_channel.clipped) == (
        pytest.approx(10, rel=1e-3),
        {"saturated in the gate": 36},
        0,
    )


@pytest.mark.filterwarnings("ignore:.*its samples are not ADC codes")
def test_files_in_directory_have_separate_code_steps(data):
    steps = sorted(inspection.volts_per_code for inspection in ps.inspect(data / "scope"))
    assert steps == pytest.approx([2.353e-6, 1.25e-4, 0.08, 0.08, 0.08, 0.2, 0.2, 1.2], rel=1e-3)
    (inspection,) = ps.inspect(data / "scope" / "tektronix_rows_mV.csv", volts_per_code="1.2mV")
    assert inspection.volts_per_code == pytest.approx(1.2e-3)


def test_suggested_command_lists_only_files_of_the_split_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("run1.BIN", "run1_1.BIN"):
        Path(name).write_bytes(writers.encode_compass(RECORDS, header="_" not in name))
    assert {shlex.split(inspection.next_command)[2] for inspection in ps.inspect(".")} == {"CLASS=run1*.BIN"}
    Path("run10.BIN").write_bytes(writers.encode_compass(RECORDS))
    assert "train CLASS=run1.BIN CLASS=run1_1.BIN OTHER_CLASS" in ps.inspect("run1.BIN")[0].next_command


def test_transposed_array_suggests_record_length(tmp_path):
    np.save(tmp_path / "transposed.npy", np.random.default_rng(0).permutation(RECORDS).T)
    with pytest.warns(UserWarning, match="one pulse per column"):
        assert "--record-length 256" in ps.inspect(tmp_path / "transposed.npy")[0].next_command


def test_early_pulse_does_not_invert_polarity():
    onsets = np.array([*range(400, 490, 10), -1])[:, None]
    delays = np.arange(1024) - onsets
    heights = np.array([*[2000] * 9, 5000])[:, None]
    records = 15_000 + heights * np.clip(delays / 20, 0, 1) * np.exp(-delays / 8000)
    records += np.random.default_rng(0).normal(0, 10, records.shape)
    for sign, polarity in (1, "positive"), (-1, "negative"):
        (inspection,) = ps.inspect(np.rint(sign * records).astype(np.int16))
        assert (inspection.polarity, inspection.baseline) == (polarity, pytest.approx(sign * 15_000, abs=5))


def test_inspect_reports_repeated_samples(cli):
    np.save("doubled.npy", np.repeat(SHORT_RECORDS, 2, axis=1))
    assert [entry.repeat_count for entry in ps.inspect("doubled.npy", SHORT_RECORDS)] == [2, 1]
    assert "stored twice, so the effective rate is 125 MS/s" in cli("inspect doubled.npy --sample-rate 250MHz").out
