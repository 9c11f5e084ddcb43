"""The selection of the peak search algorithm."""

import math
from typing import NamedTuple

from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.model import Model

# From this length on, comparing two samples at a time saves more than the second pass that locates the peak costs.
_MIN_PACKED_SEARCH_LENGTH = 16
# The packed search keeps indices in 15 bits.
_MAX_PACKED_SEARCH_LENGTH = 2**15
# From this length on, the search in chunks saves more than the second pass that locates the peak costs.
_MIN_CHUNK_SEARCH_LENGTH = 24
_MAX_CHUNK_LENGTH = 16
# Each of the four lanes needs at least two indices.
_MIN_VECTOR_SEARCH_LENGTH = 8


class PeakSearch(NamedTuple):
    """The variable `search` of the alignment's templates."""

    is_packed: bool
    """Whether the search compares two samples in each 32-bit register."""
    is_vectorized: bool
    chunk_count: int
    """If not 0, a scalar core searches this many chunks at the end of the range, without tracking the index."""
    chunk_length: int
    needs_peak_index: bool
    index_bits: int
    """The number of low bits of a vector search key that hold the index."""


def select_peak_search(model: Model, kernel: Kernel) -> PeakSearch | None:
    """Return the fastest search that `kernel` supports, or None if `model` has no alignment."""
    if not (alignment := model.conditioning.alignment):
        return None
    length = alignment.stop - alignment.start
    can_shift = any(model.conditioning.compute_shift_range(model.input.record_length))
    has_anchor_limits = bool(model.rejection and model.rejection.anchors)
    # The keys, and their differences from one index to the next, must fit 32 bits.
    has_32_bit_keys = max(alignment.edge, 2) << (model.input.adc.bits + length.bit_length()) < 2**31
    meets_min_length = length - 2 * alignment.edge >= _MIN_VECTOR_SEARCH_LENGTH
    chunk_count = math.ceil(length / _MAX_CHUNK_LENGTH)
    return PeakSearch(
        is_packed=kernel.has_packed_instructions and _MIN_PACKED_SEARCH_LENGTH <= length <= _MAX_PACKED_SEARCH_LENGTH,
        is_vectorized=kernel.has_vectors and meets_min_length and has_32_bit_keys,
        chunk_count=chunk_count if kernel.is_scalar and length >= _MIN_CHUNK_SEARCH_LENGTH else 0,
        chunk_length=(length - 1) // chunk_count,
        needs_peak_index=not alignment.edge and (can_shift or has_anchor_limits),
        index_bits=length.bit_length(),
    )
