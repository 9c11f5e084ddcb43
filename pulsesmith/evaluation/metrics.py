"""Metrics of a binary classifier's scores. `is_signal` is true for the class that should score higher."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pulsesmith.model import Floats


class RocCurve(NamedTuple):
    """A ROC curve from (0, 1) to (1, 0). Each point classifies the events at or above one cut as signal."""

    efficiency: Floats
    rejection: Floats


def compute_roc_curve(scores: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None = None) -> RocCurve:
    """Return the signal efficiency and the background rejection at each distinct value of `scores`.

    `is_signal` must include both classes. `weights` are optional event weights.
    """
    _, true_positives, false_positives = _count_positives(scores, is_signal, weights)
    return RocCurve(true_positives / true_positives[-1], 1 - false_positives / false_positives[-1])


def compute_auc(scores: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the area under the ROC curve of `scores`, or NaN if `is_signal` includes only one class.

    It is the probability that a signal event scores higher than a background event, with a tie counted as one half.
    `weights` are optional event weights.
    """
    _, true_positives, false_positives = _count_positives(scores, is_signal, weights)
    if not (pair_count := true_positives[-1] * false_positives[-1]):
        return float("nan")
    return float((np.diff(false_positives) * (true_positives[1:] + true_positives[:-1])).sum() / (2 * pair_count))


def find_best_cut(scores: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the cut, midway between two `scores`, that minimizes the errors against `is_signal`.

    Events above the cut are classified as signal. `weights` are optional event weights.
    """
    levels, true_positives, false_positives = _count_positives(scores, is_signal, weights)
    cuts = np.concatenate([levels[:1], (levels[1:] + levels[:-1]) / 2, np.nextafter(levels[-1:], -np.inf)])
    objective = true_positives - false_positives
    best_indices = np.flatnonzero(objective == objective.max())
    return float(cuts[best_indices[len(best_indices) // 2]])


def compute_binomial_interval(count: float, total: float) -> tuple[float, float]:
    """Return the 95% Clopper-Pearson interval of the proportion `count / total`."""
    lower_limit = special.betaincinv(count, total - count + 1, 0.025) if count > 0 else 0
    upper_limit = special.betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return float(lower_limit), float(upper_limit)


def compute_normalized_ranks(values: Floats) -> Floats:
    """Return the rank of each of `values`, scaled to the range from 0 to 1. Equal values get their mean rank."""
    _, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[level_indices] / len(values))


def _count_positives(
    scores: ArrayLike, is_signal: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """Return the distinct scores in descending order, and the cumulative true and false positives, starting at 0."""
    levels, level_indices = np.unique(np.asarray(scores, dtype=float), return_inverse=True)
    event_weights = np.ones(len(level_indices)) if weights is None else np.asarray(weights, dtype=float)
    signal_mask = np.asarray(is_signal, dtype=bool)
    true_positives, false_positives = (
        np.append(0.0, np.bincount(level_indices, event_weights * class_mask, len(levels))[::-1].cumsum())
        for class_mask in (signal_mask, ~signal_mask)
    )
    return levels[::-1], true_positives, false_positives
