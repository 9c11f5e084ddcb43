"""The MLP's default recipe, and models without amplitude normalisation."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.workloads import make_exponential_pulses, make_two_classes


def measure_accuracy(model, pulses):
    return np.mean(np.array(model.label_names)[model.reference(pulses)["label"]] == pulses.labels)


@pytest.mark.slow
def test_quantized_error_rate_is_within_0_3_percent_of_float():
    held_out = ps.train(ps.simulate("water-cherenkov", 60_000), model="mlp").training.held_out
    assert 0.001 < held_out.unquantized_errors / held_out.events < 0.01
    assert held_out.errors - held_out.unquantized_errors <= 0.003 * held_out.events


def test_options_set_layer_sizes_weight_bits_and_sparsity(cli):
    ps.simulate("water-cherenkov", 6000).save("tank.npz")
    command = "train tank.npz --model mlp --hidden 16,8 --weight-bits 6 --sparsity 0.6 --epochs 6 -o m.json"
    status, out, _ = cli(command)
    assert status == 0
    assert all(word in out for word in ("sensitivity", "specificity", "PPV", "NPV", "kappa"))
    model = ps.load("m.json")
    weights = np.concatenate([layer.matrix.ravel() for layer in model.layers])
    assert np.abs(weights).max() == 31
    assert 300 < np.count_nonzero(weights) <= 0.4 * (64 * 16 + 16 * 8 + 8 * 3)
    assert len(model.layers) == 3
    assert measure_accuracy(model, ps.simulate("water-cherenkov", 6000, seed=1)) > 0.985


def test_seed_is_reproducible_and_score_is_in_log_odds():
    first_model, second_model = (
        ps.train(make_two_classes(2000), model="mlp", sample_rate=1e8, epochs=4, normalise=True) for _ in "12"
    )
    assert first_model.to_json() == second_model.to_json()
    scores = [
        first_model.reference(records)["score"] / first_model.decision.unit
        for records in make_two_classes(400, seed=9).values()
    ]
    assert np.median(scores[0]) < -2
    assert np.median(scores[1]) > 2
    assert first_model.training.held_out.median_score_error < np.median(np.abs(scores))


@pytest.mark.parametrize("kind", ["mlp", "fdpm-linear", "fdpm-nonlinear"])
def test_height_separates_classes_only_without_normalisation(kind, tmp_path):
    heights = np.random.default_rng(0).uniform(1, 1.3, 600)
    records = np.concatenate([make_exponential_pulses(heights * base, 10, 0.3, base) for base in (1000, 1500, 2200)])
    pulses = ps.Recording(records, 1e8, 12, np.repeat(["a", "b", "c"], 600))
    unnormalised_model, normalised_model = (
        ps.train(pulses, model=kind, normalise=is_normalised, epochs=4) for is_normalised in (False, True)
    )
    assert measure_accuracy(unnormalised_model, pulses) > 0.95
    doubled_records = 2 * records[:600].astype(int) - 3850
    agreements = [
        np.mean(model.reference(doubled_records)["label"] == model.reference(records[:600])["label"])
        for model in (unnormalised_model, normalised_model)
    ]
    assert agreements[0] < 0.05
    assert agreements[1] > 0.7
    assert unnormalised_model.training.changed_decisions < 20
    assert ps.verify(ps.generate(unnormalised_model, "c", tmp_path), pulses)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": ()}, "hidden layers"),
        ({"hidden": (8, 0)}, "--hidden must be from 1"),
        ({"sparsity": 70}, "sparsity must be from 0"),
        ({"weight_bits": 1}, "bits must be from 2"),
        ({"fft_size": 64}, "--fft-size does not apply to mlp"),
        ({"window": (0, 200), "decimation": 1}, "200 points, but --points is 64"),
        ({"save_network": "a.h5"}, "needs --recipe paper"),
    ],
)
def test_train_rejects_invalid_option(options, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.train(make_two_classes(100), model="mlp", sample_rate=1e8, **options)
