"""How `compare` trains and tunes each method."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.comparison import methods
from pulsesmith.comparison.options import ComparisonOptions
from pulsesmith.comparison.results import METHOD_TITLES
from pulsesmith.comparison.runner import ComparisonRunner
from pulsesmith.data.dataset import build_dataset
from pulsesmith.training.options import TrainingOptions

SHAPE_METHODS = ["fci", "charge-comparison", "zero-crossing", "pcnn", "ladder-gradient", "fga", "feps"]


def build_runner_and_fold(runs, fold_count=None):
    options = ComparisonOptions(seed=0, dark_count_height=1, fold_count=fold_count, epoch_count=1)
    comparison_runner = ComparisonRunner(build_dataset(runs, "250MHz", 12), options)
    return comparison_runner.nominal_runner, comparison_runner.folds[0]


def ignore_progress(_fraction):
    pass


@pytest.mark.parametrize("class_names", [("gamma", "neutron"), ("neutron", "gamma")])
def test_sign_of_conventional_methods_is_tuned(runs, class_names):
    named_runs = dict(zip(class_names, runs.values(), strict=True))
    comparison = ps.compare(named_runs, sample_rate=250e6, methods=SHAPE_METHODS)
    assert comparison.signal == "neutron"
    assert min(comparison[method].tallies["all"].accuracy for method in SHAPE_METHODS) > 0.75


@pytest.mark.parametrize("method", [name for name in METHOD_TITLES if name != "default"])
def test_scores_do_not_depend_on_test_labels(method, runs):
    runner, fold = build_runner_and_fold(runs, fold_count=2)
    inverted_labels = runner.labels.copy()
    inverted_labels[fold.test_indices] ^= 1
    expected_scores = runner.score_fold(method, fold, ignore_progress).scores
    actual_scores = replace(runner, labels=inverted_labels).score_fold(method, fold, ignore_progress).scores
    assert np.ptp(expected_scores) > 0
    np.testing.assert_array_equal(actual_scores, expected_scores)


def test_default_model_is_trained_on_training_events_with_default_options(runs, reference_model, monkeypatch):
    contexts = []
    monkeypatch.setattr(
        methods, "fit_model", lambda context: contexts.append(context) or SimpleNamespace(model=reference_model)
    )
    runner, fold = build_runner_and_fold(runs)
    runner.score_fold("default", fold, ignore_progress)
    [context] = contexts
    np.testing.assert_array_equal(context.training_indices, fold.training_indices)
    assert not set(fold.test_indices) & set(context.training_indices)
    assert context.settings == TrainingOptions()


def test_paper_model_equals_result_of_train(runs):
    runner, fold = build_runner_and_fold(runs)
    model = ps.train(runs, model="fdpm-nonlinear", recipe="paper", epochs=1, sample_rate="250MHz", adc_bits=12)
    expected_scores = model.reference(runner.traces.records[fold.test_indices])["score"] / model.decision.unit
    np.testing.assert_array_equal(runner.score_fold("fdpm-nonlinear", fold, ignore_progress).scores, expected_scores)


def test_signal_scores_higher_when_it_is_first_class(runs):
    named_runs = {"neutron": runs["slow"], "gamma": runs["fast"]}
    comparison = ps.compare(named_runs, sample_rate="250MHz", methods="fdpm-nonlinear", epochs=3)
    assert comparison["fdpm-nonlinear"].tallies["all"].accuracy > 0.9


def test_failed_method_does_not_affect_other_rows(runs, monkeypatch, tmp_path):
    def raise_divergence(*_, **__):
        raise ps.PulsesmithError("training diverged")

    monkeypatch.setattr(methods, "fit_model", raise_divergence)
    report_path = tmp_path / "report.html"
    comparison = ps.compare(runs, report_path, sample_rate=250e6, methods="fdpm-linear,fci", sweeps={"rate": [2]})
    assert comparison["fdpm-linear"].failure == "training diverged"
    assert comparison["fci"].tallies
    assert "Failed: training diverged" in report_path.read_text("utf-8")
    with pytest.raises(ps.PulsesmithError, match="diverged"):
        ps.compare(runs, sample_rate=250e6, methods="fdpm-linear")


def test_minimum_event_count_is_required_and_sufficient(runs):
    small_runs = {name: records[:10, :16:2] for name, records in runs.items()}
    with pytest.raises(ps.PulsesmithError, match="'slow' has too few events: 9"):
        ps.compare(small_runs | {"slow": small_runs["slow"][:9]}, sample_rate=250e6)
    small_runs = {name: records[:10, :64:8] for name, records in runs.items()}
    method_names = [*SHAPE_METHODS, "cnn", "lstm", "fdpm-linear"]
    comparison = ps.compare(small_runs, sample_rate=250e6, methods=method_names, epochs=1, folds=2)
    assert [row.tallies["all"].events for row in comparison.tables[0].rows] == [20] * 10
