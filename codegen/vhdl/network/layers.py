"""The dense layers in VHDL: an entity and a package for each, in the implementation that `planning` selects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl.adder_graph import AdderGraph, build_matrix_graph, get_bit_width
from pulsesmith.codegen.vhdl.adder_pipeline import NumberType, build_pipeline
from pulsesmith.codegen.vhdl.block import Beats, Block, Budget, render_units
from pulsesmith.codegen.vhdl.network.loadable import compute_value_ranges, list_layers
from pulsesmith.codegen.vhdl.network.planning import (
    MAX_SINGLE_STAGE_MUX_INPUTS,
    MULTIPLIER_PORT_BITS,
    AdderLayer,
    BeatStream,
    MultiplierLayer,
    plan_layers,
)
from pulsesmith.codegen.vhdl.table_guard import append_guard_row, append_guard_value, needs_guard
from pulsesmith.model import Dense, Model, Range

_TOP_LUTS = 15


class _Limb(NamedTuple):
    """The bits of an operand that one multiplier takes."""

    shift: int
    bits: int
    is_signed: bool


def build_block(
    model: Model,
    name: str,
    beats: Beats,
    budget: Budget,
    is_trigger: bool = False,
    is_loadable: bool = False,
    first_layer: Dense | None = None,
) -> Block:
    """Build the entity `{name}_network`, which computes the last layer's outputs from the features.

    Args:
        model: A model with dense layers.
        name: The prefix of the design units.
        beats: The order in which the features arrive.
        budget: The limits on DSP slices and interval.
        is_trigger: Whether the network classifies raw samples at the full rate, which makes latency a cost.
        is_loadable: Whether the weights and biases come from the port `bank`.
        first_layer: Replaces that of `model`, if the features arrive in another linear basis with the same ranges.
    """
    layers, has_divisor = list_layers(model, is_loadable, first_layer), model.conditioning.divides
    # Pruning often removes all weights at the ends of the window. The network can then finish before the record does.
    weighted_features = set(np.array(layers[0].list_coefficient_bounds()).nonzero()[2].tolist())
    weighted_beats = [index for index, beat in enumerate(beats) if weighted_features.intersection(beat)] or [0]
    first_index, last_index, beat_count = weighted_beats[0], weighted_beats[-1], len(beats)
    unused_beat_count = beat_count - 1 - last_index
    source = BeatStream(last_index + 1 - first_index, len(beats[0]), 1, beat_count)
    plan = plan_layers(layers, source, unused_beat_count, budget, is_trigger)

    common_context = {"model": model, "name": name, "has_divisor": has_divisor, "is_loadable": is_loadable}
    needs_deserializer = plan.implementations[-1].sink.beat_count > 1 or any(
        isinstance(implementation, AdderLayer) and implementation.source.beat_count > 1
        for implementation in plan.implementations
    )
    units = render_units(common_context, "network/deserializer") if needs_deserializer else {}
    input_beats, luts, isolated_latency, max_latency = beats[first_index : last_index + 1], _TOP_LUTS, 0, 0
    for layer_number, implementation in enumerate(plan.implementations, 1):
        layer, sink, unit = implementation.layer, implementation.sink, f"layer{layer_number}"
        depth = implementation.stage_count * layer.levels_per_clock - layer.has_requantization_logic
        if isinstance(implementation, AdderLayer):
            graph, context = _build_adder_layer(implementation, input_beats, depth)
            luts += graph.luts + sink.lane_count * layer.requantization_luts
        else:
            buffer_depth = implementation.compute_buffer_depth(beat_count, plan.interval, layer_number == 1)
            graph, context = _build_multiplier_layer(implementation, input_beats, depth)
            context["buffer_depth"] = buffer_depth
            luts += implementation.estimate_luts(buffer_depth)
        context |= common_context | _build_sum_context(implementation, graph)
        context |= {"unit": unit, "layer_number": layer_number}
        units[f"{unit}_pkg"] = render_template("vhdl/network/layer_pkg.vhd.j2", context)
        units[unit] = render_template("vhdl/network/layer.vhd.j2", context)
        output_count = len(layer.output_ranges)
        outputs = [*range(output_count), *[None] * sink.lane_count]
        input_beats = [outputs[start : start + sink.lane_count] for start in range(0, output_count, sink.lane_count)]
        # In the worst case, gaps delay the previous record until this one begins, and this one waits for it.
        previous_end = isolated_latency + implementation.step_count - (beat_count if last_index else plan.interval)
        layer_latency = implementation.busy_clocks + implementation.delay_clocks
        max_latency = max(max_latency, previous_end) + layer_latency
        isolated_latency += layer_latency
    latency = max(max_latency + (len(input_beats) > 1) - unused_beat_count, 1)
    network_context = {
        "implementations": plan.implementations,
        "value_bits": [
            Range.union(layer_ranges).signed_bits for layer_ranges in compute_value_ranges(model, is_loadable)
        ],
        "beat_count": beat_count,
        "first_weighted_beat": first_index,
        "last_weighted_beat": last_index,
        "interval": plan.interval,
        "latency": latency,
    }
    units |= render_units(common_context | network_context, "network/network")
    return Block(units, plan.interval, latency, plan.dsp, luts)


def _build_sum_context(implementation: AdderLayer | MultiplierLayer, graph: AdderGraph) -> dict[str, object]:
    """Return the template context that both implementations need: the adder graph and the requantization."""
    layer, input_range = implementation.layer, Range.union(implementation.layer.input_ranges)
    out_bits = Range.union(layer.output_ranges).signed_bits
    sum_bits = Range.union(map(graph.get_term_range, graph.outputs)).signed_bits
    return {
        "implementation": implementation,
        "layer": layer,
        "has_multipliers": isinstance(implementation, MultiplierLayer),
        "pipeline": build_pipeline(graph, layer.levels_per_clock, implementation.stage_count),
        "node_type": NumberType(graph.bits),
        "in_bits": input_range.signed_bits,
        "in_width": get_bit_width(input_range),
        "in_type": "signed" if input_range.low < 0 else "unsigned",
        "out_bits": out_bits,
        "sum_bits": max(sum_bits, layer.dense.shift + out_bits + 1),
    }


def _build_adder_layer(implementation: AdderLayer, beats: Beats, depth: int) -> tuple[AdderGraph, dict[str, object]]:
    layer = implementation.layer
    positions = {
        lane: position for position, lane in enumerate(lane for beat in beats for lane in beat) if lane is not None
    }
    weighted_inputs = [lane for lane in positions if layer.weights[:, lane].any()] or list(positions)[:1]
    rows, input_ranges = layer.weights[:, weighted_inputs], [layer.input_ranges[lane] for lane in weighted_inputs]
    if layer.divisor_range:
        rows, input_ranges = np.column_stack([rows, layer.dense.biases]), [*input_ranges, layer.divisor_range]
    return build_matrix_graph(rows.tolist(), layer.offsets, input_ranges, depth), {
        "input_positions": [positions[lane] for lane in weighted_inputs]
    }


def _build_multiplier_layer(
    implementation: MultiplierLayer, beats: Beats, depth: int
) -> tuple[AdderGraph, dict[str, object]]:
    layer, lane_count, unit_count, input_count = (
        implementation.layer,
        implementation.lane_count,
        implementation.unit_count,
        len(implementation.layer.input_ranges),
    )
    # The columns of a coefficient matrix are the inputs, the bias steps, and a column of zeros for unused lanes.
    zero_column, pass_count = input_count + len(layer.bias_steps), implementation.pass_count
    columns = np.full((implementation.pass_step_count, lane_count), zero_column)
    beat_columns = columns[: len(beats) * implementation.chunk_count].reshape(len(beats), -1)
    beat_columns[:, : len(beats[0])] = [[zero_column if lane is None else lane for lane in beat] for beat in beats]
    columns[len(beats) * implementation.chunk_count :, 0] = range(input_count, zero_column)
    unused_unit_count = pass_count * unit_count - len(layer.output_ranges)

    def arrange_coefficients(coefficients: NDArray[np.int64]) -> NDArray[np.int64]:
        """Index `coefficients` by pass, step, unit and lane."""
        rows = np.pad(coefficients, [(0, unused_unit_count), (0, 1)])[:, columns]
        return rows.reshape(pass_count, unit_count, *columns.shape).transpose(0, 2, 1, 3)

    def arrange_offsets(offsets: Sequence[int]) -> NDArray[np.int64]:
        return np.reshape([*offsets, *[0] * unused_unit_count], (pass_count, unit_count))

    weight_bounds = np.array([*map(arrange_coefficients, layer.list_coefficient_bounds())])
    offset_bounds = np.array([*map(arrange_offsets, layer.list_offset_bounds())])

    bits, is_signed = max(get_bit_width(layer.operand_range), 4), layer.operand_range.low < 0
    low_limb_bits = MULTIPLIER_PORT_BITS - 1 if bits > MULTIPLIER_PORT_BITS else MULTIPLIER_PORT_BITS // 2
    limbs = (
        [_Limb(0, low_limb_bits, False), _Limb(low_limb_bits, bits - low_limb_bits, is_signed)]
        if layer.limb_count > 1
        else [_Limb(0, bits, is_signed)]
    )
    limb_ranges = [Range.from_width(limb.bits, limb.is_signed) for limb in limbs]
    operand_ranges = np.array(
        [*layer.input_ranges, *(Range(0, layer.operand_range.high) for _ in layer.bias_steps), Range(0, 0)]
    )
    bounds = []
    for limb, factor_range in zip(limbs, limb_ranges, strict=True):
        operand_bounds = operand_ranges[columns] >> limb.shift if limb == limbs[-1] else np.array([[factor_range]])
        terms = weight_bounds[..., None] * operand_bounds[:, None]
        bounds.append([extreme(terms, axis=(0, -1), initial=0).sum(axis=1) for extreme in (np.min, np.max)])
    # Indexed by pass, unit, lane and limb. The first multiplier of a unit starts from its bias.
    lows, highs = np.moveaxis(np.array(bounds), 0, -1)
    lows[:, :, 0, 0] += offset_bounds.min(axis=0, initial=0)
    highs[:, :, 0, 0] += offset_bounds.max(axis=0, initial=0)
    sum_ranges = [*map(Range, lows.min(axis=0).ravel().tolist(), highs.max(axis=0).ravel().tolist(), strict=True)]
    rows = np.kron(np.eye(unit_count, dtype=np.int64), [2**limb.shift for limb in limbs] * lane_count)
    graph = build_matrix_graph(rows.tolist(), [0] * unit_count, sum_ranges, depth)

    factor_range = Range.union(limb_ranges)
    extreme_products = [bound * weight for bound in factor_range for weight in layer.weight_range]
    product_range = Range(min(extreme_products), max(extreme_products))
    sum_range, group_size = (
        Range.union([*sum_ranges, product_range]),
        2 ** ((implementation.mux_input_count - 1).bit_length() // 2),
    )
    weight_table = arrange_coefficients(layer.coefficients).reshape(implementation.step_count, -1)
    initial_sums = arrange_offsets(layer.offsets).tolist()
    # For each column of a loadable row, its step and its lane. An unused column gets a lane that does not exist.
    slots = {int(column): slot for slot, column in np.ndenumerate(columns) if column < input_count}
    column_slots = [slots.get(column, (0, lane_count)) for column in range(input_count + input_count % 2)]
    column_steps, column_lanes = zip(*column_slots, strict=True)
    return graph, {
        "weight_table": append_guard_row(weight_table.tolist(), layer.weight_range.signed_bits),
        "first_row_needs_guard": needs_guard(weight_table[0].tolist(), layer.weight_range.signed_bits),
        "weight_memories": weight_table.T.tolist(),
        "bias_memories": arrange_offsets(layer.dense.biases).T.tolist(),
        "column_modulus": 2 ** (len(column_slots) - 1).bit_length(),
        "column_steps": append_guard_value(column_steps),
        "column_lanes": append_guard_value(column_lanes),
        "initial_sums": initial_sums if pass_count == 1 else append_guard_row(initial_sums, sum_range.signed_bits),
        "operand_bits": bits,
        "limbs": limbs,
        "factor_range": factor_range,
        "product_range": product_range,
        "product_type": NumberType(product_range.signed_bits),
        "sum_range": sum_range,
        "sum_type": NumberType(sum_range.signed_bits),
        "group_size": group_size if implementation.mux_input_count > MAX_SINGLE_STAGE_MUX_INPUTS else 0,
    }
