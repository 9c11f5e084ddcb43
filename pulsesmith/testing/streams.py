"""Test streams that every target with a baseline restorer shares."""

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.arithmetic import INT32
from pulsesmith.model.model import Model
from pulsesmith.model.streaming.front_end import DURATION_RANGE, HEIGHT_RANGE, RESTORER_BLOCK_LENGTH, Coding
from pulsesmith.model.streaming.thresholds import Thresholds

_MAX_STEP_LENGTH = 2**15


def get_pulse_spacing(model: Model) -> int:
    """Return the samples that a pulse occupies in a stream of `model`: a record, or the FIR's taps or settling time."""
    if fir := model.fir:
        return max(fir.taps, fir.restorer.settling if fir.restorer else 0)
    return model.input.record_length


def generate_stress_stream(model: Model, pulse_count: int, seed: int = 0) -> NDArray[np.uint16]:
    """Generate ADC words that exercise a model's trigger and baseline restorer.

    The stream has pulses of any height and spacing, a drifting baseline, a baseline step, both rails, and random values
    in the unused bits.

    Args:
        model: A model with a `stream_front_end`.
        pulse_count: The number of pulses.
        seed: The random seed.

    Returns:
        One row of words, whose length is a multiple of the restorer's block.
    """
    front_end = model.stream_front_end
    assert front_end
    rng, adc, length = np.random.default_rng(seed), model.input.adc, get_pulse_spacing(model)
    full_scale, spacing = adc.range.high - adc.range.low, max(length, min(front_end.hold_off, 4 * length))
    # Most gaps are within one sample of a limit of the trigger, or leave the restorer an idle block.
    limits = [
        front_end.hold_off,
        length - front_end.pre_trigger,
        length,
        spacing + 2 * RESTORER_BLOCK_LENGTH,
        2 * spacing + 3 * RESTORER_BLOCK_LENGTH,
    ]
    gaps = np.clip(
        rng.choice(limits, pulse_count) + rng.integers(-1, 2, pulse_count), 2, 5 * length + 3 * RESTORER_BLOCK_LENGTH
    )
    starts = front_end.first_armed + np.cumsum(gaps)
    signal = np.zeros(starts[-1] + 2 * spacing)
    for start, height_mode in zip(starts, rng.integers(0, 4, pulse_count), strict=True):
        height = np.exp(rng.uniform(np.log(min(front_end.threshold, full_scale) + 1), np.log(2 * full_scale)))
        decay = np.exp(rng.uniform(np.log(0.3), np.log(max(length / 8, 0.3))))
        height = height if height_mode else front_end.threshold + rng.integers(0, 3)
        signal[start : start + spacing] += height * np.exp(-np.arange(spacing) / decay)

    step_length = min((front_end.reacquire_timeout + 4) * RESTORER_BLOCK_LENGTH + 2 * spacing, _MAX_STEP_LENGTH)
    middle_index, rails = len(signal) // 2, np.repeat([-full_scale, full_scale, 0], RESTORER_BLOCK_LENGTH + 3)
    step_signal = 2 * front_end.threshold + 2 + np.concatenate([np.zeros(step_length), signal[middle_index:]])
    signal = np.concatenate([signal[:middle_index], step_signal, rails, np.zeros(spacing + 2 * RESTORER_BLOCK_LENGTH)])
    drift = front_end.threshold / 2 * np.sin(np.arange(len(signal)) * 12 / len(signal))
    noise = rng.standard_normal(len(signal)) * front_end.threshold / 16
    samples = np.clip(np.rint(full_scale / 8 + drift + noise + signal), 0, full_scale)[
        : len(signal) // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH
    ]
    sign = model.conditioning.sign
    words = front_end.coding.encode_codes((adc.range[sign < 0] + sign * samples).astype(adc.dtype), adc)
    unused_bit_mask = ~(full_scale << front_end.coding.shift) & HEIGHT_RANGE.high
    return words | rng.integers(0, 2**16, len(words), dtype=np.uint16) & np.uint16(unused_bit_mask)


def generate_saturation_streams(model: Model) -> list[NDArray[np.uint16]]:
    """Return streams with pulses just below and at each saturation limit, if `model` is a FIR with a restorer.

    With a baseline below the nominal one, the limit is a height. With a baseline above it, the limit is the raw code.
    """
    fir, adc, sign = model.fir, model.input.adc, model.conditioning.sign
    if not fir or not fir.restorer:
        return []
    shape = np.clip(np.divide(fir.templates[1], max(*fir.templates[1], 1)), 0, 1)
    shape = np.pad(shape, (2 * RESTORER_BLOCK_LENGTH, fir.taps + RESTORER_BLOCK_LENGTH))
    headroom, streams = sign * (fir.saturation - model.conditioning.fixed_baseline), []
    for offset in (-3, 3):
        heights = headroom - max(offset, 0) + np.array([-1, 0])
        codes = model.conditioning.fixed_baseline + sign * (offset + np.rint(np.outer(heights, shape)).ravel())
        streams.append(Coding().encode_codes(np.clip(codes, *adc.range).astype(adc.dtype), adc))
    return streams


def build_modified_thresholds(model: Model) -> Thresholds:
    """Return thresholds that differ from the defaults of `model` in every field."""
    defaults, length = model.thresholds, get_pulse_spacing(model)
    return Thresholds(
        threshold=min(2 * defaults.threshold + 1, HEIGHT_RANGE.high),
        release=min(defaults.threshold + 1, HEIGHT_RANGE.high),
        hold_off=defaults.hold_off // 2 if defaults.hold_off > 8 else length + 5,
        dead_time=min(length + RESTORER_BLOCK_LENGTH + 1, DURATION_RANGE.high),
        histogram_shift=abs(defaults.histogram_shift - 2) or 3,
        cut=max(-3 * model.decision.unit // 2, INT32.low),
        smallest_charge=8 * defaults.threshold,
    )
