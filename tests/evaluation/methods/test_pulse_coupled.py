"""The pulse-coupled networks, each tested against a direct implementation of its equations."""

import numpy as np

from pulsesmith.evaluation.methods.pulse_coupled import (
    compute_ladder_gradient,
    count_ladder_firings,
    count_pcnn_firings,
)
from pulsesmith.evaluation.methods.shape_indices import normalize_min_max

TIMES = np.arange(60.0)
PULSES = normalize_min_max((np.exp(-TIMES / 9) - np.exp(-TIMES / 2))[None, :])


def sum_neighbors(spikes):
    return np.array([sum(spikes[j] for j in (i - 1, i + 1) if 0 <= j < len(spikes)) for i in range(len(spikes))])


def test_pcnn_matches_its_equations():
    feeding_input, linking_input, threshold, spikes, expected_counts = np.zeros((5, 60))
    for _ in range(180):
        coupling = 0.1409 * sum_neighbors(spikes)
        feeding_input = np.exp(-0.325) * feeding_input + 0.0005 * coupling + PULSES[0]
        linking_input = np.exp(-0.356) * linking_input + 0.0005 * coupling
        spikes = 1.0 * (feeding_input * (1 + 0.67 * linking_input) > threshold)
        threshold = np.exp(-0.081) * threshold + 15.5 * spikes
        expected_counts += spikes
    assert np.ptp(expected_counts) > 5
    assert count_pcnn_firings(np.vstack([PULSES, 1 - PULSES]))[0].tolist() == expected_counts.tolist()


def test_ladder_network_matches_its_equations():
    (potential, spikes, expected_counts), threshold = np.zeros((3, 60)), np.ones(60)
    for _ in range(99):
        potential = np.sqrt(0.38) * potential + PULSES[0] * (1 + 0.44 * sum_neighbors(spikes))
        threshold = np.sqrt(0.8) * threshold + 8.45 * spikes
        spikes = 1.0 * (potential > threshold)
        expected_counts += spikes
    assert np.ptp(expected_counts) > 3
    assert count_ladder_firings(PULSES)[0].tolist() == expected_counts.tolist()


def test_ladder_gradient_ends_at_requested_or_last_occurrence_of_mode():
    firing_counts = np.array([[1, 9, 7, 1, 2, 1, 1]], dtype=np.uint8)
    gradients = [compute_ladder_gradient(firing_counts, 1, occurrence_number)[0] for occurrence_number in (1, 2, 20)]
    assert gradients == [-4, -2, -1.6]
