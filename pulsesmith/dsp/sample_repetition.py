"""Detection of recordings in which every ADC sample is stored several times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_EXAMINED_SAMPLES = 2**20
_MIN_RUN_COUNT = 16
_MIN_DISTINCT_POSITIONS = 8
_MIN_DISTINCT_STEPS = 4
_MIN_MULTIPLE_FRACTION = 0.99


def estimate_repeat_count(records: NDArray[Any]) -> int:
    """Return how many times each sample of `records` (events x samples) is stored, or 1 if there is no repetition.

    With a repeat count of k, the length of every run of equal samples is a multiple of k. The first and last run of a
    record are ignored, so the phase may differ between records.
    """
    rows = np.atleast_2d(records)[:, :_MAX_EXAMINED_SAMPLES]
    if not rows.size:
        return 1
    steps = np.diff(rows[:: -(-rows.size // _MAX_EXAMINED_SAMPLES)].astype(np.float64))
    row_indices, positions = np.nonzero(steps)
    run_lengths = np.diff(positions)[np.diff(row_indices) == 0]
    # Square waves and slow noiseless ramps also have regular runs, but few distinct edge positions or step sizes.
    if (
        not len(run_lengths)
        or len(np.unique(positions)) < _MIN_DISTINCT_POSITIONS
        or len(np.unique(steps[row_indices, positions])) < _MIN_DISTINCT_STEPS
    ):
        return 1
    histogram = np.bincount(run_lengths)
    repeat_count = int(histogram.argmax())
    is_regular = histogram[::repeat_count].sum() >= _MIN_MULTIPLE_FRACTION * len(run_lengths)
    return repeat_count if is_regular and histogram[repeat_count] >= _MIN_RUN_COUNT else 1
