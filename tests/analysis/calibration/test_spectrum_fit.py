"""Edges and peaks are located on Monte Carlo spectra, and a spectrum that does not match its source is rejected."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.analysis.calibration.gamma_sources import compute_compton_edge, find_gamma_source
from pulsesmith.analysis.calibration.line_fit import CalibrationFit
from pulsesmith.analysis.calibration.spectrum_fit import fit_spectrum
from tests.support.gamma_spectra import GAIN, INORGANIC, LINES, ORGANIC, simulate_charges


def fit_source(name, detector=ORGANIC, **options):
    return fit_spectrum(simulate_charges(name, 20_000, **detector, **options), find_gamma_source(name))


def test_compton_edges_have_their_published_energies():
    assert [round(compute_compton_edge(line)) for line in (511, 661.7, 834.8, 1274.5)] == [341, 477, 639, 1062]


@pytest.mark.parametrize("name", ["na22", "Na-22", "22Na", " NA_22"])
def test_source_names_accept_common_spellings(name):
    assert find_gamma_source(name).title == "Na-22"


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize(
    ("detector", "kind", "tolerance"), [(ORGANIC, "Compton edge", 0.025), (INORGANIC, "photopeak", 0.004)]
)
def test_features_are_at_the_simulated_gain(name, detector, kind, tolerance):
    for feature in fit_source(name, detector).features:
        assert feature.kind == kind
        assert feature.charge == pytest.approx(GAIN * feature.energy_kevee, rel=tolerance)


def test_a_large_run_is_not_rejected_for_the_approximate_response():
    [edge] = fit_spectrum(simulate_charges("cs137", 300_000, **ORGANIC), find_gamma_source("cs137")).features
    assert edge.charge == pytest.approx(GAIN * 477.3, rel=0.015)


@pytest.mark.parametrize(
    ("actual", "stated_source", "detector"),
    [
        ("cs137", "na22", ORGANIC),
        ("na22", "cs137", ORGANIC),
        ("na22", "cs137", INORGANIC),
        ("co60", "cs137", INORGANIC),
    ],
)
def test_another_source_is_rejected(actual, stated_source, detector):
    with pytest.raises(ps.PulsesmithError, match=find_gamma_source(stated_source).title):
        fit_spectrum(simulate_charges(actual, 20_000, **detector), find_gamma_source(stated_source))


@pytest.mark.parametrize(
    "charges",
    [
        np.random.default_rng(0).exponential(500, 20_000) + 50,
        np.random.default_rng(0).uniform(50, 3000, 20_000),
        np.random.default_rng(0).normal(1000, 60, 20_000),
        np.full(1000, 700),
        np.arange(499),
    ],
    ids=["exponential", "truncated", "pulser", "constant", "few events"],
)
def test_a_spectrum_without_an_edge_is_rejected(charges):
    with pytest.raises(ps.PulsesmithError):
        fit_spectrum(charges.astype(int), find_gamma_source("cs137"))


def test_the_line_recovers_gain_and_offset_within_its_errors():
    spectra = [
        fit_spectrum(simulate_charges(name, 20_000, **INORGANIC) - 60, find_gamma_source(name))
        for name in ("cs137", "co60")
    ]
    fit = CalibrationFit.from_spectra(spectra)
    assert abs(fit.kevee_per_charge - 1 / GAIN) < 3 * fit.kevee_per_charge_error < 0.01
    assert abs(fit.offset_kevee - 60 / GAIN) < 2 * fit.offset_kevee_error < 15


def test_one_energy_fixes_the_offset_at_zero():
    fit = CalibrationFit.from_spectra([fit_source("cs137")])
    assert (fit.offset_kevee, fit.offset_kevee_error) == (0, None)


def test_runs_with_different_gains_are_rejected():
    with pytest.raises(ps.PulsesmithError, match=r"disagree.*477 keVee \(Cs-137\)"):
        CalibrationFit.from_spectra([fit_source("na22"), fit_source("cs137", gain=1.3 * GAIN)])
