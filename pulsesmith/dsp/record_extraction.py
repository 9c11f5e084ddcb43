"""A vectorised trigger of either polarity, for sampling the pulses of a continuous recording."""

import numpy as np

from pulsesmith.model import Records

_MIN_SEGMENT_LENGTH = 4096
_RECORDS_PER_SEGMENT = 8
_LEVEL_SAMPLE_COUNT = 64


def extract_records(samples: Records, threshold: float, pre_trigger: int, length: int, max_count: int) -> Records:
    """Return up to `max_count` records of `length` samples, triggered at index `pre_trigger`.

    The trigger is a deviation of more than `threshold` from the median of a segment of `samples`.
    Pulses at the ends of a segment are skipped.
    """
    segment_length = min(max(_MIN_SEGMENT_LENGTH, _RECORDS_PER_SEGMENT * length), len(samples))
    if segment_length < length:
        return np.empty((0, length), samples.dtype)
    segments = samples[: len(samples) // segment_length * segment_length].reshape(-1, segment_length)
    has_pulse = segments.max(axis=1).astype(float) - segments.min(axis=1) > threshold
    segments = segments[np.flatnonzero(has_pulse)[:max_count]]
    levels = np.median(segments[:, :: -(-segment_length // _LEVEL_SAMPLE_COUNT)], axis=1, keepdims=True)
    indices = np.flatnonzero(np.abs(segments - levels.astype(np.float32)) > threshold)
    starts = indices[np.diff(indices, prepend=-1) > pre_trigger] - pre_trigger
    starts = starts[starts % segment_length <= segment_length - length][:max_count]
    records: Records = segments.ravel()[starts[:, None] + np.arange(length)]
    return records
