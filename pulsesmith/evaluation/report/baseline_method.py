"""Comparison of the model with tuned charge comparison, on the same events and at equal signal acceptance."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from pulsesmith.evaluation.figure_of_merit import compute_figure_of_merit
from pulsesmith.evaluation.methods.charge_comparison import ChargeComparison
from pulsesmith.evaluation.metrics import compute_normalized_ranks
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.report_data import Auc, BaselineResult, LeakagePair, Proportion
from pulsesmith.evaluation.splits import split_in_halves
from pulsesmith.labelling.features import Mask
from pulsesmith.model import Floats, Indices
from pulsesmith.model.batches import iter_batches

# Each half of an energy slice is divided into bins, and each bin has its own cuts.
_MIN_BIN_CLASS_EVENTS, _MAX_BINS_PER_SLICE = 150, 4
# One method is better if its leakage is below this multiple of the other's, at this significance level.
_MAX_LEAKAGE_RATIO, _SIGNIFICANCE = 0.8, 0.01


class BaselineComparison(NamedTuple):
    """The result of `compare_with_baseline`. The arrays have one value for each of its `event_indices`."""

    result: BaselineResult
    ratios: Floats
    """The signed tail-to-total ratios."""
    is_first_half: Mask
    """Each half has its own gates, so the ratios of the halves have different scales."""
    ranks: Floats
    """The normalized ranks of the ratios within their half, which have a common scale."""
    is_compared: Mask
    """Which events are background at an energy where the model accepts signal."""
    is_accepted: Mask
    """Which events pass the cuts. Row 0 is the model, and row 1 is charge comparison."""

    def measure_leakage(self, mask: Mask) -> LeakagePair:
        """Return the leakage of both methods among the compared events that `mask` selects."""
        return _measure_leakage(self.is_accepted[:, mask & self.is_compared])

    def compute_figure_of_merit(self, mask: Mask) -> float | None:
        """Return the figure of merit of the ratios that `mask` selects, averaged over the halves that have one."""
        half_masks = (self.is_first_half, ~self.is_first_half)
        values = [compute_figure_of_merit(self.ratios[mask & half_mask]) for half_mask in half_masks]
        valid_values = [value for value in values if value is not None]
        return float(np.mean(valid_values)) if valid_values else None


def compare_with_baseline(events: LabelledEvents, label: int, event_indices: Indices) -> BaselineComparison:
    """Compare the model with charge comparison. The gates for each half of the events are tuned on the other half.

    Args:
        events: All events of the report.
        label: The signal class.
        event_indices: The non-rejected events of the signal and the background.

    Returns:
        The result for the report, and the arrays that it was computed from.
    """
    event_count = len(event_indices)
    is_signal = events.labels[event_indices] == label
    is_first_half = split_in_halves(is_signal)
    is_true_positive = is_signal & (events.results["label"][event_indices] == label)
    scores = events.compute_class_scores(label)[event_indices]
    ratios, ranks, gate_descriptions = np.zeros(event_count), np.zeros(event_count), []
    is_compared, is_accepted = np.zeros(event_count, dtype=bool), np.zeros((2, event_count), dtype=bool)
    # For each bin, the background events that only the model accepts, and those that only charge comparison accepts.
    discordant_counts = [np.zeros(2, int)]
    for is_test in (is_first_half, ~is_first_half):
        method = _tune_baseline(events, label, event_indices[~is_test])
        gate_descriptions.append(str(method))
        ratios[is_test] = _apply_baseline(events, method, event_indices[is_test])
        ranks[is_test] = compute_normalized_ranks(ratios[is_test])
        for bin_indices in _iter_energy_bins(events, event_indices, is_test, is_signal):
            if not (accepted_count := int(is_true_positive[bin_indices].sum())):
                continue
            is_compared[bin_indices] = ~is_signal[bin_indices]
            # A cut that is fitted to the signal events leaks less than a preset one, so the model gets such a cut too.
            for method_index, values in enumerate((scores[bin_indices], ratios[bin_indices])):
                cut = np.sort(values[is_signal[bin_indices]])[-accepted_count]
                is_accepted[method_index, bin_indices] = values >= cut
            is_leaked = is_accepted[:, bin_indices] & is_compared[bin_indices]
            discordant_counts.append((is_leaked & ~is_leaked[::-1]).sum(axis=1))

    leakage = _measure_leakage(is_accepted[:, is_compared])
    result = BaselineResult(
        gates=tuple(gate_descriptions),
        auc=Auc.from_scores(ranks, is_signal),
        leakage=leakage,
        better=_find_better_method(leakage, np.array(discordant_counts)),
    )
    return BaselineComparison(result, ratios, is_first_half, ranks, is_compared, is_accepted)


def _tune_baseline(events: LabelledEvents, label: int, event_indices: Indices) -> ChargeComparison:
    is_signal = events.labels[event_indices] == label
    tuning_indices = np.concatenate([events.sample_events(event_indices[mask]) for mask in (is_signal, ~is_signal)])
    pulses = events.extract_pulses(events.records[tuning_indices])
    return ChargeComparison.tune(pulses, events.labels[tuning_indices] == label)


def _apply_baseline(events: LabelledEvents, method: ChargeComparison, event_indices: Indices) -> Floats:
    batches = iter_batches(len(event_indices), events.records.shape[1])
    return np.concatenate([method(events.extract_pulses(events.records[event_indices[batch]])) for batch in batches])


def _iter_energy_bins(
    events: LabelledEvents, event_indices: Indices, is_test: Mask, is_signal: Mask
) -> Iterator[Indices]:
    """Yield the positions in `event_indices` of each group of test events that gets one cut.

    The model's cut can vary with energy within a slice, so a slice with enough events is subdivided.
    """
    slice_indices = events.slice_indices[event_indices]
    for slice_index in np.unique(slice_indices[is_test]):
        positions = np.flatnonzero(is_test & (slice_indices == slice_index))
        positions = positions[events.energies[event_indices[positions]].argsort(kind="stable")]
        min_class_count = min(is_signal[positions].sum(), (~is_signal[positions]).sum())
        bin_count = int(np.clip(min_class_count // _MIN_BIN_CLASS_EVENTS, 1, _MAX_BINS_PER_SLICE))
        yield from np.array_split(positions, bin_count)


def _measure_leakage(is_accepted: Mask) -> LeakagePair:
    model_leakage, baseline_leakage = map(Proportion.from_mask, is_accepted)
    return LeakagePair(model=model_leakage, charge_comparison=baseline_leakage)


def _find_better_method(
    leakage: LeakagePair, discordant_counts: NDArray[np.int64]
) -> Literal["model", "charge comparison"] | None:
    model_count, baseline_count = leakage.model.count, leakage.charge_comparison.count
    if model_count < _MAX_LEAKAGE_RATIO * baseline_count and _is_significantly_lower(discordant_counts):
        return "model"
    if baseline_count < _MAX_LEAKAGE_RATIO * model_count and _is_significantly_lower(discordant_counts[:, ::-1]):
        return "charge comparison"
    return None


def _is_significantly_lower(discordant_counts: NDArray[np.int64]) -> bool:
    """Return whether column 0 is lower than column 1 by McNemar's exact test, without the bin that favours it most.

    The events of a bin have a common cut. A single mixed-run gamma that one method accepts can move the other method's
    cut into the gamma band, and the leaked events of that bin are then not independent.
    """
    lower_count, higher_count = discordant_counts.sum(axis=0) - discordant_counts[np.diff(discordant_counts).argmax()]
    return bool(2 * bdtr(lower_count, lower_count + higher_count, 0.5) < _SIGNIFICANCE)
