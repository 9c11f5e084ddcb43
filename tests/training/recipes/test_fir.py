"""Training of the FIR model."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import REASONS
from tests.support.workloads import make_exponential_pulses, make_two_classes


@pytest.fixture(scope="module")
def tank_recording():
    return ps.simulate("water-cherenkov", 6000)


def test_paper_recipe_has_z_scored_templates_and_no_extra_rules(tank_recording):
    model = ps.train(tank_recording, model="fir", recipe="paper")
    fir, templates = model.decision, np.array(model.decision.templates) / 2**14
    assert templates.shape == (2, 64)
    assert templates.mean(axis=1) == pytest.approx(0, abs=1e-4)
    assert templates.std(axis=1) == pytest.approx(1, abs=1e-4)
    assert [model.classes[label] for label in (*fir.labels, fir.discharge)] == ["electron", "muon", "discharge"]
    assert (fir.height_weight, fir.discharge_slope, fir.dead_time, fir.base_reference) == (0, 0, 0, 0)
    assert fir.restorer is None
    assert (fir.release, fir.saturation) == (fir.threshold, 8191)


def test_default_recipe_error_rate_is_below_a_third_of_paper_recipe(tank_recording):
    test_set = ps.simulate("water-cherenkov", 6000, seed=1)
    errors = {}
    for recipe in ("default", "paper"):
        model = ps.train(tank_recording, model="fir", recipe=recipe)
        errors[recipe] = np.mean(np.array(model.label_names)[model.reference(test_set)["label"]] != test_set.labels)
    assert errors["default"] < min(0.04, errors["paper"] / 3)


def test_dead_time_removes_afterpulses(tank_recording):
    discharges = tank_recording.records[tank_recording.labels == "discharge"][:300]
    stream = np.pad(discharges, [(0, 0), (0, 64)]).ravel()
    stream = np.pad(stream, (64, 0))
    counts = [len(ps.train(tank_recording, model="fir", dead_time=dead_time).stream(stream)) for dead_time in (0, None)]
    assert counts[0] > 400
    assert 300 <= counts[1] < 340


@pytest.mark.parametrize("names", [("0", "1", "2"), ("c", "b", "a"), ("b", "c", "a")])
def test_class_roles_are_independent_of_names(tank_recording, names):
    labels = np.select([tank_recording.labels == "electron", tank_recording.labels == "muon"], names[:2], names[2])
    model = ps.train(ps.Recording(tank_recording.records, 125e6, labels=labels), model="fir")
    assert tuple(model.classes[label] for label in (*model.decision.labels, model.decision.discharge)) == names
    assert model.decision.saturation <= 8191
    assert model.training.held_out.errors < 60


def test_fir_separates_two_negative_pulse_shapes():
    model = ps.train(make_two_classes(2000), model="fir", sample_rate="250MHz", adc_bits=12, taps=32)
    for label, records in enumerate(make_two_classes(400, seed=9).values()):
        results = model.reference(records)
        assert (results["label"] == label).mean() > 0.9
        assert ((results["score"] > 0) == (results["label"] == 1))[results["score"] != 0].all()
    clipped_result = model.reference(make_exponential_pulses(np.array([4500]), 10))[0]
    assert (model.label_names[clipped_result["label"]], REASONS[clipped_result["reason"]]) == ("rejected", "clipped")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taps": 1}, "taps must be from 2 to 256"),
        ({"threshold": 60_000}, "no unsaturated pulse above"),
        ({"decimation": 2}, "--decimation does not apply to fir"),
        ({"window": (10, 99)}, "past the record"),
    ],
)
def test_train_rejects_invalid_option(tank_recording, options, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.train(tank_recording, model="fir", **options)


def test_train_rejects_four_classes(tank_recording):
    with pytest.raises(ps.PulsesmithError, match="4 classes"):
        ps.train(dict.fromkeys("abcd", tank_recording.records[:50]), model="fir", sample_rate=1e8)
