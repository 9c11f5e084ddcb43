"""The run check rejects runs that differ from the training runs, and no others."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import pulsesmith as ps
from pulsesmith.inference import run_check

EJ309_OPTIONS = {"sample_rate": "250MHz", "adc_bits": 12}
GATES_OPTIONS = {"model": "gates", "epochs": 1}
# The default recipe is slow on the long records of CLYC.
CLYC_OPTIONS = {"model": "fdpm-linear", "recipe": "paper", "epochs": 1, "fft_size": 32, "front_end": True}
MISMATCH_MESSAGE = "does not match the model's training runs"


def split_classes(pulses):
    return {str(name): pulses.records[pulses.labels == name] for name in np.unique(pulses.labels)}


def measure_baselines(records):
    return records[:, :8].mean(axis=1, keepdims=True)


def quantize_samples(samples, model):
    return np.rint(samples).clip(*model.input.adc.range).astype(model.input.adc.dtype)


def resample_records(records, factor, model):
    """Return `records` at `factor` times the sample rate, with the pulse at the same position."""
    times, position = np.arange(records.shape[1]), np.mean(model.training.run_signature.timing.position)
    new_times = (position + (times - position) / factor).clip(0, times[-1])
    return quantize_samples(CubicSpline(times, records, axis=1)(new_times), model)


def delay_records(records, delay):
    return records[:, (np.arange(records.shape[1]) - delay).clip(0, records.shape[1] - 1)]


def add_noise(records, rms, model):
    return quantize_samples(records + np.random.default_rng(0).normal(0, rms, records.shape), model)


def set_anchors(model, anchors):
    return model.model_copy(update={"rejection": model.rejection.model_copy(update={"anchors": anchors})})


def is_rejected(model, records):
    try:
        ps.classify(model, records)
    except ps.PulsesmithError as error:
        assert MISMATCH_MESSAGE in str(error)
        return True
    return False


@pytest.fixture(scope="module")
def model():
    return ps.train(ps.simulate("ej309", 1200, seed=1), **GATES_OPTIONS)


@pytest.fixture(scope="module")
def gamma_records():
    return split_classes(ps.simulate("ej309", 1200, seed=2))["gamma"]


@pytest.fixture(scope="module", params=["ej309", "clyc", "water-cherenkov", "real ej309", "real clyc"])
def detector(request):
    """A model, and other runs of its detector by class."""
    if request.param == "real ej309":
        directory = request.getfixturevalue("data") / "ej309"
        runs = {"gamma": np.load(directory / "Na22.npy")[:3000], "neutron": np.load(directory / "AmBe.npy")[:3000]}
        options = EJ309_OPTIONS | GATES_OPTIONS
    elif request.param == "real clyc":
        runs = split_classes(ps.read(request.getfixturevalue("data") / "clyc/clyc200.csv", label_column="label"))
        options = CLYC_OPTIONS | {"sample_rate": "100MHz", "adc_bits": 10}
    else:
        pulses = ps.simulate(request.param, 400 if request.param == "clyc" else 3000, seed=3)
        runs, options = split_classes(pulses), {"sample_rate": pulses.sample_rate_hz, "adc_bits": pulses.adc_bits}
        options |= {"ej309": GATES_OPTIONS, "clyc": CLYC_OPTIONS, "water-cherenkov": {"model": "fir"}}[request.param]
    trained_model = ps.train({name: records[::2] for name, records in runs.items()}, **options)
    return trained_model, {name: records[1::2] for name, records in runs.items()}


def test_matching_runs_are_accepted(detector):
    model, runs = detector
    rng, signature = np.random.default_rng(0), model.training.run_signature
    for name, records in runs.items():
        baselines = measure_baselines(records)
        height_order = np.abs(records - baselines).max(axis=1).argsort()
        noise = rng.normal(baselines.mean(), signature.noise, (2 * len(records), records.shape[1]))
        pile_up_records, pile_up_count = records.astype(float), len(records) // 4
        pile_up_records[:pile_up_count] += delay_records(records - baselines, records.shape[1] // 5)[-pile_up_count:]
        cases = {
            "all": records,
            "higher gain": quantize_samples(baselines + 1.3 * (records - baselines), model),
            "noise triggers": np.concatenate([quantize_samples(noise, model), records]),
            "pile-up": quantize_samples(pile_up_records, model),
            **{
                f"height range {index}": records[indices]
                for index, indices in enumerate(np.array_split(height_order, 5))
            },
            **{
                f"{event_count} events, sample {sample_index}": rng.choice(records, event_count)
                for event_count in (1, 5, 14, 30)
                for sample_index in range(5)
            },
        }
        assert [f"{name}: {case}" for case, run in cases.items() if is_rejected(model, run)] == []


def test_each_kind_of_mismatch_is_rejected_and_named(detector):
    model, runs = detector
    records, signature = runs.get("muon", next(iter(runs.values()))), model.training.run_signature
    inverted_records = 2 * measure_baselines(records) - records
    cases = [
        (resample_records(records, 2, model), "pulse width"),
        (resample_records(records, 1.4, model), "rise time|pulse width"),
        (resample_records(records, 0.5, model), "rise time|pulse width"),
        (records[:, ::2].repeat(2, axis=1), "stored twice, but was stored once"),
        (
            quantize_samples(inverted_records - inverted_records.mean() + np.mean(model.input.adc.range), model),
            "polarity",
        ),
        (add_noise(records, 2 * signature.noise, model), "baseline noise"),
    ]
    for modified_records, quantity in cases:
        with pytest.raises(ps.PulsesmithError, match=f"({quantity}).* in training.*: .*--skip-run-check"):
            ps.classify(model, modified_records)
        assert (ps.classify(model, modified_records, skip_run_check=True) == model.reference(modified_records)).all()


def test_position_must_be_within_anchor_range_or_default_tolerance(model, gamma_records):
    delays = (-20, -6, -3, -1, 0, 1, 3, 8, 30)
    accepted_delays_by_anchors = {None: [-1, 0, 1], (85, 104): [-6, -3, -1, 0, 1, 3]}
    for anchors, accepted_delays in accepted_delays_by_anchors.items():
        modified_model = set_anchors(model, anchors)
        assert [
            delay for delay in delays if not is_rejected(modified_model, delay_records(gamma_records, delay))
        ] == accepted_delays
    with pytest.raises(ps.PulsesmithError, match=r"position is sample 127\.\d, but was 9.* pre-trigger by 30 samples"):
        ps.classify(model, delay_records(gamma_records, 30))


def test_training_runs_that_differ_from_each_other_are_accepted(model, gamma_records):
    neutron_records = split_classes(ps.simulate("ej309", 1200, seed=4))["neutron"]
    runs = [
        ("gamma", gamma_records),
        ("gamma", add_noise(delay_records(gamma_records[:40], -5), 2, model)),
        ("neutron", neutron_records),
    ]
    trained_model = ps.train(runs, model="fdpm-linear", recipe="paper", epochs=1, **EJ309_OPTIONS)
    assert not any(is_rejected(trained_model, records) for _, records in runs)
    assert is_rejected(trained_model, delay_records(gamma_records, 5))
    assert is_rejected(model, runs[1][1])


def test_2023_runs_match_each_other_and_training_reports_repeated_samples(data, model):
    gamma_run, mixed_run = (np.load(data / f"ej309/{name}_2023.npy") for name in ("Na22", "AmBe"))
    trained_model = ps.train({"gamma": gamma_run[:600], "neutron": mixed_run[:600]}, model="fir", **EJ309_OPTIONS)
    assert any(re.search(r"(twice|2 times).*\[:, ::2\]", note) for note in trained_model.training.notes)
    assert not any("[:, ::" in note for note in model.training.notes)
    assert not any(
        is_rejected(trained_model, run) for run in (gamma_run, mixed_run, data / "ej309/Cs137_2023.adaq.root")
    )
    assert is_rejected(trained_model, np.pad(gamma_run[:300, ::2], [(0, 0), (25, 103)], mode="edge"))


def test_model_without_signature_is_not_checked_and_has_the_same_hash(model, gamma_records):
    legacy_model = model.model_copy(update={"training": model.training.model_copy(update={"run_signature": None})})
    assert legacy_model.hash == model.hash
    assert not is_rejected(legacy_model, resample_records(gamma_records, 2, model))


@pytest.mark.parametrize(
    "command", ["classify m.json fast.npy -o out.csv", "evaluate m.json gamma=fast.npy -o out.json"]
)
def test_commands_reject_mismatched_file_and_write_nothing(cli, model, gamma_records, command):
    model.save("m.json")
    np.save("fast.npy", resample_records(gamma_records, 2, model))
    result = cli(command)
    assert result.status == 1
    assert re.match(f"error: fast.npy: the run {MISMATCH_MESSAGE}", result.err)
    assert sorted(path.name for path in Path().iterdir()) == ["fast.npy", "m.json"]
    assert cli(f"{command} --skip-run-check").status == 0


def test_each_of_several_arrays_is_checked(model, gamma_records):
    mismatched_records = resample_records(gamma_records[:50], 2, model)
    for arrays in ((mismatched_records, gamma_records), (gamma_records, mismatched_records)):
        with pytest.raises(ps.PulsesmithError, match=MISMATCH_MESSAGE):
            ps.classify(model, *arrays)


@pytest.mark.parametrize("process_count", [1, 2])
def test_mismatched_file_in_batch_is_a_bad_file(tmp_path, model, gamma_records, process_count):
    (directory := tmp_path / "runs").mkdir()
    for index, records in enumerate([gamma_records, resample_records(gamma_records, 2, model), gamma_records]):
        np.save(directory / f"{index}.npy", records)
    (directory / "3.npy").write_bytes(b"\x93NUMPY")  # A bad file causes the other files' checkpoints to be retained.
    for skip_run_check, bad_files in ((True, ["3.npy"]), (False, ["1.npy", "3.npy"])):
        with pytest.raises(ps.BadFilesError) as error_info:
            ps.classify(
                model, directory, output=tmp_path / "events.csv", jobs=process_count, skip_run_check=skip_run_check
            )
        assert [Path(name).name for name in error_info.value.failures] == bad_files
        assert len(error_info.value.results) == (4 - len(bad_files)) * len(gamma_records)
    assert MISMATCH_MESSAGE in error_info.value.failures[str(directory / "1.npy")]


def test_chunks_are_checked_as_one_run_from_a_bounded_sample(model, gamma_records, monkeypatch):
    sample_sizes, measure_pulses = [], run_check.measure_pulses

    def record_size(records, signature):
        sample_sizes.append(len(records))
        return measure_pulses(records, signature)

    monkeypatch.setattr(run_check, "measure_pulses", record_size)
    noisy_records = add_noise(gamma_records, 5, model)
    checker = run_check.RecordChecker(model, model.training.run_signature, "run")
    for chunk in [noisy_records] * 10 + [gamma_records] * 30:
        checker.add_records(chunk)
    checker.check_run()
    with pytest.raises(ps.PulsesmithError, match="baseline noise"):
        for _ in range(1000):  # A long run is rejected before its end.
            checker.add_records(noisy_records)
    ps.classify(model, np.tile(gamma_records, (40, 1)))
    assert sample_sizes == [256] * 3


@pytest.mark.parametrize("pulse_count", [100, 3000])
def test_continuous_recordings_are_checked(model, pulse_count):
    stream = ps.simulate("ej309", pulse_count, samples=400_000, seed=5).records.astype(float)
    assert len(ps.classify(model, quantize_samples(stream, model), stream=True)) > 50
    times = np.arange(stream.shape[1])
    cases = {
        "pulse width": CubicSpline(times, stream, axis=1)(times / 2),
        "stored twice": stream[:, ::2].repeat(2, axis=1),
        "polarity": 4095 - stream,
        "baseline noise": add_noise(stream, 10, model),
    }
    for quantity, samples in cases.items():
        with pytest.raises(ps.PulsesmithError, match=quantity):
            ps.classify(model, quantize_samples(samples, model), stream=True)
    assert len(ps.classify(model, quantize_samples(cases["stored twice"], model), stream=True, skip_run_check=True))


@pytest.mark.parametrize(("name", "options"), [("clyc", CLYC_OPTIONS), ("water-cherenkov", {"model": "fir"})])
def test_streams_of_other_detectors_are_accepted(name, options):
    trained_model = ps.train(ps.simulate(name, 300, seed=1), **options)
    assert len(ps.classify(trained_model, ps.simulate(name, 200, samples=1_000_000, seed=2))) > 80


@pytest.mark.parametrize("record_length", [100, 151, 400])
def test_incorrect_record_length_error_gives_hint(model, record_length):
    records = np.zeros((5, record_length), np.uint16)
    for classify in (model.reference, lambda records: ps.classify(model, records)):
        with pytest.raises(ps.PulsesmithError, match=f"{record_length} .* crop .*150 samples.* train a model"):
            classify(records)
