"""Rules that derive the front end's parameters from the noise and the pulse heights."""

import math

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.attenuation import Float32Array
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.model import Adc, Coding, Floats
from pulsesmith.model.streaming.front_end import HEIGHT_RANGE, RESTORER_BLOCK_LENGTH

# A lower threshold would fire on noise many times a second in a stream.
_TRIGGER_SIGMAS = 8
_TIMEOUT_PULSE_COUNT = 64


def compute_threshold(noise: float, heights: Floats) -> int:
    """Return a threshold of at least 8 times the rms `noise`, or 3/4 of the lowest pulse `heights` if higher."""
    min_height = float(np.quantile(heights, 0.001)) if len(heights) else 0
    return min(math.ceil(max(_TRIGGER_SIGMAS * noise, min_height * 3 / 4)), HEIGHT_RANGE.high)


def compute_release_threshold(threshold: int, noise: float) -> int:
    """Return a release level below `threshold` at which the rms `noise` neither splits nor prolongs a pulse."""
    return min(max(threshold // 4, math.ceil(2 * noise)), threshold)


def compute_reacquire_timeout(record_length: int) -> int:
    """Return the restorer's timeout in blocks: the duration of 64 records of `record_length` samples.

    That many pulses without an idle block between them are rare at any rate that leaves some live time.
    """
    return _TIMEOUT_PULSE_COUNT * int(record_length // RESTORER_BLOCK_LENGTH + 1)


def detect_crossings(pulses: Floats | Float32Array, threshold: int, release: int) -> NDArray[np.bool_]:
    """Return a mask of the samples at which each of `pulses` turns high, with hysteresis `threshold`/`release`."""
    indices = np.arange(pulses.shape[1], dtype=np.int32)
    last_rise, last_fall = (
        np.maximum.accumulate(np.where(mask, indices, -1), axis=1) for mask in (pulses > threshold, pulses <= release)
    )
    is_crossing: NDArray[np.bool_] = np.diff(last_rise > last_fall, prepend=False, axis=1) & (last_rise > last_fall)
    return is_crossing


def build_word_coding(options: TriggerOptions, adc: Adc) -> Coding:
    """Return the coding of the codes of `adc` in a stream's words, from the word shift and coding in `options`."""
    is_msb_inverted = options.word_coding is not None and (options.word_coding == "twos-complement") != adc.signed
    return Coding(shift=options.word_shift or 0, invert_msb=is_msb_inverted)
