"""The pulse-coupled neural network (PCNN) and ladder gradient methods, with their published constants.

Each sample of a pulse, scaled to the range from 0 to 1, drives one neuron that is coupled to its two neighbors.
"""

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Floats

type FiringCounts = NDArray[np.uint8]
"""The number of times that each neuron fired, with one row for each pulse."""

_PCNN_STEP_COUNT = 180
_LADDER_STEP_COUNT = 99


def count_pcnn_firings(pulses: Floats) -> FiringCounts:
    """Return the firing count of each sample of `pulses` in 180 steps of the PCNN."""
    stimulus = np.ascontiguousarray(pulses.T, dtype=np.float32)
    feeding_input, linking_input, threshold, spikes, firing_counts = np.zeros((5, *stimulus.shape), dtype=np.float32)
    feeding_decay, linking_decay, threshold_decay = np.exp([-0.325, -0.356, -0.081]).tolist()
    for _ in range(_PCNN_STEP_COUNT):
        coupling = 0.0005 * 0.1409 * _sum_neighbors(spikes)
        feeding_input = feeding_decay * feeding_input + coupling + stimulus
        linking_input = linking_decay * linking_input + coupling
        spikes = (feeding_input * (1 + 0.67 * linking_input) > threshold).astype(np.float32)
        threshold = threshold_decay * threshold + 15.5 * spikes
        firing_counts += spikes
    return np.asarray(firing_counts.T, dtype=np.uint8)


def count_ladder_firings(pulses: Floats) -> FiringCounts:
    """Return the firing count of each sample of `pulses` in 99 steps of the ladder gradient's network."""
    stimulus = np.ascontiguousarray(pulses.T, dtype=np.float32)
    potential, spikes, firing_counts = np.zeros((3, *stimulus.shape), dtype=np.float32)
    threshold = np.ones_like(stimulus)
    for _ in range(_LADDER_STEP_COUNT):
        potential = 0.38**0.5 * potential + stimulus * (1 + 0.44 * _sum_neighbors(spikes))
        threshold = 0.8**0.5 * threshold + 8.45 * spikes
        spikes = (potential > threshold).astype(np.float32)
        firing_counts += spikes
    return np.asarray(firing_counts.T, dtype=np.uint8)


def compute_ladder_gradient(firing_counts: FiringCounts, peak_index: int, occurrence_number: int) -> Floats:
    """Return the slope of each row of `firing_counts` from `peak_index` to a later occurrence of the row's mode.

    `occurrence_number` counts from 1. If the mode occurs less often after the peak, its last occurrence is used.
    """
    row_indices, bin_count = np.arange(len(firing_counts)), _LADDER_STEP_COUNT + 1
    bin_indices = (firing_counts + bin_count * row_indices[:, None]).ravel()
    modes = np.bincount(bin_indices, minlength=bin_count * len(row_indices)).reshape(-1, bin_count).argmax(axis=1)
    occurrence_counts = (firing_counts[:, peak_index + 1 :] == modes[:, None]).cumsum(axis=1)
    distances = 1 + (occurrence_counts >= np.minimum(occurrence_counts[:, -1:], occurrence_number)).argmax(axis=1)
    differences = firing_counts[row_indices, peak_index + distances].astype(float) - firing_counts[:, peak_index]
    return np.asarray(differences / distances)


def _sum_neighbors(spikes: NDArray[np.float32]) -> NDArray[np.float32]:
    sums = np.zeros_like(spikes)
    sums[1:] = spikes[:-1]
    sums[:-1] += spikes[1:]
    return sums
