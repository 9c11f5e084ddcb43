"""The two-band fit."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.labelling.band_fit import fit_bands
from pulsesmith.labelling.tail_fraction import compute_tail_fractions


def sample_band(event_count, is_neutron, rng, max_charge=10_000):
    charges = np.exp(rng.uniform(np.log(100), np.log(max_charge), event_count))
    means = np.where(is_neutron, 0.4 - 0.027 * np.log(charges), 0.09)
    return means + rng.standard_normal(event_count) * 0.5 / np.sqrt(charges), charges


@pytest.mark.parametrize("neutron_fraction", [0.02, 0.5, 0.9])
def test_fit_of_unlabelled_run_estimates_bands_and_neutron_fraction(neutron_fraction):
    rng = np.random.default_rng(0)
    is_neutron = rng.random(20_000) < neutron_fraction
    indices, charges = sample_band(len(is_neutron), is_neutron, rng)
    fit = fit_bands(indices, charges)
    assert fit.neutron_probabilities.mean() == pytest.approx(is_neutron.mean(), abs=0.01)
    assert fit.is_resolved[charges > 400].all()
    assert np.mean((fit.neutron_probabilities > 0.5) == is_neutron, where=fit.is_resolved) > 0.99
    assert fit.knots.interpolate(fit.gamma.sigma) == pytest.approx(0.5 / np.sqrt(charges), rel=0.2)


@pytest.mark.parametrize("has_gamma_run", [False, True])
def test_one_band_is_not_resolved(has_gamma_run):
    indices, charges = sample_band(10_000, False, np.random.default_rng(1))
    assert not fit_bands(indices, charges, (np.arange(10_000) < 5000) & has_gamma_run).is_resolved.any()


def test_mixed_run_extends_gamma_band_above_gamma_source():
    rng = np.random.default_rng(2)
    gamma_run, mixed_run = (
        sample_band(3000, False, rng, max_charge=1000),
        sample_band(3000, rng.random(3000) < 0.6, rng),
    )
    indices, charges = np.concatenate([gamma_run, mixed_run], axis=1)
    fit = fit_bands(indices + 0.02 * (charges / 10_000), charges, np.arange(6000) < 3000)
    errors = fit.knots.interpolate(fit.gamma.mean) - (0.09 + 0.02 * charges / 10_000)
    assert np.abs(errors[charges > 1000]).max() < 0.004


def test_tail_fractions_of_simulated_pulses_resolve_the_particles():
    recording = ps.simulate("ej309", 4000)
    pulses = recording.records[:, :64].mean(axis=1, keepdims=True) - recording.records
    aligned_pulses = np.take_along_axis(pulses, pulses.argmax(axis=1).clip(8, 104)[:, None] + np.arange(-8, 46), axis=1)
    fit = fit_bands(*compute_tail_fractions(aligned_pulses))
    assert fit.is_resolved.mean() > 0.6
    assert np.mean((fit.neutron_probabilities > 0.5) == (recording.labels == "neutron"), where=fit.is_resolved) > 0.99


def test_extrapolated_gamma_band_does_not_take_high_energy_neutrons():
    rng = np.random.default_rng(3)
    is_neutron, is_gamma_run = np.arange(6000) >= 4000, np.arange(6000) < 3000
    octaves = rng.uniform(0, np.where(is_neutron, 7, 4))
    # Above the last gamma, the neutron band descends to within 4 sigmas of the gamma band's continuation.
    indices = rng.normal(np.where(is_neutron, 10 - 2.4 * (octaves - 4).clip(0), 0), np.where(is_neutron, 0.5, 1))
    fit = fit_bands(indices, 128 * 2**octaves, is_gamma_run)
    assert np.mean(fit.neutron_probabilities[octaves > 4] > 0.5) > 0.99
    assert np.mean((fit.knots.interpolate(fit.neutron.mean) - indices)[octaves > 6.7]) == pytest.approx(0, abs=0.2)
