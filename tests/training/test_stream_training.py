"""Training of the front end, and training on continuous recordings."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Coding
from tests.support.workloads import make_live_stream


@pytest.mark.slow
def test_train_accepts_continuous_recordings(ej309_pulses, cli):
    rng, runs = (
        np.random.default_rng(0),
        {name: ej309_pulses[ej309_pulses.labels == name] for name in ("gamma", "neutron")},
    )
    for name, pulses in runs.items():
        np.save(f"{name}.npy", make_live_stream(pulses[:3000], 2e-4, 6_000_000, rng)[0])
    result = cli(
        "train gamma=gamma.npy neutron=neutron.npy --sample-rate 250MHz --adc-bits 12 -o model.json "
        "--model gates --gamma-leakage 0.01"
    )
    assert result.status == 0, result.err
    assert "Trigger:" in result.out
    model = ps.load("model.json")
    for label, pulses in enumerate(runs.values()):
        events = model.stream(make_live_stream(pulses[3000:], 5e-4, 1_000_000, rng)[0])
        high_events = events[(events["height"] > 150) & (events["reason"] == 0)]
        assert len(high_events) > 100
        assert np.mean(high_events["label"] == label) > 0.97
    assert cli("trigger gamma.npy --model model.json -o cut.npz").status == 0
    assert ps.classify(model, "cut.npz")["score"].tolist() == ps.classify(model, "gamma.npy")["score"].tolist()


def test_training_options_configure_front_end(trained_model, reference_model):
    assert 95 <= trained_model.front_end.pre_trigger <= 100
    assert reference_model.front_end is None
    recording = ps.simulate("ej309", 300)
    assert ps.train(recording, model="charge-comparison", front_end=False).front_end is None
    trigger_options = {"threshold": 12, "release": 4, "hold_off": 33, "pre_trigger": 90}
    model = ps.train(
        recording, recipe="paper", epochs=1, word_shift=4, word_coding="twos-complement", **trigger_options
    )
    assert model.front_end.model_dump(include=set(trigger_options)) == trigger_options
    assert model.front_end.coding == Coding(shift=4, invert_msb=True)
    with pytest.raises(ps.PulsesmithError, match="do not fit a 16-bit word"):
        ps.train(recording, recipe="paper", epochs=1, word_shift=5)


@pytest.mark.parametrize(("padding", "pile_up_gain"), [(50, 0), (0, 1)])
def test_trained_trigger_ignores_padding_and_pile_up(ej309_pulses, padding, pile_up_gain):
    records = ej309_pulses.records[:1000].astype(int)
    records[::25, 30:] += pile_up_gain * (records[1::25, :-30] - records[1::25, :1])
    padded_records = np.pad(records.clip(0), [(0, 0), (0, padding)])
    model = ps.train(ps.Recording(padded_records, 250e6, 12, ej309_pulses.labels[:1000]), model="charge-comparison")
    assert model.front_end.threshold < 30
    assert 95 <= model.front_end.pre_trigger <= 100
    assert model.front_end.hold_off < 10


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, True), ({"front_end": False}, False), ({"recipe": "paper", "front_end": True}, True)],
    ids=str,
)
def test_front_end_option_selects_fir_restorer(options, expected):
    assert bool(ps.train(ps.simulate("water-cherenkov", 600), model="fir", **options).decision.restorer) == expected
