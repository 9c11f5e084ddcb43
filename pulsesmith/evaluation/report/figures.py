"""The report's figures of classification results."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from pulsesmith.dsp.attenuation import find_half_height_indices, shift_pulses
from pulsesmith.evaluation.metrics import RocCurve
from pulsesmith.evaluation.page import create_figure, escape_label
from pulsesmith.evaluation.report.axes import (
    add_placeholder_text,
    clip_energies,
    compute_energy_limits,
    compute_time_axis,
    configure_energy_axis,
    get_class_color,
    plot_proportions,
)
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.report_data import Separation

_MAX_SCATTER_POINTS = 20_000
_PULSE_COLUMN_COUNT = 4
_LINE_STYLES = {
    "model": ("black", "-"),
    "charge comparison": ("C4", "-"),
    "energy only": ("grey", "--"),
    "pre-trigger only": ("grey", ":"),
}
_DRIFT_AXIS_TITLES = {
    "gain": "gain factor",
    "offset": "offset (ADC codes)",
    "noise": "noise factor",
    "pulse length": "pulse length factor",
    "trigger shift": "trigger shift (samples)",
}


def get_acceptance_title(events: LabelledEvents, separation: Separation) -> str:
    """Return the title of `separation.efficiency`. For the mixed class of `events` it is not an efficiency."""
    return "Accepted fraction" if separation.signal == events.mixed_name else "Efficiency"


def plot_scores_against_energy(events: LabelledEvents, label: int) -> Figure:
    """Return a scatter plot and score histograms of the background and the signal class `label` in `events`."""
    figure = create_figure(4.2)
    scatter_axes, histogram_axes = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    scores, class_labels = events.compute_class_scores(label), (events.background_label, label)
    event_indices = np.flatnonzero(np.isin(events.labels, class_labels))
    event_indices = np.random.default_rng(0).permutation(event_indices)[:_MAX_SCATTER_POINTS]
    is_classified = events.is_classified[event_indices]
    classified_indices, rejected_indices = event_indices[is_classified], event_indices[~is_classified]
    # Quantiles keep a few outliers from setting the range of the axis.
    quantiles = np.quantile(scores[classified_indices], [0.002, 0.998]) if len(classified_indices) else np.zeros(2)
    min_score, max_score = min(quantiles[0], 0), max(quantiles[1], 0)
    margin = 0.08 * (max_score - min_score or 1)
    score_limits = (min_score - margin, max_score + margin)
    energies, scores = clip_energies(events), scores.clip(*score_limits)
    style = {"s": float(np.clip(8000 / max(len(event_indices), 1), 1.5, 14)), "linewidths": 0, "rasterized": True}
    # With three or more classes, the score of a rejected event has no sign.
    if len(events.model.classes) == 2 and len(rejected_indices):
        scatter_axes.scatter(energies[rejected_indices], scores[rejected_indices], color="silver", **style)
        scatter_axes.plot([], [], "o", color="silver", label="rejected")
    colors = np.array([get_class_color(class_label) for class_label in events.labels[classified_indices]])
    scatter_axes.scatter(energies[classified_indices], scores[classified_indices], c=colors, alpha=0.7, **style)
    for class_label in class_labels:
        color = get_class_color(class_label)
        scatter_axes.plot([], [], "o", color=color, label=escape_label(events.model.classes[class_label]))
        histogram = np.histogram(scores[events.find_class_events(class_label)], 60, score_limits)
        histogram_axes.stairs(*histogram, orientation="horizontal", color=color)
    for axes in (scatter_axes, histogram_axes):
        axes.axhline(0, color="black", linewidth=0.8)
    scatter_axes.set(ylabel=events.score_title)
    histogram_axes.set(xlabel="events per bin")
    configure_energy_axis(events, scatter_axes)
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    return figure


def plot_energy_slices(events: LabelledEvents, separation: Separation) -> Figure:
    """Return plots of the efficiency, leakage and figure of merit in `separation`, over the energies of `events`."""
    figure, slices = create_figure(3.3), separation.slices
    efficiency_axes, leakage_axes, fom_axes = figure.subplots(1, 3)
    min_energy = compute_energy_limits(events)[0]
    centers = np.array([(max(row.low, min_energy) * max(row.high, min_energy)) ** 0.5 for row in slices])
    plot_proportions(efficiency_axes, centers, [row.efficiency for row in slices])
    plot_proportions(leakage_axes, centers, [row.leakage for row in slices], is_logarithmic=True)
    if leakage_target := events.model.training and events.model.training.gamma_leakage:
        leakage_axes.axhline(100 * leakage_target, color="C3", linewidth=0.8, label="leakage target")
        leakage_axes.legend(fontsize="small")
    fom_values = np.array([(row.figure_of_merit, row.charge_comparison_figure_of_merit) for row in slices], float)
    if np.isfinite(fom_values).any():
        for name, values in zip(("model", "charge comparison"), fom_values.T, strict=True):
            fom_axes.plot(centers, values, "o-", markersize=4, color=_LINE_STYLES[name][0], label=name)
        fom_axes.legend(fontsize="small")
    else:
        add_placeholder_text(fom_axes, "no slice has two Gaussian peaks")
        fom_axes.set_yticks([])
    efficiency_axes.set(title=f"{get_acceptance_title(events, separation)} (%)", ylim=(-3, 103))
    leakage_axes.set(title="Leakage (%)")
    fom_axes.set(title="Figure of merit", ylim=(0, None))
    for axes in (efficiency_axes, leakage_axes, fom_axes):
        configure_energy_axis(events, axes, is_narrow=True)
    return figure


def plot_roc_curves(events: LabelledEvents, separation: Separation, curves: Mapping[str, RocCurve]) -> Figure:
    """Return plots of `curves`, with the operating point of `separation` on `events`.

    The left plot has the axes of Ai et al., and the right plot has a logarithmic leakage axis.
    """
    figure = create_figure()
    linear_axes, log_axes = figure.subplots(1, 2, sharey=True)
    min_leakage = 0.5 / separation.leakage.total
    for name, curve in curves.items():
        color, line_style = _LINE_STYLES[name]
        leakages = np.maximum(1 - curve.rejection, min_leakage)
        linear_axes.plot(100 * curve.rejection, 100 * curve.efficiency, line_style, color=color, label=name)
        log_axes.plot(100 * leakages, 100 * curve.efficiency, line_style, color=color)
    efficiency, leakage = separation.efficiency.value or 0, separation.leakage.value or 0
    linear_axes.plot(100 - 100 * leakage, 100 * efficiency, "o", color="C3", label="model's operating point")
    log_axes.plot(100 * max(leakage, min_leakage), 100 * efficiency, "o", color="C3")
    linear_axes.set(xlabel="background rejection (%)", ylabel=f"{get_acceptance_title(events, separation).lower()} (%)")
    log_axes.set(xlabel="leakage (%)", xscale="log")
    log_axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def plot_drifts(events: LabelledEvents, separation: Separation) -> Figure:
    """Return plots of the efficiency and the leakage on `events` for each kind of drift in `separation`."""
    figure = create_figure(4.2)
    kinds = list(dict.fromkeys(drift.kind for drift in separation.drift))
    axes_grid = figure.subplots(2, len(kinds), sharex="col", sharey="row")
    for kind, (efficiency_axes, leakage_axes) in zip(kinds, axes_grid.T, strict=True):
        drifts = [drift for drift in separation.drift if drift.kind == kind]
        drift_values = np.array([drift.amount for drift in drifts])
        plot_proportions(efficiency_axes, drift_values, [drift.efficiency for drift in drifts])
        plot_proportions(leakage_axes, drift_values, [drift.leakage for drift in drifts], is_logarithmic=True)
        if events.model.rejects:
            rejected_percentages = [100 * (drift.rejected.value or 0) for drift in drifts]
            efficiency_axes.plot(drift_values, rejected_percentages, ".--", color="C3", label="rejected events (%)")
        leakage_axes.set(xlabel=_DRIFT_AXIS_TITLES[kind])
    axes_grid[0, 0].set(ylabel=f"{get_acceptance_title(events, separation).lower()} (%)")
    axes_grid[1, 0].set(ylabel="leakage (%)")
    if events.model.rejects:
        figure.legend(*axes_grid[0, 0].get_legend_handles_labels(), loc="outside upper right", frameon=False)
    return figure


def plot_errors_against_energy(events: LabelledEvents) -> Figure:
    """Return the energy spectra of all `events` and of the misclassified ones, as in figure 8 of Ai et al."""
    figure = create_figure(3.4)
    spectrum_axes, error_axes = figure.subplots(1, 2)
    energies, bin_edges = clip_energies(events), np.geomspace(*compute_energy_limits(events), 41)
    labels = np.unique(events.labels).tolist()
    for label in labels:
        class_indices, color = events.find_class_events(label), get_class_color(label)
        class_name = escape_label(events.model.classes[label])
        spectrum_axes.stairs(*np.histogram(energies[class_indices], bin_edges), color=color, label=class_name)
        error_indices = class_indices[events.results["label"][class_indices] != label]
        if label != events.mixed_label and len(error_indices):
            error_axes.stairs(*np.histogram(energies[error_indices], bin_edges), color=color, fill=True, alpha=0.6)
    if not error_axes.has_data():
        add_placeholder_text(error_axes, "no misclassified events")
    for axes, title in ((spectrum_axes, "All events"), (error_axes, "Misclassified events, by true class")):
        axes.set(title=title, ylabel="events per bin")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        configure_energy_axis(events, axes, is_narrow=True)
    if len(labels) <= 10:
        spectrum_axes.legend(fontsize="small")
    return figure


def plot_worst_pulses(events: LabelledEvents, event_indices: Sequence[int]) -> Figure:
    """Return a plot of each of `event_indices` in `events`, with the mean pulse of its true class fitted to it."""
    row_count = -(-len(event_indices) // _PULSE_COLUMN_COUNT)
    figure, extent, window = create_figure(0.3 + 2 * row_count), events.pulse_extent, events.model.conditioning.window
    margin = (extent.stop - extent.start) // 4
    sample_range = slice(max(min(window.start, extent.start) - margin - 2, 0), max(window.stop, extent.stop) + margin)
    times, time_title = compute_time_axis(events, np.arange(events.records.shape[1])[sample_range])
    for plot_number, event_index in enumerate(event_indices, start=1):
        axes, label = figure.add_subplot(row_count, _PULSE_COLUMN_COUNT, plot_number), int(events.labels[event_index])
        event_pulses = events.extract_pulses(events.records[[event_index]])
        class_pulses = events.extract_pulses(events.records[events.sample_class_events(label)])
        delays = find_half_height_indices(event_pulses) - find_half_height_indices(class_pulses)
        pulse, mean_pulse = event_pulses[0, sample_range], shift_pulses(class_pulses, delays).mean(axis=0)[sample_range]
        axes.plot(times, mean_pulse * (pulse @ mean_pulse) / (mean_pulse @ mean_pulse or 1), "silver", linewidth=2)
        axes.plot(times, pulse, color=get_class_color(label), linewidth=0.8)
        true_name = events.model.classes[label][:14]
        predicted_name = events.model.classes[events.results["label"][event_index]][:14]
        axes.set_title(escape_label(f"{plot_number}: {true_name}, predicted {predicted_name}"), fontsize="small")
        axes.tick_params(labelsize="small")
    figure.supxlabel(time_title, fontsize="medium")
    figure.supylabel("amplitude (ADC codes)", fontsize="medium")
    return figure
