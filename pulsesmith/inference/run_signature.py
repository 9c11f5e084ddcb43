"""Measuring a bounded sample of a run, and summarising the training runs as a `RunSignature`."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.pulse_timing import FloatArray, PulseTiming, measure_pulse_timing
from pulsesmith.dsp.sample_repetition import estimate_repeat_count
from pulsesmith.model import Baseline, Records
from pulsesmith.model.provenance import ClassRanges, RunSignature, TimingRanges

MIN_EVENT_COUNT = 14
"""With fewer events, even a unanimous sign test does not reach the run check's significance level."""

_MIN_CHECKED_EVENTS, _MAX_CHECKED_EVENTS = 32, 256
_CHECKED_SAMPLES = 2**17
_REPETITION_SAMPLES = 2**11
# Noise does not bias the timing of a pulse that is this many times its rms. Rounding counts as 0.5 code of noise.
_MIN_SIGNAL_TO_NOISE, _MIN_NOISE = 15, 0.5
# The decimation as a fraction of the rise time. It suppresses noise on slow edges, and is 1 for fast pulses.
_DECIMATION_FRACTION = 0.2
_BIPOLAR_FRACTION = 0.25
_MAX_SEGMENTS, _MIN_SEGMENT_EVENTS = 8, 200
_MAX_HEIGHT_BINS, _TYPICAL_BIN_PULSES, _MIN_BIN_PULSES = 8, 40, 3
# The sampling phase can make rise time and width bimodal, and their medians unstable. Their ranges therefore extend by
# this many quantiles to either side of the median.
_QUANTILE_MARGINS = {"position": 0.0, "rise_time": 0.1, "width": 0.1}
_HEIGHT_MARGIN = 0.48


class Pulses(NamedTuple):
    """The pulses of a sample of records that are high enough to measure."""

    records: Records
    """The unclipped records with a pulse of the expected polarity. `heights` and `timing` have one value for each."""
    heights: FloatArray
    timing: PulseTiming
    total_count: int
    """All pulses, including clipped and inverted ones."""
    inverted_count: int


def get_sample_size(record_length: int) -> int:
    """Return the number of events that the run check measures for records of `record_length` samples."""
    return min(max(_CHECKED_SAMPLES // record_length, _MIN_CHECKED_EVENTS), _MAX_CHECKED_EVENTS)


def get_min_height(signature: RunSignature) -> float:
    """Return the height in ADC codes below which a record counts as a noise trigger, given `signature`."""
    return _MIN_SIGNAL_TO_NOISE * max(signature.noise, _MIN_NOISE)


def select_spaced_indices(total_count: int, count: int) -> NDArray[np.intp]:
    """Return `count` evenly spaced indices below `total_count`, or all of them."""
    count = min(count, total_count)
    return np.arange(count) * total_count // max(count, 1)


def measure_noise(records: Records, baseline: Baseline) -> FloatArray:
    """Return the rms of the `baseline` samples of each of `records`, in ADC codes."""
    samples = records[:, baseline.start : baseline.stop].astype(np.float32)
    return np.asarray(samples.std(axis=1, ddof=int(baseline.length > 1)))


def measure_repeat_count(records: Records) -> int:
    """Return how many times each sample is stored, estimated from a subset of `records`."""
    count = max(_REPETITION_SAMPLES // records.shape[1], MIN_EVENT_COUNT)
    return estimate_repeat_count(records[select_spaced_indices(len(records), count)])


def measure_pulses(records: Records, signature: RunSignature) -> Pulses:
    """Return the pulses of `records`, measured with the baseline, polarity and decimation of `signature`."""
    baseline, min_height = signature.baseline, get_min_height(signature)
    pulses = records[:, : signature.sample_count].astype(np.float32)
    pulses *= signature.sign
    peak_codes, trough_codes = pulses.max(axis=1), pulses.min(axis=1)
    baseline_levels = signature.sign * records[:, baseline.start : baseline.stop].mean(axis=1, dtype=np.float32)
    heights, depths = peak_codes - baseline_levels, baseline_levels - trough_codes
    is_inverted = (depths > min_height) & (depths > 2 * heights)
    has_expected_polarity = (heights > min_height) & ~is_inverted
    # Clipping widens a pulse. Clipped pulses all reach the maximum code, wherever the ADC's limit is.
    is_selected = has_expected_polarity & (peak_codes < peak_codes.max(initial=-np.inf))
    timing = measure_pulse_timing(pulses[is_selected] - baseline_levels[is_selected, None], signature.decimation)
    return Pulses(
        records[is_selected],
        heights[is_selected],
        timing,
        int((has_expected_polarity | is_inverted).sum()),
        int(is_inverted.sum()),
    )


def measure_run_signature(
    runs: Sequence[tuple[str, Records]],
    polarity: Literal["positive", "negative"],
    baseline: Baseline,
    sample_count: int,
    by_class: bool,
) -> RunSignature:
    """Return a signature that matches each class of each run, each segment of it, and each range of its heights.

    Args:
        runs: For each class of each recording, the class name and the records.
        polarity: The polarity of the pulses.
        baseline: The samples in which the noise is measured.
        sample_count: The number of samples to measure at the start of each record.
        by_class: Whether to add `class_ranges`.
    """
    groups = [group for name, records in runs for group in _sample_groups(name, records)]
    repeat_counts = {measure_repeat_count(group.records) for group in groups if len(group.records) >= MIN_EVENT_COUNT}
    signature = RunSignature(
        sample_count=max(sample_count, 2),
        baseline=baseline,
        decimation=1,
        polarity=polarity,
        noise=max(_find_range(measure_noise(group.records, baseline), 0)[1] for group in groups),
        repeat_counts=tuple(sorted(repeat_counts or {measure_repeat_count(groups[0].records)})),
    )
    group_pulses = [measure_pulses(group.records, signature) for group in groups]
    is_bipolar = any(
        pulses.inverted_count > _BIPOLAR_FRACTION * pulses.total_count + _MIN_BIN_PULSES for pulses in group_pulses
    )
    signature = signature.model_copy(update={"is_bipolar": is_bipolar})
    rise_times = np.concatenate([pulses.timing.rise_time for pulses in group_pulses])
    if len(rise_times) < MIN_EVENT_COUNT:
        return signature
    if (decimation := int(_DECIMATION_FRACTION * np.quantile(rise_times, 0.1))) > 1:
        signature = signature.model_copy(update={"decimation": decimation})
        group_pulses = [measure_pulses(group.records, signature) for group in groups]
    ranges: dict[str, list[TimingRanges]] = {}
    for group, pulses in zip(groups, group_pulses, strict=True):
        for timing in _find_timing_ranges(pulses, group.max_height_bins):
            ranges.setdefault(group.class_name, []).append(timing)
    if not ranges:
        return signature
    timings, class_ranges = {name: _merge_ranges(bins) for name, bins in ranges.items()}, []
    for name, timing in timings.items() if by_class else ():
        heights = [
            pulses.heights for group, pulses in zip(groups, group_pulses, strict=True) if group.class_name == name
        ]
        class_ranges.append(
            ClassRanges(height=_find_range(np.concatenate(heights), _HEIGHT_MARGIN), width=timing.width)
        )
    return signature.model_copy(
        update={"timing": _merge_ranges(list(timings.values())), "class_ranges": tuple(class_ranges)}
    )


class _RecordGroup(NamedTuple):
    class_name: str
    records: Records
    max_height_bins: int


def _sample_groups(class_name: str, records: Records) -> Iterator[_RecordGroup]:
    """Yield a sample of the entire run, and of each of its segments, since it may consist of files that differ."""
    sample_size = get_sample_size(records.shape[1])
    yield _RecordGroup(
        class_name, records[select_spaced_indices(len(records), _MAX_SEGMENTS * sample_size)], _MAX_HEIGHT_BINS
    )
    if (segment_count := min(len(records) // _MIN_SEGMENT_EVENTS, _MAX_SEGMENTS)) > 1:
        for segment in np.array_split(records, segment_count):
            yield _RecordGroup(class_name, segment[select_spaced_indices(len(segment), 2 * sample_size)], 1)


def _find_timing_ranges(pulses: Pulses, max_height_bins: int) -> Iterator[TimingRanges]:
    if (pulse_count := len(pulses.heights)) < _MIN_BIN_PULSES:
        return
    bin_count = np.clip(pulse_count // _TYPICAL_BIN_PULSES, 1, max_height_bins)
    for event_indices in np.array_split(pulses.heights.argsort(kind="stable"), bin_count):
        quantities = pulses.timing._asdict().items()
        yield TimingRanges(
            **{name: _find_range(values[event_indices], _QUANTILE_MARGINS[name]) for name, values in quantities}
        )


def _merge_ranges(bins: Sequence[TimingRanges]) -> TimingRanges:
    limits = {name: np.array([getattr(ranges, name) for ranges in bins]) for name in PulseTiming._fields}
    return TimingRanges(**{name: (float(values.min()), float(values.max())) for name, values in limits.items()})


def _find_range(values: FloatArray, margin: float) -> tuple[float, float]:
    """Return the quantiles at `margin` plus one standard error to either side of the median."""
    margin = min(margin + 0.5 / math.sqrt(len(values)), 0.5)
    low, high = np.quantile(values, [0.5 - margin, 0.5 + margin])
    return round(float(low), 2), round(float(high), 2)
