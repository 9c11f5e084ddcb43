"""Estimating a detector from labelled records. Times are in samples, and heights in ADC codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import shift
from scipy.optimize import minimize

from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Adc, Baseline, Floats, Records
from pulsesmith.simulation.from_data.template_detector import (
    Detector,
    Template,
    compute_oversampled_times,
    deconvolve_light,
    validate_record_length,
)
from pulsesmith.simulation.signal_chain import Digitizer, apply_poles

MIN_PULSE_COUNT = 20
_FIT_SAMPLE_COUNT, _FIT_PULSE_COUNT_RANGE = 2**21, (100, 4000)  # Per class.
_THRESHOLD_SIGMAS = 5
_ITERATION_COUNT = 2
_MIN_TREND_CORRELATION = 0.9  # Between the trends of the even and the odd pulses.
_ROUNDING_VARIANCE = 1 / 12
_PERCENTILES = np.linspace(0, 100, 1001)  # Coarser steps would spread a rare high pulse over many.
_MIN_TIME_CONSTANT = 0.1
_MONTE_CARLO_SAMPLE_COUNT = 2**16


def fit_detector(
    classes: Mapping[str, Records], sample_rate_hz: float, adc: Adc, sign: int, baseline: Baseline
) -> Detector:
    """Estimate a detector from labelled records.

    Each class gives its shape and spectrum. Everything else is pooled, so that a run's conditions cannot mark a class.

    Args:
        classes: The records of each class.
        sample_rate_hz: Their sample rate.
        adc: The ADC that recorded them.
        sign: 1 for positive pulses, or -1 for negative pulses.
        baseline: The baseline's samples.

    Returns:
        The detector.

    Raises:
        PulsesmithError: The record length is unsupported, the baseline is too short, or a class has too few pulses.
    """
    length = next(iter(classes.values())).shape[1]
    validate_record_length(length)
    if baseline.length < 2:
        raise PulsesmithError(f"the records' baseline length is {baseline.length}; a noise estimate needs 2 samples")
    max_pulse_count = int(np.clip(_FIT_SAMPLE_COUNT // length, *_FIT_PULSE_COUNT_RANGE))
    subsamples = {
        name: records[:: -(-len(records) // max_pulse_count)].astype(float) for name, records in classes.items()
    }
    baseline_samples = np.concatenate([records[:, baseline.start : baseline.stop] for records in subsamples.values()])
    variances = baseline_samples.var(axis=1, ddof=1)
    # The median would be biased for a short baseline, and the untrimmed mean by pulses that fall into it.
    variance = float(variances[variances <= 3 * np.percentile(variances, 90)].mean())
    # A digitizer may saturate short of its last code, so the most extreme code in the data counts as clipped.
    rail = max((sign * records).max() for records in subsamples.values())
    fits = {}
    for name, records in subsamples.items():
        pulses = sign * (records - records[:, baseline.start : baseline.stop].mean(axis=1, keepdims=True))
        with prefix_errors(f"class {name!r}"):
            fits[name] = _ClassFit.from_pulses(pulses, sign * records < rail, variance)

    # A fixed trigger level places low pulses earlier in the record than high ones. Give all classes the same onset.
    onset = np.mean([fit.template.find_edge_time(0.05) for fit in fits.values()])
    templates = {
        name: replace(
            fit.template.resample(compute_oversampled_times(length) + fit.template.find_edge_time(0.05) - onset),
            heights=dict(zip(_PERCENTILES, np.percentile(fit.heights, _PERCENTILES), strict=True)),
        )
        for name, fit in fits.items()
    }
    delays = np.percentile(np.concatenate([fit.delays for fit in fits.values()]), np.linspace(1, 99, 50))
    low, high = np.percentile(baseline_samples.mean(axis=1), (5, 95))
    digitizer = Digitizer(length, sample_rate_hz, adc, max(variance - _ROUNDING_VARIANCE, 0) ** 0.5, (low, high))
    return Detector(templates, digitizer, sign, *_fit_photoelectron(list(fits.values()), variance), tuple(delays))


@dataclass(frozen=True)
class _ClassFit:
    """A class's template, and the fit of each pulse to it. Inliers are neither clipped nor piled up."""

    template: Template
    heights: Floats
    delays: Floats
    residuals: Floats
    is_inlier: NDArray[np.bool_]

    @classmethod
    def from_pulses(cls, pulses: Floats, is_unclipped: NDArray[np.bool_], variance: float) -> _ClassFit:
        is_above_noise = pulses.max(axis=1) > _THRESHOLD_SIGMAS * variance**0.5
        pulses, is_unclipped = pulses[is_above_noise], is_unclipped[is_above_noise]
        is_inlier = is_complete = np.asarray(is_unclipped.all(axis=1))
        if is_complete.sum() < MIN_PULSE_COUNT:
            raise PulsesmithError(
                f"{is_complete.sum()} of its pulses are above the noise and unclipped; "
                f"a template needs {MIN_PULSE_COUNT}"
            )
        times, delays = np.arange(pulses.shape[1]), _find_half_height_times(pulses)
        for _ in range(_ITERATION_COUNT):
            delays -= np.median(delays)
            aligned_pulses = np.array(
                [shift(pulses[row], -delays[row], mode="nearest") for row in np.flatnonzero(is_inlier)]
            )
            template = _fit_template(aligned_pulses)
            shifted_times = times - delays[:, np.newaxis]
            heights = _fit_amplitudes(template.interpolate(shifted_times) * is_unclipped, pulses).clip(
                variance**0.5 + 0.1
            )
            # Time each pulse by the start of its edge, where photon noise is least.
            slopes = (
                (template.interpolate(shifted_times - 0.25) - template.interpolate(shifted_times + 0.25))
                * 2
                * is_unclipped
            )
            slopes *= shifted_times < template.find_edge_time(0.5) + 1
            limit = template.rise_time / 4 + 0.25
            delays += _fit_amplitudes(
                slopes, (pulses - template.generate_pulses(shifted_times, heights)) / heights[:, np.newaxis]
            ).clip(-limit, limit)
            residuals = pulses - template.generate_pulses(times - delays[:, np.newaxis], heights)
            residual_scores = residuals.std(axis=1) / heights**0.5
            is_inlier = is_complete & (residual_scores <= 2 * np.percentile(residual_scores[is_complete], 75))
        return cls(template, heights, delays, residuals, is_inlier)


def _fit_template(aligned_pulses: Floats) -> Template:
    """Return the mean shape and, if it is significant, its trend with the logarithm of the height."""
    times, oversampled_times = np.arange(aligned_pulses.shape[1]), compute_oversampled_times(aligned_pulses.shape[1])
    template = Template.from_shape(CubicSpline(times, aligned_pulses.sum(axis=0))(oversampled_times))
    shape = template.interpolate(times.astype(float))
    heights = _fit_amplitudes(shape, aligned_pulses).clip(0.1)
    log_heights = np.log(heights / (reference_height := np.exp(np.average(np.log(heights), weights=heights))))
    moments = (aligned_pulses - np.outer(heights, shape)) * log_heights[:, np.newaxis]
    even_moments, odd_moments = moments[::2].sum(axis=0), moments[1::2].sum(axis=0)
    if log_heights.std() < 0.2 or even_moments @ odd_moments <= _MIN_TREND_CORRELATION * np.linalg.norm(
        even_moments
    ) * np.linalg.norm(odd_moments):
        return template
    trend = CubicSpline(times, (even_moments + odd_moments) / (heights @ log_heights**2))(oversampled_times)
    return replace(template, trend=np.where(template.shape == 0, 0, trend), reference_height=float(reference_height))


def _fit_amplitudes(shapes: Floats, pulses: Floats) -> Floats:
    """Return the least-squares amplitude of each shape in its pulse."""
    return np.asarray((shapes * pulses).sum(axis=-1) / (shapes**2).sum(axis=-1).clip(1e-12))


def _find_half_height_times(pulses: Floats) -> Floats:
    rows, half_heights = np.arange(len(pulses)), pulses.max(axis=1) / 2
    crossing_indices = (pulses >= half_heights[:, np.newaxis]).argmax(axis=1)
    upper_values, lower_values = (
        pulses[rows, crossing_indices],
        np.where(crossing_indices, pulses[rows, crossing_indices - 1], 0),
    )
    return np.asarray(crossing_indices - (upper_values - half_heights) / (upper_values - lower_values))


class _TailStatistics:
    """The variance of a class's residuals at lags of 1, 2, 4... samples in the tail, where timing errors are small."""

    def __init__(self, fit: _ClassFit, variance: float) -> None:
        length = fit.residuals.shape[1]
        self._shape = shape = fit.template.interpolate(np.arange(length, dtype=float))
        peak = int(shape.argmax())
        self.span = max(int(np.flatnonzero(shape > 0.005)[-1]) - peak, 4)
        start = min(peak + min(round(fit.template.rise_time) + 2, self.span // 2), length - 4)
        self._samples = slice(start, min(max(peak + self.span, start + 4), length))
        self._lags = 2 ** np.arange(((self._samples.stop - start) // 2).bit_length())
        self._unit_noise = np.random.default_rng(0).standard_normal(
            (max(_MONTE_CARLO_SAMPLE_COUNT // length, 16), length)
        )
        # Each pulse's residuals are shifted to the template's time by an integer, which preserves their noise.
        sample_indices = (np.arange(length) + np.rint(fit.delays[fit.is_inlier, np.newaxis]).astype(np.intp)).clip(
            0, length - 1
        )
        height = fit.heights[fit.is_inlier].mean()
        self.measured_variances = (
            self._compute_lag_variances(np.take_along_axis(fit.residuals[fit.is_inlier], sample_indices, axis=1))
            / height
        )
        self.electronic_variance = 2 * variance / height

    def simulate_photon_noise(self, poles: tuple[float, ...]) -> Floats:
        """Return the lag variances of unit-area photoelectrons with `poles`, minus what the height fit absorbs."""
        noise = apply_poles(self._unit_noise * np.sqrt(deconvolve_light(self._shape, poles)), poles, 1)
        return self._compute_lag_variances(noise - np.outer(_fit_amplitudes(self._shape, noise), self._shape))

    def _compute_lag_variances(self, residuals: Floats) -> Floats:
        # Photon noise is proportional to the light, so these weights equalise the samples of the tail.
        tail, weights = residuals[:, self._samples], 1 / (np.abs(self._shape[self._samples]) + 0.02)
        squares = [((tail[:, lag:] - tail[:, :-lag]) ** 2).mean(axis=0) for lag in self._lags]
        return np.array([np.average(square, weights=weights[: len(square)]) for square in squares])


def _fit_photoelectron(fits: list[_ClassFit], variance: float) -> tuple[float, tuple[float, ...]]:
    """Return the area and the two poles whose shot noise best matches the residuals."""
    tails = [_TailStatistics(fit, variance) for fit in fits]
    scales = np.concatenate([tail.measured_variances for tail in tails]) + 1e-12
    excess = np.concatenate([tail.measured_variances - tail.electronic_variance for tail in tails]) / scales

    def evaluate_poles(log_poles: Floats) -> tuple[float, float]:
        noise = np.concatenate([tail.simulate_photon_noise(tuple(np.exp(log_poles))) for tail in tails]) / scales
        area = max(float(_fit_amplitudes(noise, excess)), 0)
        return float(np.sum((area * noise - excess) ** 2)), area

    # A coarse grid search gives the starting point of the local search.
    bounds = np.log([_MIN_TIME_CONSTANT, max(min(tail.span for tail in tails) / 3, 1)])
    start = min(
        map(np.array, combinations_with_replacement(np.linspace(bounds[0], bounds[1], 6), 2)), key=evaluate_poles
    )
    simplex = start + np.array([(0, 0), (0.5, 0), (0, -0.5)])
    options = {"initial_simplex": simplex, "maxfev": 40}
    optimum = minimize(
        lambda log_poles: evaluate_poles(log_poles.clip(*bounds))[0], start, method="Nelder-Mead", options=options
    ).x
    return evaluate_poles(optimum.clip(*bounds))[1], tuple(np.exp(optimum.clip(*bounds)))
