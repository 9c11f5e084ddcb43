"""Training or tuning of each method of `compare` on one set of records."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.comparison.options import FFT_SIZES, ComparisonOptions
from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.traces import Traces
from pulsesmith.errors import require_torch
from pulsesmith.evaluation.methods.conventional import CONVENTIONAL_METHODS, ConventionalTuner
from pulsesmith.evaluation.metrics import find_best_cut
from pulsesmith.model import Floats, Indices, Input, Model
from pulsesmith.model.base import translate_validation_error
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.trainer import fit_model

type FractionCallback = Callable[[float], None]
"""A function that is called with the completed fraction of a task."""

# The training options of the integer models of Ai et al.
_PAPER_MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    "fdpm-linear": {"model": "fdpm-linear"},
    "fdpm-nonlinear": {"model": "fdpm-nonlinear"},
    "linear-no-norm": {"model": "fdpm-linear", "normalise": False},
    "nonlinear-no-norm": {"model": "fdpm-nonlinear", "normalise": False},
}
_DEFAULT_FFT_SIZE, _DEFAULT_EPOCH_COUNT = 256, 20
# The LSTM of Ai et al. takes one point in each step, which needs minutes. Only their tables use that.
_DEFAULT_LSTM_STEP_COUNT = 16


class Fold(NamedTuple):
    """One split of the events into a training set and a test set."""

    training_indices: Indices
    test_indices: Indices


class FoldScores(NamedTuple):
    """A method's output for the test events of one fold."""

    scores: Floats
    """A score above 0 predicts signal."""
    is_rejected: NDArray[np.bool_]
    settings: str
    """A description of the tuned parameters."""


@dataclass(frozen=True)
class MethodRunner:
    """Runs the methods on the records of one condition. No method reads the labels of a fold's test events."""

    traces: Traces
    input: Input
    classes: tuple[str, ...]
    labels: Indices
    signal_label: int
    options: ComparisonOptions
    layout_options: dict[str, Any]
    """The `polarity` and `baseline` options for training. Training estimates a value that is None."""

    @cached_property
    def is_signal(self) -> NDArray[np.bool_]:
        """Which events belong to the signal class."""
        return np.asarray(self.labels == self.signal_label)

    def score_fold(self, method: str, fold: Fold, on_progress: FractionCallback) -> FoldScores:
        """Train or tune `method` on `fold`, and return its test scores. `on_progress` receives the completed fraction.

        Raises `PulsesmithError` if training fails or torch is not installed.
        """
        if method in CONVENTIONAL_METHODS:
            return self._score_conventional_method(method, fold)
        if method != "default":
            require_torch(f"--methods {method}")
        if method == "default" or method in _PAPER_MODEL_OPTIONS:
            return self._score_integer_model(method, fold, on_progress)
        return self._score_float_network(method, fold, on_progress)

    @cached_property
    def _tuner(self) -> ConventionalTuner:
        return ConventionalTuner(self.traces, self.is_signal)

    @property
    def _fft_size(self) -> int:
        """The requested size. Above the default size, it is limited to the smallest that holds a record."""
        requested_size = self.options.fft_size or (
            FFT_SIZES[-1] if self.options.has_paper_tables else _DEFAULT_FFT_SIZE
        )
        return min(requested_size, max(1 << (self.traces.length - 1).bit_length(), _DEFAULT_FFT_SIZE))

    def _score_conventional_method(self, method: str, fold: Fold) -> FoldScores:
        scores, settings = CONVENTIONAL_METHODS[method](self._tuner, fold.training_indices)
        training_scores = scores[fold.training_indices]
        cut = find_best_cut(training_scores, self.is_signal[fold.training_indices])
        # The scores of all folds are pooled, so they are normalized to a common scale.
        scale = np.ptp(np.quantile(training_scores, [0.1, 0.9])) or 1.0
        test_scores = (scores[fold.test_indices] - cut) / scale
        return FoldScores(test_scores, np.zeros(len(test_scores), dtype=bool), settings)

    def _score_float_network(self, method: str, fold: Fold, on_progress: FractionCallback) -> FoldScores:
        from pulsesmith.training.networks import paper_baselines  # torch takes seconds to import.

        scores, settings = paper_baselines.fit_paper_baseline(
            method,
            self.traces,
            self.is_signal,
            fold.training_indices,
            fold.test_indices,
            size=self._fft_size,
            epochs=self.options.epoch_count or _DEFAULT_EPOCH_COUNT,
            lstm_steps=None if self.options.has_paper_tables else _DEFAULT_LSTM_STEP_COUNT,
            seed=self.options.seed,
            on_epoch=on_progress,
        )
        return FoldScores(scores, np.zeros(len(scores), dtype=bool), settings)

    def _score_integer_model(self, method: str, fold: Fold, on_progress: FractionCallback) -> FoldScores:
        method_options: dict[str, Any] = {"mixed": self.options.mixed}
        if method != "default":
            method_options = {"recipe": "paper", "epochs": self.options.epoch_count, "fft_size": self._fft_size}
            method_options |= _PAPER_MODEL_OPTIONS[method]
        with translate_validation_error("cannot train"):
            training_options = TrainingOptions(seed=self.options.seed, **self.layout_options, **method_options)
            training_options = training_options.resolve_model(self.classes)
        context = TrainingContext(
            Dataset(self.traces.records, self.labels, self.classes, self.input),
            training_options,
            fold.training_indices,
            fold.training_indices[:0],
            lambda _task, completed_count, total_count, _state: on_progress(completed_count / total_count),
        )
        with warnings.catch_warnings():
            # The user never gets this model, and its warnings would repeat for each fold and condition.
            warnings.simplefilter("ignore", UserWarning)
            model = fit_model(context).model
        results = model.reference(self.traces.records[fold.test_indices])
        scores = (1 if self.signal_label else -1) * results["score"] / model.decision.unit
        settings = _describe_model(model, training_options.model if method == "default" else None)
        return FoldScores(scores, results["label"] >= len(self.classes), settings)


def _describe_model(model: Model, model_name: str | None) -> str:
    window = model.conditioning.window
    details = ["integer model", model_name, f"{window.points} points"]
    if window.decimation > 1:
        is_averaged = window.samples_per_point > 1
        details.append(
            f"{window.samples_per_point} samples per point" if is_averaged else f"decimated by {window.decimation}"
        )
    return ", ".join(filter(None, details))
