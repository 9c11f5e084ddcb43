"""The simulated tank has the pulses of Garcia et al., muon decays, and classes that differ only in physics."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.labelling.features import PulseRun
from pulsesmith.model import Adc, Baseline, Input

CLASSES = ("electron", "muon", "discharge")


@pytest.fixture(scope="module")
def tank_run():
    return ps.simulate("water-cherenkov", 90_000)


def extract_pulses(tank_run, label):
    records = tank_run.records[tank_run.labels == label]
    return records - records[:, :12].mean(axis=1, keepdims=True)


def test_recording_has_expected_format(tank_run):
    assert (tank_run.records.shape, tank_run.sample_rate_hz, tank_run.adc_bits, tank_run.simulated) == (
        (90_000, 64),
        125e6,
        14,
        True,
    )
    assert tank_run.records.dtype == np.int16
    assert tank_run.records.min() >= -8192
    assert tank_run.records.max() == 8191
    assert [(tank_run.labels == label).sum() for label in CLASSES] == [30_000] * 3
    assert (tank_run.labels[1:] != tank_run.labels[:-1]).mean() == pytest.approx(2 / 3, abs=0.02)
    assert [len(ps.simulate("water-cherenkov", event_count)) for event_count in (1, 2, 4)] == [1, 2, 4]


def test_seed_determines_records_and_times(cli):
    assert cli("simulate water-cherenkov -n 50 -o tank.npz --seed 3").status == 0
    saved_run, same_seed_run, other_seed_run = (
        ps.read("tank.npz"),
        *(ps.simulate("water-cherenkov", 50, seed=seed) for seed in (3, 4)),
    )
    assert np.array_equal(saved_run, same_seed_run)
    assert np.array_equal(saved_run.times_ps, same_seed_run.times_ps)
    assert not np.array_equal(saved_run, other_seed_run)


def test_event_count_is_limited_by_memory():
    with pytest.raises(ps.PulsesmithError, match="1 to 8,000,000"):
        ps.simulate("water-cherenkov", 8_000_001)


@pytest.mark.parametrize("label", CLASSES)
def test_baseline_noise_and_trigger_are_independent_of_class(tank_run, label):
    baseline_samples, pulses = tank_run.records[tank_run.labels == label, :12], extract_pulses(tank_run, label)
    assert np.percentile(baseline_samples.mean(axis=1), [10, 50, 90]) == pytest.approx([-16, 0, 16], abs=0.5)
    assert baseline_samples.var(axis=1, ddof=1).mean() == pytest.approx(9.08, rel=0.02)
    assert pulses[:, :16].max() < 170
    assert pulses[:, 16].min() > 130


@pytest.mark.parametrize(
    ("label", "height_range", "rise_time_range"), [("electron", (0, 3000), (6, 9)), ("muon", (3000, 8000), (11, 15))]
)
def test_heights_and_rise_times_match_garcia_et_al(tank_run, label, height_range, rise_time_range):
    model_input = Input(record_length=64, sample_rate_hz=125e6, adc=Adc(bits=14, signed=True))
    features = PulseRun(
        tank_run.records[tank_run.labels == label], model_input, 1, Baseline(start=0, length=8)
    ).measure_features()
    assert 0.9 < ((height_range[0] < features.heights) & (features.heights < height_range[1])).mean() < 0.995
    assert rise_time_range[0] < np.median(features.rise_times_ns) < rise_time_range[1]
    assert rise_time_range[0] < features.rise_times_ns.mean() < rise_time_range[1]


def test_discharges_saturate_or_ring_and_some_have_afterpulses(tank_run):
    pulses = extract_pulses(tank_run, "discharge")
    is_ringing = pulses.min(axis=1) < -50
    assert (is_ringing | (pulses.max(axis=1) > 8000)).mean() > 0.999
    assert 0.45 < is_ringing.mean() < 0.55
    assert 0.25 < (np.diff(pulses[~is_ringing, 28:]).max(axis=1) > 80).mean() < 0.35


def test_some_muons_decay(tank_run):
    gaps = np.diff(tank_run.times_ps) / 1e6
    assert gaps.min() >= 0
    assert gaps.mean() == pytest.approx(2000, rel=0.03)
    assert gaps.std() == pytest.approx(2000, rel=0.03)
    is_decay = (tank_run.labels[:-1] == "muon") & (tank_run.labels[1:] == "electron") & (gaps < 12)
    assert is_decay.sum() == pytest.approx(30_000 * 0.05 * np.exp(-0.384 / 2.197), rel=0.12)
    assert np.median(gaps[is_decay]) - 0.384 == pytest.approx(2.197 * np.log(2), rel=0.12)
    in_record_count = (extract_pulses(tank_run, "muon")[:, 40:].max(axis=1) > 300).sum()
    assert in_record_count == pytest.approx(30_000 * 0.05 * (np.exp(-0.18 / 2.197) - np.exp(-0.375 / 2.197)), rel=0.3)


@pytest.mark.slow
def test_float_accuracy_shows_small_class_overlap():
    from tests.support.float_network import measure_float_accuracy

    assert 0.99 < measure_float_accuracy(width=128, epochs=10, event_count=100_000) < 0.998
