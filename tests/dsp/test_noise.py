"""The subsampling and the added noise of the sweeps, each tested against its definition."""

import numpy as np
import pytest

from pulsesmith.dsp.noise import add_noise, build_noise_source, subsample_records
from pulsesmith.dsp.traces import Traces
from pulsesmith.model import Baseline

PULSE = np.exp(-np.arange(60) / 9) - np.exp(-np.arange(60) / 2)
PULSE /= PULSE.max()


@pytest.fixture
def traces():
    records = np.tile(np.rint(900 - 500 * np.append(np.zeros(16), PULSE)), (4000, 1)).astype(np.int16)
    return Traces(records, -1, Baseline(start=0, length=8))


def generate_noise(traces, kind, level):
    """Return noise at 100 MS/s, for a maximum height of 500 codes, a 5 MHz bandwidth and dark counts of 0.5 codes."""
    noise_source = build_noise_source(kind, level, traces, 100e6, 500, 5e6, 0.5)
    return noise_source((4000, 76), np.random.default_rng(0))


def test_subsampling_starts_at_every_phase():
    records = subsample_records(np.tile(np.arange(23), (100, 1)), 5, np.random.default_rng(0))
    assert set(map(tuple, records.tolist())) == {tuple(range(phase, 20, 5)) for phase in range(5)}


@pytest.mark.parametrize(
    ("kind", "expected_correlation"), [("white", 0), ("band-limited", np.exp(-((np.pi * 0.05 * 5) ** 2) / np.log(2)))]
)
def test_noise_has_requested_level_and_bandwidth(traces, kind, expected_correlation):
    noise = generate_noise(traces, kind, 40)
    assert noise.std() == pytest.approx(5, rel=0.02)
    assert np.mean(noise[:, 5:] * noise[:, :-5]) / 25 == pytest.approx(expected_correlation, abs=0.02)
    assert abs(np.corrcoef(noise[:, 0], noise[:, -1])[0, 1]) < 0.06


def test_dark_counts_follow_campbells_theorem_at_first_sample(traces):
    first_samples, dark_pulse = generate_noise(traces, "dark-count", 30)[:, 0], 0.5 * PULSE
    assert first_samples.mean() == pytest.approx(0.3 * dark_pulse.sum(), rel=0.03)
    assert first_samples.var() == pytest.approx(0.3 * (dark_pulse**2).sum(), rel=0.08)


def test_noise_below_one_code_is_preserved(traces):
    noisy_records = add_noise(traces, lambda shape, rng: rng.normal(0, 0.1, shape), np.random.default_rng(0))
    assert noisy_records[:, 0].std() / np.ptp(noisy_records.mean(axis=0)) == pytest.approx(0.1 / 500, rel=0.06)
