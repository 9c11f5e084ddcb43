"""The VHDL classifier: all stages from a record's codes to its result, in one entity.

The main path leads from the window through the features and the network to the score. The side paths compute the
charge, the rejection reason and the cut. Whatever is ready early waits in a FIFO.
"""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from pulsesmith.codegen.vhdl.block import Block, Budget
from pulsesmith.codegen.vhdl.classifier import quotient, scaler, stages
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.memory import compute_depth_bits, estimate_fifo_luts
from pulsesmith.codegen.vhdl.network import layers
from pulsesmith.model.results import REASONS

# Lower bounds for the blocks whose stated latency is only a maximum.
_MIN_LATENCIES = {"scaler": 2, "network": 1, "quotient": 2}


class _BufferedField(NamedTuple):
    """A field of the result that waits in a FIFO."""

    min_clock: int
    """Its earliest arrival, counted from the window's last sample."""
    bits: int


def build_block(layout: ClassifierLayout, name: str, budget: Budget) -> Block:
    """Build the entity `{name}_classifier` for `layout`, with a network that fits the rest of `budget`.

    Gaps within a record do not count towards the interval: each record must follow the previous one as if they began
    `interval` clocks apart and had no gaps.
    """
    input_stage, decision = stages.build_input_stage(layout, name), stages.build_decision(layout, name)
    feature_path, score_path = _build_feature_path(layout, name), _build_score_path(layout, name)
    side_paths = _build_side_paths(layout, name)
    blocks = [input_stage, *feature_path.values(), *score_path.values(), *side_paths.values(), decision]
    network_budget = Budget(
        max(budget.interval, *(block.interval for block in blocks)),
        max(budget.dsp - sum(block.dsp for block in blocks), 0),
    )
    beats = layout.features.list_beats()
    is_trigger = layout.features.is_latency_critical and network_budget.interval <= layout.model.input.record_length
    network = layers.build_block(
        layout.model, name, beats, network_budget, is_trigger, layout.is_loadable, layout.features.first_layer
    )
    blocks.append(network)

    main_path = {**feature_path, "network": network, **score_path}
    interval = max(block.interval for block in blocks)
    fields, ready_clock = _schedule_fields(layout, main_path, side_paths)
    depth_bits = {
        key: compute_depth_bits(ceil((ready_clock - field.min_clock) / interval)) for key, field in fields.items()
    }
    latency = input_stage.latency + ready_clock + decision.latency
    units = {unit: text for block in blocks for unit, text in block.units.items()}
    input_units = [unit for unit in ("pedestal", "alignment", "window_buffer") if unit in units]
    units |= layout.render_units(
        name,
        "classifier/classifier",
        datapath=[*input_units, *main_path, "decision"],
        interval=interval,
        latency=latency,
        point_lane_count=layout.features.point_lane_count,
        feature_lane_count=len(beats[0]),
        feature_ports=layout.features.port_map,
        fifo_depth_bits=depth_bits,
        decision_ports=_build_decision_ports(fields, has_argmax="argmax" in main_path),
    )
    fifo_luts = sum(estimate_fifo_luts(field.bits, depth_bits[key]) for key, field in fields.items())
    luts = sum(block.lut for block in blocks) + fifo_luts
    return Block(units, interval, latency, sum(block.dsp for block in blocks), luts)


def _build_feature_path(layout: ClassifierLayout, name: str) -> dict[str, Block]:
    blocks = {"window": stages.build_window(layout, name)}
    if layout.model.conditioning.area:
        blocks["scaler"] = scaler.build_block(layout, name)
    return blocks | {layout.model.features.kind: layout.features.build_block(layout, name)}


def _build_score_path(layout: ClassifierLayout, name: str) -> dict[str, Block]:
    blocks = {"argmax": stages.build_argmax(layout, name)} if len(layout.model.classes) > 2 else {}
    if layout.model.conditioning.divides:
        blocks["quotient"] = quotient.build_block(layout, name)
    return blocks


def _build_side_paths(layout: ClassifierLayout, name: str) -> dict[str, Block]:
    blocks = {"logarithm": stages.build_logarithm(layout, name)} if layout.needs_logarithm else {}
    if layout.model.rejection:
        blocks["rejection"] = stages.build_rejection(layout, name)
    if layout.decision.cut:
        blocks["cut"] = stages.build_cut(layout, name)
    return blocks


def _schedule_fields(
    layout: ClassifierLayout, main_path: dict[str, Block], side_paths: dict[str, Block]
) -> tuple[dict[str, _BufferedField], int]:
    """Return the fields that need a FIFO, and the latest clock at which all fields of a result are ready."""
    charge_clock = 1 + layout.scan_clocks
    fields = {"charge": _BufferedField(charge_clock, layout.charge_bits)}
    if "rejection" in side_paths:
        fields["reason"] = _BufferedField(side_paths["rejection"].latency, (len(REASONS) - 1).bit_length())
    if "cut" in side_paths:
        cut_clock = charge_clock + side_paths["logarithm"].latency + side_paths["cut"].latency
        fields["cut"] = _BufferedField(cut_clock, layout.cut_bits)
    last_side_clock = max(field.min_clock for field in fields.values())
    min_latencies = dict(_MIN_LATENCIES)
    if layout.features.min_latency is not None:
        min_latencies[layout.model.features.kind] = layout.features.min_latency
    min_score_clock = sum(min_latencies.get(key, block.latency) for key, block in main_path.items())
    ready_clock = sum(block.latency for block in main_path.values())
    if last_side_clock >= min_score_clock:
        fields["score"] = _BufferedField(min_score_clock, layout.score_bits)
        ready_clock = max(ready_clock, last_side_clock) + 1
    if "argmax" in main_path and ("score" in fields or "quotient" in main_path):
        min_class_clock = min_score_clock - min_latencies["quotient"] * ("quotient" in main_path)
        fields["best_class"] = _BufferedField(min_class_clock, layout.label_bits)
    return fields, ready_clock


def _build_decision_ports(buffered_fields: Iterable[str], has_argmax: bool) -> dict[str, str]:
    """Connect each field to the decision stage, through its FIFO if it has one."""
    direct_ports = {"score": "score"} | ({"best_class": "best_class"} if has_argmax else {})
    return direct_ports | {field: f"{field}_rd_data" for field in buffered_fields}
