"""The viper emitter of dense layers and their decision, which keeps every intermediate value within 32 bits."""

import math
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from pulsesmith.codegen.micropython.stage_emitters import AnyFeatureEmitter, DecisionEmitter
from pulsesmith.codegen.micropython.tables import SIGN_OFFSET, Table
from pulsesmith.model import Decision, Dense, Range
from pulsesmith.model.arithmetic import INT32, round_shift
from pulsesmith.model.stages.energy import MAX_KNOT
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH


class LayerPlan(NamedTuple):
    """How the sums of one dense layer are computed."""

    dense: Dense
    input_array: str
    """The workspace array that holds the inputs."""
    has_signed_inputs: bool
    has_wide_sums: bool
    """Whether a sum can exceed 32 bits, and so needs two words."""
    products_per_carry: int
    """The number of products that a wide sum adds between carries, or 0 if one product is already too large."""
    unroll_count: int
    has_32_bit_outputs: bool
    """Whether a sum fits 32 bits after its shift."""


class LayersEmitter(DecisionEmitter[Decision]):
    """One function that computes all layers, the score and the label."""

    template = "micropython/stages/layers.py.j2"
    needs_charge = True
    has_result_thresholds = True
    knot_offset = MAX_KNOT

    @property
    @override
    def workspace_fields(self) -> list[str]:
        optional_fields = {"LOG_CHARGE": self.needs_log_charge, "DIVISOR": self.model.conditioning.divides}
        return ["CHARGE", "REASON", *(field for field, is_used in optional_fields.items() if is_used)]

    @property
    @override
    def workspace_arrays(self) -> dict[str, int]:
        return {_get_input_array(index): len(layer.weights[0]) for index, layer in enumerate(self.model.layers)}

    @property
    @override
    def needs_log_charge(self) -> bool:
        return bool(self.stage.cut)

    @property
    @override
    def push_chunk_length(self) -> int:
        return int(math.ceil(4 * self.model.input.record_length / RESTORER_BLOCK_LENGTH) * RESTORER_BLOCK_LENGTH)

    @override
    def build_tables(self, features: AnyFeatureEmitter) -> dict[str, Table]:
        matrices = [layer.matrix for layer in self.model.layers]
        if feature_order := features.output_order:
            matrices[0] = matrices[0][:, feature_order]
        layer_tables = (
            np.column_stack(
                [np.mod(layer.biases, 2**16), np.right_shift(layer.biases, 16) + SIGN_OFFSET, matrix + SIGN_OFFSET]
            ).ravel()
            for layer, matrix in zip(self.model.layers, matrices, strict=True)
        )
        description = (
            "For each unit: the low and high half of its bias, then its weights. Signed values have 32768 added."
        )
        tables = {"WEIGHTS": Table.from_values(description, "H", np.concatenate(list(layer_tables)))}
        if cut := self.stage.cut:
            description = f"The knots of the cut plus {MAX_KNOT}. The last is repeated, so that each has a successor."
            tables["KNOTS"] = Table.from_values(description, "I", np.add([*cut.knots, cut.knots[-1]], MAX_KNOT))
        return tables

    @cached_property
    def layers(self) -> list[LayerPlan]:
        """The plan of each layer."""
        layer_ranges = self.model.compute_layer_ranges()
        return [self._plan_layer(index, layer_ranges[index]) for index in range(len(self.model.layers))]

    @cached_property
    def has_wide_logits(self) -> bool:
        """Whether the outputs of the last layer take two words until the score is computed."""
        return self.model.conditioning.divides or not INT32.contains(
            self.stage.compute_numerator_range(self.model.compute_layer_ranges()[-1])
        )

    def _plan_layer(self, index: int, input_ranges: list[Range]) -> LayerPlan:
        dense = self.model.layers[index]
        low, high = Range.union(dense.compute_accumulator_ranges(input_ranges, self.model.conditioning.divisor_range))
        has_wide_sums = not INT32.contains(Range(low - 1, high + 2**dense.shift))
        max_product = (np.abs(dense.matrix) * [input_range.magnitude for input_range in input_ranges]).max()
        # The low word is below 2^25 after a carry, and after the bias.
        products_per_carry = next((count for count in (8, 4, 2, 1) if count * max_product + 2**25 <= INT32.high), 0)
        output_range = Range(round_shift(low - 1, dense.shift), round_shift(high, dense.shift))
        return LayerPlan(
            dense=dense,
            input_array=_get_input_array(index),
            has_signed_inputs=Range.union(input_ranges).low < 0,
            has_wide_sums=has_wide_sums,
            products_per_carry=products_per_carry,
            # A loop must stay within the 2 kB range of an Armv6-M branch.
            unroll_count=16 if not has_wide_sums else 8 if products_per_carry else 1,
            has_32_bit_outputs=INT32.contains(output_range),
        )


def _get_input_array(layer_index: int) -> str:
    return f"HIDDEN_{layer_index}" if layer_index else "FEATURES"
