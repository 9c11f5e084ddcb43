"""The figures of the page of `analyze`."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from pulsesmith.analysis.report_data import AnalysisData, TimeSeries
from pulsesmith.evaluation.page import create_figure, escape_label

MAX_PLOTTED_CLASS_COUNT = 6
_MAX_SPECTRUM_BIN_COUNT = 256
_MAX_SCORE_BIN_COUNT = 150


def _get_energy_label(data: AnalysisData) -> str:
    return "Energy (keVee)" if data.spectra.unit == "keVee" else "Charge (ADC codes)"


def _select_classes(data: AnalysisData) -> list[str]:
    """Return the most frequent classes, in the model's order."""
    frequent_names = sorted(data.counts, key=lambda name: -data.counts[name])[:MAX_PLOTTED_CLASS_COUNT]
    return [name for name in data.counts if name in frequent_names]


def plot_psd(data: AnalysisData) -> Figure:
    """Return the 2-D histogram of score against energy of `data`, which must have accepted events."""
    figure, psd = create_figure(4.6), data.psd
    axes = figure.add_subplot()
    starts = np.arange(0, len(psd.score_edges) - 1, len(psd.score_edges) // _MAX_SCORE_BIN_COUNT + 1)
    score_edges = np.append(np.take(psd.score_edges, starts), psd.score_edges[-1])
    counts = np.add.reduceat(np.array(psd.counts), starts, axis=1)
    # A logarithmic axis cannot show the negative energies that a calibration's offset may give.
    energy_edges = np.maximum(psd.energy_edges, max(psd.energy_edges[-1], 1) / 1e4)
    mesh = axes.pcolormesh(
        energy_edges,
        score_edges,
        np.ma.masked_equal(counts.T, 0),
        norm=LogNorm(1, max(counts.max(), 10)),
        rasterized=True,
    )
    axes.set(xscale="log", xlabel=_get_energy_label(data), ylabel="Score (log-odds above the cut)")
    # This scale gives the score bins equal heights.
    axes.set_yscale("asinh")
    axes.set_yticks(
        ticks := [0, *(sign * value for sign in (-1, 1) for value in (1, 3, 10, 30, 100, 300, 1000))], map(str, ticks)
    )
    axes.set_yticks([], minor=True)
    axes.set_ylim(min(score_edges[0], -1), max(score_edges[-1], 1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.axhline(0, color="#b8420f", linewidth=1.5, label="cut")
    axes.legend(loc="upper left")
    figure.colorbar(mesh, ax=axes, label="Events per bin", format="{x:,.0f}")
    return figure


def plot_spectra(data: AnalysisData) -> Figure:
    """Return the spectrum of each class of `data`, with the background run scaled to the same live time."""
    figure, spectra = create_figure(), data.spectra
    axes = figure.add_subplot()
    totals = np.sum(list(spectra.counts.values()), axis=0)
    bin_count = int(np.flatnonzero(totals).max(initial=0)) + 1
    group_size = -(-bin_count // int(np.clip(3 * np.sqrt(totals.sum()), 16, _MAX_SPECTRUM_BIN_COUNT)))
    starts = np.arange(0, bin_count, group_size)
    edges = spectra.first_edge + spectra.bin_width * np.append(starts, starts[-1] + group_size)

    def rebin_counts(counts: tuple[int, ...]) -> np.ndarray:
        return np.add.reduceat(np.array(counts[: starts[-1] + group_size]), starts)

    for index, name in enumerate(_select_classes(data)):
        axes.stairs(rebin_counts(spectra.counts[name]), edges, color=f"C{index}", label=escape_label(name))
        if spectra.background_counts and data.background and data.background.live_time_s and data.live_time_s:
            scaled_counts = (
                rebin_counts(spectra.background_counts[name]) * data.live_time_s / data.background.live_time_s
            )
            axes.stairs(
                scaled_counts, edges, color=f"C{index}", linestyle=":", label=escape_label(f"{name}, background")
            )
    axes.set(xlabel=_get_energy_label(data), ylabel=f"Events per {edges[1] - edges[0]:,.3g} {spectra.unit}")
    axes.set(yscale="log", ylim=(0.5, None), xlim=(edges[0], edges[-1]))
    axes.legend()
    return figure


def plot_time_series(data: AnalysisData, series: TimeSeries) -> Figure:
    """Return a panel for each class of `data`, with the net rates of `series`, or its counts without a live time."""
    names = _select_classes(data)
    figure = create_figure(0.6 + 1.7 * len(names))
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    edges = np.array(series.edges_s)
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        if series.rates:
            lows, highs = np.transpose([rate.interval_hz for rate in series.rates[name]])
            axes.stairs(highs, edges, baseline=lows, fill=True, color=f"C{index}", alpha=0.25, linewidth=0)
            values = np.array([rate.value_hz for rate in series.rates[name]])
        else:
            values = np.array(series.counts[name]) / np.diff(edges)
        axes.stairs(values, edges, baseline=None, color=f"C{index}")
        axes.set(ylabel=escape_label(name) + (" (Hz)" if series.rates else " (events/s)"), xlim=(0, edges[-1]))
        axes.use_sticky_edges = False
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0), top=1.1 * axes.get_ylim()[1])
    panels[-1].set_xlabel("Time from the first event (s)")
    return figure
