"""The `clyc` preset has class-independent baselines, and resembles the real pulses."""

import numpy as np
import pytest

from pulsesmith.data import read
from pulsesmith.simulation.registry import simulate

CLASSES = ("gamma", "neutron")


@pytest.fixture(scope="module")
def clyc_run():
    return simulate("clyc", 1000)


def extract_pulses(recording, label):
    records = recording.records[recording.labels == label]
    return records[:, :90].mean(axis=1, keepdims=True) - records


def compute_mean_shape(recording, label):
    total = extract_pulses(recording, label).sum(axis=0)
    return total / total.max()


def test_clyc_has_expected_format(clyc_run):
    assert (clyc_run.records.shape, clyc_run.sample_rate_hz, clyc_run.adc_bits) == ((1000, 2048), 100e6, 10)
    assert clyc_run.records.dtype == np.int16
    assert clyc_run.records.min() == 0
    assert clyc_run.records.max() < 1024
    assert [(clyc_run.labels == label).sum() for label in CLASSES] == [500, 500]
    assert 400 < (clyc_run.labels[1:] != clyc_run.labels[:-1]).sum() < 600
    assert len(simulate("clyc", 1)) == 1


def test_baselines_are_independent_of_class(clyc_run):
    gammas, neutrons = (clyc_run.records[clyc_run.labels == label, :130].mean(axis=1) for label in CLASSES)
    assert np.percentile(gammas, [5, 50, 95]) == pytest.approx(np.percentile(neutrons, [5, 50, 95]), abs=10)


@pytest.mark.parametrize(("label", "other_label"), [CLASSES, CLASSES[::-1]])
def test_clyc_resembles_real_pulses(clyc_run, data, label, other_label):
    real_run = read(data / "clyc" / "clyc200.csv")
    shape = compute_mean_shape(clyc_run, label)
    error, contrast = (
        np.sqrt(np.mean((shape - compute_mean_shape(real_run, name)) ** 2)) for name in (label, other_label)
    )
    assert error < 0.01
    assert error < contrast / 2

    def compute_statistics(recording):
        pulses = extract_pulses(recording, label)
        residuals = pulses - np.outer(pulses.sum(axis=1), pulses.sum(axis=0) / pulses.sum())
        residual_stds = [np.median(residuals[:, start : start + 200].std(axis=0)) for start in (200, 600)]
        return np.percentile(pulses.max(axis=1), [25, 50, 75]), [*residual_stds, pulses[:, :90].std()]

    (heights, noises), (real_heights, real_noises) = compute_statistics(clyc_run), compute_statistics(real_run)
    assert heights == pytest.approx(real_heights, rel=0.12)
    assert noises == pytest.approx(real_noises, rel=0.25)
