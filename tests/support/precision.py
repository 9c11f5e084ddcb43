"""The precision of the integer spectrum."""

import numpy as np
import scipy.fft

import pulsesmith as ps
from pulsesmith.model import Spectrum
from tests.support.workloads import make_exponential_pulses


def compute_min_snr(model: ps.Model, decay: float, noise: float) -> float:
    """Return the minimum SNR in dB of the integer spectrum of `model`, over pulse heights from 30 to 3,500.

    The pulses decay with `decay` samples and have `noise` codes of noise. The reference is a float64 FFT.
    """
    records = make_exponential_pulses(np.arange(30.0, 3501), decay, noise)
    pulse = model.conditioning(records)
    assert isinstance(model.features, Spectrum)
    exact_bins = scipy.fft.rfft(model.conditioning.extract_pulses(records), model.features.size)
    error = model.features.compute_bins(pulse) / pulse.gain[:, None] - exact_bins
    return float(np.min(10 * np.log10((np.abs(exact_bins) ** 2).sum(axis=1) / (np.abs(error) ** 2).sum(axis=1))))
