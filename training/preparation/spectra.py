"""The training spectra for the recipe of Ai et al."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.evaluation.float_reference import Magnitude, compute_spectra
from pulsesmith.model import Indices, Records
from pulsesmith.model.batches import iter_batches
from pulsesmith.training.preparation.window import WindowLayout

_MAX_TABLE_VALUES = 2**25


class LabelledSpectra(NamedTuple):
    """Spectra by variant, event and bin, and each event's class."""

    spectra: NDArray[np.float32]
    labels: Indices


def compute_shifted_spectra(
    records: Records,
    event_indices: Indices,
    layout: WindowLayout,
    fft_size: int,
    magnitude: Magnitude,
    rng: np.random.Generator,
) -> NDArray[np.float32]:
    """Compute each event's spectrum at several window starts: at all of them if the set is small.

    Args:
        records: All records.
        event_indices: The events to transform.
        layout: The conditioning and the window starts.
        fft_size: The FFT size.
        magnitude: Converts complex bins to magnitudes.
        rng: Selects the starts.

    Returns:
        The spectra by variant, event and bin.
    """
    bin_count, start_count = fft_size // 2 + 1, len(layout.starts)
    variant_count = min(max(_MAX_TABLE_VALUES // max(len(event_indices) * bin_count, 1), 1), start_count)
    start_indices = (
        rng.integers(start_count, size=len(event_indices))
        + np.arange(variant_count)[:, None] * start_count // variant_count
    ) % start_count
    table = np.empty((variant_count, len(event_indices), bin_count), dtype=np.float32)
    for start_index, start in enumerate(layout.starts):
        window = layout.conditioning.window.model_copy(update={"start": start})
        conditioning = layout.conditioning.model_copy(update={"window": window})
        variant_rows, event_rows = np.nonzero(start_indices == start_index)
        for batch in iter_batches(len(event_rows), max(fft_size, records.shape[1] // 16)):
            table[variant_rows[batch], event_rows[batch]] = compute_spectra(
                conditioning, fft_size, records[event_indices[event_rows[batch]]], magnitude
            )
    return table
