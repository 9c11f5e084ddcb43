"""The `evaluate` command and its output files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps

COMMAND = "evaluate model.json gamma=gamma.npy neutron=neutron.npy"

pytestmark = pytest.mark.usefixtures("input_files")


@pytest.fixture
def input_files(cli, model, runs):
    model.save("model.json")
    for name, records in (runs | {"short": runs["gamma"][:, :100]}).items():
        np.save(name, records)


def test_command_prints_and_writes_report(cli, report):
    document = json.loads(cli(f"{COMMAND} --json -o report.html").out)
    assert document["separations"] == report.to_dict()["separations"]
    assert "<h2>Summary</h2>" in Path("report.html").read_text("utf-8")
    assert report.verdict[0] in cli(f"{COMMAND} -o out.json").out
    assert json.loads(Path("out.json").read_text()) == document


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (f"{COMMAND} -o model.json", "is also an input"),
        (f"{COMMAND} --mixed alpha", "the classes are gamma, neutron"),
        (f"{COMMAND} --sample-rate 1GHz", "trained at"),
        ("evaluate model.json alpha=gamma.npy", "'alpha'"),
        ("evaluate model.json gamma.npy", "has no labels"),
        ("evaluate model.json gamma=short.npy", "length of 100"),
    ],
)
def test_command_rejects_invalid_input(cli, model, command, expected_message):
    result = cli(command)
    assert result.status
    assert expected_message in result.err
    assert not result.out
    assert ps.load("model.json").hash == model.hash


def test_evaluate_does_not_import_unneeded_libraries():
    program = """
import sys, pulsesmith as ps
report = ps.evaluate('model.json', {'gamma': 'gamma.npy', 'neutron': 'neutron.npy'})
assert not {'matplotlib', 'scipy.signal'} & set(sys.modules)
report.save('report.html')
assert not {'torch', 'tensorflow'} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
