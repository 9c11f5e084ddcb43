"""`train --like`: new parameters for an existing structure."""

from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.model.loadable.structure import find_structure_difference

EXHAUSTIVE = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def pulses():
    return ps.simulate("ej309", 2400, seed=11)


@pytest.fixture(scope="module")
def placeholder():
    """A model whose classes are in the opposite order to that of sorted labels."""
    run = ps.simulate("ej309", 600, seed=12)
    return ps.train({name: run[run.labels == name] for name in ("neutron", "gamma")}, epochs=2)


def assert_is_uploadable(model, like):
    assert find_structure_difference(model, like) is None
    assert model.hash != like.hash
    assert encode_block(model)[:20] == encode_block(like)[:20]


def count_nonzero_weights(model):
    return sum(np.count_nonzero(layer.matrix) for layer in model.layers)


def count_errors(model, run):
    return np.count_nonzero(np.array(model.label_names)[model.reference(run.records)["label"]] != run.labels)


@pytest.mark.slow
def test_self_labelled_capture_gives_an_uploadable_model(cli, placeholder, pulses, ej309_pulses):
    """The file states neither its sample rate nor its ADC."""
    np.save("capture.npy", pulses.records)
    placeholder.save("placeholder.json")
    assert cli("train capture.npy --self-label --like placeholder.json -o model.json")[0] == 0
    model = ps.load("model.json")
    assert_is_uploadable(model, placeholder)
    is_neutron = model.reference(ej309_pulses.records)["label"] == model.classes.index("neutron")
    assert is_neutron[ej309_pulses.labels == "gamma"].mean() < 0.004
    assert is_neutron[ej309_pulses.labels == "neutron"].mean() > 0.8
    assert model.training.changed_decisions < 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("detector", "options"),
    [
        ("ej309", {"model": "gates", "epochs": 4}),
        ("water-cherenkov", {"model": "fir"}),
        ("water-cherenkov", {"model": "mlp", "epochs": 2, "hidden": (12, 6)}),
        pytest.param("ej309", {}, marks=EXHAUSTIVE),
        pytest.param("clyc", {}, marks=EXHAUSTIVE),
        pytest.param("ej309", {"model": "charge-comparison"}, marks=EXHAUSTIVE),
        pytest.param("ej309", {"model": "fci", "fft_size": 64}, marks=EXHAUSTIVE),
        pytest.param("ej309", {"model": "fdpm-linear", "fft_size": 64}, marks=EXHAUSTIVE),
        pytest.param("ej309", {"model": "fdpm-nonlinear", "fft_size": 32}, marks=EXHAUSTIVE),
        pytest.param("water-cherenkov", {"model": "gates"}, marks=EXHAUSTIVE),
    ],
)
def test_result_is_as_accurate_as_a_new_structure(detector, options):
    first_run, run, test_run = (ps.simulate(detector, 1500, seed=seed) for seed in (21, 22, 23))
    like = ps.train(first_run, **options)
    model = ps.train(run, like=like, epochs=options.get("epochs"))
    assert_is_uploadable(model, like)
    if options.get("model") == "mlp":
        assert count_nonzero_weights(model) <= count_nonzero_weights(like)
    assert count_errors(model, test_run) <= 1.25 * count_errors(ps.train(run, **options), test_run) + 10


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": "fir"}, "--model is fir, but --like has the kind gates"),
        ({"polarity": "positive"}, "--polarity is positive, but --like requires negative"),
        ({"window": (60, 140)}, r"--window is \[60, 140\], but --like requires"),
        ({"hidden": 4}, r"--hidden is \[4\], but --like has no such setting"),
        ({"front_end": False}, "--front-end is False, but --like requires True"),
        ({"recipe": "paper"}, "--recipe is paper, but --like requires default"),
    ],
)
def test_contradicting_option_is_named(placeholder, pulses, options, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.train(pulses, like=placeholder, **options)


@pytest.mark.parametrize(
    ("change_fields", "expected_message"),
    [
        (lambda run: {"sample_rate_hz": 5e8}, "sample rate is 500 MS/s, but --like has 250 MS/s"),
        (lambda run: {"adc_bits": 14}, "ADC has 14 bits, but that of --like has 12"),
        (lambda run: {"records": run.records[:, :140]}, "record length is 140 samples, but --like has 150"),
        (lambda run: {"labels": run.labels == "gamma"}, "classes are False, True, but --like has neutron, gamma"),
        (lambda run: {"records": 4095 - run.records, "polarity": None}, "pulses are positive, but --like has negative"),
        (lambda run: {"records": np.roll(run.records, -60, axis=1)}, "of their height in the baseline|peak at sample"),
    ],
)
def test_contradicting_data_is_named(placeholder, pulses, change_fields, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.train(replace(pulses, **change_fields(pulses)), like=placeholder)


def test_structure_that_loses_the_pulse_shape_is_refused(placeholder, pulses):
    shifts = (0,) * len(placeholder.features.shifts)
    like = placeholder.model_copy(update={"features": placeholder.features.model_copy(update={"shifts": shifts})})
    with pytest.raises(ps.PulsesmithError, match="the structure of --like does not suit these pulses"):
        ps.train(pulses, like=like, epochs=4)


def test_trigger_that_would_misplace_the_pulses_is_refused(placeholder, pulses):
    like = placeholder.model_copy(update={"front_end": placeholder.front_end.model_copy(update={"pre_trigger": 120})})
    with pytest.raises(ps.PulsesmithError, match="the trigger of --like places that crossing at sample 120"):
        ps.train(pulses[:600], like=like, epochs=2)


def test_fir_without_taps_on_the_tail_is_refused():
    run = ps.simulate("water-cherenkov", 1500, seed=21)
    model = ps.train(run, model="fir")
    like = model.model_copy(update={"decision": model.decision.model_copy(update={"peak_tap_index": 62})})
    with pytest.raises(ps.PulsesmithError, match="does not suit these pulses: it misclassifies"):
        ps.train(run, like=like)
