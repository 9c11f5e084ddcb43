"""Training on more events than fit in memory."""

import tracemalloc

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data import Run
from pulsesmith.data.sampling import sample_events
from tests.support.workloads import make_two_classes


def make_indexed_recording(event_count, length=64):
    """Return a recording whose records encode their event index. Every hundredth event is of a rare class."""
    index = np.arange(event_count)
    records = np.repeat(np.column_stack([index >> 12, index & 4095]), length // 2, axis=1).astype(np.int16)
    return ps.Recording(records, labels=np.where(index % 100, "common", "rare"))


def decode_event_indices(recording):
    return recording.records[:, 0].astype(int) << 12 | recording.records[:, -1]


def test_sample_is_uniform_ordered_and_retains_rare_class(tmp_path):
    recording = make_indexed_recording(150_000)
    recording.save(tmp_path / "run.npz")
    subsample = sample_events(Run(tmp_path / "run.npz"), 2000, seed=3)
    assert subsample.total_event_count == 150_000
    assert np.count_nonzero(subsample.labels == "rare") == 1500
    assert (subsample.labels == recording.labels[decode_event_indices(subsample)]).all()
    assert (np.diff(decode_event_indices(subsample)) > 0).all()
    decile_counts = np.bincount(decode_event_indices(subsample[subsample.labels == "common"]) // 15_000)
    assert decile_counts.sum() == 2000
    assert abs(decile_counts - 200).max() < 50
    assert (sample_events(recording, 2000, seed=3).records == subsample.records).all()
    assert (decode_event_indices(sample_events(recording, 2000, seed=4)) != decode_event_indices(subsample)).any()


def test_recording_within_limit_is_not_subsampled():
    recording = make_indexed_recording(3000)
    subsample = sample_events(recording, 2970, seed=0)
    assert subsample.total_event_count is None
    assert (subsample.records == recording.records).all()


def test_memory_is_independent_of_file_size(tmp_path):
    np.save(tmp_path / "run.npy", np.zeros((400_000, 128), np.int16))
    tracemalloc.start()
    try:
        assert len(sample_events(Run(tmp_path / "run.npy"), 1000, seed=0)) == 1000
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "run.npy").stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_train_reports_subsampling(cli):
    classes = make_two_classes(1200)
    for name, records in classes.items():
        np.save(name, records)
    result = cli(
        "train a=fast.npy b=slow.npy --sample-rate 250MHz --recipe paper --epochs 1 --max-events 100 -o m.json"
    )
    assert "Sampled 100 of the 600 events of slow.npy" in result.out
    options = {"sample_rate": 250e6, "recipe": "paper", "epochs": 1}
    model = ps.train(dict(zip("ab", classes.values(), strict=True)), max_events=100, **options)
    assert (model.hash, model.training.events) == (ps.load("m.json").hash, 200)
    with pytest.raises(ps.PulsesmithError, match="2 or more"):
        ps.train(classes, max_events=0, **options)
