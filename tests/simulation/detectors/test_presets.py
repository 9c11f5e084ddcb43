"""The presets stay close to the real pulses, and `ej309` behaves like its digitizer."""

from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import presets
from tests.support.presets import CLASSES, CLYC, EJ309, Discrepancy, PulseStatistics

LIMITS = {
    CLYC: Discrepancy(shape=0.008, noise=(0.65, 1.5), tail=0.01, width=(0.75, 1.3), spectrum=0.16),
    EJ309: Discrepancy(shape=0.006, noise=(0.87, 1.1), tail=0.01, width=(0.88, 1.15), spectrum=0.03),
}


@pytest.fixture(scope="module")
def ej309_run():
    return ps.simulate("ej309", 60_000, seed=1)


def find_exceeded_limits(preset, simulated_recording):
    limits, exceeded_names = LIMITS[preset], set()
    for comparison in presets.compare_with_real_pulses(preset, simulated_recording).values():
        for name, value, limit in zip(Discrepancy._fields, comparison.compute_discrepancy(), limits, strict=True):
            if not (limit[0] < value[0] and value[1] < limit[1] if isinstance(limit, tuple) else value < limit):
                exceeded_names.add(name)
    return exceeded_names


def test_clyc_is_close_to_the_real_pulses(data):
    assert find_exceeded_limits(CLYC, ps.simulate("clyc", 2000, seed=1)) == set()


def test_ej309_is_close_to_real_pulses_that_it_was_not_fitted_to(data, ej309_run):
    assert find_exceeded_limits(EJ309, ej309_run) == set()


def test_limits_detect_wrong_detector(data, ej309_run):
    noisy_records = ej309_run.records + np.random.default_rng(0).integers(-1, 2, ej309_run.records.shape)
    assert {"noise", "width"} <= find_exceeded_limits(EJ309, replace(ej309_run, records=noisy_records))
    smoothed_records = (3 * ej309_run.records + np.roll(ej309_run.records, 2, axis=1)) / 4
    assert {"shape", "tail", "spectrum"} <= find_exceeded_limits(EJ309, replace(ej309_run, records=smoothed_records))


def test_ej309_has_expected_format_and_is_reproducible(ej309_run):
    assert (ej309_run.records.shape, ej309_run.sample_rate_hz, ej309_run.adc_bits) == ((60_000, 150), 250e6, 12)
    assert [(ej309_run.labels == name).sum() for name in CLASSES] == [30_000, 30_000]
    assert 0 < (ej309_run.records == 0).any(axis=1).sum() < 20
    assert ej309_run.records.min() == 0
    records, same_seed_records, other_seed_records = (ps.simulate("ej309", 1, seed=seed).records for seed in (3, 3, 4))
    assert np.array_equal(records, same_seed_records)
    assert not np.array_equal(records, other_seed_records)


@pytest.mark.parametrize("name", CLASSES)
def test_ej309_trigger_is_independent_of_class(ej309_run, name):
    records = ej309_run.records[ej309_run.labels == name]
    trigger_indices = (records[records.min(axis=1) < 3700] < 3811).argmax(axis=1)
    assert np.bincount(trigger_indices)[96:100] / len(trigger_indices) == pytest.approx([0.25] * 4, abs=0.02)
    assert records[:, :88].mean() == pytest.approx(3840.5, abs=0.01)


def test_neutron_tail_fraction_falls_with_energy(ej309_run):
    gammas, neutrons = (
        PulseStatistics(ej309_run.records[ej309_run.labels == name], EJ309).compute_band(np.array([500, 1500, 5000]))[1]
        for name in CLASSES
    )
    assert neutrons[0] - 0.03 > neutrons[1] > 0.17
    assert gammas == pytest.approx([0.1, 0.1], abs=0.005)
