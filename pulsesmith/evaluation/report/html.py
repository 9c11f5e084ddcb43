"""The HTML page of `evaluate`."""

from pulsesmith.data import format_rate
from pulsesmith.evaluation.page import render_page
from pulsesmith.evaluation.report import figures
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.measurement import Measurements
from pulsesmith.evaluation.report.report_data import ReportData
from pulsesmith.evaluation.report.weights import plot_weights


def render_evaluation(report: ReportData, events: LabelledEvents, measurements: Measurements) -> str:
    """Return the HTML page of `report`, with figures that are drawn from `events` and `measurements`."""
    model = events.model
    signal_labels, sections = [model.classes.index(separation.signal) for separation in report.separations], []
    for label, separation in zip(signal_labels, report.separations, strict=True):
        curves = measurements.roc_curves[separation.signal]
        sections.append(
            {
                "separation": separation,
                "acceptance_title": figures.get_acceptance_title(events, separation),
                "score_figure": figures.plot_scores_against_energy(events, label),
                "slice_figure": figures.plot_energy_slices(events, separation) if separation.slices else None,
                "roc_figure": figures.plot_roc_curves(events, separation, curves) if curves else None,
                "drift_figure": figures.plot_drifts(events, separation) if separation.drift else None,
            }
        )
    worst_indices = measurements.worst_event_indices
    context = {
        "report": report,
        "model": model,
        "sample_rate": format_rate(model.input.sample_rate_hz),
        "energy_heading": events.energy_title[0].upper() + events.energy_title[1:],
        "sections": sections,
        "error_figure": figures.plot_errors_against_energy(events),
        "weight_figure": plot_weights(events, signal_labels),
        "pulse_figure": figures.plot_worst_pulses(events, worst_indices) if worst_indices else None,
    }
    return render_page("evaluation.html.j2", context)
