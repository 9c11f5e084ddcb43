"""The figure of a model's weights: figure 10 of Ai et al., extended to every kind of model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pulsesmith.evaluation.page import create_figure, escape_label
from pulsesmith.evaluation.report.axes import compute_time_axis, get_class_color
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.model import Fir, Floats, Gates, Samples, Spectrum


class _FeatureAxis(NamedTuple):
    """The x axis on which the features of a stage are drawn."""

    edges: Floats
    """Feature i spans `edges[i]` to `edges[i + 1]`. Any later feature is not drawn."""
    title: str
    is_time: bool = False
    weight_divisors: Floats | float = 1.0
    """Dividing the weights by these gives them a common scale."""


def _build_spectrum_axis(events: LabelledEvents, stage: Spectrum) -> _FeatureAxis:
    model = events.model
    bin_width_mhz = model.input.sample_rate_hz / model.conditioning.window.decimation / stage.size / 1e6
    return _FeatureAxis((np.arange(stage.count + 1) - 0.5) * bin_width_mhz, "frequency (MHz)")


def _build_samples_axis(events: LabelledEvents, _stage: Samples) -> _FeatureAxis:
    window = events.model.conditioning.window
    times, title = compute_time_axis(events, window.start + window.decimation * np.arange(window.points + 1))
    return _FeatureAxis(times, title, is_time=True)


def _build_gates_axis(events: LabelledEvents, stage: Gates) -> _FeatureAxis:
    times, title = compute_time_axis(events, events.model.conditioning.window.start + np.cumsum([0, *stage.widths]))
    return _FeatureAxis(times, title, is_time=True, weight_divisors=2.0 ** np.array(stage.shifts))


def _build_index_axis(events: LabelledEvents, _stage: object) -> _FeatureAxis:
    feature_count = events.model.layers[0].matrix.shape[1]
    return _FeatureAxis(np.arange(feature_count + 1) - 0.5, "feature index")


# By the `kind` of the feature stage. An entry is optional: any other kind is drawn against the feature index.
_AXIS_BUILDERS: dict[str, Callable[[LabelledEvents, Any], _FeatureAxis]] = {
    "spectrum": _build_spectrum_axis,
    "samples": _build_samples_axis,
    "gates": _build_gates_axis,
}


def plot_weights(events: LabelledEvents, signal_labels: list[int]) -> Figure:
    """Return a figure of the model's weights on `events` for each of `signal_labels`, or of its FIR templates."""
    model = events.model
    if model.fir:
        return _plot_fir_templates(events, model.fir)
    axis = _AXIS_BUILDERS.get(model.features.kind, _build_index_axis)(events, model.features)
    sensitivities = np.array([_compute_sensitivities(events, label) for label in signal_labels])
    gradients, spreads = sensitivities[:, :, : len(axis.edges) - 1].swapaxes(0, 1)
    quantity = "Weight" if len(model.layers) == 1 else "Mean score gradient"
    panels = {
        quantity: gradients / axis.weight_divisors,
        f"{quantity} \N{MULTIPLICATION SIGN} feature spread": gradients * spreads,
    }
    figure = create_figure(3.4)
    for axes, (title, rows) in zip(figure.subplots(1, 2, sharex=True), panels.items(), strict=True):
        for label, row in zip(signal_labels, rows / (np.abs(rows).max() or 1), strict=True):
            legend_text = escape_label(f"{model.classes[label]} score")
            axes.stairs(row, axis.edges, baseline=None, color=get_class_color(label), label=legend_text)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel=axis.title, ylabel="relative to the maximum")
    if axis.is_time:
        window = model.conditioning.window
        mean_pulse = events.mean_pulse[window.start : window.stop]
        times = np.linspace(axis.edges[0], axis.edges[-1], len(mean_pulse), endpoint=False)
        amplitudes = mean_pulse / (mean_pulse.max() or 1)
        figure.axes[0].fill_between(times, amplitudes, step="post", color="0.9", zorder=0, label="mean pulse")
    figure.axes[0].legend(fontsize="small")
    return figure


def _plot_fir_templates(events: LabelledEvents, fir: Fir) -> Figure:
    figure = create_figure(3.4)
    axes = figure.subplots()
    times, time_title = compute_time_axis(events, np.arange(-fir.peak_tap_index, fir.lookahead + 1))
    for label, template in zip(fir.labels, fir.templates, strict=True):
        axes.plot(times, template, ".-", color=get_class_color(label), label=escape_label(events.model.classes[label]))
    axes.set(title="FIR templates", xlabel=time_title, ylabel="coefficient")
    axes.legend()
    return figure


def _compute_sensitivities(events: LabelledEvents, label: int) -> tuple[Floats, Floats]:
    """Return, for each feature, the mean gradient of the margin of `label` over the background, and the spread.

    Without a hidden layer, the gradient equals the weight. The spread is the width of the central 68% interval.
    """
    model = events.model
    event_indices = (
        np.flatnonzero(events.is_classified) if events.is_classified.any() else np.arange(len(events.labels))
    )
    pulses = model.conditioning(events.records[events.sample_events(event_indices)])
    activations = model.compute_activations(pulses)
    if activations[-1].shape[1] == 1:
        output_gradient = np.array([1.0 if label else -1.0])
    else:
        output_gradient = np.subtract(*np.eye(len(model.classes))[[label, events.background_label]])
    gradients = np.tile(output_gradient, (len(pulses.divisor), 1))
    for layer, outputs in zip(model.layers[::-1], activations[:0:-1], strict=True):
        is_active = outputs > 0 if layer.activation == "relu" else np.ones(outputs.shape, dtype=bool)
        if layer.limits:
            is_active &= outputs < layer.limits[1]
        gradients = (gradients * is_active) @ layer.matrix
    lower_quantiles, upper_quantiles = np.quantile(activations[0] / pulses.divisor[:, None], [0.16, 0.84], axis=0)
    return gradients.mean(axis=0), upper_quantiles - lower_quantiles
