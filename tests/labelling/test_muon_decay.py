"""Labelling by muon decays."""

import re
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps


@pytest.fixture(scope="module")
def tank_run():
    return ps.simulate("water-cherenkov", 30_000, seed=5)


def compute_accuracy(labelled_run, reference_recording):
    return (labelled_run.labels == reference_recording.labels[labelled_run.findings.events]).mean()


def simulate_decay_traces(delays_us, rng):
    """Negative pulses of one shape at 250 MS/s: a high one at sample 100, and a low one after each delay."""
    records = rng.normal(3000, 1.5, (len(delays_us), 3000))
    for onsets, height in ((np.full(len(delays_us), 100.0), 900), (100 + 250 * delays_us, 60)):
        elapsed_times = (np.arange(3000) - onsets[:, np.newaxis]).clip(0) / 3
        records -= height * elapsed_times**2 * np.exp(2 - 2 * elapsed_times)
    return ps.Recording(records.round().astype(np.uint16), 250e6, 12)


def test_decay_method_pairs_events_by_time_stamps(tank_run):
    shuffled_run = tank_run[np.random.default_rng(0).permutation(len(tank_run))]
    labelled_run = ps.label(shuffled_run, method="decay")
    decays = labelled_run.findings
    assert abs(decays.lifetime_us - 2.197) < 3 * decays.lifetime_error_us < 0.7
    # Half the pulses of an accidental pair happen to get the right label.
    assert 1 - compute_accuracy(labelled_run, shuffled_run) == pytest.approx(decays.accidental_fraction / 2, abs=0.025)
    assert 0.05 < decays.accidental_fraction < 0.2
    assert len(labelled_run) > 700


def test_no_pair_spans_two_files(tank_run):
    muon_index = ps.label(tank_run, method="decay").findings.events[0]
    assert (
        muon_index
        not in ps.label(tank_run[: muon_index + 1], tank_run[muon_index + 1 :], method="decay").findings.events
    )


def test_decays_within_records_are_extracted_and_aligned():
    rng = np.random.default_rng(0)
    delays = np.concatenate([0.5 + rng.exponential(2.197, 1200), rng.uniform(0.5, 11.5, 200)])
    labelled_run = ps.label(simulate_decay_traces(delays, rng), method="decay", cut_length=48)
    decays, pulses = labelled_run.findings, 3000 - labelled_run.records.astype(int)
    assert abs(decays.lifetime_us - 2.197) < 3 * decays.lifetime_error_us < 0.6
    assert decays.accidental_fraction == pytest.approx((decays.events >= 1200).mean(), abs=0.06)
    assert pulses.shape[1] == 48
    assert np.array_equal(pulses.max(axis=1) > 500, labelled_run.labels == "muon")
    assert ((2 * pulses >= pulses.max(axis=1, keepdims=True)).argmax(axis=1) == 12).mean() > 0.99


def test_decay_method_measures_lifetime_of_real_muons(data, cli):
    file = data / "muon-decay" / "traces.npy"
    assert "use --method decay" in cli("label --sample-rate 250MHz -o pairs.npz", file).err
    result = cli("label --sample-rate 250MHz --method decay -o pairs.npz --plot delays.png", file)
    lifetime, error = map(float, re.search(r"lifetime: (\S+) ± (\S+)", result.out).groups())
    assert abs(lifetime - 2.197) < error < 0.3
    assert "accidental pairs" in result.out
    assert Path("delays.png").exists()
    labelled_run = ps.read("pairs.npz")
    muons, electrons = (labelled_run.records[labelled_run.labels == name].mean(axis=0) for name in ("muon", "electron"))
    assert len(labelled_run) > 900
    assert muons.argmin() == electrons.argmin()
    assert muons.min() < 1.5 * electrons.min() < 0
