"""Tests of `Recording`."""

import time
from dataclasses import replace

import numpy as np
import pytest

from pulsesmith.data import Recording, read
from pulsesmith.errors import PulsesmithError

RECORDS = np.array([[400, 120, 300, 390], [401, 250, 350, 399], [399, 30, 200, 380]], dtype=np.int16)
LABELS = np.array(["gamma", "neutron", "gamma"])
RECORDING = Recording(RECORDS, 62.5e6, 10, LABELS)


@pytest.mark.parametrize("events", [slice(1, None), [1, 2], np.array([False, True, True])])
def test_indexing_preserves_labels_and_metadata(events):
    recording = RECORDING[events]
    assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS[1:].tolist(), ["neutron", "gamma"])
    assert repr(recording) == "<Recording: 2 events of 4 samples, 62.5 MS/s, 10 bit, labelled>"


def test_recording_converts_to_array():
    assert np.asarray(RECORDING) is RECORDS
    assert not np.shares_memory(np.array(RECORDING), RECORDS)
    assert np.asarray(RECORDING, dtype=float).tolist() == RECORDS.tolist()


def test_saved_recording_is_read_without_options(tmp_path):
    RECORDING.save(tmp_path / "a.npz")
    for options in ({}, {"sample_rate": "62.5MHz", "adc_bits": 10, "channel": 0, "label_column": "label"}):
        recording = read(tmp_path / "a.npz", **options)
        assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS.tolist(), LABELS.tolist())
        assert (recording.sample_rate_hz, recording.adc_bits, recording.source) == (62.5e6, 10, str(tmp_path / "a.npz"))
    assert np.array_equal(np.load(tmp_path / "a.npz")["records"], RECORDS)


def test_save_is_reproducible_and_replaces_only_simulated_pulses(tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    replace(RECORDING, simulated=True).save(path)
    RECORDING.save(path)
    first_content = path.read_bytes()
    monkeypatch.setattr(time, "time", lambda: 1e9)
    with pytest.raises(PulsesmithError, match="--force"):
        RECORDING.save(path)
    RECORDING.save(path, force=True)
    assert path.read_bytes() == first_content
    with pytest.raises(PulsesmithError, match=r"must end in \.npz"):
        RECORDING.save(tmp_path / "a.csv")
