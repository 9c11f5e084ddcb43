"""The closed-form pulse-shape indices, each tested against its definition."""

import numpy as np
import pandas as pd
import pytest

from pulsesmith.evaluation.methods.shape_indices import (
    compute_falling_edge_slope,
    compute_fci,
    compute_frequency_gradient,
    compute_zero_crossing_time,
)


def test_fci_matches_published_values(data):
    table = pd.read_csv(data / "clyc" / "clyc200.csv")
    fci_values = compute_fci(table.loc[:, "s0":"s1999"].to_numpy())
    assert len(fci_values) == 200
    assert np.abs(fci_values - table["fci_ref_100msps"]).max() < 1e-5


@pytest.mark.parametrize("record_length", [181, 256, 3001])
def test_fci_accepts_any_record_length(record_length):
    phases = 2 * np.pi * np.arange(record_length) / record_length
    assert compute_fci(7 + 3 * np.sin(24 * phases) + np.cos(25 * phases)) == pytest.approx(0.75)


def test_falling_edge_slope_is_measured_between_levels():
    pulses = np.array([[0, 1, 0.8, 0.6, 0.5, 0.3, 0.1, 0]])
    assert compute_falling_edge_slope(pulses, 0.6, 0.1) == pytest.approx([-0.5 / 3])


def test_frequency_gradient_is_difference_of_two_bins():
    assert compute_frequency_gradient(np.array([[1.0, 1, 0, 0, 5]]), 4, 1) == pytest.approx([2 - np.sqrt(2)])


def test_impulse_crosses_zero_after_two_time_constants():
    # The shaper's impulse response is t (1 - t / 2 tau) exp(-t / tau).
    assert compute_zero_crossing_time(np.eye(100)[[10, 30]], 12.25, 0.5) == pytest.approx([25, 25], abs=0.1)
