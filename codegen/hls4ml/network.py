"""The dense layers of a model as hls4ml parameters: fixed-point types that keep them bit-exact, and reuse factors.

The inputs and outputs of a layer are integers. Its weights, biases and sums have `shift` fraction bits, so the cast to
the output type performs the model's rounding and saturation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pulsesmith.codegen.hls.ap_types import compute_bit_width, compute_table_range
from pulsesmith.codegen.hls.registry import create_decision_emitter
from pulsesmith.codegen.hls.timing import PROCESS_CYCLES, divide_ceiling
from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.model import Dense, Floats, Model, Range, Records
from pulsesmith.model.arithmetic import saturate

# hls4ml's Latency strategy unrolls every product, and Vitis HLS cannot partition a larger array.
_MAX_UNROLLED_WEIGHTS = 4096


class FixedType(NamedTuple):
    """An `ap_fixed` type. `code_range` is its range in units of its least significant bit."""

    code_range: Range
    fraction_bits: int = 0
    modes: tuple[str, ...] = ()

    @classmethod
    def from_range(cls, code_range: Range, fraction_bits: int = 0) -> FixedType:
        """Return the narrowest type with `fraction_bits` that holds `code_range`."""
        return cls(Range.from_width(compute_bit_width(code_range), code_range.low < 0), fraction_bits)

    def __str__(self) -> str:
        is_signed = self.code_range.low < 0
        width = self.code_range.high.bit_length() + is_signed
        arguments = (width, width - self.fraction_bits, *self.modes)
        return f"ap_{'u' * (not is_signed)}fixed<{','.join(map(str, arguments))}>"


@dataclass(frozen=True)
class Layer:
    """One hls4ml Dense layer and the ReLU after it. `weights` has one row for each output."""

    weights: Floats
    biases: Floats
    weight_type: FixedType
    bias_type: FixedType
    sum_type: FixedType
    output_type: FixedType
    reuse_factor: int

    @property
    def multiplier_count(self) -> int:
        """The number of products in one cycle. A zero weight saves its multiplier only at a reuse factor of 1."""
        if self.reuse_factor > 1:
            return divide_ceiling(self.weights.size, self.reuse_factor)
        return int((self.weights != 0).sum())


def build_project_names(name: str) -> dict[str, str]:
    """Return the `directory` and the top `function` of the hls4ml project for the prefix `name`."""
    return {"directory": f"{name}_hls4ml", "function": f"{name}_network"}


class Network:
    """The layers for hls4ml. A divisor is an extra input, which an extra unit of each hidden layer passes on.

    Args:
        model: The model whose layers are converted.
        name: The prefix of the project's names.
        reuse_factor: The reuse factor of the largest layer, and the maximum for the others.

    Raises:
        PulsesmithError: hls4ml is not installed, or cannot implement the model or `reuse_factor` exactly.
    """

    def __init__(self, model: Model, name: str, reuse_factor: int) -> None:
        create_decision_emitter(model)  # Rejects a model without dense layers.
        require_extra("hls4ml", "the target hls4ml", "hls4ml")
        self.model, self.reuse_factor = model, reuse_factor
        self.directory, self.function = build_project_names(name).values()
        conditioning, ranges = model.conditioning, model.compute_layer_ranges()
        self._divisor_ranges = [conditioning.divisor_range] if conditioning.divides else []
        self.input_type = FixedType.from_range(Range.union([*ranges[0], *self._divisor_ranges]))
        self.input_count = len(ranges[0]) + len(self._divisor_ranges)
        tables = [self._build_tables(dense) for dense in model.layers]
        largest_matrix = max((weights for weights, _ in tables), key=np.size)
        self.strategy = "Latency" if largest_matrix.size <= _MAX_UNROLLED_WEIGHTS else "Resource"
        if reuse_factor not in (valid_factors := _list_reuse_factors(largest_matrix)):
            raise PulsesmithError(
                f"hls4ml cannot use --reuse-factor {reuse_factor} for the largest layer, of {largest_matrix.shape[1]} "
                f"inputs and {len(largest_matrix)} outputs: choose from {', '.join(map(str, valid_factors))}"
            )
        self.layers = [
            self._build_layer(dense, input_ranges, weights, biases)
            for dense, input_ranges, (weights, biases) in zip(model.layers, ranges, tables, strict=False)
        ]

    @property
    def interval(self) -> int:
        """The cycles from one call to the next. With the Resource strategy, calls cannot overlap."""
        if self.strategy == "Latency":
            return self.reuse_factor
        return sum(layer.reuse_factor + PROCESS_CYCLES for layer in self.layers)

    def compute_activations(self, records: Records) -> list[Floats]:
        """Return the reference's network inputs for `records`, and then the outputs of each layer."""
        pulse = self.model.conditioning(records)
        *layer_inputs, logits = self.model.compute_activations(pulse)
        if self._divisor_ranges:
            layer_inputs = [np.column_stack([inputs, pulse.divisor]) for inputs in layer_inputs]
        return [*layer_inputs, logits]

    def _build_tables(self, dense: Dense) -> tuple[Floats, Floats]:
        """Return the integer weights and biases of `dense`. With a divisor, the biases become its weights."""
        if not self._divisor_ranges:
            return dense.matrix, np.array(dense.biases, dtype=np.float64)
        weights = np.column_stack([dense.matrix, dense.biases])
        if dense.activation == "relu":
            weights = np.pad(weights, [(0, 1), (0, 0)])
            weights[-1, -1] = 2**dense.shift
        return weights, np.zeros(len(weights))

    def _build_layer(self, dense: Dense, input_ranges: list[Range], weights: Floats, biases: Floats) -> Layer:
        shift = dense.shift
        sum_range = Range.union(dense.compute_accumulator_ranges(input_ranges, self.model.conditioning.divisor_range))
        divisor_ranges = self._divisor_ranges if dense.activation == "relu" else []
        # Rounding reads the lowest integer bit, so a sum has at least one.
        extra_ranges = (Range(0, high << shift) for _, high in [Range(0, 1), *divisor_ranges])
        reuse_factors = _list_reuse_factors(weights) if self.strategy == "Resource" else [self.reuse_factor]
        return Layer(
            weights=weights / 2**shift,
            biases=biases / 2**shift,
            weight_type=FixedType.from_range(compute_table_range(weights), shift),
            bias_type=FixedType.from_range(compute_table_range(biases), shift),
            sum_type=FixedType.from_range(Range.union([sum_range, *extra_ranges]), shift),
            output_type=_select_output_type(dense, sum_range, divisor_ranges),
            reuse_factor=max(factor for factor in reuse_factors if factor <= self.reuse_factor),
        )


def _list_reuse_factors(weights: Floats) -> list[int]:
    from hls4ml.backends import get_backend

    factors: list[int] = get_backend("Vitis").get_valid_reuse_factors(weights.shape[1], len(weights))
    return factors


def _select_output_type(dense: Dense, sum_range: Range, divisor_ranges: list[Range]) -> FixedType:
    """Return the narrowest type that saturates the rounded sums at the layer's limits, and holds `divisor_ranges`."""
    lower_limit = 0 if dense.activation == "relu" else None
    rounded_range = dense.model_copy(update={"limits": None}).compute_requantized_range(sum_range)
    unsaturated_range = np.clip(rounded_range, lower_limit, np.inf)
    expected_range = np.clip(unsaturated_range, *dense.limits) if dense.limits else unsaturated_range
    rounding_mode = "AP_RND_CONV" if dense.rounding_mode == "even" else "AP_RND"
    can_saturate = (unsaturated_range != expected_range).any()
    for width in range(1, 54):
        signed_range = Range.from_width(max(width, 2))
        for code_range, overflow_mode in (
            (Range.from_width(width, False), "AP_SAT"),
            (signed_range, "AP_SAT"),
            (Range(-signed_range.high, signed_range.high), "AP_SAT_SYM"),
        ):
            is_exact = (saturate(unsaturated_range, code_range) == expected_range).all()
            if is_exact and all(map(code_range.contains, divisor_ranges)):
                return FixedType(code_range, 0, (rounding_mode, overflow_mode if can_saturate else "AP_WRAP"))
    divisor_clause = f" and also carries the divisor, of up to {divisor_ranges[0].high}" if divisor_ranges else ""
    raise PulsesmithError(
        f"no ap_fixed type of hls4ml saturates at the layer limits of {dense.limits}{divisor_clause}: "
        "use the target hls"
    )
