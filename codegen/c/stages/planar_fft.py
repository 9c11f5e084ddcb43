"""The tables of one pulse's FFT in planar vectors, which hold the real or the imaginary parts of eight values.

The first two passes have consecutive values in their lanes. They move their outputs into different lanes, so that each
lane of the later passes transforms two sixteenths of the array, one after the other.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.stages import fft

LANE_COUNT = 8
# The second pass of a smaller transform has no twiddle table.
MIN_PLANAR_SIZE = 128
# Which sixteenth of the array each lane transforms, in the first and in the second half of the vectors.
_SIXTEENTHS = np.array([[0, 4, 12, 8, 2, 6, 14, 10], [1, 5, 13, 9, 3, 7, 15, 11]])


class PlanarFft(NamedTuple):
    """The tables of `c/stages/spectrum_planar.c.j2`."""

    first_pass_twiddles: list[list[int]]
    """Vectors of -conj(w), each with eight real and eight imaginary parts."""
    twiddle_rows_by_span: dict[int, list[list[list[int]]]]
    """The -conj(w) of the other passes that have a table, as the kernel's `twiddle_row_t`."""
    split_twiddles: list[list[int]]
    """The conj(w) of each vector with an even index. Their lanes are the bins below a quarter of the size."""
    mirror_lanes: list[int]
    """The lane of each lane's mirror bin. Except for lane 0, it is in the vector at the mirrored index."""
    first_lane_mirrors: list[int]
    """For each vector with an even index: the index of the vector that holds the mirror bin of its lane 0."""
    feature_bins: list[int]
    """The real bin of each stored feature."""


def build_planar_fft(size: int) -> PlanarFft:
    """Return the tables of an FFT of `size` real points, which must be at least `MIN_PLANAR_SIZE`."""
    plan, complex_count = fft.build_plan(size), size // 2
    first_twiddles, *later_twiddles = (-fft_pass.twiddles.conj() for fft_pass in plan.passes if fft_pass.span > 8)
    # A vector holds two butterflies in the second pass, and one in later passes, which omit the twiddles of 1.
    later_twiddles[1:] = [np.repeat(twiddles[:, 1:], 2, axis=1) for twiddles in later_twiddles[1:]]
    twiddle_rows_by_span = {
        fft_pass.span: _separate_components(twiddles.reshape(3, -1, 2).swapaxes(0, 1)).tolist()
        for fft_pass, twiddles in zip(plan.passes[1:], later_twiddles, strict=False)
    }
    first_pass_vectors = first_twiddles.reshape(3, -1, LANE_COUNT).swapaxes(0, 1).reshape(-1, LANE_COUNT)

    block_length = complex_count // _SIXTEENTHS.size
    positions = (_SIXTEENTHS[:, None] * block_length + np.arange(block_length)[:, None]).reshape(-1, LANE_COUNT)
    # Bit reversal is its own inverse.
    bins = plan.position[positions]
    lower_bins = bins[::2]
    mirror_vectors, mirror_lanes = np.divmod(np.argsort(bins, axis=None)[-lower_bins % complex_count], LANE_COUNT)
    split_twiddles = plan.split_twiddles[lower_bins].conj()
    feature_bins = np.hstack([lower_bins, complex_count - lower_bins])
    # Bin 0's twiddle +i does not fit Q15. Its negation swaps the features of bin 0 and the Nyquist bin.
    split_twiddles[0, 0] *= -1
    feature_bins[0, [0, LANE_COUNT]] = complex_count, 0
    return PlanarFft(
        first_pass_twiddles=_separate_components(first_pass_vectors).tolist(),
        twiddle_rows_by_span=twiddle_rows_by_span,
        split_twiddles=_separate_components(split_twiddles).tolist(),
        mirror_lanes=mirror_lanes[0].tolist(),
        first_lane_mirrors=mirror_vectors[:, 0].tolist(),
        feature_bins=[*feature_bins.ravel().tolist(), complex_count // 2],
    )


def _separate_components(twiddles: fft.Complexes) -> NDArray[np.int64]:
    return np.concatenate([twiddles.real, twiddles.imag], axis=-1).astype(np.int64)
