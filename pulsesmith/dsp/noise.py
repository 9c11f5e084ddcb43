"""Degradation of records as in Ai et al.: subsampling, and white, band-limited or dark-count noise."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.fft

from pulsesmith.dsp.traces import Traces
from pulsesmith.model import Floats, Records
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.batches import iter_batches

_MAX_GAIN = 16


def subsample_records(records: Records, factor: int, rng: np.random.Generator) -> Records:
    """Return every `factor`-th sample of `records`, unfiltered, with a phase from `rng` for each record."""
    length, phases = records.shape[1] // factor, rng.integers(factor, size=len(records))
    subsampled_records = np.empty((len(records), length), dtype=records.dtype)
    for phase in np.unique(phases):
        subsampled_records[phases == phase] = records[phases == phase, phase : length * factor : factor]
    return subsampled_records


def generate_white_noise(shape: tuple[int, int], rng: np.random.Generator, sigma: float) -> Floats:
    """Return an array of `shape` with Gaussian noise from `rng`, of standard deviation `sigma`."""
    return rng.normal(0, sigma, shape)


def generate_band_limited_noise(
    shape: tuple[int, int], rng: np.random.Generator, sigma: float, bandwidth: float
) -> Floats:
    """Return an array of `shape` with Gaussian noise from `rng`, of standard deviation `sigma`.

    Its power spectrum is a Gaussian that halves at `bandwidth`, in cycles per sample.
    """
    # The transform is circular, so it must be longer than a record, whose ends would otherwise be correlated.
    size = scipy.fft.next_fast_len(2 * shape[1], real=True)
    power = 0.5 ** ((scipy.fft.fftfreq(size) / bandwidth) ** 2)
    response = np.sqrt(power / power.mean())[: size // 2 + 1]
    spectra = scipy.fft.rfft(rng.normal(0, sigma, (shape[0], size))) * response
    return np.asarray(scipy.fft.irfft(spectra, size)[:, : shape[1]])


def generate_dark_counts(shape: tuple[int, int], rng: np.random.Generator, rate: float, pulse: Floats) -> Floats:
    """Return an array of `shape` with copies of the single-photoelectron `pulse`, at `rate` per sample.

    The arrival times come from `rng`, and start before the record.
    """
    from scipy.signal import fftconvolve  # It is slow to load, and only this noise needs it.

    counts = rng.poisson(rate, (shape[0], shape[1] + len(pulse) - 1)).astype(float)
    return np.asarray(fftconvolve(counts, pulse[None, :], "valid", axes=1))


def build_noise_source(
    kind: str, level: float, traces: Traces, rate_hz: float, max_height: float, bandwidth_hz: float, dark_height: float
) -> Callable[[tuple[int, int], np.random.Generator], Floats]:
    """Build the noise generator for one step of a sweep.

    Args:
        kind: `white`, `dark-count`, or any other value for band-limited noise.
        level: The dark-count rate in MHz, or otherwise the signal-to-noise ratio in dB.
        traces: The pulses, whose mean gives the shape of a photoelectron.
        rate_hz: The sample rate.
        max_height: The pulse height that the signal-to-noise ratio refers to, in ADC codes.
        bandwidth_hz: The half-power frequency of band-limited noise.
        dark_height: The height of one photoelectron, in ADC codes.

    Returns:
        A function from an array shape and a random generator to noise in ADC codes.
    """
    if kind == "dark-count":
        pulse = dark_height * traces.mean_pulse.shape[traces.mean_pulse.onset : traces.mean_pulse.end]
        return partial(generate_dark_counts, rate=level * 1e6 / rate_hz, pulse=pulse)
    sigma = max_height * 10 ** (-level / 20)
    if kind == "white":
        return partial(generate_white_noise, sigma=sigma)
    return partial(generate_band_limited_noise, sigma=sigma, bandwidth=bandwidth_hz / rate_hz)


def add_noise(
    traces: Traces, source: Callable[[tuple[int, int], np.random.Generator], Floats], rng: np.random.Generator
) -> Records:
    """Return the records of `traces` plus the noise that `source` draws from `rng`, as signed 16-bit codes.

    The records are amplified first, because the original ADC's rounding would remove weak noise.
    """
    records = traces.records
    noisy_records = np.empty(records.shape, dtype=np.float32)
    for batch in iter_batches(len(records), max(traces.length // 4, 1)):
        noisy_records[batch] = records[batch] + traces.sign * source(records[batch].shape, rng)
    noisy_records -= (noisy_records.max() + noisy_records.min()) / 2
    # Leave headroom at the rails, where a pulse would count as clipped.
    noisy_records *= min(0.9 * INT16.high / max(float(noisy_records.max()), 1), _MAX_GAIN)
    return np.rint(noisy_records, out=noisy_records).astype(np.int16)
