"""Attenuation of measured pulses to a lower height, with the noise that a pulse of that height has."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.pulse_extent import find_fraction_crossings
from pulsesmith.model import Adc, Baseline, Floats, Indices, Records

type Float32Array = NDArray[np.float32]

_MAX_RESIDUAL_COUNT = 2000
_DONOR_COUNT = 4
_MAX_NOISE_ORDER = 12
_ROUNDING_VARIANCE = 1 / 12


def subtract_baseline(records: Records, sign: int, baseline: Baseline) -> Float32Array:
    """Return `records` minus the mean of their `baseline` samples, multiplied by the polarity `sign`."""
    pulses = records.astype(np.float32)
    pulses -= pulses[:, baseline.start : baseline.stop].mean(axis=1, keepdims=True)
    pulses *= sign
    return pulses


def find_half_height_indices(pulses: Float32Array) -> Indices:
    """Return for each of `pulses` the index of the first sample at or above half its peak."""
    return find_fraction_crossings(pulses, 0.5)


def shift_pulses(pulses: Float32Array, delays: Indices) -> Float32Array:
    """Return `pulses` with each row delayed by its value in `delays`, padded with zeros."""
    result, length = np.zeros_like(pulses), pulses.shape[1]
    for delay in np.unique(delays).tolist():
        rows = delays == delay
        result[rows, max(delay, 0) : length + delay] = pulses[rows, max(-delay, 0) : length - delay]
    return result


def estimate_electronic_noise(records: Records, baseline: Baseline) -> tuple[float, Floats]:
    """Return the rms in codes and the autoregressive coefficients of the `baseline` samples of `records`."""
    baseline_samples = records[:, baseline.start : baseline.stop].astype(np.float64)
    baseline_samples -= (
        baseline_samples.mean(axis=1, keepdims=True) if baseline.length > 1 else np.median(baseline_samples)
    )
    # The quantile excludes the few records with a pulse in their baseline.
    powers = np.square(baseline_samples).mean(axis=1)
    baseline_samples = baseline_samples[powers <= np.quantile(powers, 0.98)]
    variance = np.square(baseline_samples).mean() * baseline.length / max(baseline.length - 1, 1)
    lags = np.arange(1, min(baseline.length // 4, _MAX_NOISE_ORDER) + 1 if variance else 1)
    correlations = np.array(
        [1, *(1 - np.square(baseline_samples[:, k:] - baseline_samples[:, :-k]).mean() / (2 * variance) for k in lags)]
    )
    matrix = correlations[np.abs(np.subtract.outer(*[np.arange(len(correlations))] * 2))]
    # With few events, the estimated correlation matrix may not be positive definite.
    is_positive_definite = len(lags) and np.linalg.eigvalsh(matrix).min() > 0.01
    return float(np.sqrt(variance)), np.linalg.solve(
        matrix[1:, 1:], correlations[1:]
    ) if is_positive_definite else np.zeros(0)


@dataclass(frozen=True)
class Attenuator:
    """The noise model of one pure class of pulses.

    Scaling a pulse by g scales its variance by g^2, but the variance of a pulse with g times the light scales by g. The
    missing variance is taken from the residuals of other measured pulses (donors) against their mean shape.
    """

    adc: Adc
    sign: int
    baseline: Baseline
    noise: float
    ar_coefficients: Floats
    """The autoregressive coefficients of the electronic noise."""
    residuals: Float32Array
    """One row for each donor pulse, in ascending order of height."""
    heights: Float32Array
    anchor: int
    """The sample at which the donor pulses reach half their height."""

    @classmethod
    def from_records(cls, records: Records, adc: Adc, sign: int, baseline: Baseline) -> Attenuator:
        """Estimate the noise model of one class.

        Args:
            records: Unclipped records of that class.
            adc: The ADC that recorded them.
            sign: 1 for positive pulses, or -1 for negative pulses.
            baseline: The baseline's samples.

        Returns:
            The attenuator of that class.
        """
        records = records[:: -(-len(records) // _MAX_RESIDUAL_COUNT)]
        pulses = subtract_baseline(records, sign, baseline)
        pulses = pulses[np.argsort(pulses.max(axis=1), kind="stable")]
        heights, times = np.maximum(pulses.max(axis=1), 1), find_half_height_indices(pulses)
        anchor = int(np.median(times))
        pulses = shift_pulses(pulses, anchor - times)
        # The derivatives absorb sub-sample timing, which is not noise: it scales with the height, not its root.
        shape = pulses.mean(axis=0)
        basis, _ = np.linalg.qr(
            np.column_stack([shape, np.gradient(shape), np.diff(shape, 2, prepend=0, append=0)]).astype(np.float32)
        )
        residuals = pulses - (pulses @ basis) @ basis.T
        noise, ar_coefficients = estimate_electronic_noise(records, baseline)
        # Exclude pile-up and mislabelled events.
        excess_variances = np.maximum(np.square(residuals).mean(axis=1) - noise**2, 0) / heights
        is_inlier = excess_variances <= max(np.quantile(excess_variances, 0.9), 4 * np.median(excess_variances))
        return cls(adc, sign, baseline, noise, ar_coefficients, residuals[is_inlier], heights[is_inlier], anchor)

    def __call__(self, records: Records, factors: Floats, rng: np.random.Generator) -> Records:
        """Return `records` with `factors` (at most 1) times the light, and with noise and baselines from `rng`."""
        pulses = subtract_baseline(records, self.sign, self.baseline)
        heights = np.maximum(pulses.max(axis=1), 1)
        # A donor below the attenuated height would add more electronic noise than is missing.
        min_donor_indices = np.minimum(np.searchsorted(self.heights, factors * heights), len(self.heights) * 9 // 10)
        donor_indices = rng.integers(min_donor_indices, len(self.heights), (_DONOR_COUNT, len(pulses)))
        donor_weights = factors * (1 - factors) * heights / self.heights[donor_indices] / _DONOR_COUNT
        # A random blend has the same covariance, but a model cannot memorise it as the signature of a class.
        scales = (np.sqrt(donor_weights) * rng.choice([-1, 1], donor_weights.shape)).astype(np.float32)
        weighted_residuals = np.einsum("le,les->es", scales, self.residuals[donor_indices])
        photon_noise, total_donor_weights = (
            shift_pulses(weighted_residuals, find_half_height_indices(pulses) - self.anchor),
            donor_weights.sum(axis=0),
        )
        missing_variances = np.maximum(self.noise**2 * (1 - factors**2 - total_donor_weights) - _ROUNDING_VARIANCE, 0)

        pulses *= factors[:, None]
        pulses += photon_noise
        pulses += np.sqrt(missing_variances, dtype=np.float32)[:, None] * self._generate_electronic_noise(
            pulses.shape, rng
        )
        levels = np.rint(records[:, self.baseline.start : self.baseline.stop].mean(axis=1))
        pulses *= self.sign
        pulses += (levels + rng.uniform(-0.5, 0.5, len(levels)))[:, None]
        return np.rint(pulses).clip(*self.adc.range).astype(self.adc.dtype)

    def _generate_electronic_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Float32Array:
        # With white noise, a model could distinguish attenuated pulses by their noise spectrum.
        gain = np.linalg.norm(_apply_ar_filter(np.eye(1, 256, dtype=np.float32), self.ar_coefficients))
        return _apply_ar_filter(rng.standard_normal(shape, np.float32) / np.float32(gain), self.ar_coefficients)


def _apply_ar_filter(rows: Float32Array, ar_coefficients: Floats) -> Float32Array:
    """Return `rows` after the autoregressive filter `ar_coefficients`, solved as a banded linear system."""
    from scipy.linalg.lapack import stbtrs  # scipy.signal has this as `lfilter`, but takes half a second to load.

    band = np.tile(np.append(1, -ar_coefficients).astype(np.float32), (rows.shape[1], 1))
    filtered_rows: Float32Array = stbtrs(band.T, rows.T, uplo="L", diag="U")[0].T
    return filtered_rows
