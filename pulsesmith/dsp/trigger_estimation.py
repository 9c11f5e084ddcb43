"""Estimation of the polarity, the thresholds and the record length from continuous recordings."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp import trigger_parameters
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Coding, Floats, FrontEnd, Input, Model, Records, Thresholds
from pulsesmith.model.streaming.front_end import MAX_STREAM_RECORD, RESTORER_BLOCK_LENGTH
from pulsesmith.model.streaming.trigger import CapturedRecords, Trigger

MAX_EXAMINED_SAMPLES = 2**22
_CANDIDATE_LENGTHS = (128, 512, 2048, 8192, MAX_STREAM_RECORD)
_BASELINE_SAMPLES = 20
# A pulse begins and ends where the mean pulse crosses this fraction of its height.
_EDGE_FRACTION = 0.005
# The baseline's drift is negligible within a segment of this length.
_SEGMENT_LENGTH = 4096
# A pulse may ring for this multiple of the mean pulse's length, and this fraction may ring past the hold-off.
_RINGING_LENGTH_FACTOR, _LATE_CROSSING_FRACTION = 3, 0.002
# A second pulse is a rise by the threshold plus a fraction of the height, after a fall to another fraction of it.
_SECOND_PULSE_FRACTION, _DECAYED_FRACTION = 0.03, 0.7
_RINGING_FRACTION = 0.9


class RecordExtractor(NamedTuple):
    """The parameters of a trigger, independent of any model."""

    front_end: FrontEnd
    input: Input
    sign: int
    restored_baseline: int | None = None
    """The code to which the baseline is shifted, for a model that does not measure it."""

    @classmethod
    def from_model(cls, model: Model) -> RecordExtractor:
        """Return the trigger of `model`, for ADC codes instead of words. Raises `PulsesmithError` if it has none."""
        if not model.front_end:
            raise PulsesmithError(f"--model (hash {model.hash}) has no front end, so it has no trigger: omit --model")
        front_end = model.front_end.model_copy(update={"coding": Coding()})
        return cls(front_end, model.input, model.conditioning.sign, model.conditioning.restored_baseline)

    def create_trigger(self) -> Trigger:
        """Return the trigger state for a new stream."""
        return Trigger(self.front_end, self.input, self.sign, self.restored_baseline)

    def extract_records(self, rows: Sequence[Records]) -> CapturedRecords:
        """Return the records of `rows`, each of which is a separate stream."""
        captures = (self.create_trigger().push(row, Thresholds.from_front_end(self.front_end)) for row in rows)
        return CapturedRecords(*map(np.concatenate, zip(*captures, strict=True)))


def estimate_trigger(
    rows: Sequence[Records], model_input: Input, options: TriggerOptions, length: int | None, sign: int
) -> RecordExtractor:
    """Estimate the trigger parameters that the user did not set.

    Args:
        rows: Continuous recordings, as ADC codes.
        model_input: The sample rate and the ADC. Its record length is ignored.
        options: The user's trigger options.
        length: The record length, or None to estimate it.
        sign: 1 for positive pulses, -1 for negative pulses, or 0 to estimate the polarity.

    Returns:
        The trigger.

    Raises:
        PulsesmithError: The rows are too short, no pulse passes the threshold, or the pre-trigger fills the record.
    """
    noise, sign = _estimate_noise(rows), sign or estimate_stream_polarity(rows)
    threshold = (
        max(trigger_parameters.compute_threshold(noise, np.empty(0)), 2)
        if options.threshold is None
        else options.threshold
    )
    release = (
        trigger_parameters.compute_release_threshold(threshold, noise) if options.release is None else options.release
    )

    def build_extractor(length: int, pre_trigger: int, hold_off: int) -> RecordExtractor:
        fields = {"threshold": threshold, "release": release, "hold_off": hold_off, "pre_trigger": pre_trigger}
        front_end = FrontEnd.model_validate(
            fields | {"reacquire_timeout": trigger_parameters.compute_reacquire_timeout(length)}
        )
        record_input = Input(**{**dict(model_input), "record_length": length})
        front_end.validate_input(record_input)
        return RecordExtractor(front_end, record_input, sign)

    # Increase the record length until a record contains the entire mean pulse.
    for candidate_length in _CANDIDATE_LENGTHS:
        lead_length = candidate_length // 8
        if not len(records := build_extractor(candidate_length, lead_length, 0).extract_records(rows).records):
            if candidate_length == _CANDIDATE_LENGTHS[0]:
                raise PulsesmithError(
                    f"no pulse rises {threshold} codes above the baseline, whose noise is {noise:.2g} codes: "
                    "check the polarity, or lower --threshold"
                )
            break
        pulses = sign * (records - records[:, : lead_length // 2].mean(axis=1, keepdims=True))
        rise_length, tail_length = _measure_extent(pulses, lead_length, threshold)
        if tail_length < candidate_length // 2 and rise_length < lead_length // 2:
            break
    if (hold_off := options.hold_off) is None:
        baseline_length = min(rise_length + _BASELINE_SAMPLES, MAX_STREAM_RECORD - 1)
        pulses = _extract_pulses(
            build_extractor(baseline_length + 1, baseline_length, tail_length),
            rows,
            2 * _RINGING_LENGTH_FACTOR * tail_length,
        )
        hold_off = _find_hold_off(pulses, threshold, min(release, threshold))
        tail_length = max(tail_length, hold_off)
    pre_trigger = options.pre_trigger or rise_length + max(_BASELINE_SAMPLES, tail_length // 12)
    if length is None:
        length = min(-(-(pre_trigger + tail_length + tail_length // 8 + 2) // 16) * 16, MAX_STREAM_RECORD)
    elif not options.pre_trigger:
        pre_trigger = max(min(pre_trigger, length // 2), 1)
        if length - pre_trigger < tail_length // 2:
            warnings.warn(
                f"--record-length {length} truncates the pulses, which last about {tail_length} samples", stacklevel=2
            )
    return build_extractor(length, pre_trigger, hold_off)


def estimate_stream_polarity(rows: Sequence[Records]) -> int:
    """Return 1 if the pulses in the continuous `rows` are positive, and otherwise -1.

    Each segment votes for the side with its larger excursion. A drift favours neither side, and a step has one vote.
    """
    polarity_score, noise_range = 0.0, 8 * _estimate_noise(rows) + 1
    for row in rows:
        for segment in np.array_split(row, len(row) // _SEGMENT_LENGTH + 1):
            low, middle, high = np.quantile(segment, [0, 0.5, 1])
            polarity_score += ((high + low - 2 * middle) / (high - low + noise_range)) ** 3
    return 1 if polarity_score >= 0 else -1


def select_baseline_blocks(rows: Sequence[Records]) -> Records:
    """Return the blocks of `rows` that contain no pulse, one per row. Raises `PulsesmithError` for short rows."""
    max_length, min_length = max(map(len, rows)), 4 * RESTORER_BLOCK_LENGTH
    if max_length < min_length:
        raise PulsesmithError(
            f"rows of {max_length} samples are too short for continuous recordings; the minimum is {min_length}"
        )
    blocks = np.concatenate(
        [
            row[: len(row) // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH].reshape(-1, RESTORER_BLOCK_LENGTH)
            for row in rows
        ]
    )
    variances = blocks.var(axis=1)
    baseline_blocks: Records = blocks[variances <= 3 * np.quantile(variances, 0.25) + 0.25]
    return baseline_blocks


def _estimate_noise(rows: Sequence[Records]) -> float:
    return float(np.sqrt(select_baseline_blocks(rows).var(axis=1, ddof=1).mean()))


def _extract_pulses(extractor: RecordExtractor, rows: Sequence[Records], length: int) -> Floats:
    """Return `length` baseline-free samples from each trigger on. Unlike records, they may overlap."""
    pulses, max_count = [], max(2 * MAX_EXAMINED_SAMPLES // (length * len(rows)), 1)
    for row in rows:
        capture = extractor.extract_records([row])
        levels = capture.records[:max_count, : _BASELINE_SAMPLES // 2].mean(axis=1, keepdims=True)
        samples = row.take(capture.time[:max_count, None] + np.arange(length), mode="clip")
        pulses.append(extractor.sign * (samples - levels))
    return np.concatenate(pulses)


def _find_hold_off(pulses: Floats, threshold: int, release: int) -> int:
    """Return the delay after which threshold crossings fall to the random rate, and so must count as pile-up.

    The second half of each row of `pulses` is the control: it holds only the crossings of unrelated pulses.
    """
    from scipy.ndimage import maximum_filter1d  # SciPy is slow to load.

    control_start = pulses.shape[1] // 2
    window = max(control_start // (2 * _RINGING_LENGTH_FACTOR), 1)

    def compute_window_maxima(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(maximum_filter1d(values, window, axis=1, origin=-(window // 2)))

    has_crossing = compute_window_maxima(trigger_parameters.detect_crossings(pulses, threshold, release))
    # A noisy tail barely passes the threshold, so it stands out more among the small pulses.
    counts = np.array([has_crossing, has_crossing & (compute_window_maxima(pulses) <= 3 * threshold)]).sum(axis=1)
    random_counts = counts[:, control_start:].mean(axis=1, keepdims=True)
    limits = random_counts + 4 * np.sqrt(random_counts) + 2 + _LATE_CROSSING_FRACTION * len(pulses)
    return int(np.flatnonzero((counts[:, :control_start] > limits).any(axis=0)).max(initial=0)) + 1


def _compute_median_shape(pulses: Floats, trigger_index: int, threshold: int) -> Floats:
    """Return the median of the higher pulses at unit height. Each record counts only until a second pulse starts."""
    trailing_samples = pulses[:, trigger_index:]
    maxima = np.maximum.accumulate(trailing_samples, axis=1)
    has_decayed = np.logical_or.accumulate(trailing_samples < _DECAYED_FRACTION * maxima - threshold, axis=1)
    heights = np.where(has_decayed, 1, maxima).max(axis=1, keepdims=True).clip(1)
    minima = np.minimum.accumulate(np.where(has_decayed, trailing_samples.clip(0), np.inf), axis=1)
    is_piled_up = np.logical_or.accumulate(
        trailing_samples - minima > threshold + _SECOND_PULSE_FRACTION * heights, axis=1
    )
    is_high = heights[:, 0] >= np.median(heights)
    is_piled_up = np.pad(is_piled_up[is_high], [(0, 0), (trigger_index, 0)])
    # If nearly every pulse rises again, that is ringing and part of the shape.
    is_piled_up &= is_piled_up.mean(axis=0) < _RINGING_FRACTION
    shape: Floats = np.nanmedian(np.where(is_piled_up, np.nan, pulses[is_high] / heights[is_high]), axis=0)
    return shape


def _measure_extent(pulses: Floats, trigger_index: int, threshold: int) -> tuple[int, int]:
    """Return the number of samples that the higher pulses last before and after `trigger_index`."""
    shape = _compute_median_shape(pulses, trigger_index, threshold)
    peak_index = trigger_index + int(shape[trigger_index:].argmax())
    low_indices = np.flatnonzero(np.abs(shape) <= _EDGE_FRACTION * shape[peak_index])
    # Ringing passes through zero, so a pulse ends only with four consecutive low samples.
    ends = low_indices[:-3][(low_indices[3:] - low_indices[:-3] == 3) & (low_indices[:-3] > peak_index)]
    return trigger_index - int(low_indices[low_indices < trigger_index].max(initial=-1)), int(
        ends.min(initial=len(shape))
    ) - trigger_index
