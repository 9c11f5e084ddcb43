"""The results of `train` and `evaluate` for a mixed run."""

import re

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.cli.output import training
from pulsesmith.evaluation.report import measurement

TRAINING_OPTIONS = {"sample_rate": "250MHz", "adc_bits": 12, "model": "gates", "epochs": 8}
NEUTRON_FRACTION = 0.4


def simulate_runs(seed):
    """Return a gamma run, and a mixed run whose first `NEUTRON_FRACTION` are the neutrons."""
    recording = ps.simulate("ej309", 7400, seed=seed)
    gammas, neutrons = (recording.records[recording.labels == name] for name in ("gamma", "neutron"))
    return {"gamma": gammas[:2000], "neutron": np.concatenate([neutrons[:1000], gammas[2000:3500]])}


def add_ringing_class(runs):
    rng, times = np.random.default_rng(0), (np.arange(150) - 97).clip(0)
    ringing_pulses = rng.uniform(30, 300, (600, 1)) * np.exp(-times / 10) * np.sin(1.2 * times)
    return {"noise": np.rint(3840 + rng.normal(0, 0.85, (600, 150)) - ringing_pulses).astype("u2")} | runs


def add_precursor(runs):
    """Return `runs` with a small pulse before each pulse of the mixed run, outside the gates of tail over total."""
    records = runs["neutron"].copy()
    records[:, 80:84] -= ((records[:, :64].mean(axis=1) - records.min(axis=1)) / 20).astype(records.dtype)[:, None]
    return runs | {"neutron": records}


def measure_efficiency(model, runs):
    labels = model.reference(runs["neutron"][:1000])["label"]
    return np.mean(labels[labels < len(model.classes)] == model.classes.index("neutron"))


@pytest.fixture(scope="module")
def training_runs():
    return simulate_runs(1)


@pytest.fixture(scope="module")
def model(training_runs):
    return ps.train(training_runs, **TRAINING_OPTIONS)


@pytest.fixture(scope="module")
def runs():
    return simulate_runs(2)


def test_training_reports_leakage_and_efficiency_instead_of_errors(model, runs):
    results, text = model.training.mixed_run, training.format_training_report(model)
    correct_count, leaked_count = model.training.held_out.confusion[0][:2]
    gamma_count = correct_count + leaked_count
    assert (results.leaked_count, results.gamma_count) == (leaked_count, gamma_count)
    assert results.neutron_fraction == pytest.approx(NEUTRON_FRACTION, abs=0.06)
    assert results.efficiency == pytest.approx(measure_efficiency(model, runs), abs=0.06)
    assert f"({leaked_count} of {gamma_count}; 95% interval" in text
    assert f"efficiency: {results.efficiency:.1%}" in text
    assert not re.search("errors|sensitivity|The model finds", text)
    assert "out-of-window" in text
    assert f"up to a charge of {model.training.real_up_to['gamma']:,}" in text


@pytest.mark.parametrize("has_third_class", [False, True])
def test_report_estimates_efficiency_and_passes_gamma_control(model, training_runs, runs, has_third_class):
    if has_third_class:
        model, runs = ps.train(add_ringing_class(training_runs), **TRAINING_OPTIONS), add_ringing_class(runs)
    report = ps.evaluate(model, runs)
    separation = report.separations[-1]
    assert (report.background, report.mixed, separation.signal) == ("gamma", "neutron", "neutron")
    assert separation.mixed_run.neutron_fraction == pytest.approx(NEUTRON_FRACTION, abs=0.03)
    assert separation.mixed_run.efficiency == pytest.approx(measure_efficiency(model, runs), abs=0.04)
    assert separation.mixed_run.gamma_control.is_consistent
    assert separation.auc.value > 0.6
    assert report.classes[-1].real_up_to == model.training.real_up_to["neutron"]
    assert "Gamma control passed" in str(report)
    assert "Estimated neutron efficiency" in str(report)
    assert f"to {report.classes[-1].real_up_to:,.0f} ADC codes" in str(report)


def test_model_that_learns_run_conditions_fails_gamma_control(training_runs, runs, monkeypatch):
    options = TRAINING_OPTIONS | {"model": "mlp", "normalise": True, "window": (70, 134)}
    model, runs = ps.train(add_precursor(training_runs), **options), add_precursor(runs)
    report = ps.evaluate(model, runs, mixed="neutron")
    separation = report.separations[0]
    assert separation.has_failed_gamma_control
    assert separation.charge_comparison.better is None
    assert "trigger thresholds" in report.warnings[0]
    assert "No advantage over" in str(report)
    assert "The model has less leakage" not in report.to_html()
    assert "Estimated neutron efficiency" not in str(report)

    monkeypatch.setattr(measurement, "measure_mixed_run", lambda events, label: None)
    uncontrolled_report = ps.evaluate(model, runs, mixed="neutron")
    assert uncontrolled_report.separations[0].charge_comparison.better == "model"
    assert "The model has less leakage" in str(uncontrolled_report)


def test_summary_of_gamma_run_does_not_mention_mixed_run(model, runs):
    report = ps.evaluate(model, {"gamma": runs["gamma"][:300]})
    assert report.mixed == "neutron"
    assert "mixed" not in str(report)


def test_report_has_trigger_shifts_and_out_of_window_counts(model, runs):
    gammas = runs["gamma"][:400].copy()
    gammas[:40] = np.roll(gammas[:40], 25, axis=1)
    report = ps.evaluate(model, {"gamma": gammas})
    assert report.classes[0].rejected["out-of-window"] >= 35
    assert "out-of-window" in report.to_html()
    drifts_by_shift = {drift.amount: drift for drift in report.separations[0].drift if drift.kind == "trigger shift"}
    assert drifts_by_shift[0].rejected.count == 0
    assert drifts_by_shift[-3].rejected.value < 0.02
    assert drifts_by_shift[12].rejected.value > 0.95
    assert "12 samples later" in str(report)
