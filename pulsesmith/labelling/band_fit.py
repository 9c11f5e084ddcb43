"""The gamma band and the neutron band of a pulse-shape index, as two Gaussians in each half octave of charge.

The fit is expectation-maximisation. A smoothness prior ties each half octave to its neighbours, so sparse energies
follow the trend of the populated ones, with a standard error that grows accordingly.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Floats
from pulsesmith.model.stages.energy import KNOT_STEP, compute_log_charge

type Mask = NDArray[np.bool_]

_MAX_ITERATIONS = 60
_OUTLIER_FRACTION = 1e-3
# The prior standard deviations of a curve's first and second differences: in sigmas for a mean, and for a log sigma.
_GAMMA_MEAN_PRIOR, _NEUTRON_MEAN_PRIOR, _LOG_SIGMA_PRIOR = (0.7, 0.3), (3.0, 0.3), (0.4, 0.1)
# Bands are resolved if their distance exceeds this multiple of the sum of their sigmas, which is a FoM of 0.85.
_RESOLVED_SEPARATION = 2.0
_MIN_RESOLVED_EVENTS = 8
_MIN_REFERENCE_EVENTS = 20


class Band(NamedTuple):
    """One Gaussian. Each field has a value for each knot."""

    mean: Floats
    sigma: Floats
    mean_error: Floats
    log_sigma_error: Floats
    event_count: Floats

    def standardise(self, indices: Floats, knots: Knots) -> Floats:
        """Return each of the pulse-shape `indices` as sigmas above the band's mean at its position among `knots`."""
        return (indices - knots.interpolate(self.mean)) * np.exp(-knots.interpolate(np.log(self.sigma)))


@dataclass(frozen=True)
class Knots:
    """The energies at which curves are defined, and each event's position among them."""

    log_charges: NDArray[np.intp]
    lower_indices: NDArray[np.intp]
    offsets: Floats
    """From 0 at an event's lower knot to 1 at the next."""

    @classmethod
    def from_charges(cls, charges: NDArray[Any]) -> Knots:
        """Return knots that span all `charges`, on the grid of a model's cut."""
        energies = compute_log_charge(charges)
        min_log_charge = int(energies.min()) // KNOT_STEP * KNOT_STEP
        indices, remainders = np.divmod(energies - min_log_charge, KNOT_STEP)
        log_charges = min_log_charge + KNOT_STEP * np.arange(int(indices.max()) + 2)
        return cls(log_charges, indices.astype(np.intp), remainders / KNOT_STEP)

    def interpolate(self, curve: Floats) -> Floats:
        """Return the value of `curve` at each event."""
        values: Floats = curve[self.lower_indices] + np.diff(curve)[self.lower_indices] * self.offsets
        return values

    def accumulate(self, values: Floats) -> Floats:
        """Return for each knot the sum of the events' `values`, each divided between its two knots."""
        knot_count, upper_values = len(self.log_charges), values * self.offsets
        return np.bincount(self.lower_indices, values - upper_values, knot_count) + np.bincount(
            self.lower_indices + 1, upper_values, knot_count
        )

    def fit_curve(
        self, values: Floats, precisions: Floats, prior: tuple[float, float], unit: Floats
    ) -> tuple[Floats, Floats]:
        """Return the penalised least-squares curve through `values`, weighted by `precisions`, and its standard error.

        `prior` holds the standard deviations of the curve's first and second differences, in multiples of `unit`.
        """
        knot_count = len(self.log_charges)
        coupling = np.bincount(self.lower_indices, precisions * self.offsets * (1 - self.offsets), knot_count - 1)
        matrix = np.diag(coupling, 1) + np.diag(coupling, -1)
        matrix += np.diag(self.accumulate(precisions) - matrix.sum(axis=1) + 1e-9 / unit**2)
        differences = _build_differences(prior, unit)
        matrix += differences.T @ differences
        covariance = np.linalg.inv(matrix)
        return covariance @ self.accumulate(precisions * values), np.sqrt(np.abs(covariance.diagonal()))


@dataclass(frozen=True)
class BandFit:
    """Both bands, and each event's probability of belonging to either. The remainder is that of an outlier."""

    knots: Knots
    gamma: Band
    neutron: Band
    gamma_probabilities: Floats
    neutron_probabilities: Floats
    log_posterior: float
    is_gamma_run: Mask

    @property
    def separations(self) -> Floats:
        """At each knot, the distance between the bands over the sum of their sigmas."""
        return (self.neutron.mean - self.gamma.mean) / (self.gamma.sigma + self.neutron.sigma)

    @property
    def is_distinct(self) -> Mask:
        """For each event, whether two populated bands are separated at its energy."""
        event_count = min(
            band.event_count[self.separations > _RESOLVED_SEPARATION].sum() for band in (self.gamma, self.neutron)
        )
        is_separated = self.knots.interpolate(self.separations) > _RESOLVED_SEPARATION
        return is_separated & bool(event_count >= _MIN_RESOLVED_EVENTS)

    @property
    def upper_fractions(self) -> tuple[float, float]:
        """The fractions of the gamma run and of the other run that lie in the upper band, where that is distinct."""
        gamma_run_fraction, other_run_fraction = (
            float(self.neutron_probabilities[rows].sum()) / max(int(rows.sum()), 1)
            for rows in (self.is_distinct & self.is_gamma_run, self.is_distinct & ~self.is_gamma_run)
        )
        return gamma_run_fraction, other_run_fraction

    @property
    def is_resolved(self) -> Mask:
        """For each event, whether distinct bands identify its particle.

        They do not if the gamma run has nearly as much of the upper band: both are then modes of one particle.
        """
        gamma_run_fraction, other_run_fraction = self.upper_fractions
        return self.is_distinct & (gamma_run_fraction < other_run_fraction / 3)


def fit_bands(
    indices: Floats,
    charges: NDArray[Any],
    is_gamma_run: Mask | None = None,
    is_mixed: bool = True,
    weights: Floats | None = None,
    initial_neutrons: Mask | None = None,
) -> BandFit:
    """Fit both bands.

    Args:
        indices: For each event, a pulse-shape index that is higher for neutrons, such as tail over total or a score.
        charges: For each event, its charge in ADC codes.
        is_gamma_run: Which events come from a gamma source, whose run may hold a constant fraction of neutrons.
        is_mixed: Whether the other events hold both particles. If not, they are neutrons.
        weights: The number of independent events that each one stands for; by default 1.
        initial_neutrons: A further initial assignment to try.

    Returns:
        The fit with the highest posterior probability, of those with different initial assignments.
    """
    is_gamma_run = np.zeros(len(indices), dtype=bool) if is_gamma_run is None else is_gamma_run
    weights = np.ones(len(indices)) if weights is None else weights
    estimator = _BandEstimator(indices, Knots.from_charges(charges), weights, is_gamma_run, is_mixed)
    # The first guess suits rare neutrons, and the second suits bands that approach each other.
    is_above = estimator.select_above_band(is_gamma_run if is_gamma_run.any() else ~is_gamma_run)
    initial_masks = [
        initial_mask if is_mixed else initial_mask | ~is_gamma_run
        for initial_mask in (is_above, estimator.track_upper_cluster())
    ]
    initial_masks += [] if initial_neutrons is None else [initial_neutrons]
    return max(map(estimator.maximise_likelihood, initial_masks), key=lambda fit: fit.log_posterior)


def fit_assigned_bands(indices: Floats, charges: NDArray[Any], is_neutron: Mask) -> BandFit:
    """Return the bands of one mixed run's `indices` at `charges`, after one iteration from the mask `is_neutron`."""
    weights, is_gamma_run = np.ones(len(indices)), np.zeros(len(indices), dtype=bool)
    estimator = _BandEstimator(indices, Knots.from_charges(charges), weights, is_gamma_run, is_mixed=True)
    return estimator.maximise_likelihood(is_neutron, max_iterations=1)


def fit_band(
    indices: Floats,
    knots: Knots,
    weights: Floats,
    mean_prior: tuple[float, float] = _GAMMA_MEAN_PRIOR,
    initial_sigma: Floats | None = None,
) -> Band:
    """Fit one Gaussian band.

    Args:
        indices: The pulse-shape index of each event.
        knots: The position of each event in energy.
        weights: The weight of each event.
        mean_prior: The prior standard deviations of the mean's first and second differences, in sigmas.
        initial_sigma: The sigma at each knot from a previous fit. If it is set, only one iteration runs.

    Returns:
        The band.
    """
    # The small constant defines a band that has no events.
    weights = weights + 1e-6 / len(weights)
    min_sigma = max(float(np.ptp(np.quantile(indices[:: len(indices) // 1000 + 1], [0.05, 0.95]))), 1e-6) / 1000
    sigma = initial_sigma
    if sigma is None:
        spread = math.sqrt(np.average((indices - np.average(indices, weights=weights)) ** 2, weights=weights))
        sigma = np.full(len(knots.log_charges), max(spread, min_sigma))
    for _ in range(6 if initial_sigma is None else 1):
        log_sigmas = knots.interpolate(np.log(sigma))
        precisions = np.exp(-2 * log_sigmas)
        mean, mean_error = knots.fit_curve(indices, weights * precisions, mean_prior, sigma)
        # One step of Fisher scoring.
        steps = (np.minimum((indices - knots.interpolate(mean)) ** 2 * precisions, 25) - 1) / 2
        log_sigma, log_sigma_error = knots.fit_curve(
            log_sigmas + steps, 2 * weights, _LOG_SIGMA_PRIOR, np.ones_like(sigma)
        )
        sigma = np.maximum(sigma * np.exp((log_sigma - np.log(sigma)).clip(-1, 1)), min_sigma)
    return Band(mean, sigma, mean_error, log_sigma_error, knots.accumulate(weights))


@dataclass(frozen=True)
class _BandEstimator:
    """The arguments of `fit_bands`, and the steps of its algorithm."""

    indices: Floats
    knots: Knots
    weights: Floats
    is_gamma_run: Mask
    is_mixed: bool

    def select_above_band(self, is_reference: Mask) -> Mask:
        """Return which events lie far above the band of the `is_reference` events, octave by octave."""
        is_above, octaves = np.zeros(len(self.indices), dtype=bool), self.knots.lower_indices // 2
        reference, reference_octaves = self.indices[is_reference], octaves[is_reference]
        for octave in np.unique(octaves):
            distances = np.abs(reference_octaves - octave)
            nearest_indices = reference[distances <= np.sort(distances)[:_MIN_REFERENCE_EVENTS][-1]]
            # Neutrons hardly move the lower half of the gamma band.
            lower, median = np.quantile(nearest_indices, [0.16, 0.5])
            is_above |= (octaves == octave) & (self.indices > median + 4 * (median - lower))
        return is_above

    def track_upper_cluster(self) -> Mask:
        """Return which events lie in the upper of two clusters, followed from the median energy in both directions."""
        slices = self.knots.lower_indices
        median_slice = int(np.quantile(slices, 0.5, method="lower"))
        values = self.indices[np.abs(slices - median_slice) <= 1]
        is_upper = values >= find_otsu_threshold(values)
        initial_centres = [values[~is_upper].mean() if not is_upper.all() else values[0], values[is_upper].mean()]
        is_above = np.zeros(len(slices), dtype=bool)
        for direction in (range(median_slice, slices.max() + 1), range(median_slice - 1, -1, -1)):
            centres = np.array(initial_centres)
            for index in direction:
                values = self.indices[rows := slices == index]
                for _ in range(2):
                    is_upper = values > centres.mean()
                    # A cluster with few events stays near its centre in the previous slice.
                    centres = np.array(
                        [
                            np.median([*values[mask], *[centre] * 5])
                            for mask, centre in zip((~is_upper, is_upper), centres, strict=True)
                        ]
                    )
                is_above[rows] = is_upper
        return is_above

    def maximise_likelihood(self, is_neutron: Mask, max_iterations: int = _MAX_ITERATIONS) -> BandFit:
        """Return the fit that expectation-maximisation reaches from the initial assignment `is_neutron`."""
        indices, knots = self.indices, self.knots
        runs = [indices[rows] for rows in (self.is_gamma_run, ~self.is_gamma_run) if rows.any()]
        quantiles = np.array([np.quantile(run, [0.005, 0.995]) for run in runs])
        low, high = quantiles.min(), quantiles.max()
        extent = max(float(high - low), 1e-9)
        is_inlier = (indices > low - extent) & (indices < high + extent)
        probabilities = (np.array([~is_neutron, is_neutron]) & is_inlier).astype(float)
        gamma_sigma = neutron_sigma = None
        previous_likelihood = -math.inf
        for _ in range(max_iterations):
            gamma = fit_band(indices, knots, self.weights * probabilities[0], _GAMMA_MEAN_PRIOR, gamma_sigma)
            neutron = fit_band(indices, knots, self.weights * probabilities[1], _NEUTRON_MEAN_PRIOR, neutron_sigma)
            neutron = _enforce_separation(gamma, neutron) if self.is_mixed else neutron
            gamma_sigma, neutron_sigma = gamma.sigma, neutron.sigma
            fractions = self._estimate_neutron_fractions(probabilities)
            densities = np.array(
                [(1 - fractions) * self._compute_densities(gamma), fractions * self._compute_densities(neutron)]
            )
            total = densities.sum(axis=0) + _OUTLIER_FRACTION / extent
            probabilities, likelihood = densities / total, float(np.average(np.log(total), weights=self.weights))
            if abs(likelihood - previous_likelihood) < 1e-4:
                break
            previous_likelihood = likelihood
        penalty = _compute_penalty(gamma, _GAMMA_MEAN_PRIOR) + _compute_penalty(neutron, _NEUTRON_MEAN_PRIOR)
        posterior = likelihood * self.weights.sum() - penalty
        return BandFit(knots, gamma, neutron, probabilities[0], probabilities[1], posterior, self.is_gamma_run)

    def _estimate_neutron_fractions(self, probabilities: Floats) -> Floats:
        """Return for each event the fraction of neutrons in its run, at its energy."""
        knots, is_other = self.knots, ~self.is_gamma_run
        neutron_weights, all_weights = probabilities[1] * self.weights, probabilities.sum(axis=0) * self.weights
        gamma_run_fraction, other_run_fraction = (
            (neutron_weights[rows].sum() + 0.01) / (all_weights[rows].sum() + 1) for rows in (~is_other, is_other)
        )
        knot_fractions = (knots.accumulate(neutron_weights * is_other) + other_run_fraction) / (
            knots.accumulate(all_weights * is_other) + 1
        )
        return np.where(is_other, knots.interpolate(knot_fractions) if self.is_mixed else 1, gamma_run_fraction)

    def _compute_densities(self, band: Band) -> Floats:
        deviations = band.standardise(self.indices, self.knots)
        densities: Floats = np.exp(-0.5 * deviations**2 - self.knots.interpolate(np.log(band.sigma)))
        return densities / math.sqrt(2 * math.pi)


def find_otsu_threshold(values: Floats) -> float:
    """Return the threshold with the largest variance between the values below it and those above."""
    sorted_values = np.sort(values.clip(*np.quantile(values, [0.005, 0.995])))
    counts = np.arange(1, len(sorted_values) + 1)
    variances = np.cumsum(sorted_values - sorted_values.mean()) ** 2 / (counts * (len(sorted_values) - counts).clip(1))
    return float(sorted_values[variances.argmax()])


def _compute_penalty(band: Band, mean_prior: tuple[float, float]) -> float:
    """Return minus the logarithm of the smoothness prior, apart from a constant."""
    curves = ((band.mean, mean_prior, band.sigma), (np.log(band.sigma), _LOG_SIGMA_PRIOR, np.ones_like(band.sigma)))
    return sum(float(np.square(_build_differences(prior, unit) @ curve).sum()) / 2 for curve, prior, unit in curves)


def _build_differences(prior: tuple[float, float], unit: Floats) -> Floats:
    """Return the matrix that gives a curve's first and second differences, in their prior standard deviations."""
    blocks = []
    for order, deviation in enumerate(prior, start=1):
        differences = np.diff(np.eye(len(unit)), order, axis=0)
        blocks.append(differences / (deviation * (np.abs(differences) @ unit)[:, None] / 2**order))
    return np.concatenate(blocks)


def _enforce_separation(gamma: Band, neutron: Band) -> Band:
    """Return the neutron band at a minimum distance from the gamma band, which it would split where it is empty."""
    distances = (neutron.mean - gamma.mean) / gamma.sigma
    was_separated = np.maximum.accumulate(distances * (neutron.event_count > _MIN_RESOLVED_EVENTS)) > 6
    # Above the gammas' energies their band is only extrapolated, and must not push the neutron band off its events.
    is_extrapolated = (gamma.event_count < _MIN_RESOLVED_EVENTS) & (gamma.event_count < neutron.event_count)
    mean = np.maximum(neutron.mean, gamma.mean + np.where(was_separated & ~is_extrapolated, 4, 1) * gamma.sigma)
    return neutron._replace(mean=mean, sigma=np.maximum(neutron.sigma, gamma.sigma / 2))
