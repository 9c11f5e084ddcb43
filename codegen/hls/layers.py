"""Folding of dense layers: how a layer shares its multipliers between clock cycles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.hls.ap_types import compute_table_range, widen_for_rounding
from pulsesmith.codegen.hls.feature_emitter import AnyFeatureEmitter
from pulsesmith.codegen.hls.timing import divide_ceiling
from pulsesmith.model import Dense, Model, Range

# Weight tables that are deeper and no wider than this become one ROM.
_MAX_LOGIC_TABLE_DEPTH = 64
_MAX_ROM_COLUMNS = 256


class Folding(NamedTuple):
    """The schedule of a layer. In each cycle, `unit_count` accumulators add `lane_count` products each."""

    input_count: int
    output_count: int
    lane_count: int
    unit_count: int

    @classmethod
    def from_cycle_limit(cls, max_cycles: int, input_count: int, output_count: int, group_size: int) -> Folding:
        """Return the cheapest folding that meets a cycle limit.

        Args:
            max_cycles: The maximum number of clock cycles for one record.
            input_count: The number of inputs of the layer.
            output_count: The number of outputs of the layer.
            group_size: The number of inputs that arrive together. A group fills adjacent lanes.
        """
        candidates = []
        for unit_count in range(divide_ceiling(output_count, max_cycles), output_count + 1):
            min_lanes = divide_ceiling(input_count, max_cycles // divide_ceiling(output_count, unit_count))
            lane_count = min(divide_ceiling(min_lanes, group_size) * group_size, input_count)
            candidates.append(cls(input_count, output_count, lane_count, unit_count))
        # The bias and rounding logic of a unit costs about as much as two lanes.
        return min(candidates, key=lambda candidate: candidate.unit_count * (candidate.lane_count + 2))

    @property
    def fold_count(self) -> int:
        """The number of cycles that one accumulation takes."""
        return divide_ceiling(self.input_count, self.lane_count)

    @property
    def row_count(self) -> int:
        """The number of passes over the inputs."""
        return divide_ceiling(self.output_count, self.unit_count)

    @property
    def cycle_count(self) -> int:
        """The number of cycles that one record takes."""
        return self.fold_count * self.row_count

    @property
    def multiplier_count(self) -> int:
        """The number of products in one cycle."""
        return self.unit_count * self.lane_count

    @property
    def last_fold_lane_count(self) -> int:
        """The number of lanes that carry an input in the last fold."""
        return (self.input_count - 1) % self.lane_count + 1

    @property
    def input_fifo_depth(self) -> int:
        """The depth of each input FIFO, which buffers a record while the layer finishes the previous one."""
        return 3 + (self.fold_count if self.row_count > 1 else 1)


@dataclass(frozen=True)
class FoldedLayer:
    """A dense layer with its schedule and ranges. The columns of `matrix` are in the arrival order of the inputs."""

    dense: Dense
    matrix: NDArray[np.int64]
    folding: Folding
    accumulator_range: Range
    output_range: Range

    @property
    def weight_range(self) -> Range:
        """The range of the weights."""
        return compute_table_range(self.matrix)

    @property
    def bias_range(self) -> Range:
        """The range of the biases."""
        return compute_table_range(self.dense.biases)

    @property
    def has_weight_rom(self) -> bool:
        """Whether the weights form one wide ROM. Otherwise they become logic, where a zero removes its multiplier."""
        return self.folding.cycle_count > _MAX_LOGIC_TABLE_DEPTH and self.folding.multiplier_count <= _MAX_ROM_COLUMNS

    @property
    def weight_table(self) -> list[list[int]]:
        """For each cycle, the weight of each lane of each unit. The matrix is padded with zeros."""
        input_count, output_count, lane_count, unit_count = folding = self.folding
        padded_matrix = np.pad(self.matrix, [(0, -output_count % unit_count), (0, -input_count % lane_count)])
        blocks = padded_matrix.reshape(folding.row_count, unit_count, folding.fold_count, lane_count).swapaxes(1, 2)
        rows: list[list[int]] = blocks.reshape(folding.cycle_count, -1).tolist()
        return rows

    @property
    def bias_table(self) -> list[tuple[int, ...]]:
        """For each row, the bias of each unit."""
        output_count, unit_count = self.folding.output_count, self.folding.unit_count
        padded_biases = self.dense.biases + (0,) * (-output_count % unit_count)
        return [padded_biases[start : start + unit_count] for start in range(0, output_count, unit_count)]


def fold_layers(model: Model, features: AnyFeatureEmitter, max_cycles: int) -> list[FoldedLayer]:
    """Return the layers of `model`, folded into `max_cycles` each, for inputs in the order that `features` sends."""
    layers, group_size, ranges = list[FoldedLayer](), features.group_size, model.compute_layer_ranges()
    for dense, input_ranges, output_ranges in zip(model.layers, ranges, ranges[1:], strict=False):
        matrix = dense.matrix.astype(np.int64)
        if not layers:
            # A padding value selects the appended column of zeros.
            columns = [-1 if index is None else index for index in features.output_order]
            matrix = np.pad(matrix, [(0, 0), (0, 1)])[:, columns]
        folding = Folding.from_cycle_limit(max_cycles, matrix.shape[1], len(matrix), group_size)
        sum_range = Range.union(dense.compute_accumulator_ranges(input_ranges, model.conditioning.divisor_range))
        accumulator_range = widen_for_rounding(sum_range, dense.shift)
        layers.append(FoldedLayer(dense, matrix, folding, accumulator_range, Range.union(output_ranges)))
        group_size = folding.unit_count
    return layers
