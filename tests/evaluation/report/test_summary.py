"""The summary and the warnings of `evaluate`."""

import re

import numpy as np

import pulsesmith as ps
from pulsesmith.evaluation.fingerprints import compute_fingerprints
from pulsesmith.model.stages.energy import Calibration
from tests.support.evaluation import ParsedPage, make_gamma_neutron_runs, replace_provenance
from tests.support.workloads import make_exponential_pulses


def test_baseline_difference_between_runs_gives_warning(model, runs):
    report = ps.evaluate(model, runs | {"neutron": runs["neutron"] + 3})
    assert report.separations[0].pre_trigger_alone.value > 0.99
    assert "samples before the pulse" in str(report)


def test_training_events_give_warning(model, runs):
    model = replace_provenance(model, fingerprints=compute_fingerprints(runs["gamma"], np.arange(300)))
    assert "About 50% of these events are training events" in str(ps.evaluate(model, runs))
    assert "All of these events are training events" in str(ps.evaluate(model, {"gamma": runs["gamma"]}))
    assert not ps.evaluate(model, make_gamma_neutron_runs(200, seed=7)).warnings


def test_summary_uses_provenance_and_calibration(model, runs):
    model = replace_provenance(model, real_down_to={"neutron": 800}, gamma_leakage=1e-6, mixed="neutron")
    calibration = Calibration(kevee_per_charge=0.5, offset_kevee=10)
    report = ps.evaluate(model.model_copy(update={"calibration": calibration}), runs)
    assert re.search(r"neutron from 410 (to [\d,]+ )?keVee", str(report))
    assert "leakage target is 0.00010%" in str(report)
    assert report.mixed == "neutron"
    assert not any("charge (ADC" in figure for figure in ParsedPage(report.to_html()).figures)
    assert ps.evaluate(model, runs, mixed="").mixed is None


def test_zero_leakage_is_reported_as_upper_limit(model):
    gammas = make_exponential_pulses(np.full(1000, 2000.0), 9.5)
    report = ps.evaluate(model, {"gamma": gammas})
    assert "Leakage of gamma into neutron: below 0.30% at 95% confidence (0 of 1,000)." in report.verdict[0]
