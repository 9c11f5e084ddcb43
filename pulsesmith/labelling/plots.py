"""Plots of the event selection of `label`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.report_files import save_plot
from pulsesmith.labelling.clustering import Clustering
from pulsesmith.labelling.muon_decay import Decays

_MAX_PLOTTED_EVENTS = 20_000
_COLOURS = {"": "silver", "electron": "C0", "muon": "C1", "discharge": "C3"}


def plot_labels(selection: Clustering | Decays, path: PathLike, force: bool) -> None:
    """Write a PNG of the clusters and labels, or of the delays and their fit, in `selection` to `path`.

    Raises `PulsesmithError` if `path` cannot be written, or holds another kind of file and `force` is false.
    """
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    if isinstance(selection, Clustering):
        _draw_clusters(selection, *figure.subplots(1, 2, sharex=True, sharey=True))
    else:
        _draw_delays(selection, figure.subplots())
    figure.suptitle("These labels are cuts on the pulses, not ground truth")
    save_plot(figure, path, force)


def _draw_clusters(clustering: Clustering, cluster_axes: Axes, label_axes: Axes) -> None:
    features = clustering.features
    event_indices = np.flatnonzero(~features.is_noise & (features.rise_times_ns > 0))
    event_indices = event_indices[:: -(-len(event_indices) // _MAX_PLOTTED_EVENTS)]
    heights, rise_times, cluster_indices = (
        features.heights[event_indices],
        features.rise_times_ns[event_indices],
        clustering.cluster_indices[event_indices],
    )
    cluster_axes.plot(
        heights[cluster_indices < 0],
        rise_times[cluster_indices < 0],
        ".",
        ms=2,
        color="silver",
        label="clipped or malformed",
    )
    for index, cluster in enumerate(clustering.clusters):
        mask = cluster_indices == index
        cluster_axes.plot(
            heights[mask], rise_times[mask], ".", ms=2, label=f"{index + 1}: {cluster.name or 'excluded'}"
        )
        marker_style = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.8}
        cluster_axes.text(
            cluster.height, cluster.rise_time_ns, str(index + 1), ha="center", va="center", bbox=marker_style
        )
    for name, colour in _COLOURS.items():
        mask = clustering.labels[event_indices] == name
        z_order = 3 if name in ("electron", "muon") else 2
        label_axes.plot(
            heights[mask], rise_times[mask], ".", ms=2, color=colour, zorder=z_order, label=name or "excluded"
        )
    cluster_axes.set(ylabel="rise time, 10% to 90% (ns)", xscale="log", yscale="log")
    for axes, title in ((cluster_axes, "Clusters"), (label_axes, "Labels")):
        axes.set(title=title, xlabel="height (ADC codes)")
        axes.legend(markerscale=5, loc="upper left")
    for axis in (cluster_axes.xaxis, cluster_axes.yaxis):
        axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _draw_delays(decays: Decays, axes: Axes) -> None:
    counts, edges = np.histogram(decays.delays_us, 40, decays.delay_range_us)
    axes.stairs(counts, edges, color="black", label="pairs")
    fit_label = f"fit: lifetime {decays.lifetime_us:.2f} ± {decays.lifetime_error_us:.2f} µs"
    axes.plot(edges, decays.compute_pair_density(edges) * (edges[1] - edges[0]), label=fit_label)
    axes.axvspan(
        edges[0],
        decays.max_retained_delay_us,
        alpha=0.12,
        label=f"retained: {decays.accidental_fraction:.1%} accidental",
    )
    axes.set(xlabel="delay of the second pulse (µs)", ylabel="pairs per bin", yscale="log", ylim=(0.5, None))
    axes.legend()
