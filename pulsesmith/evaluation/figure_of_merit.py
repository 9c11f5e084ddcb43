"""The figure of merit of a score distribution, from a fit of two Gaussians."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pulsesmith.model import Floats

_FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))
_MAX_FIT_POINTS = 1000
_MAX_ITERATIONS = 200
_MIN_PEAK_EVENTS = 10
# The width of the fit range, as a multiple of the distance between the 2% and 98% quantiles.
_FIT_RANGE = 3
# The Kolmogorov-Smirnov distance that is accepted in addition to the statistical fluctuation.
_MAX_KS_DISTANCE = 0.04
# Two equal Gaussians with a lower figure of merit form a single peak.
_MIN_FIGURE_OF_MERIT = 0.4


class _GaussianMixture(NamedTuple):
    """Two Gaussians. The remaining weight is a uniform component, which keeps outliers from widening them."""

    log_likelihood: float
    weights: Floats
    means: Floats
    sigmas: Floats


def compute_figure_of_merit(scores: ArrayLike) -> float | None:
    """Return the distance between two Gaussians fitted to `scores`, divided by the sum of their FWHM.

    Returns None unless the scores form two Gaussian peaks. The fit uses no labels. A single class can form two peaks
    if its energy spectrum does, so pass the scores of one energy slice.
    """
    values = np.sort(np.asarray(scores, dtype=float))
    values = values[np.isfinite(values)]
    if len(values) < 4 * _MIN_PEAK_EVENTS:
        return None
    lower_quantile, upper_quantile = np.quantile(values, [0.02, 0.98])
    if lower_quantile == upper_quantile:
        return None
    values = (values - lower_quantile) / (upper_quantile - lower_quantile)
    values = values[np.abs(values - 0.5) < _FIT_RANGE / 2]
    point_count = min(len(values), _MAX_FIT_POINTS)
    points = values[((np.arange(point_count) + 0.5) * len(values) / point_count).astype(int)]
    # A peak that is narrower than the spacing of the scores is one repeated value, and has no measurable width.
    min_sigma = max(float(np.diff(np.unique(values)).min()) / 2, 1e-3)
    split_indices = {point_count // 2, *np.searchsorted(points, [0.25, 0.5, 0.75]).clip(2, point_count - 2).tolist()}
    mixture = max(
        (_fit_mixture(points, split_index, min_sigma) for split_index in sorted(split_indices)),
        key=lambda candidate: candidate.log_likelihood,
    )
    if mixture.weights.min() * len(values) < _MIN_PEAK_EVENTS or mixture.sigmas.min() <= min_sigma:
        return None
    if _compute_ks_distance(points, mixture) > _MAX_KS_DISTANCE + 0.8 / np.sqrt(len(values)):
        return None
    if not _has_valley(values, mixture):
        return None
    figure_of_merit = float(np.ptp(mixture.means) / (_FWHM_PER_SIGMA * mixture.sigmas.sum()))
    return figure_of_merit if figure_of_merit >= _MIN_FIGURE_OF_MERIT else None


def _fit_mixture(points: Floats, split_index: int, min_sigma: float) -> _GaussianMixture:
    """Fit the sorted `points` by expectation-maximization, starting with one Gaussian on each side of `split_index`."""
    is_below_split = np.arange(len(points)) < split_index
    responsibilities, previous_log_likelihood = 0.99 * np.array([is_below_split, ~is_below_split]), -np.inf
    for _ in range(_MAX_ITERATIONS):
        totals = responsibilities.sum(axis=1) + 1e-12
        means = (responsibilities * points).sum(axis=1) / totals
        squared_deviations = (points - means[:, None]) ** 2
        sigmas = np.sqrt((responsibilities * squared_deviations).sum(axis=1) / totals).clip(min_sigma)
        weights = totals / len(points)
        amplitudes = weights / sigmas / np.sqrt(2 * np.pi)
        component_densities = amplitudes[:, None] * np.exp(-squared_deviations / (2 * sigmas[:, None] ** 2))
        density = component_densities.sum(axis=0) + max(1 - weights.sum(), 1e-6) / _FIT_RANGE
        responsibilities, log_likelihood = component_densities / density, float(np.log(density).mean())
        if abs(log_likelihood - previous_log_likelihood) < 1e-6:
            break
        previous_log_likelihood = log_likelihood
    return _GaussianMixture(log_likelihood, weights, means, sigmas)


def _compute_ks_distance(points: Floats, mixture: _GaussianMixture) -> float:
    """Return the maximum difference between the cumulative distributions of `mixture` and of the sorted `points`."""
    fitted_cdf = (mixture.weights * special.ndtr((points[:, None] - mixture.means) / mixture.sigmas)).sum(axis=1)
    ranks = (np.searchsorted(points, points, "left") + np.searchsorted(points, points, "right")) / 2
    return float(np.abs(fitted_cdf / mixture.weights.sum() - ranks / len(points)).max())


def _has_valley(values: Floats, mixture: _GaussianMixture) -> bool:
    """Return whether the density has a significant minimum between the means. Two Gaussians also fit a skewed peak."""
    centers, half_width = np.linspace(mixture.means[0], mixture.means[1], 33), np.ptp(mixture.means) / 6
    counts = np.searchsorted(values, centers + half_width) - np.searchsorted(values, centers - half_width)
    peak_count, valley_count = min(counts[0], counts[-1]), counts.min()
    return bool(0.95 * peak_count - valley_count > 3 * np.sqrt(peak_count + valley_count))
