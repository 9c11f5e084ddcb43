"""The run check: a run whose pulses differ from those of the model's training runs is rejected.

Each quantity has a sign test. A run is rejected only if significantly more than half of its pulses lie beyond a limit,
so neither a minority of disturbed events nor the statistical error of a small run causes a rejection.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.pulse_timing import FloatArray
from pulsesmith.dsp.record_extraction import extract_records
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.inference.run_signature import (
    MIN_EVENT_COUNT,
    Pulses,
    get_min_height,
    get_sample_size,
    measure_noise,
    measure_pulses,
    measure_repeat_count,
    select_spaced_indices,
)
from pulsesmith.model import Model, Records
from pulsesmith.model.provenance import ClassRanges, RunSignature, TimingRanges

_SIGNIFICANCE = 2.0**-MIN_EVENT_COUNT
_MAX_NOISE_RATIO = 1.5
_ROUNDING_NOISE = 12**-0.5
_MAX_DURATION_RATIO, _MAX_CLASS_WIDTH_RATIO = 1.1, 1.2
# An instantaneous edge measures up to this many ADC samples, depending on the sampling phase.
_UNRESOLVED_RISE_TIME = 1.6
# The tolerance of the position is the larger of a number of ADC samples and a fraction of the rise time.
_POSITION_TOLERANCE, _POSITION_TOLERANCE_FRACTION = 1.0, 0.25
# A long file is checked after this many samples, whenever their number has doubled, and at its end.
_FIRST_CHECK_SAMPLES = 2**25
_MAX_SCANNED_SAMPLES = 2**27


def get_run_signature(model: Model, skip_run_check: bool) -> RunSignature | None:
    """Return the run signature of `model`, or None if `skip_run_check` is set or the model stores none."""
    return model.training.run_signature if model.training and not skip_run_check else None


def check_run(model: Model, signature: RunSignature | None, records: Records) -> None:
    """Raise `PulsesmithError` if a bounded sample of the triggered `records` does not match `signature` of `model`."""
    if signature and len(records) >= MIN_EVENT_COUNT:
        sample = records[select_spaced_indices(len(records), get_sample_size(records.shape[1]))]
        _check_sample(signature, sample, measure_noise(sample, signature.baseline), sample, model)


class RecordChecker:
    """`check_run` for a run that arrives in chunks. It keeps an evenly spaced sample of bounded size."""

    def __init__(self, model: Model, signature: RunSignature, source: str) -> None:
        self._model, self._signature, self._source = model, signature, source
        self._sample: Records = np.empty((0, model.input.record_length), model.input.adc.dtype)
        self._event_count, self._stride, self._next_check_sample_count = 0, 1, _FIRST_CHECK_SAMPLES

    def add_records(self, records: Records) -> None:
        """Sample `records`, the next chunk. For a long run, this may raise `PulsesmithError` before the run ends."""
        first_index, self._event_count = self._event_count, self._event_count + len(records)
        while self._event_count > 2 * self._stride * get_sample_size(records.shape[1]):
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        self._sample = np.concatenate([self._sample, records[-first_index % self._stride :: self._stride]])
        if (sample_count := self._event_count * records.shape[1]) >= self._next_check_sample_count:
            self._next_check_sample_count = 2 * sample_count
            self.check_run()

    def check_run(self) -> None:
        """Raise `PulsesmithError` if the chunks so far do not match the signature."""
        with prefix_errors(self._source):
            check_run(self._model, self._signature, self._sample)


class StreamChecker:
    """The run check of a continuous recording, on its first pulses. The position does not apply."""

    def __init__(self, model: Model, signature: RunSignature, source: str) -> None:
        self._signature, self._source, self._length = signature, source, model.input.record_length
        self._records: Records = np.empty((0, self._length), model.input.adc.dtype)
        self._blocks = self._records
        self._scanned_sample_count, self._is_checked = 0, False

    def add_samples(self, samples: Records) -> None:
        """Extract pulses from the next `samples` of the stream, and call `check_run` once there are enough."""
        if self._is_checked:
            return
        signature, length, sample_size = self._signature, self._length, get_sample_size(self._length)
        blocks = samples[: len(samples) // length * length].reshape(-1, length)
        self._blocks = np.concatenate(
            [self._blocks, blocks[select_spaced_indices(len(blocks), sample_size - len(self._blocks))]]
        )
        pre_trigger = math.ceil(signature.timing.position[0]) if signature.timing else length // 2
        records = extract_records(
            samples, get_min_height(signature), pre_trigger, length, sample_size - len(self._records)
        )
        self._records = np.concatenate([self._records, records])
        self._scanned_sample_count += len(samples)
        if len(self._records) == sample_size or self._scanned_sample_count >= _MAX_SCANNED_SAMPLES:
            self.check_run()

    def check_run(self) -> None:
        """Raise `PulsesmithError` if the stream so far does not match the signature."""
        if self._is_checked or len(self._blocks) < MIN_EVENT_COUNT:
            return
        self._is_checked = True
        # At a high rate many blocks contain a pulse, so only the half with the lowest rms measures the noise.
        noise = np.sort(measure_noise(self._blocks, self._signature.baseline))[: len(self._blocks) // 2]
        with prefix_errors(self._source):
            _check_sample(self._signature, self._records, noise, self._blocks)


def _check_sample(
    signature: RunSignature, records: Records, noise: FloatArray, raw_samples: Records, model: Model | None = None
) -> None:
    """Raise an error that names each mismatch. The position is checked only if `model` is given."""
    pulses = measure_pulses(records, signature)
    if not signature.is_bipolar and _is_majority(pulses.inverted_count, pulses.total_count):
        actual = "negative" if signature.sign > 0 else "positive"
        mismatches = [
            f"the polarity is {actual}, but was {signature.polarity} in training: invert the signal or the samples"
        ]
    else:
        mismatches = [*_compare_repeat_count(signature, raw_samples), *_compare_noise(signature, noise)]
        if signature.timing:
            mismatches += _compare_durations(signature, signature.timing, pulses)
            mismatches += _compare_position(model, signature, signature.timing, pulses) if model else ()
    if mismatches:
        sentences = " ".join(f"{text[0].upper()}{text[1:]}." for text in mismatches)
        raise PulsesmithError(
            f"the run does not match the model's training runs. {sentences} Otherwise retrain with these acquisition "
            "settings. --skip-run-check (skip_run_check=True) accepts the run, but its labels may be incorrect"
        )


def _compare_repeat_count(signature: RunSignature, samples: Records) -> Iterator[str]:
    if (count := measure_repeat_count(samples)) not in signature.repeat_counts:
        expected = " or ".join(map(_format_repeat_count, signature.repeat_counts))
        yield (
            f"each sample is stored {_format_repeat_count(count)}, but was stored {expected} in training: "
            "record with the digitizer settings of the training runs"
        )


def _format_repeat_count(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _compare_noise(signature: RunSignature, noise: FloatArray) -> Iterator[str]:
    if _is_outside(noise, 0, _MAX_NOISE_RATIO * math.hypot(signature.noise, _ROUNDING_NOISE)):
        yield (
            f"the baseline noise is {np.median(noise):.3g} ADC codes rms, but was at most {signature.noise:.3g} in "
            "training: check the grounding and the gain, and that the baseline contains no pulses"
        )


def _compare_durations(signature: RunSignature, ranges: TimingRanges, pulses: Pulses) -> Iterator[str]:
    rise_times, widths, ratio, mismatches = pulses.timing.rise_time, pulses.timing.width, _MAX_DURATION_RATIO, []
    max_rise_time = max(ranges.rise_time[1], _UNRESOLVED_RISE_TIME * max(signature.repeat_counts))
    if _is_outside(rise_times, ranges.rise_time[0] / ratio, max_rise_time * ratio):
        mismatches.append(_describe_duration("rise time", float(np.median(rise_times)), [ranges.rise_time]))
    if _is_outside(widths, ranges.width[0] / ratio, ranges.width[1] * ratio):
        mismatches.append(_describe_duration("pulse width", float(np.median(widths)), [ranges.width]))
    elif signature.class_ranges:
        mismatches += _compare_class_widths(signature.class_ranges, pulses)
    if mismatches:
        yield f"{', and '.join(mismatches)}: use the sample rate, detector and analogue bandwidth of the training runs"


def _compare_class_widths(classes: Sequence[ClassRanges], pulses: Pulses) -> Iterator[str]:
    """Compare each pulse's width with the classes that have pulses of its height."""
    heights, widths, ratio = pulses.heights, pulses.timing.width, _MAX_CLASS_WIDTH_RATIO
    has_height = np.array([(low <= heights) & (heights <= high) for low, high in (item.height for item in classes)])
    has_width = [(low / ratio <= widths) & (widths <= high * ratio) for low, high in (item.width for item in classes)]
    outliers = np.flatnonzero(has_height.any(axis=0) & ~(has_height & has_width).any(axis=0))
    if _is_majority(len(outliers), len(widths)):
        index = outliers[widths[outliers].argsort()[len(outliers) // 2]]
        expected = [item.width for item in compress(classes, has_height[:, index])]
        yield _describe_duration(f"pulse width at a height of {heights[index]:,.0f} codes", widths[index], expected)


def _describe_duration(name: str, actual: float, expected: Sequence[tuple[float, float]]) -> str:
    ranges = " or ".join(f"{low:.2f} to {high:.2f}" for low, high in expected)
    return f"the {name} is {actual:.2f} samples, but was {ranges} in training"


def _compare_position(model: Model, signature: RunSignature, ranges: TimingRanges, pulses: Pulses) -> Iterator[str]:
    (low, high), positions = ranges.position, pulses.timing.position
    tolerance = max(
        _POSITION_TOLERANCE * max(signature.repeat_counts), _POSITION_TOLERANCE_FRACTION * ranges.rise_time[0]
    )
    if not _is_outside(positions, low - tolerance, high + tolerance):
        return
    if model.rejection and model.rejection.anchors:
        anchors = _find_anchors(model, pulses.records[:, : signature.sample_count])
        if not _is_outside(anchors, *model.rejection.anchors):
            return
    position = float(np.median(positions))
    shift = round(position - (low + high) / 2)
    yield (
        f"the pulse position is sample {position:.1f}, but was {low:.1f} to {high:.1f} in training: "
        f"{'shorten' if shift > 0 else 'lengthen'} the pre-trigger by {abs(shift)} samples"
    )


def _find_anchors(model: Model, records: Records) -> NDArray[np.intp]:
    """Return the anchors from a search of the entire record, which also finds pulses outside the model's search."""
    assert model.conditioning.alignment
    alignment = model.conditioning.alignment.model_copy(update={"start": 0, "stop": records.shape[1]})
    return alignment(records, model.conditioning.sign, np.zeros(len(records)))[0]


def _is_outside(values: FloatArray | NDArray[np.intp], low: float, high: float) -> bool:
    """Return whether the median of `values` is significantly below `low` or above `high`."""
    return _is_majority(int(max(np.count_nonzero(values < low), np.count_nonzero(values > high))), len(values))


def _is_majority(count: int, total_count: int) -> bool:
    """Return whether `count` of `total_count` is significantly more than half, by the one-sided sign test."""
    return (
        2 * count > total_count
        and sum(math.comb(total_count, k) for k in range(count, total_count + 1)) <= _SIGNIFICANCE * 2**total_count
    )
