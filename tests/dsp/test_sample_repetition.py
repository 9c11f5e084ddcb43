"""Repeated samples are detected at any phase, and regular signals without repetition are not reported."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.dsp.sample_repetition import estimate_repeat_count


def generate_pulses(noise, max_height, event_count=200):
    rng, time = np.random.default_rng(1), np.arange(128)
    shape = np.where(time < 30, 0, np.exp(-(time - 30) / 20) - np.exp(-(time - 30) / 2.0))
    heights = rng.uniform(max_height / 4, max_height, (event_count, 1))
    return np.rint(20 + heights * shape + rng.normal(0, noise, (event_count, 128))).astype(np.int16)


@pytest.mark.parametrize("repeat_count", [1, 2, 3, 4, 8])
@pytest.mark.parametrize(("noise", "max_height"), [(3, 2000), (0.2, 100), (0, 2000), (0, 20)])
def test_repeat_count_is_found_at_any_phase(repeat_count, noise, max_height):
    repeated_records = np.repeat(generate_pulses(noise, max_height), repeat_count, axis=1)
    shifted_records = np.array(
        [row[index % 8 :][:-8][: repeated_records.shape[1] - 16] for index, row in enumerate(repeated_records)]
    )
    assert [estimate_repeat_count(rows) for rows in (repeated_records, repeated_records[:, 1:], shifted_records)] == [
        repeat_count
    ] * 3


@pytest.mark.parametrize(
    "records",
    [
        np.zeros((0, 64)),
        np.full((50, 64), 7),
        np.tile(np.arange(256) // 2, (50, 1)),
        np.tile(np.arange(256) // 4 % 2 * 100, (50, 1)),
        np.arange(50)[:, None] * (np.arange(64) // 8 == 2),
    ],
    ids=["empty", "flat", "ramp", "square wave", "rectangular pulses"],
)
def test_regular_signals_are_not_reported(records):
    assert estimate_repeat_count(records) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ej309/AmBe_2023.npy", 2),
        ("ej309/Na22_2023.npy", 2),
        ("ej309/Cs137_2023.adaq.root", 2),
        ("ej309/AmBe.npy", 1),
        ("ej309/Na22.npy", 1),
        ("muon-decay/traces.npy", 1),
        ("water-cherenkov/mute.npy", 1),
    ],
)
def test_repeat_count_of_real_recordings(data, name, expected):
    assert estimate_repeat_count(ps.read(data / name).records) == expected
