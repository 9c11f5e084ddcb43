"""Locating the Compton edges or photopeaks of a named source in its charge spectrum.

The spectrum is modelled as the broadened response to each line, plus a convex background, which cannot imitate an edge
or a peak. A scan over the gain identifies the lines, and a local fit then gives each line group its own position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

from pulsesmith.analysis.calibration.gamma_sources import GammaSource, LineGroup, compute_compton_edge
from pulsesmith.analysis.calibration.response import compute_compton_response, compute_peak_response, compute_sigma
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Floats

type FeatureKind = Literal["Compton edge", "photopeak"]

MIN_EVENT_COUNT = 500
_RELATIVE_BIN_WIDTH = 0.012
_SCAN_GAIN_STEP = 0.025
# The response is approximate, so a bin's error also includes these fractions of its count and of the maximum count.
_BIN_MODEL_ERROR, _GLOBAL_MODEL_ERROR = 0.04, 0.005
# The maximum below a Compton edge is less pronounced than this.
_MIN_PEAK_TO_VALLEY = 1.7
_MIN_SIGNIFICANCE = 5.0
_MAX_REDUCED_CHI_SQUARE = 2.5
_MAX_RELATIVE_ERROR = 0.04
_MAX_GAIN_DEVIATION = 0.2
_MAX_FRACTION_ABOVE_LINES = 0.15
_FWHM_PER_SIGMA = 2.355


class _Hypothesis(NamedTuple):
    """What the detector shows of a line."""

    kind: FeatureKind
    scan_resolutions: tuple[float, ...]
    resolution_limits: tuple[float, float]
    systematic_error: float
    """The relative error of a fitted position that comes from the response model."""


_EDGES = _Hypothesis("Compton edge", (0.04, 0.08), (0.012, 0.25), 0.015)
# At a FWHM above 15%, a photopeak cannot be distinguished from the maximum below a Compton edge.
_PEAKS = _Hypothesis("photopeak", (0.015, 0.03, 0.05), (0.004, 0.064), 0.003)


class Feature(NamedTuple):
    """A Compton edge or photopeak. Its charge and that charge's errors are in ADC codes."""

    kind: FeatureKind
    energy_kevee: float
    charge: float
    statistical_error: float
    systematic_error: float
    resolution: float
    """The FWHM divided by the energy."""


class Histogram(NamedTuple):
    """Event counts between ascending charge edges."""

    edges: Floats
    counts: Floats

    def select_range(self, min_charge: float, max_charge: float = np.inf) -> Histogram:
        """Return the bins that lie between `min_charge` and `max_charge`."""
        start, stop = np.searchsorted(self.edges, [min_charge, max_charge])
        return Histogram(self.edges[start:stop], self.counts[start : max(stop - 1, start)])


@dataclass(frozen=True)
class SpectrumFit:
    """The fit of one source's spectrum."""

    source: GammaSource
    features: tuple[Feature, ...]
    spectrum: Histogram
    curves: tuple[Histogram, ...]
    """The fitted counts, in each range of bins that the fit covers."""
    reduced_chi_square: float


class _Solution(NamedTuple):
    expected_counts: Floats
    residuals: Floats

    @property
    def chi_square(self) -> float:
        return float(self.residuals @ self.residuals)


def fit_spectrum(charges: NDArray[Any], source: GammaSource) -> SpectrumFit:
    """Fit the lines of `source` to the `charges` of a run, in ADC codes.

    Raises:
        PulsesmithError: The run has too few events, or its spectrum does not match the source.
    """
    charges = charges[charges > 0]
    if len(charges) < MIN_EVENT_COUNT:
        raise PulsesmithError(f"the run has {len(charges):,} accepted events; the minimum is {MIN_EVENT_COUNT}")
    spectrum = _build_histogram(charges)
    # Near the trigger threshold, the trigger's efficiency shapes the spectrum.
    usable_bins = spectrum.select_range(1.5 * float(np.quantile(charges, 0.02)))
    hypothesis, gain, resolution = _scan_gain(usable_bins, source)
    fit = _LocalFit(usable_bins, source, hypothesis, gain, resolution)
    fit.validate_features()
    fit.validate_spectrum()
    curves = (
        Histogram(bins.edges, solution.expected_counts)
        for bins, solution in zip(fit.ranges, fit.solutions, strict=True)
    )
    return SpectrumFit(source, fit.features, spectrum, tuple(curves), fit.reduced_chi_square)


def _build_histogram(charges: NDArray[Any]) -> Histogram:
    """Return a histogram of integer `charges` in logarithmic bins, which ends well above nearly all of them."""
    min_charge, max_charge = float(charges.min()), 1.6 * float(np.quantile(charges, 0.998))
    edges = np.unique(np.rint(np.exp(np.arange(np.log(min_charge), np.log(max_charge), _RELATIVE_BIN_WIDTH)))) - 0.5
    return Histogram(edges, np.histogram(charges, edges)[0].astype(float))


def _scan_gain(bins: Histogram, source: GammaSource) -> tuple[_Hypothesis, float, float]:
    """Return the hypothesis, the gain in codes per keV, and the resolution at which `source` fits `bins` best."""
    groups = source.line_groups
    min_kev, max_kev = compute_compton_edge(groups[0][0]), groups[-1][-1]
    if len(bins.counts) < 2 or bins.edges[-1] / bins.edges[0] < 1.5 * max_kev / min_kev:
        raise PulsesmithError(
            f"the spectrum does not cover {source.title} from {min_kev:.0f} to {max_kev:.0f} keVee: "
            "check the source's name, or lower the trigger threshold"
        )
    gains = np.exp(np.arange(np.log(bins.edges[0] / min_kev), np.log(bins.edges[-1] / max_kev), _SCAN_GAIN_STEP))
    # Wider bins make the scan faster.
    coarse_bins = Histogram(
        bins.edges[::2], np.add.reduceat(bins.counts, np.arange(0, len(bins.counts), 2))[: len(bins.counts) // 2]
    )

    def compute_cost(candidate: tuple[_Hypothesis, float, float]) -> float:
        hypothesis, gain, resolution = candidate
        columns = _build_spectrum_columns(coarse_bins, groups, [gain] * len(groups), resolution, hypothesis)
        return _solve_amplitudes(coarse_bins, columns).chi_square

    candidates = [
        (hypothesis, float(gain), resolution)
        for hypothesis in (_EDGES, _PEAKS)
        for gain, resolution in product(gains, hypothesis.scan_resolutions)
        if hypothesis is _EDGES or _has_peak(bins, gain * max_kev, gain * float(compute_sigma(max_kev, resolution)))
    ]
    return min(candidates, key=compute_cost)


def _has_peak(bins: Histogram, charge: float, sigma: float) -> bool:
    """Return whether `bins` have a peak at `charge` that is clearly higher than the spectrum 3 `sigma` below it."""
    cumulative = np.interp(
        charge + sigma * np.array([-3.75, -2.25, -0.75, 0.75]), bins.edges, np.append(0, bins.counts.cumsum())
    )
    valley_count, _, peak_count = np.diff(cumulative)
    scaled_valley_count = _MIN_PEAK_TO_VALLEY * valley_count
    return bool(peak_count - scaled_valley_count > 2 * np.sqrt(peak_count + _MIN_PEAK_TO_VALLEY * scaled_valley_count))


def _build_spectrum_columns(
    bins: Histogram, groups: Sequence[LineGroup], gains: Sequence[float], resolution: float, hypothesis: _Hypothesis
) -> list[Floats]:
    """Return the components of the whole spectrum of `groups`, each group at its gain."""
    columns = []
    for group, gain in zip(groups, gains, strict=True):
        edges_kev = bins.edges / gain
        columns.append(np.sum([compute_compton_response(line, resolution, edges_kev) for line in group], axis=0))
        if hypothesis is _PEAKS:
            columns.append(np.sum([compute_peak_response(line, resolution, edges_kev) for line in group], axis=0))
            # Gammas that scatter back from the surroundings form a further peak.
            backscatter_kev = 1.08 * (group[0] - compute_compton_edge(group[0]))
            columns.append(compute_peak_response(backscatter_kev, 1.5 * resolution, edges_kev)[:, :1])
    return columns


def _solve_amplitudes(bins: Histogram, columns: Sequence[Floats]) -> _Solution:
    """Fit non-negative amplitudes of `columns` and of a convex background to `bins`."""
    decay_charges = np.geomspace(bins.edges[0] / 3, 10 * bins.edges[-1], 8)
    background = -np.diff(np.exp(-(bins.edges[:, None] - bins.edges[0]) / decay_charges), axis=0)
    design, global_variance = np.column_stack([*columns, background]), (_GLOBAL_MODEL_ERROR * bins.counts.max()) ** 2
    design[design < 1e-12] = 0  # A denormal column would get an infinite amplitude.
    # Reweighting by the expected counts approaches the Poisson likelihood.
    expected_counts = bins.counts + 1
    for _ in range(3):
        sigmas = np.sqrt(expected_counts + 0.3 + (_BIN_MODEL_ERROR * expected_counts) ** 2 + global_variance)
        expected_counts = design @ nnls(design / sigmas[:, None], bins.counts / sigmas, maxiter=1000)[0]
    mean_counts = (bins.counts + expected_counts) / 2
    variances = mean_counts + 0.3 + (_BIN_MODEL_ERROR * mean_counts) ** 2 + global_variance
    return _Solution(expected_counts, (bins.counts - expected_counts) / np.sqrt(variances))


class _LocalFit:
    """A fit of each line group's gain and of one resolution, in the bins around the edges or peaks."""

    def __init__(
        self, bins: Histogram, source: GammaSource, hypothesis: _Hypothesis, gain: float, resolution: float
    ) -> None:
        self.bins, self.source, self.hypothesis, self.groups = bins, source, hypothesis, source.line_groups
        if hypothesis is _PEAKS:
            # The continuum depends on the crystal's size and surroundings, so only the peaks are fitted.
            margins = [
                3 * float(compute_sigma(group[0], resolution)) + _SCAN_GAIN_STEP * group[0] for group in self.groups
            ]
            spans_kev = [
                (group[0] - margin, group[-1] + margin) for group, margin in zip(self.groups, margins, strict=True)
            ]
        else:
            spans_kev = [(0.55 * compute_compton_edge(self.groups[0][0]), 1.3 * self.groups[-1][-1])]
        self.ranges = [bins.select_range(gain * min_kev, gain * max_kev) for min_kev, max_kev in spans_kev]
        if (bin_count := min(len(fit_range.counts) for fit_range in self.ranges)) < 8:
            raise PulsesmithError(
                f"a {hypothesis.kind} of {source.title} spans {bin_count} bins at {gain:.3g} codes per keVee; "
                "the minimum is 8"
            )

        def list_parameters(gain: float, resolution: float) -> Floats:
            return np.log([*[gain] * len(self.groups), resolution])

        min_resolution, max_resolution = hypothesis.resolution_limits
        optimum = least_squares(
            lambda parameters: np.concatenate(
                [solution.residuals for solution in self._solve_ranges(np.exp(parameters))]
            ),
            list_parameters(gain, resolution),
            bounds=(list_parameters(0.75 * gain, min_resolution), list_parameters(1.3 * gain, max_resolution)),
            diff_step=1e-4,
        )
        self.parameters = np.exp(optimum.x)
        self.solutions = self._solve_ranges(self.parameters)
        self.chi_square = 2 * float(optimum.cost)
        # Each group has two amplitudes, and the background typically has two that are not zero.
        free_parameter_count = len(optimum.x) + 2 * len(self.groups) + 2 * len(self.ranges)
        self.reduced_chi_square = self.chi_square / max(len(optimum.fun) - free_parameter_count, 1)
        covariance = np.linalg.inv(optimum.jac.T @ optimum.jac + 1e-6 * np.eye(len(optimum.x)))
        relative_errors = np.sqrt(covariance.diagonal() * max(self.reduced_chi_square, 1))
        self.features = tuple(map(self._build_feature, self.groups, self.parameters, relative_errors, strict=False))
        self.is_at_limit = (
            bool(optimum.active_mask.any()) or not 1.02 * min_resolution < self.parameters[-1] < 0.98 * max_resolution
        )

    def _solve_ranges(self, parameters: Floats, omitted_group: LineGroup = ()) -> list[_Solution]:
        """Solve each range at the gains and resolution in `parameters`, without the lines of `omitted_group`."""
        *gains, resolution = parameters
        groups = [group for group in self.groups if group != omitted_group]
        gains = [gains[self.groups.index(group)] for group in groups]
        return [
            _solve_amplitudes(bins, _build_spectrum_columns(bins, groups, gains, resolution, self.hypothesis))
            for bins in self.ranges
        ]

    def _build_feature(self, group: LineGroup, gain: float, relative_error: float) -> Feature:
        energy = float(np.mean(group if self.hypothesis is _PEAKS else [compute_compton_edge(line) for line in group]))
        charge, fwhm_kev = float(gain * energy), _FWHM_PER_SIGMA * float(compute_sigma(energy, self.parameters[-1]))
        errors = float(relative_error) * charge, self.hypothesis.systematic_error * charge
        return Feature(self.hypothesis.kind, energy, charge, *errors, fwhm_kev / energy)

    def validate_features(self) -> None:
        """Raise `PulsesmithError` if an edge or peak is not significant, or its position is uncertain."""
        for group, feature in zip(self.groups, self.features, strict=True):
            title = f"the {feature.energy_kevee:.0f} keVee {feature.kind} of {self.source.title}"
            chi_square = sum(solution.chi_square for solution in self._solve_ranges(self.parameters, group))
            significance = np.sqrt(max(chi_square - self.chi_square, 0) / max(self.reduced_chi_square, 1))
            if significance < _MIN_SIGNIFICANCE:
                raise PulsesmithError(
                    f"{title} has a significance of {significance:.1f} sigma; the minimum is {_MIN_SIGNIFICANCE:g}: "
                    "check the source's name, or record more events"
                )
            if self.is_at_limit or feature.statistical_error > _MAX_RELATIVE_ERROR * feature.charge:
                raise PulsesmithError(
                    f"the fit of {title} does not converge: its charge is {feature.charge:,.0f} ± "
                    f"{feature.statistical_error:,.0f} codes at {feature.resolution:.0%} FWHM: "
                    "check the source's name, or record more events"
                )

    def validate_spectrum(self) -> None:
        """Raise `PulsesmithError` if the fit is poor, or the spectrum has lines that the source does not explain."""
        prefix, gains = f"the spectrum does not match {self.source.title}", self.parameters[:-1]
        if gains.max() > (1 + _MAX_GAIN_DEVIATION) * gains.min():
            raise PulsesmithError(
                f"{prefix}: its lines give {gains.min():.3g} and {gains.max():.3g} codes per keVee, "
                f"which differ by more than {_MAX_GAIN_DEVIATION:.0%}"
            )
        min_charge, max_charge = self.ranges[0].edges[0], gains[-1] * 1.3 * self.groups[-1][-1]
        fitted_count = self.bins.select_range(min_charge, max_charge).counts.sum()
        fraction_above = self.bins.select_range(max_charge).counts.sum() / fitted_count
        if fraction_above > _MAX_FRACTION_ABOVE_LINES:
            raise PulsesmithError(
                f"{prefix}: the events above its highest line are {fraction_above:.0%} of the fitted events; "
                f"the maximum is {_MAX_FRACTION_ABOVE_LINES:.0%}"
            )
        reduced_chi_square = self.reduced_chi_square
        if self.hypothesis is _PEAKS:
            self._validate_no_further_peak(prefix)
        else:
            # A further edge below the fitted range belongs to another source.
            wide_bins = self.bins.select_range(min_charge / 2.2, max_charge)
            columns = _build_spectrum_columns(wide_bins, self.groups, gains.tolist(), self.parameters[-1], _EDGES)
            wide_chi_square = _solve_amplitudes(wide_bins, columns).chi_square / len(wide_bins.counts)
            reduced_chi_square = max(reduced_chi_square, wide_chi_square)
        if reduced_chi_square > _MAX_REDUCED_CHI_SQUARE:
            raise PulsesmithError(
                f"{prefix}: the reduced chi-square is {reduced_chi_square:.1f}; "
                f"the maximum is {_MAX_REDUCED_CHI_SQUARE:g}"
            )

    def _validate_no_further_peak(self, prefix: str) -> None:
        """Raise an error that starts with `prefix` if a peak lies between the top line and its Compton edge."""
        gain, resolution, top_lines = self.parameters[-2], self.parameters[-1], self.groups[-1]
        sigma_kev = float(compute_sigma(top_lines[0], resolution))
        start_kev = compute_compton_edge(top_lines[0]) + 2 * sigma_kev
        for energy_kev in np.arange(start_kev, top_lines[0] - 4 * sigma_kev, sigma_kev / 2):
            is_known = any(abs(energy_kev - line) < 4 * sigma_kev for group in self.groups for line in group)
            if not is_known and _has_peak(self.bins, gain * energy_kev, gain * sigma_kev):
                raise PulsesmithError(f"{prefix}: it has a further peak at about {energy_kev:.0f} keVee")
