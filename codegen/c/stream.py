"""The template variables of the run-time thresholds and of the stream's front end."""

from typing import NamedTuple

import numpy as np

from pulsesmith.codegen.c.registry import create_pipeline_emitter
from pulsesmith.model import FrontEnd, Model, Stream, Thresholds
from pulsesmith.model.streaming.front_end import FIRST_RESTORED_SAMPLE, HISTOGRAM_BINS, RESTORER_BLOCK_LENGTH


class StreamLayout(NamedTuple):
    """The front end's constants. Codes are polarity-corrected: distances from the rail that pulses point away from."""

    front_end: FrontEnd
    rate_hz: int
    ring_length: int
    """The length of the ring buffer, in samples."""
    msb_mask: int
    """The XOR mask that converts the code of a word to offset binary."""
    rail_word: int
    """The ADC word whose polarity-corrected code is 0."""
    pairs_per_partial_sum: int
    """The number of codes of a block that can be added in a halfword."""
    saturation: int
    fixed_baseline: int
    """The model's fixed baseline."""
    max_duration: int
    """The maximum of the thresholds that are durations, in samples."""
    block_length: int = RESTORER_BLOCK_LENGTH
    histogram_bin_count: int = HISTOGRAM_BINS
    first_restored_sample: int = FIRST_RESTORED_SAMPLE


class StreamSelftest(NamedTuple):
    """The self-test's stream, `baseline_length` copies of `baseline_word` and then `pulse`, and its events."""

    baseline_length: int
    baseline_word: int
    pulse: list[int]
    events: list[tuple[int, ...]]


def list_threshold_fields(model: Model, thresholds: Thresholds) -> dict[str, int]:
    """Return the fields of `thresholds` that the C of `model` has, in the order of its struct."""
    return thresholds.model_dump(include=create_pipeline_emitter(model).threshold_names)


def build_context(model: Model) -> dict[str, object]:
    """Return the template variables `thresholds` and `stream`. `stream` is None if `model` has no front end."""
    front_end = model.stream_front_end
    return {
        "thresholds": list_threshold_fields(model, model.thresholds),
        "stream": front_end and _build_layout(model, front_end),
    }


def compute_max_events(model: Model, word_count: int) -> int:
    """Return the value of the header's `PSD_MAX_EVENTS(word_count)` for `model`."""
    max_event_count: int = (word_count + RESTORER_BLOCK_LENGTH - 1) // create_pipeline_emitter(
        model
    ).min_event_spacing + 1
    return max_event_count


def build_stream_selftest(model: Model, front_end: FrontEnd) -> StreamSelftest:
    """Return a stream with one noise-free pulse in the coding of `front_end`, and the events that `model` gives."""
    adc, sign = model.input.adc, model.conditioning.sign
    length = create_pipeline_emitter(model).compute_stream_limits(front_end).selftest_pulse_length
    full_scale = adc.range.high - adc.range.low
    baseline = full_scale // 8
    decay = np.exp(-np.arange(length + RESTORER_BLOCK_LENGTH) * 12 / length)
    pulse = np.minimum(baseline + np.rint(full_scale * 0.75 * decay), full_scale)
    signal = np.concatenate([np.full(front_end.first_armed + 3, baseline), pulse])
    words = front_end.coding.encode_codes((adc.range[sign < 0] + sign * signal).astype(adc.dtype), adc)
    return StreamSelftest(
        len(words) - len(pulse), int(words[0]), words[-len(pulse) :].tolist(), Stream(model).push(words).tolist()
    )


def _build_layout(model: Model, front_end: FrontEnd) -> StreamLayout:
    adc, sign = model.input.adc, model.conditioning.sign
    rail, limits = adc.range[sign < 0], create_pipeline_emitter(model).compute_stream_limits(front_end)
    return StreamLayout(
        front_end=front_end,
        max_duration=limits.max_duration,
        rate_hz=max(round(model.input.sample_rate_hz), 1),
        ring_length=limits.ring_length,
        msb_mask=(front_end.coding.invert_msb != adc.signed) << adc.bits - 1,
        rail_word=int(front_end.coding.encode_codes(np.array([rail]), adc)[0]),
        pairs_per_partial_sum=min(2 ** (16 - adc.bits), RESTORER_BLOCK_LENGTH // 2),
        saturation=sign * (limits.saturation_code - rail),
        fixed_baseline=sign * (model.conditioning.fixed_baseline - rail),
    )
