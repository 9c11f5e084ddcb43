"""Training on unusual data gives a usable model, or a message that explains the problem."""

import numpy as np
import pytest

import pulsesmith as ps

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
GAMMA_TAIL, NEUTRON_TAIL = 0.03, 0.15


def make_pulses(
    event_count, tail, seed=0, *, length=64, start=20, heights=(100, 2000), has_noise=True, undershoot=0, max_code=4095
):
    rng = np.random.default_rng([seed, round(tail * 100)])
    times = np.maximum(np.arange(length) - start - has_noise * rng.uniform(-0.5, 0.5, (event_count, 1)), 0)
    shapes = (1 - np.exp(-times / 0.8)) * (np.exp(-times / 2) + tail * np.exp(-times / 14))
    shapes -= undershoot * shapes.cumsum(axis=1) * np.exp(-times / 30)
    light = 2 * shapes * np.exp(rng.uniform(*np.log(heights), (event_count, 1)))
    noise = has_noise * rng.normal(size=light.shape) * np.sqrt(4 + 0.3 * np.abs(light))
    return np.rint(1000 + light + noise).clip(0, max_code).astype(np.int16)


def make_classes(event_count=400, seed=0, **options):
    return {
        "gamma": make_pulses(event_count, GAMMA_TAIL, seed, **options),
        "neutron": make_pulses(event_count, NEUTRON_TAIL, seed, **options),
    }


def train_model(data, **options):
    kind = options.setdefault("model", "gates")
    return ps.train(data, sample_rate="250MHz", **({} if kind == "fir" else {"epochs": 2}), **options)


def measure_min_sensitivity(model, **options):
    test_set = make_classes(seed=1, **options)
    return min((model.reference(test_set[name])["label"] == label).mean() for label, name in enumerate(model.classes))


@pytest.mark.parametrize(("kind", "fraction"), [("auto", 0.04), ("gates", 0.01), ("gates", 0.1), ("fdpm-linear", 0.04)])
def test_neutrons_in_gamma_run_do_not_raise_cut(kind, fraction):
    data, outlier_count = make_classes(2000), round(2000 * fraction)
    data["gamma"][:outlier_count] = make_pulses(outlier_count, NEUTRON_TAIL, 9)
    model = train_model(data, model=kind)
    assert measure_min_sensitivity(model) > 0.97
    (note,) = (note for note in model.training.notes if "within the other class's band" in note)
    assert float(note.partition("%")[0]) == pytest.approx(100 * fraction, rel=0.35)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", ["fci", "charge-comparison"])
def test_short_fit_gives_ratio_correct_sign(kind, order):
    assert measure_min_sensitivity(train_model(list(make_classes().items())[::order], model=kind)) > 0.97


def test_model_uses_undershoot_shape():
    undershoot_options = {"length": 128, "undershoot": 0.12}
    assert measure_min_sensitivity(train_model(make_classes(**undershoot_options)), **undershoot_options) > 0.97


def test_zero_padding_is_not_treated_as_undershoot():
    padded_classes = {
        name: np.pad(records, [(0, 0), (0, 30)]) for name, records in make_classes(heights=(50, 80)).items()
    }
    assert train_model(padded_classes, polarity="positive").conditioning.window.stop <= 64


@pytest.mark.parametrize("kind", ["gates", "fir"])
def test_noiseless_pulser_is_not_rejected_as_clipped(kind):
    pulser_options = {"has_noise": False, "heights": (1000, 1000)}
    assert measure_min_sensitivity(train_model(make_classes(50, **pulser_options), model=kind), **pulser_options) == 1


def test_saturation_is_detected_in_small_dataset():
    data = make_classes(30)
    data["gamma"][:5] = make_pulses(5, GAMMA_TAIL, heights=(6000, 9000), max_code=4000)
    assert train_model(data).rejection.saturation == 4000


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (make_classes(2), {}, "With only 2 gamma events"),
        (
            {"gamma": make_pulses(400, GAMMA_TAIL), "neutron": make_pulses(400, GAMMA_TAIL, 1)},
            {},
            "little or no difference",
        ),
        (make_classes(start=62), {}, "the record truncates its tail"),
        (make_classes(length=4, start=0.7), {}, "the bands overlap"),
        (make_classes(heights=(1000, 20_000)), {}, "rejected, most as clipped"),
        (make_classes(), {"window": (40, 64)}, "--window 40:64 excludes much of the pulse"),
        (
            make_classes() | {"alpha": make_pulses(400, 0.35)},
            {"model": "fir"},
            "treats the class 'alpha' as discharges",
        ),
    ],
)
def test_notes_explain_inaccurate_model(data, options, message):
    assert message in " ".join(train_model(data, **options).training.notes)


def test_accurate_model_has_no_notes():
    assert not train_model(make_classes(), gamma_leakage=0.01).training.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"polarity": "negative"}, "the pulses are positive: check the polarity"),
        ({"polarity": "negative", "model": "fir"}, "check the polarity"),
        ({"window": (20, 21)}, "--window 20:21 has 1 sample; the minimum is 2"),
        ({"calibration": {100: 477, 200: 477}}, "a greater energy"),
        ({"calibration": {100: 477, 200: 300, 900: 4000}}, "a greater energy"),
        ({"calibration": {0: 10}}, "a greater energy"),
    ],
)
def test_train_rejects_impossible_options(options, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        train_model(make_classes(), **options)


def test_energy_window_accepts_infinite_limit():
    model = train_model(make_classes(), energy_window={"neutron": (500, np.inf)})
    assert 500 < model.training.events < 700


@pytest.mark.parametrize("kind", ["gates", "fdpm-linear"])
def test_padding_affects_neither_results_nor_rejection_rules(kind):
    recording = ps.simulate("ej309", 1000, seed=2)
    zero_padded_records, code_padded_records = (
        np.pad(recording.records, [(0, 0), (0, 50)], constant_values=code) for code in (0, 3000)
    )
    model = ps.train(ps.Recording(zero_padded_records, 250e6, 12, recording.labels), model=kind, epochs=2)
    assert (model.reference(zero_padded_records) == model.reference(code_padded_records)).all()
    assert model.rejection.pile_up.floor < 50
