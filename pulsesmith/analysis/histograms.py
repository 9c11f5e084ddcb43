"""Histograms of classified events, whose size does not depend on the number of events."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Floats, Model, Results

type Counts = NDArray[np.int64]

CHARGE_BINS_PER_OCTAVE = 8
_OCTAVE_COUNT = 32
# The score axis is asinh(log-odds): linear near the cut, and logarithmic far from it.
_SCORE_BIN_COUNT, _SCORE_LIMIT = 720, 9.0


class GrowingHistogram:
    """Counts by category over non-negative integers. The bin width doubles whenever a value exceeds the range."""

    def __init__(self, category_count: int, bin_count: int) -> None:
        self.counts: Counts = np.zeros((category_count, bin_count), np.int64)
        self.width_bits = 0

    @property
    def bin_width(self) -> int:
        """The width of every bin. The first one starts at 0."""
        return 1 << self.width_bits

    def add_values(self, categories: NDArray[Any], values: NDArray[Any]) -> None:
        """Count each of `values` in its row of `categories`. A negative value counts in the first bin."""
        bin_count = self.counts.shape[1]
        self.extend_range(int(values.max(initial=0)))
        indices = categories.astype(np.intp) * bin_count + (np.maximum(values, 0) >> self.width_bits)
        np.add.at(self.counts.reshape(-1), indices, 1)

    def extend_range(self, value: int) -> None:
        """Widen the bins until their range includes `value`."""
        while value >> self.width_bits >= self.counts.shape[1]:
            self.double_width()

    def double_width(self) -> None:
        """Merge each pair of bins, which doubles the range."""
        merged_counts = self.counts[:, ::2] + self.counts[:, 1::2]
        self.counts = np.concatenate([merged_counts, np.zeros_like(merged_counts)], axis=1)
        self.width_bits += 1


class ScoreScale(NamedTuple):
    """What a `ScoreHistogram` needs to know if the model is not at hand."""

    class_count: int
    score_unit: float


class ScoreHistogram:
    """The accepted events of each class, by the logarithm of the charge and by the score."""

    def __init__(self, model: Model | ScoreScale) -> None:
        scale = ScoreScale(len(model.classes), model.decision.unit) if isinstance(model, Model) else model
        self._score_unit = np.float32(scale.score_unit)
        shape = scale.class_count, _OCTAVE_COUNT * CHARGE_BINS_PER_OCTAVE, _SCORE_BIN_COUNT
        self.counts: Counts = np.zeros(shape, np.int64)

    @property
    def charge_edges(self) -> Floats:
        """The edges of the charge bins in ADC codes, on a logarithmic scale."""
        return np.asarray(2 ** (np.arange(self.counts.shape[1] + 1) / CHARGE_BINS_PER_OCTAVE))

    @property
    def score_edges(self) -> Floats:
        """The edges of the score bins, in score units."""
        return np.sinh(np.linspace(-_SCORE_LIMIT, _SCORE_LIMIT, _SCORE_BIN_COUNT + 1))

    def add_results(self, accepted_results: Results) -> None:
        """Count `accepted_results`, which must not include rejected events."""
        charge_bins = (np.log2(np.maximum(accepted_results["charge"], 1)) * CHARGE_BINS_PER_OCTAVE).astype(np.intp)
        positions = np.arcsinh(accepted_results["score"].astype(np.float32) / self._score_unit)
        score_bins = ((positions + _SCORE_LIMIT) * (_SCORE_BIN_COUNT / 2 / _SCORE_LIMIT)).astype(np.intp)
        rows = accepted_results["label"].astype(np.intp) * self.counts.shape[1] + charge_bins
        np.add.at(self.counts.reshape(-1), rows * _SCORE_BIN_COUNT + score_bins.clip(0, _SCORE_BIN_COUNT - 1), 1)
