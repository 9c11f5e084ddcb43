"""The FFT's arithmetic, as data that every back end renders, and its reference.

N real points are paired into N/2 complex ones and transformed in place by decimation in frequency: radix-4 passes,
then one radix-2 pass if a factor of two remains. Outputs lie in bit-reversed order. A final split step converts each
pair of mirrored outputs into two bins of the real transform. No pass scales its outputs, because conditioning bounds
the input's area.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.arithmetic import Floats, round_half_up

type Complexes = NDArray[np.complex128]

SIZES = (32, 64, 128, 256, 512, 1024)
TWIDDLE_BITS = 15


@dataclass(frozen=True)
class Pass:
    """Butterflies within each block of `span` values.

    Butterfly j takes the values at j + i * span / radix. Its output i is stored in place, multiplied by
    `twiddles[i - 1, j] / 2**15` and rounded; output 0 is not multiplied.
    """

    radix: int
    span: int
    twiddles: Complexes


@dataclass(frozen=True)
class Plan:
    """All constants of one transform.

    `position[k]` is the index of complex bin k after the passes. `split_twiddles[k]` is the twiddle of the real bins k
    and N/2 - k.
    """

    size: int
    passes: tuple[Pass, ...]
    position: NDArray[np.intp]
    split_twiddles: Complexes

    def compute_peak_bound(self, area: int) -> int:
        """Return a bound on the modulus of all intermediate and final values, if the sum of |input| is `area`."""
        rounding_error = math.sqrt(0.5)
        twiddle_error = rounding_error / 2**TWIDDLE_BITS
        error = 0.0
        for fft_pass in self.passes:
            # An output of the transform adds up span / radix of the values that this pass rounds.
            error += (area + error) * twiddle_error + rounding_error * fft_pass.span / fft_pass.radix
        # The split step weights two outputs with factors whose moduli sum to at most sqrt(2), and rounds twice.
        return int(np.ceil(area + math.sqrt(2) * error + (area + error) * twiddle_error + 3 * rounding_error))


def _compute_twiddles(cycles: Floats) -> Complexes:
    return _round_complex(np.exp(-2j * np.pi * cycles) * 2**TWIDDLE_BITS)


def _round_complex(values: Complexes) -> Complexes:
    return round_half_up(np.ascontiguousarray(values).view(np.float64)).view(np.complex128)


@cache
def build_plan(size: int) -> Plan:
    """Return the plan of an FFT of `size` real points."""
    half_size = span = size // 2
    passes = []
    while span > 1:
        radix = min(span, 4)
        # Outputs 1 and 2 of a radix-4 butterfly are swapped, so that the final order is bit reversal.
        harmonics = [2, 1, 3] if radix == 4 else [1]
        passes.append(Pass(radix, span, _compute_twiddles(np.outer(harmonics, np.arange(span // radix)) / span)))
        span //= radix
    index_width = half_size.bit_length() - 1
    position = np.array([int(f"{k:0{index_width}b}"[::-1], 2) for k in range(half_size)], dtype=np.intp)
    return Plan(size, tuple(passes), position, _compute_twiddles(np.arange(half_size // 2) / size + 0.25))


def compute_real_fft(points: Floats, size: int) -> Complexes:
    """Return bins 0 to `size` / 2 of each row of the integer `points`, zero-padded to `size`."""
    plan, half_size = build_plan(size), size // 2
    padded_points = np.zeros((len(points), size))
    padded_points[:, : points.shape[1]] = points
    # Events run along the last axis, so that every operation below works on long contiguous rows.
    values = np.ascontiguousarray(padded_points.view(np.complex128).T)
    for fft_pass in plan.passes:
        _run_pass(
            fft_pass,
            values.reshape(half_size // fft_pass.span, fft_pass.radix, fft_pass.span // fft_pass.radix, len(points)),
        )

    k = np.arange(1, half_size // 2)
    lower_bins, mirrored_bins = values[plan.position[k]], values[plan.position[half_size - k]].conj()
    even = _round_complex((lower_bins + mirrored_bins) * 0.5)
    odd = _round_complex((lower_bins - even) * (plan.split_twiddles[k, None] / 2**TWIDDLE_BITS))

    bins = np.empty((half_size + 1, len(points)), dtype=np.complex128)
    bins[0], bins[half_size] = values[0].real + values[0].imag, values[0].real - values[0].imag
    bins[half_size // 2] = values[plan.position[half_size // 2]].conj()
    bins[k], bins[half_size - k] = even + odd, (even - odd).conj()
    return bins.T


def _run_pass(fft_pass: Pass, blocks: Complexes) -> None:
    if fft_pass.radix == 2:
        a, b = blocks.swapaxes(0, 1)
        outputs = [a + b, a - b]
    else:
        a, b, c, d = blocks.swapaxes(0, 1)
        sum_ac, sum_bd, difference, rotated_difference = a + c, b + d, a - c, (b - d) * 1j
        outputs = [sum_ac + sum_bd, sum_ac - sum_bd, difference - rotated_difference, difference + rotated_difference]
    blocks[:, 0] = outputs[0]
    for index, twiddles in enumerate(fft_pass.twiddles / 2**TWIDDLE_BITS, start=1):
        has_unit_twiddles = fft_pass.span == fft_pass.radix
        blocks[:, index] = outputs[index] if has_unit_twiddles else _round_complex(outputs[index] * twiddles[:, None])
