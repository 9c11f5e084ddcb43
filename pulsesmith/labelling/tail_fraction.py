"""Tail over total with gates from the mean pulse: a pulse-shape index that needs no labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Floats

# The fractions of the mean pulse's charge that lie before the long gate, at most before the tail, and before the end.
_EDGE_FRACTIONS = (0.002, 0.92, 0.99)
# The tail starts where the mean pulse has fallen to this fraction of its height, so that sampling phase hardly matters.
_TAIL_LEVEL = 0.05


def compute_tail_fractions(pulses: NDArray[np.floating[Any]]) -> tuple[Floats, Floats]:
    """Return the tail fraction and the charge of each row of `pulses`: baseline-free, positive and aligned."""
    mean_pulse = (pulses / np.maximum(pulses.max(axis=1, keepdims=True), 1)).mean(axis=0)
    cumulative_charge = np.maximum.accumulate(np.cumsum(mean_pulse))
    start, max_tail_start, last_index = np.searchsorted(
        cumulative_charge, cumulative_charge[-1] * np.array(_EDGE_FRACTIONS)
    ).tolist()
    tail_start = min(
        int(np.flatnonzero(mean_pulse >= _TAIL_LEVEL * mean_pulse.max()).max(initial=0)) + 1, max_tail_start
    )
    charges = pulses[:, start : last_index + 1].sum(axis=1, dtype=float)
    return pulses[:, tail_start : last_index + 1].sum(axis=1, dtype=float) / np.maximum(charges, 1), charges
