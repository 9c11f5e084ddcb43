"""Heuristics that detect non-sample columns at the start of records. Reverse the columns to examine the end."""

import numpy as np

from pulsesmith.model import Floats

EDGE_COLUMN_COUNT = 4
PROBED_ROW_COUNT = 200
MIN_RECORD_LENGTH = 32  # Shorter records may have no baseline region at either end.


def has_leading_counter(values: Floats) -> bool:
    """Return whether the first column of `values` is an index or a time. The rows must be consecutive."""
    is_increasing = np.asarray((np.diff(values, axis=0) > 0).all(axis=0))
    # Pulses that are sorted by height rise from row to row too, but together with their neighbours.
    if not is_increasing[0] or (is_increasing[1] and not has_leading_jump(values)):
        return False
    is_row_index = values[0, 0] in (0, 1) and bool((np.diff(values[:, 0]) == 1).all())
    # A baseline can rise for a few rows by chance, but not for a dozen.
    return len(values) + 9 * has_leading_jump(values) + 8 * is_row_index >= 12


def has_leading_jump(values: Floats) -> bool:
    """Return whether the first columns of `values` have a discontinuity.

    A record starts and ends on its baseline or tail, where adjacent samples differ no more than elsewhere.
    """
    steps = np.median(np.abs(np.diff(values, axis=1)), axis=0)
    edge_steps = steps[: np.clip(len(steps) // 16, 1, EDGE_COLUMN_COUNT)]
    # The size of one code, which is estimated if the values are volts.
    code_size = 1 if (values == np.rint(values)).mean() > 0.9 else min(1, steps[steps > 0].min(initial=1))
    return bool(edge_steps.max() > 8 * (code_size + np.median(steps)))


def has_outlier_first_column(edge_values: Floats, record_length: int) -> bool:
    """Return whether the first column of `edge_values` has a different range than the noise in the next columns.

    This detects columns without a discontinuity, such as small numbers next to a baseline of 0. `record_length` is the
    length of the complete records.
    """
    if record_length < MIN_RECORD_LENGTH or not len(edge_values):
        return False
    edge_values = edge_values[:, : EDGE_COLUMN_COUNT + 1]
    outlier_counts = (
        (edge_values[:, :, None] < edge_values.min(axis=0)) | (edge_values[:, :, None] > edge_values.max(axis=0))
    ).sum(axis=0)
    separations = np.maximum(outlier_counts, outlier_counts.T)
    is_noise = np.mean(np.diff(edge_values[:, 1:]) != 0) > 1 / 4
    # For two identically distributed columns, 20 values of one are outside the other's range about once in 50,000
    # cases.
    return bool(is_noise and separations[0, 1:].min() >= max(20, 3 * separations[1:, 1:].max()))


def are_digits(column: Floats) -> bool:
    """Return whether all values of `column` are integers from 0 to 9, and so may be class numbers."""
    return bool(np.isin(column, range(10)).all())
