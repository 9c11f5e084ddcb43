"""The test of whether two classes differ in pulse shape."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.evaluation import FAST_TRAINING_OPTIONS, NO_SHAPE_TEXT
from tests.support.workloads import make_exponential_pulses, read_clyc, read_ej309

# The range of pulse heights of each of two classes.
OVERLAPPING_RANGES = ((50, 600), (300, 1500))
ADJACENT_RANGES = ((50, 300), (300, 1500))
DISJOINT_RANGES = ((30, 80), (1500, 3000))


def simulate_triggered_pulses(heights, rng, noise_rms, photon_height):
    """Return pulses of one shape, with photon statistics, a random phase and the time walk of a fixed threshold."""
    times = np.maximum(np.arange(148) - 40 - rng.uniform(0, 1, (len(heights), 1)), 0)
    pulses = heights[:, None] * (np.exp(-times / 14) - np.exp(-times / 2)) / 0.62
    if photon_height:
        pulses = rng.poisson(pulses / photon_height) * photon_height
    pulses = pulses + rng.normal(0, noise_rms, pulses.shape)
    start_indices = (pulses > 15).argmax(axis=1).clip(30, 50) - 30
    return np.rint(3800 - np.take_along_axis(pulses, start_indices[:, None] + np.arange(128), 1)).astype(np.uint16)


@pytest.mark.parametrize(
    ("height_ranges", "noise_rms", "photon_height"),
    [
        (OVERLAPPING_RANGES, 1, 2),
        (ADJACENT_RANGES, 2, 0),
        (DISJOINT_RANGES, 0, 0),
        (DISJOINT_RANGES, 2, 0),
        (DISJOINT_RANGES, 1, 2),
    ],
)
def test_height_difference_is_not_shape_information(height_ranges, noise_rms, photon_height):
    rng = np.random.default_rng(1)
    training_runs, test_runs = (
        {
            name: simulate_triggered_pulses(rng.uniform(*height_range, 600), rng, noise_rms, photon_height)
            for name, height_range in zip("ab", height_ranges, strict=True)
        }
        for _ in range(2)
    )
    model = ps.train(training_runs, **FAST_TRAINING_OPTIONS | {"recipe": "paper", "epochs": 1})
    report = ps.evaluate(model, test_runs)
    assert NO_SHAPE_TEXT in str(report)
    assert report.separations[0].energy_alone.value > 0.9


@pytest.mark.slow
def test_height_difference_is_not_shape_information_for_default_model():
    rng = np.random.default_rng(2)
    runs = {
        name: simulate_triggered_pulses(rng.uniform(*height_range, 1000), rng, noise_rms=1, photon_height=2)
        for name, height_range in zip(("gamma", "neutron"), OVERLAPPING_RANGES, strict=True)
    }
    report = ps.evaluate(ps.train(runs, sample_rate="250MHz", adc_bits=12, epochs=5), runs)
    assert NO_SHAPE_TEXT in str(report)
    assert report.trained_on.value == pytest.approx(0.8, abs=0.05)


def test_shape_difference_is_detected_between_disjoint_heights(model):
    runs = {
        "gamma": make_exponential_pulses(np.linspace(40, 80, 300), 10),
        "neutron": make_exponential_pulses(np.linspace(1500, 3000, 300), 12),
    }
    assert ps.evaluate(model, runs).separations[0].shape.information


@pytest.mark.slow
def test_paper_recipe_loses_efficiency_at_matched_energy_on_real_clyc_pulses(data):
    recording = read_clyc()
    model = ps.train(recording, model="fdpm-nonlinear", recipe="paper", epochs=3)
    report = ps.evaluate(model, recording)
    separation = report.separations[0]
    assert separation.shape.information
    assert separation.shape.efficiency.value < 0.5
    assert separation.efficiency.value > 0.95
    assert "samples before the pulse" in str(report)
    assert NO_SHAPE_TEXT not in str(report)
    assert NO_SHAPE_TEXT not in str(ps.evaluate(model, recording[::5]))


@pytest.mark.slow
def test_shape_difference_is_detected_in_real_mixed_run(data):
    gamma_run, mixed_run = read_ej309().values()
    model = ps.train({"gamma": gamma_run[::4], "neutron": mixed_run[::4]}, model="fdpm-linear", epochs=5)
    report = ps.evaluate(model, {"gamma": gamma_run[1::4], "neutron": mixed_run[1::4]}, mixed="Neutron")
    separation = report.separations[0]
    assert separation.shape.information
    assert report.errors is None
    assert "not an efficiency" in str(report)
    assert {pulse.true for pulse in report.worst_pulses} == {"gamma"}
    assert 1 < max(row.charge_comparison_figure_of_merit or 0 for row in separation.slices) < 2.5

    diluted_run = np.concatenate([gamma_run.records[2::4], mixed_run.records[1:2400:4]])
    diluted_report = ps.evaluate(model, {"gamma": gamma_run[1::4], "neutron": diluted_run}, mixed="neutron")
    assert NO_SHAPE_TEXT not in str(diluted_report)
