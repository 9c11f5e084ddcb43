"""The tables, types and buffer sizes of the dense layers in the scalar C."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.c.emitter import VECTOR_LANE_COUNT, FeatureEmitter
from pulsesmith.codegen.c.integers import round_up, select_type_bits
from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.model import Dense, Model, Range
from pulsesmith.model.arithmetic import INT16, INT32, round_shift
from pulsesmith.model.loadable.bounds import LayerBounds, compute_layer_bounds, compute_sum_ranges
from pulsesmith.model.stages.feature_stage import FeatureStage

type Integers = NDArray[np.int64]

_MAX_GROUPED_INPUTS = 32
_GROUP_SIZE = 4
# A kernel's dot product takes this many 16-bit inputs in each step.
_DOT_PRODUCT_STEP = 8
# Up to this many inputs after the last full step are multiplied one by one. More are padded to a full step.
_MAX_UNPADDED_INPUTS = 2
_PARTIAL_SUM_LENGTHS = (64, 32, 16, _DOT_PRODUCT_STEP)
# A kernel's sparse dot product takes this many terms in each step.
_SPARSE_STEP = 4
# A term has twice the bytes of a weight, and takes about 1.5 times the instructions.
_MAX_SPARSE_DENSITY = 0.625
# With fewer units, preparing the operands of offset pairs costs too much time and flash.
_MIN_OFFSET_PAIR_UNITS = 16
# The XOR masks of four consecutive weights; see `c/stages/offset_pairs.c.j2`.
_OFFSET_PAIR_MASKS = (0x8000, 0x0000, 0x7FFF, 0xFFFF)


class UnitRow(NamedTuple):
    """The parameters of one unit."""

    bias: int
    weights: list[int]


class UnitGroup(NamedTuple):
    """The parameters of four units. `weights` is indexed by input pair, unit, and input within the pair."""

    biases: list[int]
    weights: list[list[list[int]]]


class SparseTerms(NamedTuple):
    """The nonzero weights of a layer. Each unit's terms are padded with zero weights to complete steps."""

    rows: list[list[tuple[int, int]]]
    """For each unit, the byte offset of each input and its weight."""
    capacity: int
    """The number of terms that a layer without any zero weight has."""

    @property
    def term_count(self) -> int:
        """The number of terms of all units."""
        return sum(map(len, self.rows))


class OffsetPairs(NamedTuple):
    """A layer's weights in the format of `c/stages/offset_pairs.c.j2`."""

    center: int
    """The middle of the inputs' range."""
    max_pair_norm: int
    """The maximum sum of the magnitudes of two stored weights whose products always fit 32 bits together."""
    rows: list[list[int]]
    has_large_pair: list[bool]
    """For each unit, whether one of its pairs exceeds `max_pair_norm`."""
    has_small_biases: bool
    """Whether each bias times any divisor fits 32 bits."""
    masks: tuple[int, ...] = _OFFSET_PAIR_MASKS


class Layer(NamedTuple):
    """A dense layer, with its weights in the order in which the C stores its inputs."""

    dense: Dense
    input_count: int
    """The number of inputs, including zero padding."""
    is_packed: bool
    """Whether the inputs fit 16 bits, which the kernel's dot product requires."""
    has_complemented_inputs: bool
    """Whether each input is stored as `FEATURE_BASE` minus its value."""
    sum_bits: int
    output_bits: int
    """The width of a sum after requantization, and before the ReLU."""
    rows: list[UnitRow]
    groups: list[UnitGroup]
    """If not empty, the C computes four units at a time, because loop overhead dominates short rows."""
    terms: SparseTerms | None = None
    """If not None, the C skips the weights that are zero."""
    pairs: OffsetPairs | None = None
    """If not None, the C multiplies two weights without separating them."""

    @property
    def element_count(self) -> int:
        """The length of the C array of the layer's parameters."""
        return 1 if self.terms else len(self.groups or self.rows)

    @property
    def output_count(self) -> int:
        """The number of outputs that the C writes, including those that pad the last group."""
        return _GROUP_SIZE * len(self.groups) or len(self.rows)

    @property
    def packed_input_count(self) -> int:
        """The number of inputs that the kernel's 16-bit dot product takes."""
        return self.input_count - self.input_count % _DOT_PRODUCT_STEP if self.is_packed else 0

    @property
    def wide_vector_input_count(self) -> int:
        """The number of 32-bit inputs that fill complete vectors."""
        return 0 if self.is_packed else self.input_count - self.input_count % VECTOR_LANE_COUNT

    @property
    def needs_relu(self) -> bool:
        """Whether the C must apply the ReLU."""
        return needs_relu(self.dense)


class Buffer(NamedTuple):
    """The array that holds a layer's inputs."""

    element_type: str
    length: int
    padding_indices: range
    """The elements that the layer reads but the preceding stage does not write, which must be set to zero."""


def needs_relu(dense: Dense) -> bool:
    """Return whether `dense` has a ReLU that its requantization does not already perform by clipping at zero."""
    return dense.activation == "relu" and not (dense.limits and dense.limits[0] == 0)


def select_bounds(model: Model, loadable: bool) -> list[LayerBounds]:
    """Return each layer's ranges: with the parameters of `model` or, if `loadable`, with any accepted ones."""
    if loadable:
        return compute_layer_bounds(model)
    ranges = model.compute_layer_ranges()
    return list(map(LayerBounds, ranges, compute_sum_ranges(model), map(Range.union, ranges[1:]), strict=False))


def select_sum_bits(dense: Dense, sum_range: Range) -> int:
    """Return the width of the C type in which `dense` can round any sum within `sum_range`."""
    # Rounding adds up to half a step, and rounding to even first subtracts one.
    return select_type_bits(Range(sum_range.low - 1, sum_range.high + 2**dense.shift))


def build_layers(
    model: Model, features: FeatureEmitter[FeatureStage], kernel: Kernel, bounds: list[LayerBounds]
) -> list[Layer]:
    """Return the layers of `model`, sized for `bounds`, and arranged for `kernel` and the storage of `features`."""
    layers: list[Layer] = []
    for dense, (input_ranges, sum_range, _) in zip(model.layers, bounds, strict=True):
        low, high = sum_range
        sum_bits = select_sum_bits(dense, sum_range)
        output_bits = select_type_bits(Range(round_shift(low - 1, dense.shift), round_shift(high, dense.shift)))
        matrix, is_packed = dense.matrix, INT16.contains(Range.union(input_ranges))
        if not layers and features.storage_order:
            matrix = matrix[:, features.storage_order]
        if has_complemented_inputs := not layers and features.stores_complements:
            # The model's ranges do not cover the partial sums of complemented inputs.
            is_packed, sum_bits = True, 64
        layer = Layer(dense, matrix.shape[1], is_packed, has_complemented_inputs, sum_bits, output_bits, [], [])
        layers.append(_arrange_weights(layer, matrix.astype(int), Range.union(input_ranges), kernel))
    return layers


def select_partial_sum_length(layers: Sequence[Layer], bounds: Sequence[LayerBounds], loadable: bool) -> int:
    """Return how many products a vector's 32-bit lanes can accumulate, in the packed `layers` with 64-bit sums.

    Product i goes to lane i % 4. If `loadable`, the result holds for any weights. It is 0 if no length is safe.
    """
    max_lane_sums = dict.fromkeys(_PARTIAL_SUM_LENGTHS, 0)
    for layer, (input_ranges, _, _) in zip(layers, bounds, strict=True):
        if not (layer.is_packed and layer.sum_bits == 64):
            continue
        max_input = -INT16.low if Range.union(input_ranges).low == INT16.low else INT16.high
        weights = np.abs([row.weights for row in layer.rows])
        weights = np.full_like(weights, -INT16.low) if loadable else weights
        for length in _PARTIAL_SUM_LENGTHS:
            padded_weights = np.pad(weights, [(0, 0), (0, -layer.input_count % length)])
            lane_weights = padded_weights.reshape(-1, length // VECTOR_LANE_COUNT, VECTOR_LANE_COUNT).sum(axis=1)
            max_lane_sums[length] = max(max_lane_sums[length], max_input * int(lane_weights.max()))
    return next((length for length, lane_sum in max_lane_sums.items() if lane_sum <= INT32.high), 0)


def build_input_buffers(layers: Sequence[Layer], min_feature_length: int) -> list[Buffer]:
    """Return the input array of each of `layers`. The first has at least `min_feature_length` elements."""
    written_counts = [layers[0].dense.matrix.shape[1], *(layer.output_count for layer in layers[:-1])]
    min_lengths = [min_feature_length, *written_counts[1:]]
    return [
        Buffer(
            "int16_t" if layer.is_packed else "int32_t",
            max(layer.input_count, min_length),
            range(written_count, layer.input_count),
        )
        for layer, written_count, min_length in zip(layers, written_counts, min_lengths, strict=True)
    ]


def _arrange_weights(layer: Layer, matrix: Integers, input_range: Range, kernel: Kernel) -> Layer:
    """Return `layer` with `matrix` in the format that is fastest for `kernel`."""
    (unit_count, input_count), biases = matrix.shape, layer.dense.biases
    is_scalar = kernel.has_scalar_layers
    is_narrow = layer.is_packed and layer.sum_bits == 32
    is_groupable = is_narrow and -unit_count % _GROUP_SIZE <= unit_count // _GROUP_SIZE and not kernel.has_vectors
    is_large_spectrum_layer = layer.has_complemented_inputs and unit_count >= _MIN_OFFSET_PAIR_UNITS
    terms = _build_terms(matrix) if is_scalar and is_narrow and 2 * input_count <= 2**16 else None
    dense_count = round_up(unit_count, _GROUP_SIZE if is_groupable else 1) * input_count
    if terms and terms.term_count <= _MAX_SPARSE_DENSITY * dense_count:
        layer = layer._replace(terms=terms)
    elif is_groupable and (is_scalar or input_count <= _MAX_GROUPED_INPUTS):
        matrix = _pad_inputs(matrix, 2)
        layer = layer._replace(groups=_build_groups(matrix, biases))
    elif is_scalar and kernel.has_few_registers and is_large_spectrum_layer:
        matrix = _pad_inputs(matrix, 2)
        layer = layer._replace(pairs=_build_offset_pairs(matrix, biases, input_range))
    elif layer.is_packed and input_count % _DOT_PRODUCT_STEP > _MAX_UNPADDED_INPUTS:
        matrix = _pad_inputs(matrix, _DOT_PRODUCT_STEP)
    return layer._replace(input_count=matrix.shape[1], rows=list(map(UnitRow, biases, matrix.tolist(), strict=True)))


def _pad_inputs(matrix: Integers, multiple: int) -> Integers:
    return np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % multiple)])


def _build_terms(matrix: Integers) -> SparseTerms:
    rows = [[(2 * index, weight) for index, weight in enumerate(row) if weight] for row in matrix.tolist()]
    padded_rows = [row + [(0, 0)] * (round_up(len(row) or 1, _SPARSE_STEP) - len(row)) for row in rows]
    return SparseTerms(padded_rows, len(matrix) * round_up(matrix.shape[1], _SPARSE_STEP))


def _build_offset_pairs(matrix: Integers, biases: tuple[int, ...], input_range: Range) -> OffsetPairs:
    center = (input_range.high + 1) // 2
    max_pair_norm = INT32.high // center
    stored = matrix.astype(np.uint16) ^ np.resize(np.array(_OFFSET_PAIR_MASKS, np.uint16), matrix.shape[1])
    pair_norms = stored[:, ::2] + np.abs(stored[:, 1::2].astype(np.int16).astype(int))
    has_large_pair = (pair_norms > max_pair_norm).any(axis=1).tolist()
    has_small_biases = max(map(abs, biases)) * INT16.high <= INT32.high
    return OffsetPairs(center, max_pair_norm, stored.tolist(), has_large_pair, has_small_biases)


def _build_groups(matrix: Integers, biases: tuple[int, ...]) -> list[UnitGroup]:
    padding_count = round_up(len(matrix), _GROUP_SIZE) - len(matrix)
    parameters = np.pad(np.column_stack([biases, matrix]), [(0, padding_count), (0, 0)]).astype(int)
    return [
        UnitGroup(group[:, 0].tolist(), group[:, 1:].reshape(_GROUP_SIZE, -1, 2).swapaxes(0, 1).tolist())
        for group in np.split(parameters, len(parameters) // _GROUP_SIZE)
    ]
