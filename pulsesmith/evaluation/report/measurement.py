"""Computation of the report's numerical results from labelled events."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pulsesmith.evaluation.confusion import compute_confusion_matrix
from pulsesmith.evaluation.figure_of_merit import compute_figure_of_merit
from pulsesmith.evaluation.fingerprints import measure_training_overlap
from pulsesmith.evaluation.metrics import RocCurve, compute_roc_curve
from pulsesmith.evaluation.report.baseline_method import BaselineComparison, compare_with_baseline
from pulsesmith.evaluation.report.drift import measure_drifts
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.gamma_control import measure_mixed_run
from pulsesmith.evaluation.report.probes import MIN_CLASS_EVENTS, run_shortcut_probes
from pulsesmith.evaluation.report.report_data import (
    Auc,
    ClassResults,
    DriftResult,
    EnergySlice,
    Proportion,
    ReportData,
    Separation,
    WorstPulse,
)
from pulsesmith.evaluation.report.shape_check import measure_shape_difference
from pulsesmith.model import REASONS, Indices
from pulsesmith.model.provenance import HeldOutResults

MAX_SIGNAL_CLASSES = 4
_MAX_WORST_PULSES = 8


class Measurements(NamedTuple):
    """The report's results, and additional data for its figures."""

    report: ReportData
    roc_curves: dict[str, dict[str, RocCurve]]
    """By signal class, and then by the name of the score."""
    worst_event_indices: list[int]


def measure_model(events: LabelledEvents) -> Measurements:
    """Return all results of the model on `events`, without the summary and the warnings."""
    model = events.model
    signal_labels = _select_signal_labels(events)
    drifts = measure_drifts(events, signal_labels)
    separations = [_measure_separation(events, label, drifts[label]) for label in signal_labels]
    confusion, worst_event_indices = _compute_confusion(events), _find_worst_events(events)
    has_true_labels = events.mixed_label is None
    report = ReportData(
        model=model.hash,
        sources=tuple(dict.fromkeys(name for name, _ in events.sources)),
        events=len(events.records),
        held_out=events.is_held_out,
        trained_on=_measure_training_fraction(events),
        energy_unit=events.energy_unit,
        background=model.classes[events.background_label],
        mixed=events.mixed_name,
        classes=tuple(_build_class_results(events, label, confusion) for label in range(len(model.classes))),
        errors=Proportion(count=confusion.errors, total=confusion.events) if has_true_labels else None,
        kappa=_convert_nan_to_none(confusion.kappa) if has_true_labels else None,
        separations=tuple(separation for separation, _ in separations),
        worst_pulses=tuple(_build_worst_pulse(events, event_index) for event_index in worst_event_indices),
    )
    return Measurements(report, {separation.signal: curves for separation, curves in separations}, worst_event_indices)


def _select_signal_labels(events: LabelledEvents) -> list[int]:
    """Return the most frequent classes other than the background. If none has events, all of them are candidates."""
    counts = np.bincount(events.labels, minlength=len(events.model.classes))
    labels = [label for label in np.argsort(-counts, kind="stable").tolist() if label != events.background_label]
    return sorted(([label for label in labels if counts[label]] or labels)[:MAX_SIGNAL_CLASSES])


def _measure_training_fraction(events: LabelledEvents) -> Proportion | None:
    training = events.model.training
    if not (training and training.fingerprints):
        return None
    overlap = measure_training_overlap(training.fingerprints, events.records)
    return Proportion(count=overlap.match_count, total=overlap.checked_count)


def _measure_separation(
    events: LabelledEvents, label: int, drift: tuple[DriftResult, ...]
) -> tuple[Separation, dict[str, RocCurve]]:
    event_indices = np.concatenate([events.find_class_events(events.background_label), events.find_class_events(label)])
    is_signal, is_accepted = events.labels[event_indices] == label, events.results["label"][event_indices] == label
    min_class_count = min(is_signal.sum(), (~is_signal).sum())
    score_sets = {"model": (events.compute_class_scores(label)[event_indices], is_signal)} if min_class_count else {}
    comparison = None
    if min_class_count >= MIN_CLASS_EVENTS:
        comparison = compare_with_baseline(events, label, event_indices)
        score_sets["charge comparison"] = comparison.ranks, is_signal
        score_sets |= run_shortcut_probes(events, event_indices, is_signal)
    aucs = {name: Auc.from_scores(*score_set) for name, score_set in score_sets.items()}
    separation = Separation(
        signal=events.model.classes[label],
        efficiency=Proportion.from_mask(is_accepted[is_signal]),
        leakage=Proportion.from_mask(is_accepted[~is_signal]),
        slices=tuple(_measure_slices(events, label, event_indices, comparison)),
        drift=drift,
        auc=aucs.get("model"),
        charge_comparison=comparison.result if comparison else None,
        energy_alone=aucs.get("energy only"),
        pre_trigger_alone=aucs.get("pre-trigger only"),
        shape=measure_shape_difference(events, label),
        mixed_run=measure_mixed_run(events, label) if label == events.mixed_label else None,
    )
    if comparison and comparison.result.better == "model" and separation.has_failed_gamma_control:
        inconclusive_result = comparison.result.model_copy(update={"better": None})
        separation = separation.model_copy(update={"charge_comparison": inconclusive_result})
    return separation, {name: compute_roc_curve(*score_set) for name, score_set in score_sets.items()}


def _measure_slices(
    events: LabelledEvents, label: int, event_indices: Indices, comparison: BaselineComparison | None
) -> Iterator[EnergySlice]:
    slice_indices, scores = events.slice_indices[event_indices], events.compute_class_scores(label)[event_indices]
    is_signal, is_accepted = events.labels[event_indices] == label, events.results["label"][event_indices] == label
    for slice_index in np.flatnonzero(np.bincount(slice_indices)):
        slice_mask = slice_indices == slice_index
        efficiency = Proportion.from_mask(is_accepted[slice_mask & is_signal])
        leakage = Proportion.from_mask(is_accepted[slice_mask & ~is_signal])
        # Two peaks within one pure class would give a meaningless figure of merit.
        has_both_classes = efficiency.total >= MIN_CLASS_EVENTS and (
            label == events.mixed_label or leakage.total >= MIN_CLASS_EVENTS
        )
        baseline_figure_of_merit = None
        if comparison and has_both_classes:
            baseline_figure_of_merit = comparison.compute_figure_of_merit(slice_mask)
        yield EnergySlice(
            low=events.slice_edges[slice_index],
            high=events.slice_edges[slice_index + 1],
            efficiency=efficiency,
            leakage=leakage,
            figure_of_merit=compute_figure_of_merit(scores[slice_mask]) if has_both_classes else None,
            head_to_head=comparison.measure_leakage(slice_mask) if comparison else None,
            charge_comparison_figure_of_merit=baseline_figure_of_merit,
        )


def _compute_confusion(events: LabelledEvents) -> HeldOutResults:
    """Return the confusion matrix. The quantization errors are 0, since a saved model has no float reference."""
    shape = len(events.model.classes), len(events.model.label_names)
    return HeldOutResults(
        confusion=compute_confusion_matrix(events.labels, events.results["label"], shape),
        unquantized_errors=0,
        changed_decisions=0,
        median_score_error=0,
        max_score_error=0,
    )


def _build_class_results(events: LabelledEvents, label: int, confusion: HeldOutResults) -> ClassResults:
    model = events.model
    reason_counts = np.bincount(events.results["reason"][events.labels == label], minlength=len(REASONS))
    rates = confusion.compute_class_metrics(label)._asdict() if events.mixed_label is None else {}
    class_name = model.classes[label]
    charge_limits = (model.training.real_down_to, model.training.real_up_to) if model.training else ({}, {})
    min_energy, max_energy = (
        events.convert_to_energies(np.array([float(charges[class_name])]))[0] if class_name in charges else None
        for charges in charge_limits
    )
    return ClassResults(
        name=class_name,
        events=sum(confusion.confusion[label]),
        called=dict(zip(model.label_names, confusion.confusion[label], strict=True)),
        rejected={reason: int(count) for reason, count in zip(REASONS, reason_counts, strict=True) if reason and count},
        real_down_to=min_energy,
        real_up_to=max_energy,
        **{name: _convert_nan_to_none(rate) for name, rate in rates.items()},
    )


def _find_worst_events(events: LabelledEvents) -> list[int]:
    """Return the events with the lowest scores for their true class: errors first, and alternating between classes.

    A mixed class is omitted, since the true class of its events is unknown.
    """
    pure_labels = [label for label in np.unique(events.labels).tolist() if label != events.mixed_label]
    candidates = []
    for label in pure_labels:
        class_indices = events.find_class_events(label)
        order = events.compute_class_scores(label)[class_indices].argsort(kind="stable")
        for rank, event_index in enumerate(class_indices[order[:_MAX_WORST_PULSES]]):
            is_correct = events.results["label"][event_index] == label
            candidates.append((is_correct, rank, label, int(event_index)))
    return [event_index for *_, event_index in sorted(candidates)[:_MAX_WORST_PULSES]]


def _build_worst_pulse(events: LabelledEvents, event_index: int) -> WorstPulse:
    (source_name, index_in_source), result = events.locate_event(event_index), events.results[event_index]
    return WorstPulse(
        source=source_name,
        event=index_in_source,
        true=events.model.classes[events.labels[event_index]],
        called=events.model.classes[result["label"]],
        score=result["score"] / events.model.decision.unit,
        energy=events.energies[event_index],
    )


def _convert_nan_to_none(value: float) -> float | None:
    return None if math.isnan(value) else value
