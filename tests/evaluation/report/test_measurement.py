"""The numerical results of `evaluate`."""

import json

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.evaluation.report import probes
from pulsesmith.evaluation.report.report_data import Proportion
from tests.support.evaluation import FAST_TRAINING_OPTIONS, NO_SHAPE_TEXT, ParsedPage, make_gamma_neutron_runs
from tests.support.models import make_fir_model, make_mlp_model, make_spectrum_model
from tests.support.workloads import make_exponential_pulses


def test_counts_equal_reference_results(model, runs, report):
    separation = report.separations[0]
    for proportion, class_name in ((separation.leakage, "gamma"), (separation.efficiency, "neutron")):
        labels = model.reference(runs[class_name])["label"]
        assert (proportion.count, proportion.total) == ((labels == 1).sum(), (labels < 2).sum())
    charges = model.reference(runs["neutron"])[labels < 2]["charge"]
    expected_counts = [((row.low <= charges) & (charges < row.high)).sum() for row in separation.slices]
    assert [row.efficiency.total for row in separation.slices] == expected_counts
    assert sum(expected_counts) == separation.efficiency.total


def test_classes_that_differ_in_shape_are_separated_only_by_shape(report):
    separation = report.separations[0]
    assert separation.shape.information
    assert separation.auc.value > 0.95
    assert separation.charge_comparison.auc.value > 0.95
    assert separation.energy_alone.value < 0.7
    assert abs(separation.pre_trigger_alone.value - 0.5) < 0.1


def test_proportion_of_zero_events_has_no_value():
    assert Proportion(count=0, total=0).value is None


def test_gamma_can_be_second_class(runs):
    reversed_runs = dict(reversed(make_gamma_neutron_runs(1000, seed=0).items()))
    separation = ps.evaluate(ps.train(reversed_runs, **FAST_TRAINING_OPTIONS), runs).separations[0]
    assert separation.signal == "neutron"
    assert separation.auc.value > 0.95
    assert separation.efficiency.value > 0.8
    assert separation.leakage.value < 0.2


def test_event_limit_applies_only_to_shortcut_probes(model, runs, report, monkeypatch):
    event_counts, run_linear_probe = [], probes.run_linear_probe

    def record_probe_call(features, is_signal):
        event_counts.append(len(features))
        return run_linear_probe(features, is_signal)

    monkeypatch.setattr(probes, "_MAX_CLASS_EVENTS", 100)
    monkeypatch.setattr(probes, "run_linear_probe", record_probe_call)
    separation = ps.evaluate(model, runs | {"neutron": runs["neutron"] + 3}).separations[0]
    assert event_counts == [200, 200]
    assert separation.pre_trigger_alone.value > 0.99
    assert separation.auc == report.separations[0].auc


def test_charge_comparison_outperforms_model_that_reads_noise(runs):
    base_model = make_spectrum_model()
    weights = np.zeros_like(base_model.layers[0].weights)
    weights[0, 100:102] = 1000, -1000
    layer = base_model.layers[0].model_copy(update={"weights": tuple(map(tuple, weights.tolist())), "biases": (0,)})
    noise_model = base_model.model_copy(update={"layers": (layer,), "classes": tuple(runs)})
    baseline_result = ps.evaluate(noise_model, runs).separations[0].charge_comparison
    assert baseline_result.better == "charge comparison"
    assert baseline_result.leakage.charge_comparison.value < 0.02


def test_pulse_length_drift_changes_results_and_offset_does_not(model):
    records = np.concatenate([make_exponential_pulses(np.full(5, 300.0), decay) for decay in np.linspace(9, 15, 40)])
    separation = ps.evaluate(model, {"gamma": records[::2], "neutron": records[1::2]}).separations[0]
    drifts = {(drift.kind, drift.amount): drift for drift in separation.drift}
    for key in [("gain", 1), ("noise", 1), ("pulse length", 1), *(key for key in drifts if key[0] == "offset")]:
        assert (drifts[key].efficiency, drifts[key].leakage) == (separation.efficiency, separation.leakage)
    # 10% of a decay time of about 12 samples is a fifth of the range from 9 to 15.
    assert drifts["pulse length", 1.1].leakage.value - separation.leakage.value == pytest.approx(0.2, abs=0.08)
    assert drifts["pulse length", 0.9].efficiency.value - separation.efficiency.value == pytest.approx(-0.2, abs=0.08)


def test_mislabelled_event_is_first_worst_pulse(model, runs):
    gammas = runs["gamma"].copy()
    gammas[17] = make_exponential_pulses(np.array([2000.0]), 15)
    pulse = ps.evaluate(model, {"neutron": runs["neutron"], "gamma": gammas}).worst_pulses[0]
    assert (pulse.source, pulse.event, pulse.true, pulse.called) == ("the gamma array", 17, "gamma", "neutron")


@pytest.mark.parametrize("event_counts", [(1, 1), (1, 0), (0, 3), (12, 12), (40, 2)])
def test_small_sets_are_evaluated_without_excluding_shape(model, runs, event_counts):
    small_runs = {name: runs[name][:count] for name, count in zip(runs, event_counts, strict=True) if count}
    report = ps.evaluate(model, small_runs)
    assert report.verdict
    assert NO_SHAPE_TEXT not in report.to_html()
    assert json.loads(report.to_json())["events"] == sum(event_counts)


@pytest.mark.parametrize("options", [{"model": "fir"}, {"model": "mlp", "epochs": 3}], ids=["fir", "mlp"])
def test_three_class_confusion_matrix_equals_reference_results(options):
    model = ps.train(ps.simulate("water-cherenkov", 900), **options)
    recording = ps.simulate("water-cherenkov", 600, seed=1)
    report = ps.evaluate(model, recording)
    predictions = np.array(model.label_names)[model.reference(recording)["label"]]
    for row in report.classes:
        class_predictions = predictions[recording.labels == row.name]
        assert row.called == {name: (class_predictions == name).sum() for name in model.label_names}
        assert row.ppv == pytest.approx((recording.labels[predictions == row.name] == row.name).mean())
    assert report.background == "electron"
    assert [separation.signal for separation in report.separations] == ["discharge", "muon"]
    assert report.separations[1].auc.value > 0.9
    assert "The pulses are simulated" in ParsedPage(report.to_html()).text


@pytest.mark.slow
@pytest.mark.parametrize("make_model", [make_spectrum_model, make_mlp_model, make_fir_model])
@pytest.mark.parametrize("is_constant", [False, True])
def test_records_without_pulses_are_evaluated(make_model, is_constant):
    model = make_model()
    records = ps.random_records(model, 120)
    records = np.full_like(records, 100) if is_constant else records
    report = ps.evaluate(model, {name: records[index::3] for index, name in enumerate(model.classes[:3])})
    assert sum(row.events for row in report.classes) == report.events
    assert "<h2>Summary</h2>" in report.to_html()
