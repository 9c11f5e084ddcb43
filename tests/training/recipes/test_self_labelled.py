"""Training on one unlabelled mixed run."""

from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.cli.output.training import format_training_report
from pulsesmith.labelling.band_fit import fit_assigned_bands, fit_bands
from pulsesmith.model.stages.energy import compute_log_charge
from pulsesmith.training.recipes.self_labelled import _raise_cuts_above_outliers, _refit_bands
from tests.support.workloads import read_ej309


@pytest.fixture(scope="module")
def run():
    return ps.simulate("ej309", 3000, seed=1)


@pytest.fixture(scope="module")
def model(run):
    return ps.train([run[:1000], run[1000:]], self_label=True, calibration={100: 477}, epochs=6)


def test_model_separates_true_classes_of_new_events(model):
    pulses = ps.simulate("ej309", 8000, seed=2)
    is_accepted = model.reference(pulses.records)["label"] == model.classes.index("neutron")
    assert is_accepted[pulses.labels == "gamma"].mean() < 0.003
    assert is_accepted[pulses.labels == "neutron"].mean() > 0.85
    assert model.training.bands.neutron_fraction == pytest.approx(0.5, abs=0.03)


def test_provenance_describes_gammas(model, tmp_path):
    model.save(tmp_path / "model.json")
    provenance = ps.load(tmp_path / "model.json").training
    assert (provenance.self_labelled, provenance.gamma, provenance.gamma_leakage) == (True, "gamma", 0.001)
    assert provenance.gamma_response.band
    assert model.front_end


def test_report_gives_resolved_range_and_no_accuracy(model):
    report = format_training_report(model)
    for text in ("The bands are resolved from", "keVee, which covers", "leakage is an estimate", "ignored the labels"):
        assert text in report
    for text in ("correct", "kappa", "sensitivity", "predicted"):
        assert text not in report


def test_held_out_events_do_not_depend_on_labels(model, run):
    for data in (run, {"neutron": replace(run, labels=None)}):
        report = ps.evaluate(model, data, held_out=True)
        assert (report.events, report.trained_on.count) == (600, 0)


@pytest.mark.parametrize("class_name", ["gamma", "neutron"])
def test_run_with_one_band_is_rejected(run, class_name):
    with pytest.raises(ps.PulsesmithError, match="resolves only one band"):
        ps.train(run[run.labels == class_name], self_label=True)


def test_gamma_run_with_pick_up_spikes_is_rejected(run):
    gammas, rng = run[run.labels == "gamma"], np.random.default_rng(0)
    records = gammas.records.copy()
    spikes = rng.normal(np.median(records[:, :20]), 1, records[::10].shape)
    spikes[:, records.mean(axis=0).argmin()] -= rng.uniform(50, 800, len(spikes))
    records[::10] = np.rint(spikes)
    with pytest.raises(ps.PulsesmithError, match="without a scintillation tail"):
        ps.train(replace(gammas, records=records), self_label=True)


def test_cut_is_raised_only_where_gamma_outliers_pass():
    charges, scores = np.repeat([1024.0, 4096.0], 400), np.full(800, -1.0)
    scores[:20], scores[-2:] = 5, 5
    knots = compute_log_charge(np.array([1024, 2048, 4096]))
    assert _raise_cuts_above_outliers(knots, np.zeros(3), scores, charges, 0.001).tolist() == [5, 0, 0]


def test_refit_keeps_bimodal_capture_peak_in_neutron_band():
    rng, is_neutron = np.random.default_rng(0), np.arange(4000) >= 1000
    charges = np.where(is_neutron, rng.normal(200_000, 5000, 4000), np.exp(rng.uniform(9, 12, 4000)))
    indices = np.where(is_neutron, 4.0, 0.0) + rng.normal(0, 0.2, 4000)
    previous_bands = fit_assigned_bands(indices, charges, is_neutron)
    scores = indices + is_neutron * rng.choice([-0.6, 0.6], 4000)
    assert np.mean(fit_bands(scores, charges).neutron_probabilities[is_neutron] > 0.5) < 0.8
    bands = _refit_bands(previous_bands, scores, charges)
    assert np.mean((bands.neutron_probabilities > 0.5) == is_neutron) > 0.99


def test_unlabelled_file_error_suggests_option(run, cli):
    replace(run[:50], labels=None).save("run.npz")
    assert "add --self-label" in cli("train run.npz -o model.json").err


@pytest.mark.parametrize(
    "options",
    [
        {"mixed": "neutron"},
        {"tof_window": {"gamma": (0, 1)}},
        {"energy_window": {"gamma": (0, 1)}},
        {"even_odds": True},
        {"recipe": "paper"},
        {"normalise": False},
        {"folds": 2},
        {"also": "modulus"},
        {"fft_size": 64},
        {"model": "mlp"},
    ],
    ids=str,
)
def test_conflicting_option_is_rejected(options):
    with pytest.raises(ps.PulsesmithError, match="--self-label"):
        ps.train([], self_label=True, **options)


@pytest.mark.usefixtures("data")
def test_measured_ambe_run_trains_and_na22_run_is_rejected():
    runs = read_ej309()
    model = ps.train(runs["AmBe"], self_label=True)
    assert np.mean(model.reference(runs["AmBe"].records)["label"] == 1) > 0.5
    assert ps.evaluate(model, {"gamma": runs["Na22"][::2]}).separations[0].leakage.value <= 0.003
    with pytest.raises(ps.PulsesmithError, match="resolves only one band"):
        ps.train(runs["Na22"], self_label=True)
