"""The `compare` command."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.comparison.results import METHOD_TITLES
from tests.support.paths import ROOT

COMMAND = "compare gamma=fast.npy neutron=slow.npy --sample-rate 250MHz"


@pytest.fixture
def input_files(cli, runs):
    for name, records in runs.items():
        np.save(name, records)


@pytest.mark.slow
def test_every_method_runs_and_shape_methods_separate_classes(cli, input_files):
    exit_status, stdout, _ = cli(f"{COMMAND} --epochs 4 --json -o report.html")
    assert exit_status == 0
    document = json.loads(stdout)
    aucs = {row["method"]: row["tallies"]["all"]["auc"] for row in document["tables"][0]["rows"]}
    assert list(aucs) == list(METHOD_TITLES)
    assert document["test_events"] == {"gamma": 60, "neutron": 60}
    assert document["samplings"] == {"all": 120, "energy": 30, "crossing": 30}
    assert [method for method, auc in aucs.items() if auc < 0.8 and "norm" not in method] == ["energy"]
    page = Path("report.html").read_text("utf-8")
    assert all(title in page for title in METHOD_TITLES.values())
    assert page.count("<img") == 2


def test_help_lists_every_method(cli):
    help_text = re.sub(r"-\n\s*", "-", cli("compare --help").out)
    assert set(METHOD_TITLES) <= set(re.findall(r"[\w-]+", help_text))


def test_max_events_samples_same_events_as_python_api(cli, input_files, runs):
    document = json.loads(cli(f"{COMMAND} --methods energy --max-events 100 --json").out)
    assert document["events"] == {"gamma": 100, "neutron": 100}
    assert "100 of the 300" in document["notes"][0]
    named_runs = dict(zip(document["events"], runs.values(), strict=True))
    comparison = ps.compare(named_runs, sample_rate="250MHz", methods="energy", max_events=100)
    assert comparison["energy"].tallies["all"].auc == document["tables"][0]["rows"][0]["tallies"]["all"]["auc"]


def test_options_are_validated_before_files_are_read(cli):
    Path("truncated.npy").write_bytes(b"\x93NUMPY")
    assert "unknown --methods 'svm'" in cli("compare a=truncated.npy b=truncated.npy --methods svm").err


def test_folds_test_every_event_and_table_matches_json(cli, input_files):
    command = f"{COMMAND} --folds 3 --methods feps,Energy -o report.json"
    assert cli(command).status == 0
    # The second run replaces the report of the first.
    stdout, document = cli(command).out, json.loads(Path("report.json").read_text())
    feps_row, energy_row = document["tables"][0]["rows"]
    metrics = energy_row["tallies"]["all"]
    assert (metrics["events"], len(feps_row["settings"])) == (600, 3)
    row_pattern = rf"^Energy +{metrics['errors']} +{100 * metrics['accuracy']:.2f} {metrics['auc']:.3f}"
    assert re.search(row_pattern, stdout, re.MULTILINE)


def test_sweeps_reduce_auc(cli, input_files):
    sweep_options = "--sweep rate=32 --sweep white=20 --sweep white=60 --sweep band-limited=20"
    sweep_options += " --sweep dark-count=100 --dark-height 100"
    document = json.loads(cli(f"{COMMAND} --methods charge-comparison {sweep_options} --json -o report.html").out)
    aucs = {table["name"]: [row["tallies"]["all"]["auc"] for row in table["rows"]] for table in document["tables"]}
    assert list(aucs) == ["methods", "rate", "white", "band-limited", "dark-count"]
    assert aucs["white"][1] > aucs["white"][2]
    [nominal_auc] = aucs.pop("methods")
    for sweep_name, sweep_aucs in aucs.items():
        assert sweep_aucs[0] == nominal_auc, sweep_name
        assert sweep_aucs[-1] + 0.05 < nominal_auc, sweep_name
    assert Path("report.html").read_text("utf-8").count("<img") == 5


@pytest.mark.slow
def test_documented_paper_tables_command_runs_on_zenodo_file_layout(cli):
    recording = ps.simulate("clyc", 40)
    records = np.pad(recording.records, ((0, 0), (0, 3001)), "edge")[:, :3001]
    for name in ("gamma", "neutron"):
        table = np.column_stack([records, np.full(40, 1234.5), np.full(40, 0.9)])[recording.labels == name]
        header = ",".join([*map(str, range(3001)), "Energy", "FCI"])
        np.savetxt(f"{name}.csv", table, "%g", ",", header=header, comments="")
    documentation_text = (ROOT / "docs" / "compare.md").read_text("utf-8")
    (command,) = re.findall(r"^pulsesmith (compare .*--paper-tables.*)", documentation_text, re.MULTILINE)
    document = json.loads(cli(command, "--epochs", 1, "--fft-size", 64, "--json").out)
    assert document["record_length"] == 3001
    assert "do not reproduce their tables" in document["warnings"][-1]
    assert [len(table["rows"]) for table in document["tables"]] == [28, 32, 8]
    assert [row for table in document["tables"] for row in table["rows"] if row["failure"]] == []
    assert "10 MS/s, white noise, 30 dB" in Path(shlex.split(command)[-1]).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--methods svm", "unknown --methods 'svm'"),
        ("--methods ,", "unknown --methods ''"),
        ("--folds 1", "--folds must be from 2"),
        ("--seed -1", "--seed must be"),
        ("--fft-size 100", "unknown --fft-size '100'"),
        ("--sweep pink", "unknown --sweep 'pink'"),
        ("--sweep white=loud", "--sweep 'white=loud' has an invalid level"),
        ("--sweep white=nan", "from 0 to 120 dB"),
        ("--sweep rate=2.5", "--sweep rate has the level 2.5; expected an integer"),
        ("--sweep rate=100", "too short"),
        ("--sweep all=3", "takes no levels"),
        ("--mixed proton", "names the class 'proton'"),
        ("--baseline 0:3", "power of two"),
        ("--paper-tables --methods default", "no row for --methods default"),
        ("alpha=fast.npy", "two classes"),
        ("-o fast.npy", "fast.npy is also an input"),
    ],
)
def test_invalid_input_is_rejected_with_one_line(arguments, expected_message, cli, input_files):
    exit_status, stdout, stderr = cli(f"{COMMAND} {arguments}")
    assert (exit_status, stdout) == (1, "")
    assert expected_message in stderr
    assert stderr.count("\n") == 1
