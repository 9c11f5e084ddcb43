"""Estimation of the trigger from continuous recordings."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.stream_inputs import (
    BASELINE_LEVEL,
)
from tests.support.stream_rates import count_pulses_per_trace


def test_trigger_finds_both_pulses_of_real_muon_decays(data):
    pulse_counts = count_pulses_per_trace(threshold=9)
    assert np.mean(pulse_counts >= 2) >= 0.98
    assert np.mean(pulse_counts > 2) <= 0.02


def simulate_exponential_pulses(starts, sample_count=200_000, seed=0):
    """Return `sample_count` noisy codes with a pulse at each of `starts`, decaying with 10 samples."""
    rng, spikes = np.random.default_rng(seed), np.zeros(sample_count)
    spikes[starts] = rng.uniform(50, 500, len(starts))
    codes = (
        BASELINE_LEVEL
        + np.convolve(spikes, np.exp(-np.arange(100) / 10))[:sample_count]
        + rng.normal(0, 1.5, sample_count)
    )
    return np.rint(codes).astype(np.int16)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("disturbance", ["drift", "step", "zeros"])
def test_polarity_estimate_ignores_baseline_disturbances(sign, disturbance):
    codes = BASELINE_LEVEL + sign * (simulate_exponential_pulses(np.arange(500, 200_000, 2000)) - BASELINE_LEVEL)
    time = np.linspace(0, 1, len(codes))
    baseline_offset = {"drift": 300 * time**3, "step": 200 * (time > 0.7), "zeros": BASELINE_LEVEL * (time > 0.99)}[
        disturbance
    ]
    recording = ps.trigger(codes - sign * baseline_offset.astype(int), sample_rate=1e8)
    assert recording.polarity == ("positive" if sign > 0 else "negative")
    assert 95 <= len(recording) <= 101


@pytest.mark.parametrize("first_pulse_index", [0, 700_000])
def test_pile_up_does_not_lengthen_the_hold_off_and_stays_flagged_in_the_file(first_pulse_index, tmp_path):
    starts = np.random.default_rng(1).integers(first_pulse_index, first_pulse_index + 200_000, 300)
    recording = ps.trigger(
        simulate_exponential_pulses(starts, first_pulse_index + 200_000), sample_rate=1e8, output=tmp_path / "cut.npz"
    )
    assert recording.front_end.hold_off < 5
    assert (
        len(ps.read(tmp_path / "cut.npz", skip_flagged=True))
        == np.count_nonzero(recording.flags == 0)
        < len(recording) - 5
    )


@pytest.mark.parametrize("detector", ["water-cherenkov", "ej309"])
def test_ringing_and_noisy_tails_are_not_flagged_as_pile_up(detector):
    recording = ps.trigger(ps.simulate(detector, 300, samples=1_000_000))
    assert len(recording) > 280
    assert np.count_nonzero(recording.flags) <= 6


@pytest.mark.parametrize(
    ("detector", "sample_count", "pulse_counts"), [("ej309", 500_000, (300, 3000)), ("clyc", 2_000_000, (60, 750))]
)
def test_pile_up_does_not_lengthen_the_records(detector, sample_count, pulse_counts):
    low_rate, high_rate = (ps.simulate(detector, count, samples=sample_count, seed=4) for count in pulse_counts)
    expected_length = ps.trigger(low_rate).records.shape[1]
    assert ps.trigger(high_rate).records.shape[1] == pytest.approx(expected_length, rel=0.05)
