"""The sizes of FIFOs and LUT memories."""

from math import ceil


def estimate_memory_luts(word_count: int, bits: int) -> int:
    """Return the LUTs for `word_count` words of width `bits`. Four LUTs hold 32 words of 6 bits, or 64 of 3."""
    return 4 * (ceil(bits / 6) if word_count <= 32 else ceil(bits / 3) * ceil(word_count / 64))


def compute_depth_bits(word_count: int) -> int:
    """Return the generic `DEPTH_BITS` of a FIFO that holds `word_count` words."""
    return max(word_count - 1, 0).bit_length()


def estimate_fifo_luts(bits: int, depth_bits: int) -> int:
    """Return the LUTs of a FIFO of `2**depth_bits` words of width `bits`. A single word is stored in flip-flops."""
    return 3 + 3 * depth_bits + (estimate_memory_luts(2**depth_bits, bits) if depth_bits else 0)
