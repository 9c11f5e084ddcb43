"""Labelling by clusters in rise time and height."""

from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps


@pytest.fixture(scope="module")
def tank_run():
    return ps.simulate("water-cherenkov", 30_000, seed=5)


def compute_accuracy(labelled_run, reference_recording):
    return (labelled_run.labels == reference_recording.labels[labelled_run.findings.events]).mean()


def test_clusters_agree_with_the_simulator(tank_run):
    labelled_run = ps.label(replace(tank_run, labels=None))
    assert compute_accuracy(labelled_run, tank_run) > 0.985
    assert compute_accuracy(labelled_run, tank_run) > compute_accuracy(ps.label(tank_run, keep=1), tank_run) + 0.01
    assert [(labelled_run.labels == name).sum() for name in ("electron", "muon", "discharge")] == pytest.approx(
        [7000, 7000, 10_000], rel=0.05
    )
    source = tank_run[labelled_run.findings.events]
    assert np.array_equal(labelled_run, source)
    assert np.array_equal(labelled_run.times_ps, source.times_ps)
    assert np.array_equal(labelled_run.labels, ps.label(tank_run[:9000], tank_run[9000:]).labels)
    assert len(labelled_run[:5]) == 5


@pytest.mark.parametrize("clusters", [2, 3, 8])
def test_clusters_option_sets_cluster_count(tank_run, clusters):
    labelled_run = ps.label(tank_run, clusters=clusters)
    assert len(labelled_run.findings.clusters) == clusters
    assert compute_accuracy(labelled_run, tank_run) > 0.98


def test_labels_are_independent_of_gain_polarity_and_adc_width(tank_run):
    labelled_run = ps.label((2000 - tank_run.records // 8).astype(np.uint16), sample_rate="125MHz")
    assert (labelled_run.polarity, labelled_run.adc_bits) == ("negative", None)
    assert compute_accuracy(labelled_run, tank_run) > 0.985


def test_unclipped_high_amplitude_cluster_is_labelled_discharge(tank_run):
    muons, electrons = (tank_run.records[tank_run.labels == name] for name in ("muon", "electron"))
    records = np.concatenate([electrons, muons, 4 * muons[:3000].astype(np.int32)])
    labels = ps.label(records, sample_rate=125e6, clusters=6).findings.labels
    assert (labels[20_000:] == "discharge").mean() > 0.9
    assert (labels[:20_000] == "discharge").mean() < 0.02


def test_clusters_separate_real_water_cherenkov_pulses(data):
    records = np.load(data / "water-cherenkov" / "mute.npy")
    labelled_run = ps.label(records, sample_rate="40MHz", adc_bits=10)
    labels, heights = labelled_run.findings.labels, records.max(axis=1) - 50
    is_glitch = (np.diff(records[:, 3:]) > 250).any(axis=1) | (records.min(axis=1) == 0) | (records[:, -1] > 500)
    assert not np.isin(labels[is_glitch], ["electron", "muon"]).any()
    assert is_glitch[labels == "discharge"].mean() > 0.9
    assert heights[labels == "electron"].max() < 250 < np.percentile(heights[labels == "muon"], 1)
    assert 330 < np.median(heights[labels == "muon"]) < 450
    assert (labels == "electron").sum() > 200


def test_label_rejects_real_gamma_run(data):
    with pytest.raises(ps.PulsesmithError, match="no muon peak"):
        ps.label(data / "ej309" / "Na22.npy", sample_rate="250MHz")
