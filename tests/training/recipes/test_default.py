"""The default recipe: class matching, label sources, the cut, and `auto`."""

import csv

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.dsp.attenuation import Attenuator, subtract_baseline
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.model import REASONS, Adc, Baseline, Gates

BASELINE = Baseline(start=0, length=64)


def simulate_classes(event_count, seed):
    pulses = ps.simulate("ej309", event_count, seed=seed)
    return [pulses.records[pulses.labels == name] for name in ("gamma", "neutron")]


def measure_heights(records):
    return subtract_baseline(records, -1, BASELINE).max(axis=1)


def train_model(data, **options):
    return ps.train(data, **{"sample_rate": "250MHz", "adc_bits": 12, "model": "gates", "epochs": 8, **options})


@pytest.fixture(scope="module")
def training_set():
    return simulate_classes(20_000, 0)


@pytest.fixture(scope="module")
def test_set():
    return simulate_classes(60_000, 1)


@pytest.fixture(scope="module")
def model(training_set):
    return train_model({"gamma": training_set[0], "neutron": training_set[1]}, gamma_leakage=0.01)


def test_attenuation_reproduces_spread_of_low_amplitude_pulses(test_set):
    gammas, gamma_heights = test_set[0], measure_heights(test_set[0])
    high_pulses = gammas[(gamma_heights > 300) & (gamma_heights < 900)]
    low_pulses = gammas[(gamma_heights > 55) & (gamma_heights < 65)]
    attenuator = Attenuator.from_records(gammas[gamma_heights < 3000], Adc(bits=12, signed=False), -1, BASELINE)
    attenuated_pulses = attenuator(
        high_pulses, 60 / measure_heights(high_pulses).astype(float), np.random.default_rng(0)
    )
    scaled_pulses = np.rint(
        3840 - subtract_baseline(high_pulses, -1, BASELINE) * (60 / measure_heights(high_pulses))[:, None]
    )
    measured_std, attenuated_std, scaled_std = (
        subtract_baseline(records, -1, BASELINE)[:, 106:140].sum(axis=1).std()
        for records in (low_pulses, attenuated_pulses, scaled_pulses)
    )
    assert attenuated_std == pytest.approx(measured_std, rel=0.15)
    assert scaled_std < measured_std / 2
    assert attenuated_pulses[:, :64].std(axis=1).mean() == pytest.approx(
        low_pulses[:, :64].std(axis=1).mean(), rel=0.05
    )


@pytest.mark.parametrize("kind", ["gates", "fdpm-nonlinear"])
def test_model_learns_shape_when_class_heights_differ(kind, training_set, test_set):
    unbalanced_classes = {
        "gamma": training_set[0][measure_heights(training_set[0]) < 400],
        "neutron": training_set[1][measure_heights(training_set[1]) > 600],
    }
    low_pulses = [records[(measure_heights(records) > 80) & (measure_heights(records) < 160)] for records in test_set]
    model = train_model(unbalanced_classes, model=kind)
    pass_fractions = [(model.reference(records)["label"] == 1).mean() for records in low_pulses]
    assert pass_fractions[0] < 0.01
    assert pass_fractions[1] > 0.9
    assert model.training.real_down_to["neutron"] > 10 * model.training.real_down_to["gamma"]


def test_model_ignores_timing_and_baseline_differences(training_set, test_set):
    def shift_time_and_baseline(records):
        return np.roll(records, 2, axis=1) + 40

    model = train_model({"a": training_set[0][::2], "b": shift_time_and_baseline(training_set[0][1::2])})
    scores = np.concatenate(
        [
            model.reference(records)["score"]
            for records in (test_set[0][::2], shift_time_and_baseline(test_set[0][1::2]))
        ]
    )
    assert compute_auc(scores, np.arange(len(scores)) >= len(test_set[0][::2])) == pytest.approx(0.5, abs=0.03)


def test_cut_meets_leakage_target_at_all_energies(model, test_set):
    gammas, neutrons = map(model.reference, test_set)
    for low, high, min_leakage in ((100, 150, 0.002), (150, 220, 0.002), (220, 500, 0), (500, 5000, 0)):
        is_in_range = (gammas["charge"] >= low) & (gammas["charge"] < high)
        assert min_leakage <= (gammas["label"][is_in_range] == 1).mean() < 0.018
    assert (neutrons["label"][(neutrons["charge"] > 500) & (neutrons["reason"] != 3)] == 1).mean() > 0.99
    assert not model.training.notes


def test_cut_supports_gamma_as_second_class_and_notes_low_statistics(training_set, test_set):
    model = train_model({"Neutrons": training_set[1][:1500], "Gammas": training_set[0][:1500]})
    gammas, neutrons = map(model.reference, test_set)
    assert (gammas["label"] == 0).mean() < 0.003
    assert (neutrons["label"] == 0).mean() > 0.8
    assert ((gammas["score"] > 0) == (gammas["label"] == 1))[gammas["reason"] == 0].all()
    assert "cannot measure a leakage of 0.001" in model.training.notes[0]


def test_mixed_run_model_matches_pure_run_model(model, training_set, test_set):
    mixed_model = train_model(
        {"Na22": training_set[0][::2], "AmBe": np.concatenate([training_set[0][1::2], training_set[1][::2]])},
        mixed="ambe",
        gamma_leakage=0.01,
    )
    pass_fractions = [
        [(trained_model.reference(records)["label"] == 1).mean() for records in test_set]
        for trained_model in (model, mixed_model)
    ]
    assert pass_fractions[1][0] < 0.012
    assert pass_fractions[1][1] > pass_fractions[0][1] - 0.02
    assert mixed_model.training.mixed == "AmBe"


def test_model_rejects_clipped_piled_up_and_small_pulses(model, test_set):
    gammas = test_set[0][(measure_heights(test_set[0]) > 100) & (measure_heights(test_set[0]) < 300)][:500].astype(int)
    level = np.rint(gammas[:, :64].mean(axis=1, keepdims=True)).astype(int)
    records_by_reason = {
        "": gammas,
        "clipped": np.maximum(level + 60 * (gammas - level), 0),
        "piled-up": gammas + np.roll(gammas - level, 20, axis=1)[::-1] // 3,
        "too-small": level + (gammas - level) // 60,
    }
    for reason, records in records_by_reason.items():
        results = model.reference(records)
        assert (results["reason"] == REASONS.index(reason)).mean() > 0.98
        assert ((results["label"] == 2) == (results["reason"] > 0)).all()
    window = model.conditioning.window
    late_pile_up = gammas + np.roll(gammas - level, window.stop - model.conditioning.alignment.nominal - 1, axis=1)
    assert (model.reference(late_pile_up)["label"] == 1).mean() < 0.03
    late_results = model.reference(np.roll(gammas, 25, axis=1))
    assert not (late_results["label"] == 1).any()


@pytest.mark.parametrize("kind", ["charge-comparison", "fci"])
def test_conventional_models_have_fixed_weights_and_export(kind, training_set, test_set, tmp_path):
    model = train_model({"gamma": training_set[0], "neutron": training_set[1]}, model=kind)
    assert len(set(model.layers[0].weights[0]) - {0}) <= 2
    assert len(model.layers) == 1
    labels = [
        model.reference(records[(measure_heights(records) > 200) & (measure_heights(records) < 1000)])["label"]
        for records in test_set
    ]
    assert (labels[0] == 1).mean() < 0.003
    assert (labels[1] == 1).mean() > 0.9
    assert ps.verify(ps.generate(model, "c", tmp_path), test_set[1][:2000])


@pytest.mark.slow
def test_auto_reports_candidates_and_selects_default(cli, training_set):
    np.save("g.npy", training_set[0]), np.save("n.npy", training_set[1])
    status, out, _ = cli("train gamma=g.npy neutron=n.npy --sample-rate 250MHz --epochs 8 -o m.json")
    model = ps.load("m.json")
    candidates = model.training.candidates
    [selected_candidate] = [candidate for candidate in candidates if candidate.is_selected]
    assert status == 0
    assert all(candidate.name in out for candidate in candidates)
    assert "Candidates, at matched energies" in out
    assert "<- selected" in out
    assert [candidate.name.partition(":")[0] for candidate in candidates] == ["gates", "gates", "fdpm-linear"]
    assert selected_candidate == candidates[0]
    assert selected_candidate.leakage <= 1.5 * min(candidate.leakage for candidate in candidates)
    assert isinstance(model.features, Gates)


def test_auto_selects_unnormalised_mlp_for_muons():
    model = ps.train(ps.simulate("water-cherenkov", 3000), epochs=2)
    assert model.training.model == "mlp"
    assert model.conditioning.normalise == "none"


def test_train_applies_tof_windows_energy_windows_and_calibration(cli, training_set):
    rng = np.random.default_rng(0)
    records = np.concatenate([training_set[0][:900], training_set[1][:900], training_set[0][900:1000]])
    times = np.concatenate([rng.uniform(2, 5, 900), rng.uniform(30, 70, 900), rng.uniform(-90, -10, 100)])
    header = ",".join(["ToF", *(f"s{i}" for i in range(150))])
    np.savetxt("run.csv", np.column_stack([times, records]), "%.6g", ",", header=header, comments="")
    command = (
        "train run.csv --label-column tof --tof-window gamma=0:10 --tof-window neutron=20: --energy-window neutron=210:"
        " --calibration 100=210 --calibration 500=1010keVee --sample-rate 250MHz --model gates --epochs 3 -o m.json"
    )
    status, out, _ = cli(command)
    model = ps.load("m.json")
    assert status == 0
    assert "keVee" in out
    assert model.classes == ("gamma", "neutron")
    assert model.training.events == pytest.approx(
        900 + np.count_nonzero(measure_heights(training_set[1][:900]) >= 100), abs=1
    )

    np.save(
        "tall.npy",
        high_pulses := training_set[0][
            (measure_heights(training_set[0]) > 480) & (measure_heights(training_set[0]) < 520)
        ],
    )
    for _ in range(2):
        assert cli("classify m.json tall.npy -o events.csv").status == 0
    with open("events.csv") as table:  # noqa: PTH123
        energies = [float(row["energy_kevee"]) for row in csv.DictReader(table)]
    assert len(energies) == len(high_pulses)
    assert np.median(energies) == pytest.approx(1010, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mixed": "muon"}, "--mixed names the class 'muon'"),
        ({"gamma_leakage": 0}, "--gamma-leakage must be"),
        ({"gamma_leakage": 5}, "--gamma-leakage must be"),
        ({"recipe": "paper"}, "gates has no --recipe paper"),
        ({"model": "auto", "recipe": "paper", "mixed": "neutron"}, "--mixed neutron conflicts with --recipe paper"),
        ({"model": "mlp", "mixed": "neutron"}, "--mixed does not apply to mlp"),
        ({"energy_window": {"neutron": (9000, 9999)}}, "neutron=9000:9999 contains no event"),
        ({"calibration": {100: 500, 200: 400}}, "greater height must have a greater energy"),
        ({"tof_window": {"a": (0, 5), "b": (5, 9)}}, "requires a time-of-flight column"),
        ({"tof_window": {"a": (0, 6), "b": (5, 9)}}, "must not overlap"),
    ],
)
def test_train_rejects_invalid_option(training_set, options, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        train_model({"gamma": training_set[0][:200], "neutron": training_set[1][:200]}, **{"epochs": 1, **options})
