"""The two adversarial samplings of Ai et al., which select the test events that are hardest to classify."""

import numpy as np
from numpy.typing import ArrayLike

from pulsesmith.model import Indices


def sample_by_energy(energies: ArrayLike, is_signal: ArrayLike, class_event_count: int) -> Indices:
    """Return the indices of the lowest `energies` where `is_signal`, and of the highest elsewhere.

    Each class contributes `class_event_count` events.
    """
    order = np.argsort(energies, kind="stable")
    signal_mask = np.asarray(is_signal, dtype=bool)[order]
    signal_indices, background_indices = order[signal_mask], order[~signal_mask][::-1]
    return np.sort(np.concatenate([signal_indices[:class_event_count], background_indices[:class_event_count]]))


def sample_by_crossing(scores: ArrayLike, cut: float, event_count: int) -> Indices:
    """Return the indices of the `event_count` charge-comparison `scores` that are nearest to `cut`."""
    return np.sort(np.argsort(np.abs(np.asarray(scores) - cut), kind="stable")[:event_count])
