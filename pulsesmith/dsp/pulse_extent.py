"""Basic measurements of baseline-free, positive pulses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Indices


def find_fraction_crossings(pulses: NDArray[np.floating[Any]], fraction: float) -> Indices:
    """Return for each of `pulses` the index of the first sample at or above `fraction` of its height."""
    return np.asarray((pulses >= fraction * pulses.max(axis=1, keepdims=True)).argmax(axis=1))


def find_pulse_extent(shape: NDArray[np.floating[Any]], fraction: float) -> tuple[int, int]:
    """Return the start and stop of the samples around the peak of `shape` that exceed `fraction` of its height."""
    peak_index = int(shape.argmax())
    low_indices = np.flatnonzero(shape <= fraction * shape[peak_index])
    return int(low_indices[low_indices < peak_index].max(initial=-1)) + 1, int(
        low_indices[low_indices > peak_index].min(initial=len(shape))
    )


def compute_robust_std(values: NDArray[Any]) -> float:
    """Return the standard deviation of `values`, estimated from their median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))
