"""The labelling of Garcia et al.: k-means on rise time and height, retaining the core of each cluster."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq

from pulsesmith.errors import PulsesmithError
from pulsesmith.labelling.features import Features
from pulsesmith.model import Floats, Indices

MIN_PULSE_COUNT = 100
MIN_CLASS_EVENT_COUNT = 10
_MAX_FIT_EVENT_COUNT = 20_000
_PEAK_WINDOW_FACTOR = 1.25  # to either side
# A cluster's class follows from its height relative to the muon peak. One between these ranges is excluded.
_MAX_ELECTRON_RATIO, _MUON_RATIO_RANGE, _MIN_DISCHARGE_RATIO = 0.5, (0.7, 1.4), 2


class Cluster(NamedTuple):
    """A cluster's class, which is empty for a mixture of two classes, its centre, and its event counts."""

    name: str
    height: float
    rise_time_ns: float
    event_count: int
    retained_count: int


@dataclass(frozen=True, eq=False)
class Clustering:
    """The result of k-means. The arrays have one value for each input event."""

    clusters: tuple[Cluster, ...]
    """In ascending order of height."""
    features: Features
    cluster_indices: Indices
    """The event's cluster, or -1 if its pulse is noise, clipped or malformed."""
    labels: NDArray[np.str_]
    """The event's class, or an empty string if it is excluded."""

    @property
    def events(self) -> Indices:
        """For each labelled record, the index of its input event."""
        return np.flatnonzero(self.labels != "")


def find_clusters(features: Features, cluster_count: int, keep_fraction: float, seed: int) -> Clustering:
    """Cluster the regular pulses, and label the core of each cluster. Clipped and malformed pulses are discharges.

    Args:
        features: The measurements of each event.
        cluster_count: The number of clusters.
        keep_fraction: The fraction of each electron and muon cluster to label, nearest to its centre.
        seed: The seed of k-means.

    Returns:
        The clusters and the labels.

    Raises:
        PulsesmithError: There are too few pulses, or their spectrum has no muon peak.
    """
    regular_indices = np.flatnonzero(features.is_regular)
    if len(regular_indices) < MIN_PULSE_COUNT:
        raise PulsesmithError(
            f"clustering needs {MIN_PULSE_COUNT} regular pulses, but there are {len(regular_indices)}: "
            f"{features.is_noise.sum():,} records contain only noise, {features.is_clipped.sum():,} are clipped "
            f"and {features.is_malformed.sum():,} are malformed"
        )
    # Use logarithms, so that the gain has no effect and the high-amplitude tail does not attract all clusters.
    points = np.log([features.heights[regular_indices], features.rise_times_ns[regular_indices]]).T
    scale = np.maximum(points.std(axis=0), 0.05)  # A feature that hardly varies must not have its noise amplified.
    rng = np.random.default_rng(seed)
    fit_points = points[rng.choice(len(points), min(len(points), _MAX_FIT_EVENT_COUNT), replace=False)]
    centres = kmeans(fit_points / scale, cluster_count, seed=rng)[0]
    centres = centres[centres[:, 0].argsort()]
    nearest_clusters, distances = vq(points / scale, centres)
    heights, rise_times = np.exp(centres * scale).T
    cluster_masks = [nearest_clusters == index for index in range(len(centres))]
    names = _name_clusters(heights, features.heights[regular_indices])

    labels = np.where(features.is_clipped | features.is_malformed, "discharge", "")
    for name, mask in zip(names, cluster_masks, strict=True):
        member_indices = np.flatnonzero(mask)
        fraction = 1 if name == "discharge" else keep_fraction
        labels[
            regular_indices[
                member_indices[
                    distances[member_indices].argsort(kind="stable")[: round(fraction * len(member_indices))]
                ]
            ]
        ] = name
    for name in ("electron", "muon"):
        if (event_count := (labels == name).sum()) < MIN_CLASS_EVENT_COUNT:
            raise PulsesmithError(
                f"--keep {keep_fraction} retains {event_count} {name}s; the minimum is {MIN_CLASS_EVENT_COUNT}: "
                "record more events, or raise --keep"
            )
    if (is_discharge := labels == "discharge").sum() < MIN_CLASS_EVENT_COUNT:
        labels[is_discharge] = ""  # Too few to train a class on.

    cluster_indices = np.full(len(labels), -1)
    cluster_indices[regular_indices] = nearest_clusters
    is_retained = labels[regular_indices] != ""
    clusters = (
        Cluster(name, float(height), float(rise_time), int(mask.sum()), int(is_retained[mask].sum()))
        for name, height, rise_time, mask in zip(names, heights, rise_times, cluster_masks, strict=True)
    )
    return Clustering(tuple(clusters), features, cluster_indices, labels)


def _name_clusters(centres: Floats, heights: Floats) -> list[str]:
    """Return the class of each cluster. Muons cross the tank and give similar light, so they form the peak."""
    peak_height = _find_muon_peak(np.sort(heights), centres[0])
    ratios = centres / peak_height
    conditions = [
        ratios <= _MAX_ELECTRON_RATIO,
        (_MUON_RATIO_RANGE[0] <= ratios) & (ratios <= _MUON_RATIO_RANGE[1]),
        ratios >= _MIN_DISCHARGE_RATIO,
    ]
    names = [str(name) for name in np.select(conditions, ["electron", "muon", "discharge"], "")]
    if "muon" not in names:
        raise PulsesmithError(
            f"none of the {len(centres)} clusters lies at the muon peak of {peak_height:,.0f} codes: raise --clusters"
        )
    return names


def _find_muon_peak(heights: Floats, min_cluster_height: float) -> float:
    """Return the densest window of `heights` that is significantly denser than a lower one.

    The window must be at twice `min_cluster_height` or more. k-means also divides a monotonically falling spectrum,
    such as that of electrons or gammas alone, which has no such peak.
    """
    window_centres = min_cluster_height * 1.05 ** np.arange(200)
    counts = np.searchsorted(heights, window_centres * _PEAK_WINDOW_FACTOR) - np.searchsorted(
        heights, window_centres / _PEAK_WINDOW_FACTOR
    )
    densities, errors = counts / window_centres, np.sqrt(counts + 1) / window_centres
    is_significant = densities - 2 * errors > 1.2 * np.minimum.accumulate(densities + 2 * errors)
    peak_indices = np.flatnonzero(is_significant & (window_centres * _MAX_ELECTRON_RATIO >= min_cluster_height))
    if not len(peak_indices):
        raise PulsesmithError(
            f"the heights show no muon peak at or above twice the lowest cluster's {min_cluster_height:,.0f} codes: "
            "the run may contain only one kind of particle; record more events, raise --clusters, or try --method decay"
        )
    return float(window_centres[peak_indices[densities[peak_indices].argmax()]])
