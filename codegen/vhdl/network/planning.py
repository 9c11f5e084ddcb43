"""Selection of an implementation for each dense layer, from estimates of size, interval and latency.

A layer receives a record as beats of one or more lanes, and outputs its results in the same way. It is either one adder
graph, which takes all inputs in parallel, or a set of multipliers that step through the weights.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.vhdl.adder_graph import count_signed_digits, get_bit_width
from pulsesmith.codegen.vhdl.adder_pipeline import get_levels_per_clock
from pulsesmith.codegen.vhdl.block import Budget
from pulsesmith.codegen.vhdl.memory import estimate_memory_luts
from pulsesmith.model import Dense, Range

MULTIPLIER_PORT_BITS = 18
"""The narrower port of a 7-series multiplier, and both ports of an ECP5's."""
MAX_SINGLE_STAGE_MUX_INPUTS = 16
"""A multiplexer with more inputs than this takes two clocks."""

# Costs, in LUTs. A Zynq has about 220 LUTs for each DSP slice.
_DSP_COST = 220
_BRAM_COST = 129
# Each clock of latency beyond this target adds a cost in two cases: a trigger, which classifies the raw samples of
# every record, and a network of a single sum, which saves little by being slow.
_TARGET_LATENCY_CLOCKS = 9
_LATENCY_COST = 600
# Above this size, a layer uses multipliers and more clocks instead of filling the device with adders.
_MAX_GRAPH_LUTS = 12_000
_MAX_BIAS_STEPS = 6
_WRITE_PORT_LUTS = 40


class BeatStream(NamedTuple):
    """The format and the timing in which a record reaches a layer."""

    beat_count: int
    lane_count: int
    spacing: int
    """The minimum clocks between two beats, during which the values hold."""
    period: int
    """The minimum clocks between the last beats of two records."""


class Layer:
    """A dense layer, with the ranges and limits that all its implementations need."""

    is_loadable = False

    def __init__(
        self, dense: Dense, input_ranges: list[Range], output_ranges: list[Range], divisor_range: Range | None
    ) -> None:
        self.dense, self.input_ranges, self.output_ranges, self.divisor_range = (
            dense,
            input_ranges,
            output_ranges,
            divisor_range,
        )
        self.weights, self.rounding_offset = dense.matrix.astype(np.int64), 2**dense.shift // 2
        sum_range = self._compute_sum_range()
        self.sum_range = Range(sum_range.low, sum_range.high + self.rounding_offset)
        unclipped_range = Range(sum_range.low >> dense.shift, self.sum_range.high >> dense.shift)
        low, high = dense.limits or unclipped_range
        low = 0 if dense.activation == "relu" else low
        self.floor, self.ceiling = (
            low if unclipped_range.low < low else None,
            high if unclipped_range.high > high else None,
        )
        self.offsets = [self.rounding_offset + (0 if divisor_range else bias) for bias in dense.biases]
        self.bias_steps = self._split_biases()
        self.operand_range = Range.union(
            [*input_ranges, *(Range(0, self._max_divisor << shift) for shift, _ in self.bias_steps)]
        )
        bounds = np.array(self.list_coefficient_bounds())
        self.weight_range = Range(int(bounds.min(initial=-8)), int(bounds.max(initial=7)))
        rows = [(*row, bias) if divisor_range else row for row, bias in zip(dense.weights, dense.biases, strict=True)]
        self.digit_counts = [sum(map(count_signed_digits, row)) for row in rows]

    def _compute_sum_range(self) -> Range:
        return Range.union(self.dense.compute_accumulator_ranges(self.input_ranges, self.divisor_range or Range(1, 1)))

    @property
    def coefficients(self) -> NDArray[np.int64]:
        """One row for each output: its weights, and then its weight in each bias step."""
        return np.column_stack([self.weights, *(step_weights for _, step_weights in self.bias_steps)])

    def list_coefficient_bounds(self) -> list[NDArray[np.int64]]:
        """Return matrices whose elementwise minimum and maximum bound `coefficients` at run time."""
        return [self.coefficients]

    def list_offset_bounds(self) -> list[list[int]]:
        """Return lists whose elementwise minimum and maximum bound `offsets` at run time."""
        return [self.offsets]

    @property
    def _max_divisor(self) -> int:
        return self.divisor_range.high if self.divisor_range else 1

    def _split_biases(self) -> list[tuple[int, list[int]]]:
        """Split bias times divisor into multiplier steps, each a shift of the divisor and a weight for each unit."""
        biases, limit = np.array(self.dense.biases, dtype=np.int64), 2 ** (MULTIPLIER_PORT_BITS - 1)
        max_bias = int(np.maximum(biases, ~biases).max())
        if not self.divisor_range or not biases.any():
            return []
        if max_bias < limit:
            return [(0, biases.tolist())]
        # Several steps cost less than an operand that is too wide for one multiplier.
        shift = MULTIPLIER_PORT_BITS - 1 - get_bit_width(self.divisor_range)
        step_count = (max_bias >> shift) // (limit - 1) + 1
        if step_count >= _MAX_BIAS_STEPS:
            shift, step_count = max_bias.bit_length() - MULTIPLIER_PORT_BITS + 1, 1
        high_steps = [
            (shift, (((biases >> shift) + step_index) // step_count).tolist()) for step_index in range(step_count)
        ]
        return [*high_steps, (0, (biases % 2**shift).tolist())]

    @property
    def limb_count(self) -> int:
        """The number of multipliers that one operand needs."""
        return 1 if self.operand_range.signed_bits <= MULTIPLIER_PORT_BITS else 2

    @property
    def has_requantization_logic(self) -> bool:
        """Whether requantization takes logic, and therefore the delay of one adder."""
        return (
            self.floor is not None
            or self.ceiling is not None
            or (self.dense.rounding_mode == "even" and self.rounding_offset > 0)
        )

    @property
    def levels_per_clock(self) -> int:
        """The number of chained adders in each clock."""
        return get_levels_per_clock(self.sum_range.signed_bits)

    def count_stages(self, term_count: int) -> int:
        """Return the number of clocks needed to add `term_count` terms and requantize the sum."""
        return max(ceil(((term_count - 1).bit_length() + self.has_requantization_logic) / self.levels_per_clock), 1)

    @property
    def requantization_luts(self) -> int:
        """The LUTs that requantize one output. The flip-flop's synchronous reset implements one limit."""
        has_both_limits = self.floor is not None and self.ceiling is not None
        return 2 * self.has_requantization_logic + has_both_limits * get_bit_width(Range.union(self.output_ranges))


class AdderLayer(NamedTuple):
    """A layer implemented as one adder graph."""

    layer: Layer
    source: BeatStream

    @property
    def dsp(self) -> int:
        """The number of DSP slices."""
        return 0

    @property
    def step_count(self) -> int:
        """The number of clocks per record."""
        return 1

    @property
    def stage_count(self) -> int:
        """The number of pipeline stages of the graph."""
        return self.layer.count_stages(max(self.layer.digit_counts) + 1)

    @property
    def sink(self) -> BeatStream:
        """The format and the timing of the outputs."""
        return BeatStream(1, len(self.layer.output_ranges), self.source.period, self.source.period)

    @property
    def busy_clocks(self) -> int:
        """The clocks from the last beat of an isolated record to the end of its last step."""
        return 1

    @property
    def delay_clocks(self) -> int:
        """The clocks from the last step to the outputs, including the deserializer."""
        return self.stage_count - 1 + (self.source.beat_count > 1)

    @property
    def luts(self) -> int:
        """The estimated LUT count. Sharing leaves about two adders for three digits."""
        adder_count = 2 * sum(self.layer.digit_counts) // 3
        return (
            adder_count * (get_bit_width(Range.union(self.layer.input_ranges)) + 2)
            + self.sink.lane_count * self.layer.requantization_luts
        )

    @property
    def cost(self) -> int:
        """The total cost, in LUTs."""
        return self.luts


class MultiplierLayer(NamedTuple):
    """A layer that multiplies `lane_count` inputs by the weights of `unit_count` outputs in each step."""

    layer: Layer
    source: BeatStream
    lane_count: int
    unit_count: int

    @property
    def pass_count(self) -> int:
        """The number of passes over the inputs."""
        return ceil(len(self.layer.output_ranges) / self.unit_count)

    @property
    def chunk_count(self) -> int:
        """The number of steps for each beat."""
        return ceil(self.source.lane_count / self.lane_count)

    @property
    def mux_input_count(self) -> int:
        """The number of steps for the last beat, including the bias steps."""
        return self.chunk_count + len(self.layer.bias_steps)

    @property
    def pass_step_count(self) -> int:
        """The number of steps in one pass."""
        return (self.source.beat_count - 1) * self.chunk_count + self.mux_input_count

    @property
    def step_count(self) -> int:
        """The number of steps for one record."""
        return self.pass_count * self.pass_step_count

    @property
    def is_buffered(self) -> bool:
        """Whether a beat may still be needed when the next one arrives."""
        if self.source.beat_count == 1:
            return self.step_count > self.source.spacing
        return self.pass_count > 1 or self.mux_input_count > self.source.spacing

    @property
    def dsp(self) -> int:
        """The number of DSP slices."""
        return self.unit_count * self.lane_count * self.layer.limb_count

    @property
    def fetch_clocks(self) -> int:
        """The clocks from a step to its operands."""
        clock_count = 1 + self.is_buffered + (self.mux_input_count > MAX_SINGLE_STAGE_MUX_INPUTS)
        # Loadable weights cannot be read ahead of a record, because its bank is not yet known.
        return max(clock_count, 1 + self.layer.is_loadable)

    @property
    def stage_count(self) -> int:
        """The clocks from the multipliers' sums to the outputs."""
        return self.layer.count_stages(self.lane_count * self.layer.limb_count)

    @property
    def sink(self) -> BeatStream:
        """The format and the timing of the outputs."""
        period = self.step_count if self.is_buffered else max(self.step_count, self.source.period)
        return BeatStream(
            self.pass_count, self.unit_count, period if self.pass_count == 1 else self.pass_step_count, period
        )

    @property
    def busy_clocks(self) -> int:
        """The clocks from the last beat of an isolated record to the end of its last step."""
        overlap_clocks = (self.source.beat_count - 1) * self.source.spacing
        return (
            self.is_buffered
            + max(self.mux_input_count, self.pass_step_count - overlap_clocks)
            + self.step_count
            - self.pass_step_count
        )

    @property
    def delay_clocks(self) -> int:
        """The clocks from the last step to the outputs: operands, products, sums and adders."""
        return self.fetch_clocks + 1 + self.stage_count

    def compute_buffer_depth(self, record_beat_count: int, interval: int, is_first_layer: bool) -> int:
        """Return the number of words in the input buffer, a power of two.

        Args:
            record_beat_count: The beats of a record at the network's input.
            interval: The interval of the network.
            is_first_layer: Whether this layer reads the network's input.
        """
        beat_count, _, spacing, _ = self.source
        if is_first_layer and self.step_count == beat_count + len(self.layer.bias_steps):
            word_count = self.mux_input_count + 2
        else:
            # Gaps can delay a record until just before the next one, whose beats then arrive while it is processed.
            record_count, clocks = divmod(
                max(self.busy_clocks + (beat_count - 1) * spacing - record_beat_count + 2, 0), interval
            )
            word_count = (1 + record_count) * beat_count + min(beat_count, clocks // spacing + 1)
        return 1 << word_count.bit_length()

    @property
    def _step_bits(self) -> int:
        return self.unit_count * self.lane_count * self.layer.weight_range.signed_bits

    def _estimate_buffer_costs(self, depth: int) -> tuple[int, int]:
        """Return the cost of a buffer of `depth` words in LUT RAM, and in block RAM."""
        word_bits = self.is_buffered * (
            self.source.lane_count * get_bit_width(self.layer.operand_range) + (15 if self.layer.divisor_range else 0)
        )
        return 4 * ceil(word_bits / 6) * ceil(depth / 32), _BRAM_COST * _count_block_rams(word_bits, depth) // 2

    def _estimate_table_costs(self) -> tuple[int, int]:
        """Return the cost of the weights in LUTs, and in block RAM."""
        if not self.layer.is_loadable:
            word_bits, depth = self._step_bits, self.step_count
            return ceil(word_bits * max(depth / 64, 0.6)), _BRAM_COST * _count_block_rams(word_bits, depth)
        # Each weight of a step has its own memory of two banks.
        memory_count, depth = self.unit_count * self.lane_count, 2 * self.step_count
        bits = self.layer.weight_range.signed_bits
        costs = estimate_memory_luts(depth, bits), _BRAM_COST * _count_block_rams(bits, depth) // 2
        return memory_count * costs[0], memory_count * costs[1]

    @property
    def _logic_luts(self) -> int:
        layer = self.layer
        mux_luts = self.lane_count * get_bit_width(layer.operand_range) * ceil((self.mux_input_count - 1) / 2.5)
        adder_luts = (self.lane_count * layer.limb_count - 1) * layer.sum_range.signed_bits
        initial_sum_luts = (
            layer.sum_range.signed_bits * ceil(self.pass_count / 64) // 2
            if self.pass_count > 1 and not layer.divisor_range
            else 0
        )
        counter_luts = 3 * self.step_count.bit_length() * (1 + self.is_buffered)
        if layer.is_loadable:
            counter_luts += _WRITE_PORT_LUTS + self.unit_count * self.lane_count
            initial_sum_luts = 0 if layer.divisor_range else estimate_memory_luts(2 * self.pass_count, 32)
        return mux_luts + self.unit_count * (adder_luts + initial_sum_luts + layer.requantization_luts) + counter_luts

    def estimate_luts(self, depth: int) -> int:
        """Return the LUT count with a buffer of `depth` words. Synthesis uses block RAM where that is cheaper."""
        table_costs = self._estimate_table_costs()
        return self._logic_luts + sum(
            luts for luts, block_ram_cost in (table_costs, self._estimate_buffer_costs(depth)) if luts <= block_ram_cost
        )

    @property
    def cost(self) -> int:
        """The total cost, in LUTs. One LUT holds 64 bits of the weights."""
        buffer_cost = min(
            self._estimate_buffer_costs(2 * self.source.beat_count if self.pass_count * self.chunk_count > 1 else 1)
        )
        table_cost = (
            min(self._estimate_table_costs()) if self.layer.is_loadable else self._step_bits * self.step_count // 64
        )
        return self._logic_luts + buffer_cost + table_cost + _DSP_COST * self.dsp


def _count_block_rams(bits: int, depth: int) -> int:
    """Return the number of 18-kbit block RAMs for `depth` words of width `bits`."""
    return min(
        ceil(bits / port_bits) * ceil(depth / port_depth)
        for port_bits, port_depth in ((36, 512), (18, 1024), (9, 2048), (1, 16384))
    )


class Plan(NamedTuple):
    """The implementations of the first layers of a network, or of all layers."""

    interval: int
    dsp: int = 0
    cost: int = 0
    latency: int = 0
    """The latency of an isolated record."""
    implementations: tuple[AdderLayer | MultiplierLayer, ...] = ()


def _list_chunk_sizes(item_count: int) -> list[int]:
    """Return each chunk size that is the smallest for some number of chunks of `item_count` items."""
    return sorted({ceil(item_count / chunk_count) for chunk_count in range(1, item_count + 1)})


def _iter_implementations(layer: Layer, source: BeatStream, dsp: int) -> Iterator[AdderLayer | MultiplierLayer]:
    adder_layer, minimal_layer = AdderLayer(layer, source), MultiplierLayer(layer, source, 1, 1)
    if layer.is_loadable:
        if minimal_layer.step_count == 1:
            yield minimal_layer
    elif adder_layer.luts <= _MAX_GRAPH_LUTS or minimal_layer.step_count == 1:
        yield adder_layer
    for lane_count, unit_count in product(
        _list_chunk_sizes(source.lane_count), _list_chunk_sizes(len(layer.output_ranges))
    ):
        implementation = MultiplierLayer(layer, source, lane_count, unit_count)
        if (implementation.dsp <= dsp or implementation == minimal_layer) and implementation.step_count > 1:
            yield implementation


def plan_layers(
    layers: Sequence[Layer], source: BeatStream, unused_beat_count: int, budget: Budget, is_trigger: bool
) -> Plan:
    """Return the best plan: first within the budget's DSP slices, then within its interval, then the cheapest.

    Args:
        layers: The layers of the network.
        source: The format and the timing of the features.
        unused_beat_count: The beats at the end of a record that have no weights, and so hide latency.
        budget: The limits on DSP slices and interval.
        is_trigger: Whether the network classifies raw samples at the full rate, which makes latency a cost.
    """
    is_latency_critical = is_trigger or len(layers) == len(layers[0].output_ranges) == 1

    @cache
    def list_extensions(layer: Layer, stream: BeatStream) -> list[tuple[BeatStream, Plan]]:
        return [
            (
                implementation.sink,
                Plan(
                    implementation.step_count,
                    implementation.dsp,
                    implementation.cost,
                    implementation.busy_clocks + implementation.delay_clocks,
                    (implementation,),
                ),
            )
            for implementation in _iter_implementations(layer, stream, budget.dsp)
        ]

    def compute_rank(plan: Plan) -> tuple[int, ...]:
        excess_latency = max(plan.latency - unused_beat_count - _TARGET_LATENCY_CLOCKS, 0) if is_latency_critical else 0
        cost = plan.cost + _LATENCY_COST * excess_latency
        # If the interval is missed anyway, twice the rate is worth at most twice the size.
        exceeds_interval = plan.interval > budget.interval
        return max(plan.dsp, budget.dsp), exceeds_interval, cost * plan.interval**exceeds_interval, plan.latency

    plans = [(source, Plan(source.period))]
    for layer in layers:
        plans_by_lane_count: dict[int, list[tuple[BeatStream, Plan]]] = {}
        for stream, prefix in plans:
            for sink, extension in list_extensions(layer, stream):
                totals = prefix.dsp + extension.dsp, prefix.cost + extension.cost, prefix.latency + extension.latency
                extended_plan = Plan(
                    max(prefix.interval, extension.interval),
                    *totals,
                    prefix.implementations + extension.implementations,
                )
                plans_by_lane_count.setdefault(sink.lane_count, []).append((sink, extended_plan))
        # Among plans with the same output lane count, a worse one is retained only if it uses fewer DSP slices.
        plans = []
        for group in plans_by_lane_count.values():
            min_dsp = None
            for sink, plan in sorted(group, key=lambda entry: compute_rank(entry[1])):
                if min_dsp is None or plan.dsp < min_dsp:
                    plans.append((sink, plan))
                    min_dsp = plan.dsp
    return min((plan._replace(latency=plan.latency + (sink.beat_count > 1)) for sink, plan in plans), key=compute_rank)
