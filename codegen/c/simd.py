"""The template variables of the batch call, which runs the pipeline with one pulse in each vector lane."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.c.emitter import FeatureEmitter, SimdFeatureEmitter
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.c.layers import needs_relu, select_bounds, select_sum_bits
from pulsesmith.model import Dense, Model, Range
from pulsesmith.model.arithmetic import INT16, INT32
from pulsesmith.model.loadable.bounds import LayerBounds
from pulsesmith.model.stages.feature_stage import FeatureStage

MAX_STACK_VECTORS = 4096
_TILE_LENGTH = 8
_MAX_GROUP_SIZE = 3  # One tile of inputs and the sums of three units fill sixteen vector registers.
_SCAN_CHUNK_LENGTH = 64
# The stack that a scan of the window's prefix sums needs, in vectors.
SCAN_STACK_VECTORS = 3 * (_SCAN_CHUNK_LENGTH + _TILE_LENGTH)
# With wider codes, a gate has so many 16-bit intervals that a 32-bit scan is faster.
_MAX_16_BIT_SCAN_ADC_BITS = 14
# Records whose length is a multiple of this map to the same cache sets.
_CACHE_ALIASING_LENGTH = 512
_COARSE_BITS = 24
# The weight whose lower and upper byte both have the maximum magnitude, 128.
_MAX_BYTES_WEIGHT = 128 * 256 - 128
# Each segment truncates the coarse sum by less than one step, and the total error must stay below 2^32.
_MAX_SEGMENTS = 2 ** (32 - _COARSE_BITS)
# The batch call reads every sample of the window, so it is slower than a loop if decimation skips too many.
_MAX_SKIP_RATIO = 16
# The stack for everything but the stages' arrays: per-pulse values, register spills and call frames.
_OVERHEAD_STACK_VECTORS = 160

type _Integers = NDArray[np.int64]


class Segment(NamedTuple):
    """Consecutive tiles of inputs whose dot product fits 32 bits. It is multiplied by `2**shift`."""

    first_tile: int
    tile_count: int
    shift: int
    is_last: int = 0


class SimdLayer(NamedTuple):
    """A dense layer on tiles of eight 16-bit inputs, computed for `group_size` units at a time."""

    dense: Dense
    sum_bits: int
    has_split_inputs: bool
    """Whether each input is stored as two halfwords, with all lower halfwords first."""
    buffer_length: int
    padded_tile_starts: list[int]
    """The start index of each tile that the inputs do not fill."""
    group_size: int
    segments: list[Segment]
    weights: list[list[int]]
    """Eight weights for each group, segment, tile and unit."""
    constants: list[int]
    input_offset: int
    """What is subtracted from each input before it is stored."""

    @property
    def needs_relu(self) -> bool:
        """Whether the C must apply the ReLU."""
        return needs_relu(self.dense)


class SimdLayout(NamedTuple):
    """The variable `simd` of the templates in `c/simd/`."""

    families: tuple[str, ...]
    features: SimdFeatureEmitter
    layers: list[SimdLayer]
    needs_scan: bool
    """Whether a stage uses the window's prefix sums."""
    has_16_bit_scan: bool
    """Whether the prefix sums wrap at 16 bits, which halves the cost of the scan and of the pile-up rule."""
    needs_record_copies: bool
    """Whether wide vectors scan copies of the records, because the records compete for the same cache sets."""
    min_read_length: int
    samples_per_partial_sum: int
    """The number of samples whose sum fits 16 bits."""
    samples_per_signed_sum: int
    """The number of samples, less `sample_offset`, whose sum fits 16 signed bits."""
    prefetch_length: int
    """The bytes of each eight records that one call of `simd_prefetch()` covers."""
    sample_offset: int
    """What is subtracted from each sample so that it fits 16 signed bits."""
    gain_bits: int
    """The width of the gain that scales a pulse to the conditioning's area."""
    has_vector_margin: bool
    """Whether the margin is the last layer's unmodified 64-bit sum, so that it can stay in vector registers."""
    stack_vector_count: int
    """An upper bound on the stack, in vectors of 16 bytes (NEON, SSE2), 32 bytes (AVX2) or 64 bytes (AVX-512)."""
    scan_chunk_length: int = _SCAN_CHUNK_LENGTH
    max_group_size: int = _MAX_GROUP_SIZE
    coarse_bits: int = _COARSE_BITS


def build_layout(
    model: Model, features: FeatureEmitter[FeatureStage], families: tuple[str, ...], loadable: bool
) -> SimdLayout | None:
    """Return the layout of the vectorized batch call, or None if the batch call is a loop over the scalar code.

    Args:
        model: A model with dense layers.
        features: The scalar emitter of its feature stage.
        families: The instruction set families of the target.
        loadable: Whether the layout must suit all parameters of the model's structure.
    """
    conditioning, window, adc = model.conditioning, model.conditioning.window, model.input.adc
    if not families or not features.simd_emitter or window.decimation > _MAX_SKIP_RATIO * window.samples_per_point:
        return None
    # The planar FFT of one pulse is nearly as fast as the batch's, and its hidden layers are faster.
    if features.primitives.needs_planar_fft and len(model.layers) > 1:
        return None
    simd_features = features.simd_emitter(model)
    bounds = select_bounds(model, loadable)
    stack_vector_count = _count_stack_vectors(model, simd_features, bounds)
    if stack_vector_count > MAX_STACK_VECTORS:
        return None
    layers = [
        _build_layer(model, dense, bounds[index], None if index else simd_features, loadable)
        for index, dense in enumerate(model.layers)
    ]
    # Splitting wide inputs costs more than the products of a single unit save.
    if layers[0].has_split_inputs and layers[0].group_size == 1:
        return None
    has_long_window = window.stop - window.start >= _SCAN_CHUNK_LENGTH + _TILE_LENGTH
    has_unmodified_sum = layers[-1].sum_bits == 64 and not model.layers[-1].shift and not model.layers[-1].limits
    return SimdLayout(
        families=families,
        features=simd_features,
        layers=layers,
        needs_scan=features.reads_raw_window or window.decimation > 1 or bool(model.rejection),
        has_16_bit_scan=features.reads_raw_window and _allows_16_bit_scan(model),
        needs_record_copies=model.input.record_length % _CACHE_ALIASING_LENGTH == 0 and has_long_window,
        min_read_length=min(_get_read_lengths(model)),
        samples_per_partial_sum=min(2 ** (16 - adc.bits), 16),
        samples_per_signed_sum=max(2 ** (15 - adc.bits), 1),
        prefetch_length=_compute_prefetch_length(model, simd_features),
        sample_offset=2**15 if adc.range.high > INT16.high else 0,
        gain_bits=(((conditioning.area or 0) << 16) // conditioning.fraction_allowance).bit_length(),
        has_vector_margin=len(model.classes) == 2 and conditioning.divides and has_unmodified_sum,
        stack_vector_count=stack_vector_count,
    )


def count_decimation_vectors(model: Model) -> int:
    """Return the stack, in vectors, for the decimated points of `model` and their scan; 0 without decimation."""
    window = model.conditioning.window
    return 2 * window.points + SCAN_STACK_VECTORS if window.decimation > 1 else 0


def _get_read_lengths(model: Model) -> list[int]:
    """Return the length of each interval of a record that the batch call reads."""
    conditioning = model.conditioning
    intervals = (conditioning.baseline, conditioning.alignment, conditioning.window)
    return [interval.stop - interval.start for interval in intervals if interval]


def _allows_16_bit_scan(model: Model) -> bool:
    """Return whether `model` has a pile-up rule whose block sums, and all their differences, fit 16 signed bits."""
    adc_bits = model.input.adc.bits
    if model.rejection is None or adc_bits > _MAX_16_BIT_SCAN_ADC_BITS:
        return False
    return model.rejection.pile_up.block << adc_bits <= 2**15


def _compute_prefetch_length(model: Model, features: SimdFeatureEmitter) -> int:
    """Return the bytes that spread eight records over all prefetch calls, but at most the bytes of two tiles."""
    tile_count = sum(length // (2 * _TILE_LENGTH) * 2 for length in _get_read_lengths(model))
    call_count = max(tile_count + features.count_prefetch_calls(), 1)
    return min(math.ceil(8 * 2 * model.input.record_length / call_count), 8 * 2 * 2 * _TILE_LENGTH)


def _count_stack_vectors(model: Model, features: SimdFeatureEmitter, bounds: list[LayerBounds]) -> int:
    alignment = model.conditioning.alignment
    buffer_length = sum(
        round_up(len(input_ranges), _TILE_LENGTH)
        * (2 if _needs_split(input_ranges, None if index else features) else 1)
        for index, (input_ranges, _, _) in enumerate(bounds)
    )
    max_stage_length = max(
        features.count_stack_vectors(),
        alignment.stop - alignment.start if alignment else 0,
        SCAN_STACK_VECTORS if model.rejection else 0,
    )
    return buffer_length + 4 * len(model.layers[-1].biases) + max_stage_length + _OVERHEAD_STACK_VECTORS


def _needs_split(input_ranges: list[Range], features: SimdFeatureEmitter | None) -> bool:
    has_offset = features is not None and features.storage_offset is not None
    return not has_offset and not INT16.contains(Range.union(input_ranges))


def _build_layer(
    model: Model, dense: Dense, bounds: LayerBounds, features: SimdFeatureEmitter | None, loadable: bool
) -> SimdLayer:
    """Arrange `dense`. `features` is the stage that stores its inputs, or None if it follows another layer."""
    sum_bits, input_ranges = select_sum_bits(dense, bounds.sum_range), bounds.input_ranges
    matrix, input_limits, input_count = dense.matrix.astype(np.int64), np.array(input_ranges), len(input_ranges)
    is_split = _needs_split(input_ranges, features)
    if features and features.storage_order:
        matrix, input_limits = matrix[:, features.storage_order], input_limits[features.storage_order]
    input_offset = 2**15 if is_split else (features and features.storage_offset) or 0
    constants = input_offset * matrix.sum(axis=1) + (0 if model.conditioning.divides else np.array(dense.biases))

    # The maximum magnitude of each stored halfword, by the halfword's shift.
    if is_split:
        magnitudes_by_shift = {0: np.full(input_count, 2**15), 16: abs(input_limits >> 16).max(axis=1)}
    else:
        magnitudes_by_shift = {0: abs(input_limits - input_offset).max(axis=1)}
    halfword_count, padded_count = len(magnitudes_by_shift), round_up(input_count, _TILE_LENGTH)
    input_padding, group_size = (0, padded_count - input_count), min(len(matrix), _MAX_GROUP_SIZE)
    magnitudes = np.pad(list(magnitudes_by_shift.values()), [(0, 0), input_padding]).reshape(-1, _TILE_LENGTH)
    if sum_bits == 32:
        # A 32-bit sum may wrap before its last term, so it needs no segments.
        magnitudes = np.zeros_like(magnitudes)
    tile_shifts = np.repeat(list(magnitudes_by_shift), padded_count // _TILE_LENGTH).tolist()
    matrix = np.tile(np.pad(matrix, [(0, -len(matrix) % group_size), input_padding]), halfword_count)

    segments, weights = [], []
    for group_rows in np.split(matrix, len(matrix) // group_size):
        tiles = group_rows.reshape(group_size, -1, _TILE_LENGTH).swapaxes(0, 1)
        partition_tiles = _partition_for_any_weights if loadable else _select_partition
        *leading_segments, last_segment = partition = partition_tiles(tiles, magnitudes, tile_shifts)
        segments += [*(segment for segment, _ in leading_segments), last_segment[0]._replace(is_last=1)]
        weights += [row for _, segment_tiles in partition for tile in segment_tiles for row in tile.tolist()]
    return SimdLayer(
        dense=dense,
        sum_bits=sum_bits,
        has_split_inputs=is_split,
        buffer_length=padded_count * halfword_count,
        padded_tile_starts=[
            (index + 1) * padded_count - _TILE_LENGTH for index in range(halfword_count) if padded_count > input_count
        ],
        group_size=group_size,
        segments=segments,
        weights=weights,
        constants=(constants if sum_bits == 64 else constants % 2**32).tolist(),
        input_offset=input_offset,
    )


def _select_partition(
    tiles: _Integers, magnitudes: _Integers, tile_shifts: list[int]
) -> list[tuple[Segment, list[_Integers]]]:
    """Return the cheapest of several partitions of `tiles`. Ending a segment costs about as much as one tile."""
    partitions = [list(_iter_segments(tiles, magnitudes, tile_shifts, INT32.high >> bits)) for bits in (0, 1, 2, 31)]
    return min(
        partitions,
        key=lambda partition: (len(partition) > _MAX_SEGMENTS, sum(1 + segment.tile_count for segment, _ in partition)),
    )


def _partition_for_any_weights(
    tiles: _Integers, magnitudes: _Integers, tile_shifts: list[int]
) -> list[tuple[Segment, list[_Integers]]]:
    """Return a partition of `tiles` whose segments do not depend on their weights, all of which it splits into bytes.

    If all `magnitudes` are zero, the sum may wrap, and no weight is split.
    """
    upper_bytes = (tiles + 128) >> 8
    lower_bytes = tiles - 256 * upper_bytes * magnitudes.any()
    max_tile_sum = -1 if magnitudes.any() else 0
    return [
        (segment, list((upper_bytes if segment.shift & 8 else lower_bytes)[segment.first_tile :][: segment.tile_count]))
        for segment, _ in _iter_segments(np.full_like(tiles, _MAX_BYTES_WEIGHT), magnitudes, tile_shifts, max_tile_sum)
    ]


def _iter_segments(
    tiles: _Integers, magnitudes: _Integers, tile_shifts: list[int], max_tile_sum: int
) -> Iterator[tuple[Segment, list[_Integers]]]:
    """Yield segments whose sums fit 32 bits, each with its tiles of weights.

    The weights of a tile whose sum can exceed `max_tile_sum` are split into a lower and an upper byte.
    """
    is_byte_split = ((abs(tiles) * magnitudes[:, None]).sum(axis=2).max(axis=1) > max_tile_sum).tolist()
    upper_bytes = (tiles + 128) >> 8
    terms = [(i, tile_shifts[i], tile - 256 * upper_bytes[i] * is_byte_split[i]) for i, tile in enumerate(tiles)]
    terms += [(i, tile_shifts[i] + 8, upper_bytes[i]) for i in range(len(tiles)) if is_byte_split[i]]
    segment, segment_tiles, sum_bounds = Segment(0, 0, 0), list[_Integers](), np.zeros(tiles.shape[1], dtype=np.int64)
    for tile_index, shift, tile in terms:
        tile_bounds = abs(tile) @ magnitudes[tile_index]
        sum_bounds = sum_bounds + tile_bounds
        is_contiguous = (tile_index, shift) == (segment.first_tile + segment.tile_count, segment.shift)
        if not is_contiguous or sum_bounds.max() > INT32.high:
            yield segment, segment_tiles
            segment, segment_tiles, sum_bounds = Segment(tile_index, 0, shift), [], tile_bounds
        segment = segment._replace(tile_count=segment.tile_count + 1)
        segment_tiles.append(tile)
    yield segment, segment_tiles
