"""The function and the command `label`: inputs, outputs and errors."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps


@pytest.fixture(scope="module")
def tank_run():
    return ps.simulate("water-cherenkov", 30_000, seed=5)


def test_label_accepts_one_recording_per_event(tank_run):
    subset = tank_run[:3000]
    assert np.array_equal(ps.label(*(subset[[event]] for event in range(len(subset)))).labels, ps.label(subset).labels)


def test_method_and_polarity_are_case_insensitive(tank_run):
    assert ps.label(tank_run, method="Decay", polarity=" Positive").polarity == "positive"


def test_label_command_writes_recording_and_plot(tank_run, cli):
    tank_run[:6000].save("run.npz")
    result = cli("label run.npz -o labelled.npz --plot clusters.png")
    assert result.status == 0
    assert "cuts on the pulses, not truth" in result.out
    assert re.search(r"^4 +muon +4,\d\d\d +1\d\.\d +[\d,]+ +1,4\d\d$", result.out, re.MULTILINE)
    saved_run, first_bytes = ps.read("labelled.npz"), Path("labelled.npz").read_bytes()
    assert (saved_run.sample_rate_hz, saved_run.adc_bits) == (125e6, 14)
    assert "not truth" in saved_run.label_note
    assert cli("label run.npz -o labelled.npz --plot clusters.png").status == 0
    assert Path("labelled.npz").read_bytes() == first_bytes
    assert Path("clusters.png").read_bytes().startswith(b"\x89PNG")
    assert "baseline at samples 4:8" in cli("label run.npz -o other.npz --baseline 4:8 --polarity positive").out


def test_label_command_does_not_overwrite_other_files(tank_run, cli):
    tank_run[:6000].save("run.npz")
    ps.label("run.npz", output="labelled.npz")
    Path("photo.png").write_text("mine")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, expected_message in {
        "labelled.npz -o run.npz": "is not an output of `label`",
        "labelled.npz -o ./labelled.npz": "also an input",
        "run.npz -o new.npz --plot photo.png": "is not a pulsesmith plot",
        "run.npz -o new.csv": "must end in .npz",
        "run.npz -o new.npz --plot new.pdf": "must end in .png",
    }.items():
        assert expected_message in cli(f"label {arguments}").err
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


def assign_poisson_times(tank_run, rate):
    return replace(
        tank_run, times_ps=np.random.default_rng(0).exponential(1e12 / rate, len(tank_run)).cumsum().astype(int)
    )


@pytest.mark.parametrize(
    ("modify_run", "options", "expected_message"),
    [
        (lambda tank_run: tank_run[tank_run.labels == "electron"], {}, "no muon peak"),
        (lambda tank_run: tank_run[tank_run.labels == "muon"], {}, "no muon peak"),
        (lambda tank_run: tank_run[:90], {}, "needs 100 regular pulses"),
        (lambda tank_run: tank_run[:0], {}, "event count of the input is 0"),
        (lambda tank_run: replace(tank_run, records=tank_run.records[:, :12]), {}, "contain only noise"),
        (lambda tank_run: tank_run.records, {}, "add --sample-rate"),
        (lambda tank_run: replace(tank_run, adc_bits=12), {}, "beyond the range"),
        (lambda tank_run: replace(tank_run, times_ps=None), {"method": "decay"}, "needs time stamps"),
        (lambda tank_run: tank_run[:500], {"method": "decay"}, "needs 30 pairs"),
        (lambda tank_run: assign_poisson_times(tank_run, 2000), {"method": "decay"}, "no decay above"),
        (lambda tank_run: assign_poisson_times(tank_run, 100_000), {"method": "decay"}, "accidental pairs outnumber"),
        (
            lambda tank_run: replace(tank_run, times_ps=tank_run.times_ps * 0),
            {"method": "decay"},
            "Hz, above the maximum of 20,000 Hz",
        ),
        (lambda tank_run: replace(tank_run, times_ps=tank_run.times_ps // 3), {"method": "decay"}, "not muon decays"),
        (None, {"method": "pairs"}, "choose from clusters, decay"),
        (None, {"polarity": "up"}, "choose from positive, negative"),
        (None, {"keep": 70}, "--keep must be from 0.01 to 1"),
        (None, {"keep": float("nan")}, "--keep"),
        (None, {"clusters": 1}, "from 2 to 20"),
        (None, {"baseline": (0, 12)}, "power of two"),
        (None, {"baseline": (60, 68)}, "baseline"),
        (None, {"baseline": (8, 4)}, "8:4 must start at 0 or later"),
        (lambda tank_run: replace(tank_run, sample_rate_hz=25e6), {"method": "decay"}, "lower --cut-length"),
    ],
)
def test_label_rejects_invalid_input(tank_run, modify_run, options, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.label(modify_run(tank_run) if modify_run else tank_run, **options)
