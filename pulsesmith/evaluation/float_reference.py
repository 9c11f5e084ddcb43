"""The model before quantization, computed in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pulsesmith.model import Conditioning, Floats, Indices, Records
from pulsesmith.model.stages.decision import compute_margins, select_argmax_labels
from pulsesmith.model.stages.fft import Complexes
from pulsesmith.model.stages.spectrum import compute_l1_magnitude

type Magnitude = Callable[[Complexes], Floats]
type FloatReference = Callable[[Records], tuple[Indices, Floats]]
"""A function that returns the label of each record, and its score in the model's score units."""


def compute_spectra(
    conditioning: Conditioning, fft_size: int, records: Records, magnitude: Magnitude = compute_l1_magnitude
) -> Floats:
    """Compute the magnitude spectrum of each record.

    Args:
        conditioning: Extracts the pulses. They are divided by its nominal charge, or else by their charge.
        fft_size: The number of points of the real FFT.
        records: ADC codes, one row for each event.
        magnitude: Converts complex bins to magnitudes.

    Returns:
        One row of `fft_size // 2 + 1` magnitudes for each record.
    """
    import scipy.fft  # SciPy is slow to import, and some commands import this module without calling this function.

    pulses = conditioning.extract_pulses(records)
    charges = conditioning.nominal_charge or np.maximum(pulses.sum(axis=1, keepdims=True), 1)
    return magnitude(scipy.fft.rfft(pulses, fft_size)) / charges


class Affine(NamedTuple):
    """A dense layer. `weights` has a row for each output and a column for each input."""

    weights: Floats
    biases: Floats


@dataclass(frozen=True)
class FloatNetwork:
    """Dense layers with ReLU activations. The last layer has no activation, and its outputs are log-odds."""

    compute_features: Callable[[Records], Floats]
    layers: tuple[Affine, ...]
    has_sigmoid_activation: bool = False
    """Whether a sigmoid replaces the ReLU, as in a variant of Ai et al."""

    def __call__(self, records: Records) -> tuple[Indices, Floats]:
        """Return the label and the margin of each of `records`."""
        outputs = self.compute_outputs(records)
        return select_argmax_labels(outputs), compute_margins(outputs)

    def compute_outputs(self, records: Records) -> Floats:
        """Return the last layer's outputs for each of `records`."""
        values = self.compute_features(records)
        for layer_index, (weights, biases) in enumerate(self.layers):
            if layer_index:
                values = (1 + np.tanh(values / 2)) / 2 if self.has_sigmoid_activation else np.maximum(values, 0)
            values = values @ weights.T + biases
        return values
