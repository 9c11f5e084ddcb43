"""Estimation of the polarity, the baseline's samples and the pulse's extent from triggered records."""

from typing import Literal, NamedTuple

import numpy as np

from pulsesmith.dsp.pulse_extent import find_pulse_extent
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Baseline, Floats, Indices, Records

_MAX_BASELINE_LENGTH = 64
_MAX_EXAMINED_SAMPLES = 2**23
# The pulse begins and ends where the mean pulse crosses this fraction of its height.
_EDGE_FRACTION = 0.01


class PulseExtent(NamedTuple):
    """The polarity and extent of the mean pulse."""

    sign: int
    onset: int
    end: int
    usable_length: int
    """The number of leading samples that a window may cover."""
    length: int
    """The record length without trailing zero padding."""


def subsample_events(events: Indices, record_length: int) -> Indices:
    """Return an evenly spaced subset of the indices `events`, with about 2^23 samples at most at `record_length`."""
    return events[:: -(-len(events) * record_length // _MAX_EXAMINED_SAMPLES)]


def find_pulse_layout(
    records: Records, polarity: str | None = None, baseline: tuple[int, int] | None = None
) -> tuple[int, Baseline]:
    """Return the polarity sign and the baseline of `records`, as `find_pulse` does, from a subsample of them.

    `polarity` and `baseline`, a `(start, stop)` pair, override the estimates. Raises the errors of `find_pulse`.
    """
    pulse, baseline_region = find_pulse(
        records[subsample_events(np.arange(len(records)), records.shape[1])], polarity, baseline
    )
    return pulse.sign, baseline_region


def get_polarity_name(sign: int) -> Literal["positive", "negative"]:
    """Return the model file's polarity for `sign`."""
    return "positive" if sign > 0 else "negative"


def find_pulse(records: Records, polarity: str | None, span: tuple[int, int] | None) -> tuple[PulseExtent, Baseline]:
    """Estimate the extent of the mean pulse, and the baseline's samples.

    Args:
        records: Triggered records.
        polarity: `positive` or `negative`, or None to estimate it.
        span: The baseline's samples as `(start, stop)`, or None to estimate them.

    Returns:
        The extent and the baseline.

    Raises:
        PulsesmithError: The mean record is flat, or `span` ends after the record.
        ValidationError: The length of `span` is not a valid baseline length.
    """
    mean = records.mean(axis=0)
    if not np.ptp(mean):
        raise PulsesmithError(f"the records contain no pulses: their mean is {mean[0]:g} at every sample")
    mean = mean[: _find_unpadded_length(records)]
    sign = {"positive": 1, "negative": -1, None: None}[polarity]
    if not span:
        pulse, baseline = _find_baseline(mean, sign)
        # In a small file, one record that starts within a pulse can move the mean's onset to sample 0.
        typical_mean = _average_typical_records(records)[: len(mean)]
        if np.ptp(typical_mean):
            typical_pulse, typical_baseline = _find_baseline(typical_mean, sign)
            if typical_pulse.sign != pulse.sign or typical_baseline.start == 0 < baseline.start:
                return typical_pulse, typical_baseline
        return pulse, baseline
    baseline = Baseline(start=span[0], length=span[1] - span[0])
    if baseline.stop > records.shape[1]:
        raise PulsesmithError(f"--baseline {span[0]}:{span[1]} ends past the record's {records.shape[1]} samples")
    return _measure_extent(mean - mean[min(baseline.start, len(mean) - 1) : baseline.stop].mean(), sign), baseline


def _average_typical_records(records: Records) -> Floats:
    """Return the mean of the records whose first samples are not outliers in level or in range."""
    leading_samples = records[:, : max(records.shape[1] // 32, 2)].astype(np.float64)
    ranges, levels = np.ptp(leading_samples, axis=1), leading_samples.mean(axis=1)
    deviations = np.abs(levels - np.median(levels))
    tolerance = 5 * max(np.median(ranges), np.median(deviations), 1)
    mean: Floats = records.mean(axis=0, where=((ranges <= tolerance) & (deviations <= tolerance))[:, np.newaxis])
    return mean


def _find_unpadded_length(records: Records) -> int:
    """Return the length of `records` without trailing zeros, if those are far from the last samples' level."""
    length = int(np.flatnonzero(records.any(axis=0))[-1]) + 1
    last_samples = records[:, length - 1].astype(float)
    return length if length > 2 and abs(last_samples.mean()) > 10 + last_samples.std() else records.shape[1]


def _measure_extent(deviation: Floats, sign: int | None) -> PulseExtent:
    sign = sign or (1 if deviation.max() >= -deviation.min() else -1)
    shape = sign * deviation
    onset, end = find_pulse_extent(shape, _EDGE_FRACTION)
    # After AC coupling an undershoot cancels the charge, by which the model divides.
    is_cancelled = shape[end:].sum() < -shape[onset:end].sum() / 2 and shape[end:].min() < -_EDGE_FRACTION * shape.max()
    return PulseExtent(sign, onset, end, max(end, 2) if is_cancelled else len(shape), len(shape))


def _find_baseline(mean: Floats, sign: int | None) -> tuple[PulseExtent, Baseline]:
    """Select the baseline before the pulse or, if the pulse starts too early for that, after it."""
    margin = max(min(len(mean) // 32, 8), 1)
    leading_extent, trailing_extent = (
        _measure_extent(mean - samples.mean(), sign) for samples in (mean[:margin], mean[-margin:])
    )
    if leading_extent.onset <= margin or np.ptp(mean[:margin]) > np.ptp(mean) / 10:
        if trailing_extent.onset <= margin and len(mean) - trailing_extent.end > 2 * margin:
            length = _select_baseline_length((len(mean) - trailing_extent.end) // 2)
            return trailing_extent, Baseline(start=len(mean) - length, length=length)
        leading_extent = _measure_extent(mean - mean[0], sign)
    # Some pulses come earlier than the mean one.
    return leading_extent, Baseline(
        start=0, length=_select_baseline_length(leading_extent.onset - leading_extent.onset // 8)
    )


def _select_baseline_length(available_count: int) -> int:
    return min(1 << max(available_count, 1).bit_length() - 1, _MAX_BASELINE_LENGTH)
