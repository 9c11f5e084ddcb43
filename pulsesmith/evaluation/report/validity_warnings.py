"""The report's warnings: reasons why its results may not hold for other events."""

from collections.abc import Iterator

from pulsesmith.evaluation.formatting import format_percent
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.measurement import MAX_SIGNAL_CLASSES
from pulsesmith.evaluation.report.report_data import ReportData, Separation

MAX_REJECTED_FRACTION = 0.2
"""The report mentions a higher fraction of rejected events."""
_MAX_PRE_TRIGGER_AUC = 0.6


def build_warnings(events: LabelledEvents, report: ReportData) -> tuple[str, ...]:
    """Return the warnings about `events` and their results in `report`."""
    warnings = list(_check_training_overlap(events, report))
    for separation in report.separations:
        warnings += _check_run_conditions(report, separation)
    warnings += _check_class_counts(report)
    warnings += describe_data_origin(is_simulated=events.is_simulated, is_labelled_by_cuts=events.is_labelled_by_cuts)
    return tuple(warnings)


def describe_data_origin(*, is_simulated: bool, is_labelled_by_cuts: bool) -> Iterator[str]:
    """Yield a warning if the data `is_simulated`, and one if it `is_labelled_by_cuts` on its own pulses."""
    if is_labelled_by_cuts:
        yield (
            "The labels come from cuts on these same pulses, so the results measure agreement with those cuts, "
            "not with the true particle types."
        )
    if is_simulated:
        yield "The pulses are simulated, so the results do not describe a real detector."


def _check_training_overlap(events: LabelledEvents, report: ReportData) -> Iterator[str]:
    overlap = report.trained_on
    if overlap is None:
        yield (
            f"Model {report.model} has no training.fingerprints, so training events cannot be detected. "
            "If it was trained on these events, the results are too optimistic."
        )
    elif not overlap.total and not report.held_out:
        yield (
            f"None of the {report.events:,} events can be checked against training.fingerprints, which holds only a "
            "sample of the training events. Make sure that they were not used in training."
        )
    elif overlap.count:
        training = events.model.training
        can_select_held_out = training and training.held_out_thresholds and not report.held_out
        is_exact = overlap.count == overlap.total == report.events
        quantity = "All" if is_exact else f"About {format_percent(overlap.value)}"
        yield (
            f"{quantity} of these events are training events, so the results are too optimistic. "
            f"Evaluate on events that the model was not trained on{', or add --held-out' * bool(can_select_held_out)}."
        )


def _check_run_conditions(report: ReportData, separation: Separation) -> Iterator[str]:
    if separation.has_failed_gamma_control:
        yield (
            f"The gammas in the {separation.signal} run score higher than those in the {report.background} run. "
            "The model responds to a difference in run conditions, such as different trigger thresholds, so its true "
            "leakage is higher than measured. Train it again; if this warning persists, record both runs with the "
            "same settings."
        )
    if (auc := separation.pre_trigger_alone) and auc.interval[0] > _MAX_PRE_TRIGGER_AUC:
        yield (
            f"The samples before the pulse separate {separation.signal} from {report.background} with an AUC of "
            f"{auc.value:.3f} (expected 0.5). The runs differ in baseline or noise, and a model can learn that "
            "difference instead of the particle type."
        )


def _check_class_counts(report: ReportData) -> Iterator[str]:
    for row in report.classes:
        if row.rejected_count > MAX_REJECTED_FRACTION * row.events:
            yield (
                f"The model rejects {format_percent(row.rejected_count / row.events)} of the {row.name} events "
                f"({row.rejected_count:,} of {row.events:,})."
            )
    if missing_classes := [row.name for row in report.classes if not row.events]:
        yield f"The data has 0 events of class {', '.join(missing_classes)}."
    signal_class_count = sum(row.events > 0 for row in report.classes if row.name != report.background)
    if signal_class_count > MAX_SIGNAL_CLASSES:
        yield (
            f"Only the {MAX_SIGNAL_CLASSES} most frequent of the {signal_class_count} signal classes are compared with "
            f"{report.background} in detail."
        )
