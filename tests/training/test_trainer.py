"""`train` from records to a model: data splits, window estimation, reproducibility and input validation."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

import pulsesmith as ps
from pulsesmith.evaluation.hash_split import compute_split_keys, split_by_keys
from pulsesmith.model.stages.fft import SIZES
from pulsesmith.training import trainer
from pulsesmith.training.preparation import spectra
from pulsesmith.training.registry import RECIPES
from tests.support.workloads import SPECTRAL, make_exponential_pulses, make_two_classes


def train_model(data, **options):
    return ps.train(data, **{"sample_rate": "250MHz", "epochs": 3, "model": "fdpm-linear", **options})


def make_long_pulses(length, onset, decay, sign=-1, event_count=60):
    """Return two classes on a baseline of 2000, whose decay times differ by a factor of 1.5."""
    rng, time = np.random.default_rng(0), np.arange(length) - onset

    def make_pulses(decay):
        shapes = rng.uniform(300, 1500, (event_count, 1)) * (time >= 0) * np.exp(-np.abs(time) / decay)
        return np.rint(2000 + sign * shapes + rng.standard_normal(shapes.shape))

    return {"fast": make_pulses(decay), "slow": make_pulses(decay * 1.5)}


def measure_accuracy(model, classes):
    return np.mean(
        [(model.reference(records)["label"] == label).mean() for label, records in enumerate(classes.values())]
    )


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", SPECTRAL)
def test_model_classifies_independent_test_set(kind, recipe):
    model = train_model(make_two_classes(2000), model=kind, recipe=recipe, epochs=10)
    assert measure_accuracy(model, make_two_classes(2000, seed=9)) > 0.95
    assert len(model.layers) == (2 if kind == "fdpm-nonlinear" else 1)
    assert (model.training.trained_on, model.training.held_out.events) == (1400 if recipe == "paper" else 1600, 400)
    median_score = np.median(np.abs(model.reference(make_two_classes(200)["fast"])["score"])) / model.decision.unit
    assert 0 < model.training.held_out.median_score_error < median_score / 50


@pytest.mark.filterwarnings("ignore:.*no positive charge")
def test_held_out_results_use_integer_model_on_unused_events(monkeypatch):
    classes = {
        "a": make_exponential_pulses(np.full(300, 30), 10, 3),
        "b": make_exponential_pulses(np.full(200, 30), 11, 3, 1),
    }
    model, labels = train_model(classes), np.repeat([0, 1], [300, 200])
    keys = compute_split_keys(np.concatenate(list(classes.values())), seed=0)
    held_out = split_by_keys(keys, labels, (8, 0, 2)).partitions[-1]
    predictions = model.reference(np.concatenate(list(classes.values()))[held_out])["label"]
    assert model.training.held_out.errors == np.count_nonzero(predictions != labels[held_out]) > 0

    # If training used these events in any way, inverting them would change the model.
    classes["a"][held_out[held_out < 300]] ^= 4095
    monkeypatch.setattr(trainer, "compute_split_keys", lambda records, seed: keys)
    assert train_model(classes).hash == model.hash


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_seed_is_reproducible_and_torch_state_is_restored(recipe):
    state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    texts = [
        train_model(make_two_classes(300), model="fdpm-nonlinear", hidden=8, seed=seed, recipe=recipe).to_json()
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]
    assert (torch.get_rng_state() == state).all()
    assert torch.get_num_threads() == thread_count


@pytest.mark.parametrize("size", SIZES)
def test_every_fft_size_trains(size):
    model = train_model(make_two_classes(400), fft_size=size, model="fdpm-nonlinear", recipe="paper", epochs=3)
    assert model.features.size == size
    assert len(model.layers[0].biases) == size // 2
    assert measure_accuracy(model, make_two_classes(400, seed=9)) > 0.9


PULSE_LAYOUTS = [
    (12, 2, 1.5),
    (150, 90, 6),
    (257, 30, 20),
    (700, 100, 90),
    (3000, 2000, 8),
    (50_000, 5000, 4000),
    *((512, onset, 10) for onset in (0, 1, 2, 5, 8, 9)),
]


# Each layout is tested with both recipes and both polarities.
@pytest.mark.parametrize(
    ("length", "onset", "decay", "sign", "recipe"),
    [(*layout, (-1) ** (i + j), recipe) for i, layout in enumerate(PULSE_LAYOUTS) for j, recipe in enumerate(RECIPES)],
)
def test_pulse_is_located_in_records_of_any_length(length, onset, decay, sign, recipe):
    classes = make_long_pulses(length, onset, decay, sign)
    model = train_model(classes, recipe=recipe, epochs=6)
    conditioning = model.conditioning
    assert conditioning.sign == sign
    assert conditioning.baseline.stop <= onset or conditioning.baseline.start > onset + 10 * decay
    assert conditioning.window.start <= onset
    assert conditioning.window.stop >= min(onset + 4 * decay, length - 1)
    assert measure_accuracy(model, classes) > 0.97


def test_default_recipe_sums_decimated_samples():
    window = train_model(make_long_pulses(2200, 140, 280), decimation=8).conditioning.window
    assert (window.decimation, window.samples_per_point, window.points) == (8, 8, 256)


def test_paper_recipe_decimates_and_randomizes_window_start(monkeypatch):
    starts, compute_spectra = set(), spectra.compute_spectra

    def record_start(conditioning, *arguments):
        starts.add(conditioning.window.start)
        return compute_spectra(conditioning, *arguments)

    monkeypatch.setattr(spectra, "compute_spectra", record_start)
    window = train_model(make_long_pulses(2200, 140, 280), recipe="paper", decimation=8).conditioning.window
    assert (window.decimation, window.samples_per_point, window.points) == (8, 1, 256)
    assert len(starts) > 90
    assert min(starts) < window.start < max(starts) < 140


def test_options_override_estimated_conditioning():
    options = {"polarity": "Positive", "baseline": (4, 12), "window": (20, 140), "decimation": 3}
    with pytest.raises(ps.PulsesmithError, match="check the polarity"):
        train_model(make_two_classes(100), **options)
    with pytest.warns(UserWarning, match="check the polarity"):
        model = train_model(make_two_classes(100), recipe="paper", **options)
    conditioning = model.conditioning
    assert (conditioning.polarity, conditioning.baseline.start, conditioning.baseline.length) == ("positive", 4, 8)
    assert (conditioning.window.start, conditioning.window.stop, conditioning.window.points) == (20, 138, 40)
    negative_conditioning = train_model(make_two_classes(100), **options | {"polarity": "negative"}).conditioning
    assert (negative_conditioning.window.start, negative_conditioning.window.stop) == (20, 140)
    assert negative_conditioning.compute_shift_range(256).high == 256 - 140


def test_named_classes_keep_their_order_and_labels_are_sorted():
    fast_pulses, slow_pulses = make_two_classes(100).values()
    assert train_model({"z": fast_pulses, "a": slow_pulses}).classes == ("z", "a")
    labelled_recording = ps.Recording(np.concatenate([fast_pulses, slow_pulses]), labels=np.repeat(["10", "9"], 50))
    model = train_model(labelled_recording)
    assert model.classes == ("9", "10")
    assert model.reference(fast_pulses)["label"].mean() > 0.9
    assert (
        train_model([("n", fast_pulses[:25]), ("g", slow_pulses), ("N", fast_pulses[25:])]).training.held_out.events
        == 20
    )


def test_wide_hidden_layer_is_quantized_precisely_without_unused_units():
    model = train_model(make_two_classes(400), model="fdpm-nonlinear", fft_size=128, epochs=20)
    assert model.layers[1].matrix.all()
    assert model.training.held_out.max_score_error < 0.2


def test_labels_are_sorted_across_files():
    fast_pulses, slow_pulses = make_two_classes(100).values()
    model = train_model(
        [
            ps.Recording(slow_pulses, labels=np.full(50, "neutron")),
            ps.Recording(fast_pulses, labels=np.full(50, "gamma")),
        ]
    )
    assert model.classes == ("gamma", "neutron")
    assert measure_accuracy(model, {"gamma": fast_pulses, "neutron": slow_pulses}) > 0.9


def test_impulse_does_not_saturate_score(reference_model):
    impulses = 3000 - 2000 * np.eye(256, dtype=int)[16:]
    assert np.abs(reference_model.reference(impulses)["score"].astype(float)).max() < 2**31 - 1
    assert reference_model.decision.unit < 2**16


def test_model_separates_three_classes():
    classes = {str(decay): make_exponential_pulses(np.linspace(200, 3000, 200), decay) for decay in (5, 10, 20)}
    assert measure_accuracy(train_model(classes, model="fdpm-nonlinear"), classes) > 0.97


@pytest.mark.parametrize("kind", SPECTRAL)
@pytest.mark.parametrize("noise_count", [300, 700])
def test_training_tolerates_noise_triggers(noise_count, kind):
    classes = make_two_classes(2000)
    for seed, records in enumerate(classes.values()):
        records[:noise_count] = make_exponential_pulses(np.zeros(noise_count), 10, seed=seed)
    with pytest.warns(UserWarning, match="no positive charge"):
        model = train_model(classes, model=kind, epochs=10)
    assert measure_accuracy(model, make_two_classes(2000, seed=9)) > 0.95


def test_window_stops_before_undershoot():
    classes = {
        name: np.rint(2000 + lfilter([1, -1], [1, -0.9], records - 2000))
        for name, records in make_long_pulses(512, 100, 8, event_count=300).items()
    }
    model = train_model(classes)
    assert 104 < model.conditioning.window.stop < 120
    assert measure_accuracy(model, classes) > 0.99


def test_zero_padding_is_not_detected_as_pulse():
    classes = {
        name: np.pad(records, [(0, 0), (0, 12)]) for name, records in make_long_pulses(200, 40, 8, sign=1).items()
    }
    conditioning = train_model(classes).conditioning
    assert (conditioning.polarity, conditioning.window.stop) == ("positive", 200)


def test_options_accept_numpy_integers():
    model = train_model(make_two_classes(100), seed=np.int64(3), window=np.array([8, 200]), also=None)
    assert (model.training.seed, model.conditioning.window.start) == (3, 8)


def test_variants_and_folds_report_progress():
    calls = []
    options = {"model": "fdpm-nonlinear", "hidden": 16, "also": ["sigmoid", "modulus"], "folds": 2}
    provenance = train_model(make_two_classes(400), **options, progress=lambda *call: calls.append(call[:3])).training
    assert set(provenance.float_only_errors) == {"sigmoid", "modulus"}
    assert max(provenance.float_only_errors.values()) < 8
    assert provenance.cross_validation.events == 400
    tasks = ["training", "fold 1 of 2", "fold 2 of 2", "sigmoid", "modulus"]
    assert calls == [(task, epoch, 3) for task in tasks for epoch in range(4)]


@pytest.mark.slow
def test_training_scales_to_200_000_events():
    provenance = train_model(make_two_classes(200_000), epochs=3).training
    assert provenance.held_out.events == 40_000
    assert provenance.held_out.errors < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "cnn"}, "unknown --model 'cnn'"),
        ({"fft_size": 100}, "power of two from 32 to 1024"),
        ({"baseline": (0, 12)}, "power of two up to 256"),
        ({"baseline": (250, 314)}, "past the record"),
        ({"window": (0, 300)}, "past the record"),
        ({"window": (9, 9)}, "before it stops"),
        ({"window": (0, 256), "decimation": 1, "fft_size": 64}, "exceed the FFT"),
        ({"decimation": 300}, "fewer than 2 points"),
        ({"adc_bits": 10}, "class 'fast'.*beyond the range"),
        ({"adc_bits": 24}, "8 to 16"),
        ({"sample_rate": None}, "sample rate"),
        ({"folds": 60}, "too few events"),
        ({"also": ["sigmoid"]}, "no hidden layer"),
        ({"seed": -1}, "seed"),
        ({"baseline": range(16)}, "baseline.*2 items"),
        ({"polarity": -1}, "polarity"),
    ],
)
def test_train_rejects_invalid_option(options, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        train_model(make_two_classes(100), **options)


def test_train_rejects_inconsistent_data():
    fast_pulses, slow_pulses = make_two_classes(100).values()
    for data, message in [
        ({"a": fast_pulses, "b": slow_pulses[:, :200]}, "record lengths differ"),
        ({"a": ps.Recording(fast_pulses, 1e8), "b": slow_pulses}, "sample rates differ"),
        (
            {"a": ps.Recording(fast_pulses, adc_bits=12), "b": ps.Recording(slow_pulses, adc_bits=14)},
            "ADC widths differ",
        ),
        ({"a": fast_pulses, "b": slow_pulses[:0]}, "no events"),
        ({"a": fast_pulses, "b": slow_pulses[:1]}, "too few events"),
        ({"a": fast_pulses * 0, "b": slow_pulses * 0}, "no pulses"),
        ({"a": fast_pulses, "rejected": slow_pulses}, "reserved"),
        ({"a": ps.Recording(fast_pulses, labels=np.repeat(["x", "y"], 25)), "b": slow_pulses}, "labels of 2 classes"),
        ({"a": fast_pulses.T, "b": slow_pulses.T}, "transpose"),
        ({"a": fast_pulses[:, :2], "b": slow_pulses[:, :2]}, "transpose"),
        (fast_pulses, "no labels"),
        ({}, "no training data"),
    ]:
        with pytest.raises(ps.PulsesmithError, match=message):
            train_model(data)
