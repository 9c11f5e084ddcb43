"""`evaluate --held-out`."""

import json

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.evaluation import replace_provenance

TRAINING_OPTIONS = {"sample_rate": "250MHz", "adc_bits": 12, "model": "gates", "epochs": 4, "seed": 3}


def simulate_runs(seed):
    recording = ps.simulate("ej309", 1000, seed=seed)
    return {name: recording.records[recording.labels == name] for name in ("gamma", "neutron")}


@pytest.fixture(scope="module")
def runs():
    return simulate_runs(1)


@pytest.fixture(scope="module")
def model(runs):
    return ps.train(runs, **TRAINING_OPTIONS)


def test_held_out_selection_matches_training_in_any_order(cli, model, runs):
    model.save("model.json")
    gammas = np.random.default_rng(0).permutation(runs["gamma"])
    for name, records in {"a": gammas[:170], "b": gammas[170:], "n": runs["neutron"][::-1]}.items():
        np.save(f"{name}.npy", records)
    command = "evaluate model.json neutron=n.npy gamma=b.npy gamma=a.npy --json"
    report = json.loads(cli(f"{command} --held-out").out)
    for row, expected_counts in zip(report["classes"], model.training.held_out.confusion, strict=True):
        assert tuple(row["called"].values())[: len(expected_counts)] == expected_counts
    assert report["events"] == 200
    assert report["held_out"]
    assert not report["warnings"]
    assert "add --held-out" in json.loads(cli(command).out)["warnings"][0]
    pulse = report["worst_pulses"][0]
    assert model.reference(np.load(pulse["source"])[pulse["event"]])["score"] / model.decision.unit == pulse["score"]


def test_duplicate_events_are_in_one_partition(runs):
    duplicated_runs = {name: np.tile(records[:100], (5, 1)) for name, records in runs.items()}
    report = ps.evaluate(ps.train(duplicated_runs, **TRAINING_OPTIONS), duplicated_runs, held_out=True)
    assert report.events == 200
    assert (report.trained_on.count, report.trained_on.total) == (0, 40)


def test_model_without_stored_split_is_rejected(model, runs):
    with pytest.raises(ps.PulsesmithError, match=r"held_out_thresholds.* 0\.2\.0 or earlier: train it again"):
        ps.evaluate(replace_provenance(model, held_out_thresholds={}), runs, held_out=True)


def test_events_from_another_run_are_rejected(model):
    with pytest.raises(ps.PulsesmithError, match="the gamma array: the model was not trained on these events"):
        ps.evaluate(model, simulate_runs(2), held_out=True)
