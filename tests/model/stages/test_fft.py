"""The integer FFT."""

import numpy as np
import pytest

from pulsesmith.model.stages import fft


@pytest.mark.parametrize("size", fft.SIZES)
def test_integer_fft_approximates_float_fft(size):
    points = np.random.default_rng(size).integers(-30, 31, (50, size)).astype(float)
    error = fft.compute_real_fft(points, size) - np.fft.rfft(points)
    assert np.sqrt(np.mean(np.abs(error) ** 2)) < 0.25 * np.sqrt(size)


@pytest.mark.parametrize("size", fft.SIZES)
def test_twiddles_avoid_rounding_ties_and_fit_16_bits(size):
    cosines = np.cos(2 * np.pi * np.arange(size) / size) * 2**15
    assert np.abs(cosines % 1 - 0.5).min() > 1e-6
    plan = fft.build_plan(size)
    for twiddles in [-fft_pass.twiddles.conj() for fft_pass in plan.passes if fft_pass.span > 4] + [
        plan.split_twiddles[1:].conj()
    ]:
        assert (
            -32768
            <= min(twiddles.real.min(), twiddles.imag.min())
            <= max(twiddles.real.max(), twiddles.imag.max())
            <= 32767
        )
