"""Under default settings, a gamma outside the training conditions is classified correctly or rejected."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import REASONS
from tests.support.workloads import read_clyc, read_ej309

pytestmark = pytest.mark.slow
DIGITIZER = {"sample_rate": "250MHz", "adc_bits": 12}


def simulate_classes(event_count, seed):
    recording = ps.simulate("ej309", event_count, seed=seed)
    return {name: recording.records[recording.labels == name] for name in ("gamma", "neutron")}


def compute_fraction(model, records, label="neutron"):
    return np.mean(model.reference(records)["label"] == model.label_names.index(label))


def shift_records(records, delay):
    padding = abs(delay)
    return np.pad(records, [(0, 0), (padding, padding)], mode="reflect")[:, padding - delay :][:, : records.shape[1]]


def subtract_baseline(records):
    return records[:, :40].mean(axis=1, keepdims=True) - records


def measure_pulses(records):
    """Return the charge and the tail fraction, with gates from the peak."""
    pulses = subtract_baseline(records)
    offsets = np.arange(records.shape[1]) - pulses.argmax(axis=1)[:, None]
    charges, tails = ((pulses * ((offsets >= start) & (offsets < 44))).sum(axis=1) for start in (-4, 8))
    return charges, tails / charges.clip(1)


@pytest.fixture(scope="module")
def test_set():
    return simulate_classes(60_000, 71)


@pytest.fixture(scope="module")
def model():
    return ps.train(simulate_classes(6000, 72), seed=3, **DIGITIZER)


@pytest.fixture(scope="module")
def clyc_model(data):
    return ps.train(read_clyc()[::2], seed=4, model="gates")


@pytest.mark.parametrize("delay", [-60, -35, -20, -7, -3, 1, 3, 5, 7, 10, 25, 45])
def test_gamma_leakage_stays_low_at_any_trigger_shift(model, test_set, delay):
    assert compute_fraction(model, shift_records(test_set["gamma"], delay)) < 0.002


@pytest.mark.parametrize("delay", [-20, -3, 3])
def test_window_tracks_shifted_pulse(model, test_set, delay):
    shifted_fraction, expected_fraction = (
        compute_fraction(model, shift_records(test_set["neutron"], shift)) for shift in (delay, 0)
    )
    assert shifted_fraction > 0.97 * expected_fraction


@pytest.mark.parametrize("delay", [10, 25])
def test_late_pulse_is_rejected_as_out_of_window(model, test_set, delay):
    reasons = model.reference(shift_records(test_set["gamma"], delay))["reason"]
    assert np.mean(reasons == REASONS.index("out-of-window")) > 0.97


@pytest.mark.parametrize("delay", [-60, -25, -8, 8, 25, 60, 150, 400])
def test_clyc_gamma_leakage_stays_low_at_any_trigger_shift(clyc_model, delay):
    held_out_records = read_clyc()[1::2]
    gammas, neutrons = (
        shift_records(held_out_records.records[held_out_records.labels == name], delay) for name in ("gamma", "neutron")
    )
    assert compute_fraction(clyc_model, gammas) <= 1 / len(gammas)
    if abs(delay) <= 8:
        assert compute_fraction(clyc_model, neutrons) > 0.9


def test_clipped_clyc_pulses_are_rejected_without_clipped_training_data(clyc_model):
    records = read_clyc().records
    amplified_records = np.rint(records - 30 * subtract_baseline(records)).clip(0).astype(np.int16)
    assert read_clyc().records.min() > 0
    assert compute_fraction(clyc_model, amplified_records[amplified_records.min(axis=1) == 0], "rejected") == 1


@pytest.mark.parametrize(
    ("convert", "rail"),
    [
        (lambda codes: codes, 0),
        (lambda codes: 4095 - codes, 4095),
        (lambda codes: 2047 - codes, 2047),
        (lambda codes: 16 * (4095 - codes), 65_520),
    ],
    ids=["negative", "positive", "signed", "left-justified"],
)
def test_clipping_is_rejected_without_adc_bits(convert, rail):
    classes = {
        name: records[records.min(axis=1) > 0].astype(int) for name, records in simulate_classes(600, 73).items()
    }
    model = ps.train(
        {name: convert(records) for name, records in classes.items()}, sample_rate="250MHz", model="gates", epochs=2
    )
    assert model.rejection.saturation == rail
    amplified_records = np.rint(classes["gamma"] - 200 * subtract_baseline(classes["gamma"])).clip(0, 4095).astype(int)
    assert compute_fraction(model, convert(amplified_records), "rejected") == 1


@pytest.mark.parametrize("event_count", [700, 2500])
def test_cut_uses_mixed_run_gammas_above_gamma_source_energy(data, event_count):
    gammas, mixed_run = (read_ej309()[name].records for name in ("Na22", "AmBe"))
    model = ps.train(
        {"gamma": gammas[-event_count:], "neutron": mixed_run[-event_count:]}, seed=event_count, **DIGITIZER
    )
    held_out_records = mixed_run[:-event_count][mixed_run[:-event_count].min(axis=1) > 0]
    charges, tails = measure_pulses(held_out_records)
    assert model.training.mixed == "neutron"
    assert model.training.real_up_to["gamma"] > 4000
    assert compute_fraction(model, held_out_records[(charges > 2800) & (tails < 0.09)]) < 0.005
    assert compute_fraction(model, held_out_records[(charges > 2800) & (tails > 0.12)]) > 0.95


def test_model_ignores_trigger_threshold_difference_between_runs(data):
    gammas, mixed_run = (np.load(data / f"ej309/{name}_2023.npy") for name in ("Na22", "AmBe"))
    model = ps.train({"gamma": gammas, "neutron": mixed_run[1::2]}, seed=5, **DIGITIZER)
    charges, tails = measure_pulses(mixed_run[::2])
    assert compute_fraction(model, mixed_run[::2][(charges < 1500) & (tails < 0.08)]) < 0.005
    assert compute_fraction(model, mixed_run[::2][(charges > 800) & (tails > 0.17)]) > 0.9


def test_lower_trigger_threshold_does_not_increase_leakage(test_set):
    classes = {
        name: records[subtract_baseline(records).max(axis=1) > 55]
        for name, records in simulate_classes(10_000, 74).items()
    }
    model = ps.train(classes, **DIGITIZER)
    gammas = test_set["gamma"]
    assert compute_fraction(model, gammas[subtract_baseline(gammas).max(axis=1) <= 55]) < 0.003


@pytest.mark.parametrize("neutron_fraction", [0.1, 0.8])
def test_mixed_run_is_detected_from_bands(test_set, neutron_fraction):
    classes, event_count = simulate_classes(12_000, 75), round(3000 * neutron_fraction)
    mixed_run = np.concatenate([classes["neutron"][:event_count], classes["gamma"][: 3000 - event_count]])
    model = ps.train({"run 1": mixed_run, "run 2": classes["gamma"][3000:]}, **DIGITIZER)
    assert (model.training.gamma, model.training.mixed) == ("run 2", "run 1")
    assert compute_fraction(model, test_set["gamma"], "run 1") < 0.002
    assert compute_fraction(model, test_set["neutron"], "run 1") > 0.85


def test_unnamed_pure_runs_get_cut_unless_even_odds(test_set):
    classes = dict(zip("10", simulate_classes(3000, 76).values(), strict=True))
    default_model, even_odds_model = (
        ps.train(classes, model="gates", epochs=5, even_odds=is_even, **DIGITIZER) for is_even in (False, True)
    )
    assert default_model.training.mixed is None
    assert (
        compute_fraction(default_model, test_set["gamma"], "0")
        < 0.002
        < compute_fraction(even_odds_model, test_set["gamma"], "0")
    )


def simulate_pickup(event_count, seed):
    rng, times = np.random.default_rng(seed), (np.arange(150) - 97).clip(0)
    ringing = rng.uniform(40, 400, (event_count, 1)) * np.exp(-times / 8) * np.sin(0.9 * times)
    return np.rint(3840 + rng.normal(0, 1, ringing.shape) - ringing).astype(np.int16)


@pytest.mark.parametrize(("kind", "min_efficiency"), [("auto", 0.9), ("fdpm-linear", 0.6)])
def test_cut_and_mixed_run_support_third_class(test_set, kind, min_efficiency):
    classes = simulate_classes(9000, 77)
    mixed_run = np.concatenate([classes["neutron"][:2000], classes["gamma"][:1500]])
    runs = {"pickup": simulate_pickup(1000, 7), "neutron": mixed_run, "gamma": classes["gamma"][1500:]}
    model = ps.train(runs, model=kind, mixed="neutron", gamma_leakage=0.005, **DIGITIZER)
    assert sum(compute_fraction(model, test_set["gamma"], name) for name in ("neutron", "pickup")) < 0.008
    assert compute_fraction(model, test_set["neutron"]) > min_efficiency
    assert compute_fraction(model, simulate_pickup(1000, 8), "pickup") > 0.9


def test_low_energy_third_class_does_not_affect_high_energy_labels(data):
    gammas, mixed_run = (read_ej309()[name].records for name in ("Na22", "AmBe"))
    model = ps.train(
        {"gamma": gammas[:2500], "neutron": mixed_run[:2500], "pickup": simulate_pickup(800, 9)}, **DIGITIZER
    )
    held_out_records = mixed_run[2500:][mixed_run[2500:].min(axis=1) > 0]
    charges, tails = measure_pulses(held_out_records)
    assert compute_fraction(model, held_out_records[(charges > 2800) & (tails < 0.09)]) < 0.005
    assert compute_fraction(model, held_out_records[(charges > 2800) & (tails > 0.12)]) > 0.95


def test_mixed_run_is_not_selected_as_gamma_class(data):
    gammas, mixed_run = (read_ej309()[name].records[:1500] for name in ("Na22", "AmBe"))
    model = ps.train({"mixed_n_gamma": mixed_run, "ba133": gammas}, model="gates", epochs=2, **DIGITIZER)
    assert (model.training.gamma, model.training.mixed) == ("ba133", "mixed_n_gamma")
    with pytest.raises(ps.PulsesmithError, match=r"its run has two bands.*files are not swapped"):
        ps.train({"gamma": mixed_run, "neutron": gammas}, **DIGITIZER)


def test_clyc_gammas_are_identified_without_class_names(data):
    recording = read_clyc()
    runs = {name: recording[recording.labels == label] for name, label in (("a", "neutron"), ("b", "gamma"))}
    assert ps.train(runs, model="gates", epochs=1).training.gamma == "b"


@pytest.mark.parametrize("options", [{"window": (90, 140)}, {"normalise": False}], ids=str)
def test_window_and_normalise_options_preserve_cut_and_alignment(test_set, options):
    model = ps.train(simulate_classes(4000, 80), **options, **DIGITIZER)
    assert max(compute_fraction(model, shift_records(test_set["gamma"], delay)) for delay in (-3, 0, 3)) < 0.003


def test_duplicated_events_count_once(test_set):
    model = ps.train(
        {name: np.tile(records, (30, 1)) for name, records in simulate_classes(300, 78).items()}, **DIGITIZER
    )
    assert compute_fraction(model, test_set["gamma"]) < 0.003
    assert any(note.startswith("The 1") and "distinct gamma events" in note for note in model.training.notes)


@pytest.mark.parametrize(("length", "start"), [(400, 0), (1500, 700)])
def test_pulses_in_long_records_are_not_rejected(length, start):
    rng, classes = np.random.default_rng(length), {}
    for name, records in simulate_classes(3000, 79).items():
        classes[name] = np.rint(records[:, :64].mean(axis=1, keepdims=True) + rng.normal(0, 1, (len(records), length)))
        classes[name][:, start : start + 150] = records
    model = ps.train({name: records[:500] for name, records in classes.items()}, **DIGITIZER)
    assert compute_fraction(model, classes["gamma"][500:], "rejected") < 0.01
    assert compute_fraction(model, classes["gamma"][500:]) < 0.005


def test_gates_classify_tank_discharges():
    model = ps.train(ps.simulate("water-cherenkov", 3000, seed=5), model="gates", epochs=8)
    held_out_records = ps.simulate("water-cherenkov", 3000, seed=6)
    assert compute_fraction(model, held_out_records.records[held_out_records.labels == "discharge"], "discharge") > 0.95
