"""Execution of a comparison: every planned method, under every planned condition, on the same folds."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pulsesmith.comparison.adversarial import sample_by_crossing, sample_by_energy
from pulsesmith.comparison.conditions import apply_condition
from pulsesmith.comparison.diagnostics import iter_noise_notes, iter_warnings
from pulsesmith.comparison.loading import ComparisonData, validate_dataset
from pulsesmith.comparison.methods import Fold, FoldScores, FractionCallback, MethodRunner
from pulsesmith.comparison.options import ComparisonOptions
from pulsesmith.comparison.plans import TableEntry, TablePlan
from pulsesmith.comparison.results import Comparison, MethodResult, ResultTable
from pulsesmith.comparison.sweeps import Condition
from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.record_layout import find_pulse_layout
from pulsesmith.dsp.traces import Traces
from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.hash_split import compute_split_keys, split_by_keys
from pulsesmith.model import Indices
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.class_roles import find_background_class

type ProgressCallback = Callable[[str, float], None]
"""A function that is called with the name of the current step and the completed fraction of the work."""

# The training, validation and test sets of Ai et al., and the sizes of their adversarial samplings.
_SPLIT_RATIOS = (7, 1, 2)
_MAX_ENERGY_SAMPLING_CLASS_EVENTS, _MAX_CROSSING_SAMPLING_EVENTS = 100, 1000


def run_comparison(
    data: ComparisonData, options: ComparisonOptions, plans: list[TablePlan], progress: ProgressCallback | None
) -> Comparison:
    """Compute the planned tables.

    Args:
        data: The events, with the warnings and notes on their origin.
        options: The options of `compare`.
        plans: The tables to compute.
        progress: An optional progress callback.

    Returns:
        The tables, with all warnings and notes.

    Raises:
        PulsesmithError: The data does not suffice for the plans, an option does not match it, or every method fails.
    """
    dataset, entries = data.dataset, [entry for plan in plans for entry in plan.entries]
    validate_dataset(dataset, options.fold_count, max(condition.subsampling for condition, _ in entries))
    runner = ComparisonRunner(dataset, options)
    rows = runner.compute_rows(entries, progress or (lambda *_: None))
    tables = [ResultTable(plan.name, plan.title, [rows[entry] for entry in plan.entries]) for plan in plans]
    nominal_runner, test_indices = runner.nominal_runner, runner.test_indices
    warnings = iter_warnings(nominal_runner, len(test_indices), test_indices[runner.samplings["energy"]])
    return Comparison(
        background=dataset.classes[1 - nominal_runner.signal_label],
        signal=dataset.classes[nominal_runner.signal_label],
        events=dict(zip(dataset.classes, np.bincount(dataset.labels).tolist(), strict=True)),
        test_events=dict(zip(dataset.classes, np.bincount(dataset.labels[test_indices]).tolist(), strict=True)),
        samplings={name: len(indices) for name, indices in runner.samplings.items()},
        record_length=dataset.input.record_length,
        sample_rate_hz=dataset.input.sample_rate_hz,
        folds=options.fold_count,
        seed=options.seed,
        warnings=[*data.warnings, *warnings],
        notes=[*data.notes, *iter_noise_notes(nominal_runner, tables)],
        tables=tables,
    )


class ComparisonRunner:
    """Computes the rows of a comparison. All conditions use the same folds and the same adversarial events."""

    def __init__(self, dataset: Dataset, options: ComparisonOptions) -> None:
        """Split `dataset` and estimate its layout. Raises `PulsesmithError` if `options` do not match it."""
        self.nominal_runner = _build_nominal_runner(dataset, options)
        self.folds = _build_folds(dataset, options)
        self.test_indices = np.concatenate([fold.test_indices for fold in self.folds])
        self._nominal_score_cache: dict[str, list[FoldScores]] = {}

    @cached_property
    def samplings(self) -> dict[str, Indices]:
        """The positions in `test_indices` of the events in each sampling.

        An adversarial sampling takes at most a quarter of the events, since a larger fraction would not be adversarial.
        """
        is_signal = self.nominal_runner.is_signal[self.test_indices]
        heights = self.nominal_runner.traces.heights[self.test_indices]
        fold_scores = self._score_folds(self.nominal_runner, "charge-comparison", lambda _: None)
        min_class_count = min(np.count_nonzero(is_signal), np.count_nonzero(~is_signal))
        class_event_count = min(_MAX_ENERGY_SAMPLING_CLASS_EVENTS, math.ceil(min_class_count / 4))
        crossing_event_count = min(_MAX_CROSSING_SAMPLING_EVENTS, math.ceil(len(is_signal) / 4))
        margins = np.concatenate([result.scores for result in fold_scores])
        return {
            "all": np.arange(len(is_signal)),
            "energy": sample_by_energy(heights, is_signal, class_event_count),
            "crossing": sample_by_crossing(margins, 0, crossing_event_count),
        }

    def compute_rows(self, entries: list[TableEntry], progress: ProgressCallback) -> dict[TableEntry, MethodResult]:
        """Return the row of each distinct element of `entries`, and report each step to `progress`.

        A method that fails gets a row with its error message. Raises `PulsesmithError` if every method fails.
        """
        distinct_entries, rows = dict.fromkeys(entries), dict[TableEntry, MethodResult]()

        def report_progress(method: str, fraction: float) -> None:
            step_count = len(distinct_entries)
            progress(f"{method} ({len(rows) + 1} of {step_count})", (len(rows) + fraction) / step_count)

        # Each condition has its own copy of the records, so only one condition is processed at a time.
        for condition in dict.fromkeys(condition for condition, _ in distinct_entries):
            runner = apply_condition(self.nominal_runner, condition)
            for method in (method for entry_condition, method in distinct_entries if entry_condition == condition):
                rows[condition, method] = self._compute_row(runner, condition, method, partial(report_progress, method))
        if all(row.failure for row in rows.values()):
            raise PulsesmithError(next(iter(rows.values())).failure)
        return rows

    def _compute_row(
        self, runner: MethodRunner, condition: Condition, method: str, on_progress: FractionCallback
    ) -> MethodResult:
        on_progress(0)
        try:
            fold_scores = self._score_folds(runner, method, on_progress)
        except PulsesmithError as error:
            return MethodResult(method, condition, failure=str(error))
        heights = self.nominal_runner.traces.heights[self.test_indices]
        return MethodResult.from_scores(
            method,
            condition,
            settings=[result.settings for result in fold_scores],
            scores=np.concatenate([result.scores for result in fold_scores]),
            is_rejected=np.concatenate([result.is_rejected for result in fold_scores]),
            is_signal=self.nominal_runner.is_signal[self.test_indices],
            is_high_amplitude=heights >= np.median(heights),
            samplings=self.samplings,
        )

    def _score_folds(self, runner: MethodRunner, method: str, on_progress: FractionCallback) -> list[FoldScores]:
        """Return the scores of each fold. Nominal scores are cached, since `samplings` also needs some of them."""

        def report_progress(fold_index: int, fraction: float) -> None:
            on_progress((fold_index + fraction) / len(self.folds))

        cache = self._nominal_score_cache if runner is self.nominal_runner else {}
        if method not in cache:
            cache[method] = [
                runner.score_fold(method, fold, partial(report_progress, fold_index))
                for fold_index, fold in enumerate(self.folds)
            ]
        return cache[method]


def _build_nominal_runner(dataset: Dataset, options: ComparisonOptions) -> MethodRunner:
    with translate_validation_error("cannot compare"):
        traces = Traces(dataset.records, *find_pulse_layout(dataset.records, options.polarity, options.baseline))
    signal_label = 1 - find_background_class(dataset.classes, options.mixed)
    layout_options = {"polarity": options.polarity, "baseline": options.baseline}
    return MethodRunner(traces, dataset.input, dataset.classes, dataset.labels, signal_label, options, layout_options)


def _build_folds(dataset: Dataset, options: ComparisonOptions) -> list[Fold]:
    labels, keys = dataset.labels, compute_split_keys(dataset.records, options.seed)
    if not options.fold_count:
        training_indices, _, test_indices = split_by_keys(keys, labels, _SPLIT_RATIOS).partitions
        return [Fold(training_indices, test_indices)]
    test_sets = split_by_keys(keys, labels, [1] * options.fold_count).partitions
    return [Fold(np.setdiff1d(np.arange(len(labels)), test_indices), test_indices) for test_indices in test_sets]
