"""The text of the report's summary. A `_describe_*` function returns "" if it has nothing to report."""

from pulsesmith.evaluation.formatting import format_energy, format_percent
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.probes import MIN_CLASS_EVENTS
from pulsesmith.evaluation.report.report_data import DriftResult, Proportion, ReportData, Separation, ShapeResult
from pulsesmith.evaluation.report.validity_warnings import MAX_REJECTED_FRACTION

# The summary mentions an efficiency at matched energy that is below this multiple of the overall efficiency.
_MIN_EFFICIENCY_RATIO = 0.8


def build_summary(events: LabelledEvents, report: ReportData) -> tuple[str, ...]:
    """Return the paragraphs that summarize `report`, which was measured on `events`."""
    paragraphs, is_multiclass = [], len(report.classes) > 2
    if is_multiclass and report.errors:
        paragraphs.append(f"Misclassified or rejected events: {_format_proportion(report.errors)}.")
    for separation in report.separations:
        descriptions = [
            _describe_operating_point(report, separation),
            _describe_gamma_control(report, separation),
            _describe_shape(report, separation),
            _describe_baseline_comparison(report, separation),
            _describe_drifts(report, separation),
        ]
        if is_multiclass and any(descriptions):
            heading = f"Class {separation.signal} against {report.background}:"
            descriptions = ["\n  ".join(filter(None, [heading, *descriptions]))]
        paragraphs += descriptions
    paragraphs += [
        _describe_leakage_target(events, report),
        _describe_rejections(report),
        _describe_energy_ranges(report),
    ]
    return tuple(filter(None, paragraphs))


def _describe_operating_point(report: ReportData, separation: Separation) -> str:
    signal, efficiency, leakage = separation.signal, separation.efficiency, separation.leakage
    sentences = []
    if leakage.count:
        sentences.append(f"Leakage of {report.background} into {signal}: {_format_proportion(leakage)}.")
    elif leakage.total:
        sentences.append(
            f"Leakage of {report.background} into {signal}: below {format_percent(leakage.interval[1])} at 95% "
            f"confidence (0 of {leakage.total:,})."
        )
    if efficiency.total and signal == report.mixed:
        sentences.append(
            f"Accepted fraction of the {signal} run: {_format_proportion(efficiency)}. "
            "The run is mixed, so this is not an efficiency."
        )
    elif efficiency.total:
        sentences.append(f"Efficiency for {signal}: {_format_proportion(efficiency)}.")
    if mixed_run := separation.mixed_run:
        sentences.append(f"Neutron fraction of the mixed run, from the band fit: {mixed_run.neutron_fraction:.1%}.")
        if not separation.has_failed_gamma_control:
            sentences.append(f"Estimated neutron efficiency: {mixed_run.efficiency:.1%}.")
    return " ".join(sentences)


def _describe_gamma_control(report: ReportData, separation: Separation) -> str:
    if separation.signal != report.mixed or not _has_both_classes(separation):
        return ""
    mixed_run_name, gamma_run_name = f"the {separation.signal} run", f"the {report.background} run"
    if not (control := separation.mixed_run and separation.mixed_run.gamma_control):
        return (
            f"Gamma control skipped: {mixed_run_name} has no resolved gamma band with enough events to compare with "
            f"{gamma_run_name}."
        )
    status, verb = ("passed", "scores") if control.is_consistent else ("failed", "does not score")
    return (
        f"Gamma control {status}: the gamma band of {mixed_run_name} {verb} like {gamma_run_name}. In the lower half "
        f"of the band, the model accepts {_format_proportion(control.mixed_run)} of {mixed_run_name} and "
        f"{_format_proportion(control.gamma_run)} of {gamma_run_name}. The band fit expects "
        f"{control.expected_neutron_count:,.1f} neutrons among those {control.mixed_run.total:,} mixed-run events."
    )


def _describe_shape(report: ReportData, separation: Separation) -> str:
    if not _has_both_classes(separation):
        return ""
    if not (shape := separation.shape):
        text = f"The pulse-shape test was skipped: it needs {MIN_CLASS_EVENTS} unclipped pulses of each class."
    elif shape.information is None:
        text = (
            "The pulse-shape test is inconclusive: at matched energy, a linear shape classifier has an AUC of "
            f"{shape.probe.value:.3f}."
        )
    elif shape.information:
        text = _describe_shape_difference(report, separation, shape)
    else:
        explanation = "artifacts of the energy matching" if shape.probe.interval[0] > 0.5 else "chance"
        text = (
            "There is no shape information: at matched energy, a linear shape classifier has an AUC of "
            f"{shape.probe.value:.3f}, which is consistent with {explanation}. Any separation by the model comes from "
            "pulse height or run conditions."
        )
        if separation.signal == report.mixed:
            text += " This test can miss a signal fraction of a few percent in a mixed run."
    if separation.energy_alone:
        text += f" Energy alone gives an AUC of {separation.energy_alone.value:.3f}."
    return text


def _describe_shape_difference(report: ReportData, separation: Separation, shape: ShapeResult) -> str:
    text = f"The pulses differ in shape. At matched energy, the model has an AUC of {shape.model.value:.3f}"
    if shape.model.interval[1] < shape.probe.interval[0]:
        text += f", below the {shape.probe.value:.3f} of a linear shape classifier"
    text += "."
    overall_efficiency = separation.efficiency.value or 0
    is_efficiency_lower = shape.efficiency.interval[1] < _MIN_EFFICIENCY_RATIO * overall_efficiency
    if is_efficiency_lower and separation.signal != report.mixed:
        text += (
            f" Its {separation.signal} efficiency falls to {format_percent(shape.efficiency.value)} at the energies "
            f"of the {report.background} events."
        )
    return text


def _describe_baseline_comparison(report: ReportData, separation: Separation) -> str:
    if not (result := separation.charge_comparison) or not separation.auc:
        return ""
    model_leakage, baseline_leakage = result.leakage.model, result.leakage.charge_comparison
    if model_leakage.total < MIN_CLASS_EVENTS:
        return (
            f"The AUC is {separation.auc.value:.3f} for the model and {result.auc.value:.3f} for tuned charge "
            f"comparison. Their leakage cannot be compared: the {report.background} event count at energies where the "
            f"model accepts {separation.signal} events is {model_leakage.total}; the minimum is {MIN_CLASS_EVENTS}."
        )
    if separation.has_failed_gamma_control and result.better is None:
        return (
            "No advantage over tuned charge comparison can be claimed. The model accepts gammas in the "
            f"{separation.signal} run, which count as signal, so the neutron acceptances are not equal. The leakage "
            f"is measured on the {report.background} run, and does not include those gammas."
        )
    conclusion = {
        "model": "The model has less leakage than tuned charge comparison",
        "charge comparison": "Tuned charge comparison has less leakage than the model",
        None: "The model and tuned charge comparison show no clear difference in leakage",
    }[result.better]
    return (
        f"{conclusion}: at equal signal acceptance, the model accepts {model_leakage.count:,} of "
        f"{model_leakage.total:,} {report.background} events, and charge comparison {baseline_leakage.count:,}."
    )


def _describe_drifts(report: ReportData, separation: Separation) -> str:
    """Describe the worst drift for each of leakage, efficiency and rejection, if its effect is significant."""
    if not (drifts := separation.drift):
        return ""
    nominal_result = next(drift for drift in drifts if (drift.kind, drift.amount) == ("gain", 1))
    effects = []
    # Compare counts: a drift that rejects nearly all events can have a high leakage fraction among the rest.
    worst_drift = max([nominal_result, *drifts], key=lambda drift: drift.leakage.count)
    if worst_drift.leakage.interval[0] > nominal_result.leakage.interval[1]:
        effects.append(_format_effect(worst_drift, "raises the leakage", worst_drift.leakage))
    worst_drift = min(drifts, key=lambda drift: drift.efficiency.interval[1])
    if worst_drift.efficiency.interval[1] < nominal_result.efficiency.interval[0]:
        quantity = "accepted fraction" if separation.signal == report.mixed else "efficiency"
        effects.append(_format_effect(worst_drift, f"lowers the {quantity}", worst_drift.efficiency))
    worst_drift = max(drifts, key=lambda drift: drift.rejected.count)
    if worst_drift.rejected.interval[0] > MAX_REJECTED_FRACTION:
        effects.append(_format_effect(worst_drift, "raises the rejected fraction", worst_drift.rejected))
    return f"Worst simulated drifts: {'; '.join(effects)}." if effects else ""


def _format_effect(drift: DriftResult, effect: str, proportion: Proportion) -> str:
    if drift.kind == "trigger shift":
        change = f"moving the pulse {abs(drift.amount):g} samples {'later' if drift.amount > 0 else 'earlier'}"
    elif drift.kind == "offset":
        change = f"an offset of {drift.amount:g} ADC codes"
    else:
        change = f"scaling the {drift.kind} by {drift.amount:g}"
    return f"{change} {effect} to {format_percent(proportion.value)}"


def _describe_leakage_target(events: LabelledEvents, report: ReportData) -> str:
    target = events.model.training and events.model.training.gamma_leakage
    # With three or more classes, the target limits the total leakage into all other classes.
    predicted_labels = events.results["label"][events.find_class_events(events.background_label)]
    leakage = Proportion.from_mask(predicted_labels != events.background_label)
    if not target or not leakage.total:
        return ""
    lower_limit, upper_limit = leakage.interval
    min_event_count = 3 / target
    if lower_limit > target:
        conclusion = "exceeds it"
    elif upper_limit <= target:
        conclusion = "meets it"
    else:
        conclusion = "is consistent with it, but does not confirm it at 95% confidence"
    text = (
        f"The cut's leakage target is {format_percent(target)}. The measured {report.background} leakage {conclusion}."
    )
    if lower_limit <= target and leakage.total < min_event_count:
        text += f" Confirming it needs at least {min_event_count:,.0f} events; the data has {leakage.total:,}."
    return text


def _describe_rejections(report: ReportData) -> str:
    counts = [
        f"{row.rejected_count:,} {row.name} ({format_percent(row.rejected_count / row.events)})"
        for row in report.classes
        if row.rejected_count
    ]
    return f"Rejected events, excluded from efficiency and leakage: {', '.join(counts)}." if counts else ""


def _describe_energy_ranges(report: ReportData) -> str:
    ranges = []
    for row in report.classes:
        if row.real_down_to is not None:
            upper_limit = "" if row.real_up_to is None else f" to {format_energy(row.real_up_to)}"
            ranges.append(f"{row.name} from {format_energy(row.real_down_to)}{upper_limit} {report.energy_unit}")
    if not ranges:
        return ""
    quantity = "Energy" if report.energy_unit == "keVee" else "Charge"
    return (
        f"{quantity} range of the measured training events: {'; '.join(ranges)}. Below it, training used attenuated "
        "pulses; above it, the model extrapolates."
    )


def _has_both_classes(separation: Separation) -> bool:
    return bool(separation.efficiency.total and separation.leakage.total)


def _format_proportion(proportion: Proportion) -> str:
    lower_limit, upper_limit = map(format_percent, proportion.interval)
    counts = f"{proportion.count:,} of {proportion.total:,}"
    return f"{format_percent(proportion.value)} ({counts}; 95% interval {lower_limit} to {upper_limit})"
