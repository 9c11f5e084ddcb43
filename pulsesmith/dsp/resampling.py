"""Conversion of records to another ADC: an anti-aliasing filter, a random sampling phase, and requantization.

A record's result depends only on its codes and the seed. The phase is a hash of both, and the filter's sums are exact.
So a converted record has the same fingerprint and split key in any file, order or batch.
"""

import hashlib
import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from pulsesmith.model import Floats, Indices, Input, Records
from pulsesmith.model.batches import iter_batches
from pulsesmith.model.provenance import SourceAdc

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FILTER_ORDER = 4
CUTOFF_FRACTION = 1 / 3
"""The filter's -3 dB frequency, as a fraction of the target's sample rate."""

_PHASE_COUNT = 32
# The kernel's points per source sample, and the half width of its interpolator in source samples.
_OVERSAMPLING, _INTERPOLATOR_RADIUS = 16, 4
# The filter's impulse response is negligible after this many target samples.
_RESPONSE_LENGTH = 6
_WEIGHT_SCALE = 2**20


def compute_target_length(sample_count: int, ratio: float) -> int:
    """Return how many samples, `ratio` source samples apart, fit into `sample_count` source samples at any phase."""
    return sample_count if ratio == 1 else math.floor((sample_count - 1) / ratio)


def convert_records(records: Records, source: SourceAdc, target: Input, seed: int) -> Records:
    """Convert records to another ADC with the same voltage range. No noise is added.

    Args:
        records: The codes of the source ADC, one row for each event.
        source: The ADC that recorded them.
        target: The ADC to convert to. Its sample rate must not exceed the source's.
        seed: The seed of the sampling phases.

    Returns:
        The codes of the target ADC. The sample nearest to each clipped source sample is at the saturation code.
    """
    ratio = source.input.sample_rate_hz / target.sample_rate_hz
    gain, sign = 2.0 ** (target.adc.bits - source.input.adc.bits), 1 if source.polarity == "positive" else -1
    is_rail = source.saturation in source.input.adc.range
    saturation = int(
        target.adc.range[sign > 0] if is_rail else np.clip(round(source.saturation * gain), *target.adc.range)
    )
    limits = (target.adc.range.low, saturation) if sign > 0 else (saturation, target.adc.range.high)

    converted_records = np.empty((len(records), target.record_length), target.adc.dtype)
    phase_indices = _hash_phase_indices(records, seed) if ratio > 1 else np.zeros(len(records), np.intp)
    for phase_index in np.unique(phase_indices).tolist():
        offset, event_indices = phase_index / _PHASE_COUNT, np.flatnonzero(phase_indices == phase_index)
        matrix = _build_filter_matrix(ratio, offset, source.sample_count, target.record_length)
        for batch in iter_batches(len(event_indices), source.sample_count):
            samples = records[event_indices[batch], : source.sample_count].astype(np.float64)
            codes = np.rint((matrix @ samples.T).T * (gain / _WEIGHT_SCALE)).clip(*limits)
            # The filter lowers a clipped peak, which would hide that the pulse's shape is wrong.
            rows, columns = np.nonzero(sign * samples >= sign * source.saturation)
            codes[rows, np.rint(columns / ratio - offset).astype(np.intp).clip(0, target.record_length - 1)] = (
                saturation
            )
            converted_records[event_indices[batch]] = codes
    return converted_records


def _hash_phase_indices(records: Records, seed: int) -> Indices:
    key = seed.to_bytes(8, "little")
    digests = (hashlib.blake2b(record.astype("<u2").tobytes(), digest_size=1, key=key).digest() for record in records)
    return np.frombuffer(b"".join(digests), np.uint8).astype(np.intp) % _PHASE_COUNT


def _build_filter_matrix(ratio: float, offset: float, source_length: int, target_length: int) -> csr_array:
    """Return integer weights by target and source sample. Target sample i is at the time `(i + offset) * ratio`."""
    from scipy.sparse import csr_array, eye_array  # It is slow to load, and most models need no conversion.

    if ratio == 1:
        return csr_array(eye_array(source_length) * _WEIGHT_SCALE)
    delays, response = _design_kernel(ratio)
    times = (np.arange(target_length)[:, None] + offset) * ratio
    columns = np.floor(times).astype(np.intp) - np.arange(math.floor(delays[0]), math.ceil(delays[-1]))
    weights = np.interp(times - columns, delays, response, left=0, right=0)
    # Rounding the cumulative sum gives each row exactly the same gain, so a constant baseline stays constant.
    cumulative_weights = weights.cumsum(axis=1)
    weights = np.diff(np.rint(cumulative_weights / cumulative_weights[:, -1:] * _WEIGHT_SCALE), prepend=0)
    # The record is mirrored at its ends.
    last_index = source_length - 1
    columns = last_index - np.abs(columns % (2 * last_index) - last_index)
    rows = np.repeat(np.arange(target_length), columns.shape[1])
    return csr_array((weights.ravel(), (rows, columns.ravel())), shape=(target_length, source_length))


@lru_cache(maxsize=4)
def _design_kernel(ratio: float) -> tuple[Floats, Floats]:
    """Return delays in source samples from the kernel's centroid, and the kernel at each.

    The kernel interpolates the source samples, and applies a Bessel low-pass. Like the analogue filter of a pulse
    digitizer, and unlike a windowed sinc, that is causal and hardly rings.
    """
    from scipy import signal

    interpolator = signal.firwin(2 * _INTERPOLATOR_RADIUS * _OVERSAMPLING + 1, 0.5, fs=_OVERSAMPLING)
    sections = signal.bessel(FILTER_ORDER, CUTOFF_FRACTION / ratio, norm="mag", output="sos", fs=_OVERSAMPLING)
    response = signal.sosfilt(sections, np.pad(interpolator, (0, math.ceil(_RESPONSE_LENGTH * ratio * _OVERSAMPLING))))
    delays = np.arange(len(response)) / _OVERSAMPLING
    return delays - np.average(delays, weights=response), response
