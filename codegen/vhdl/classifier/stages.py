"""The small stages of the VHDL classifier, each with its entities, its timing and an estimate of its size.

A latency counts from a stage's last input to its last output. The estimates are fitted to Yosys for the 7 series.
"""

from math import ceil

from pulsesmith.codegen.vhdl.block import Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.memory import estimate_memory_luts

# Yosys maps a buffer up to this depth to LUTs.
_MAX_LUT_RAM_DEPTH = 64


def build_input_stage(layout: ClassifierLayout, name: str) -> Block:
    """Build the pedestal, the alignment and the window buffer, as far as `layout` has them, with the prefix `name`."""
    conditioning, code_bits = layout.model.conditioning, layout.model.input.adc.bits
    lane_count, position_bits = layout.sample_lane_count, layout.model.input.record_length.bit_length()
    templates, luts = ["classifier/classifier_pkg", "common/fifo"], 8 * lane_count
    if conditioning.baseline:
        templates.append("classifier/pedestal")
        luts += _estimate_scan_luts(layout, 8 + code_bits + layout.fraction_bits)
    if alignment := conditioning.alignment:
        templates.append("classifier/alignment")
        luts += _estimate_scan_luts(layout, 2 * code_bits + position_bits)
        if alignment.edge:
            luts += _estimate_scan_luts(layout, 4 * code_bits) + 2 * code_bits * (
                lane_count + ceil(alignment.edge / 32)
            )
    if not layout.has_window_buffer:
        return Block(layout.render_units(name, *templates), layout.min_interval, 0, 0, luts)
    luts += 8 * layout.buffer_depth.bit_length() + (lane_count - 1) * (15 + code_bits * ceil(lane_count / 4))
    if layout.buffer_depth <= _MAX_LUT_RAM_DEPTH:
        luts += lane_count * estimate_memory_luts(layout.buffer_depth, code_bits)
    units = layout.render_units(name, *templates, "classifier/window_buffer")
    return Block(units, layout.min_interval, layout.buffer_latency, 0, luts)


def _estimate_scan_luts(layout: ClassifierLayout, operation_luts: int) -> int:
    """Return the LUTs of a scan over the lanes of `layout`, whose operation on two values takes `operation_luts`."""
    return operation_luts * (1 + layout.sample_lane_count * layout.scan_clocks // 2 * (layout.sample_lane_count > 1))


def build_window(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_window` for `layout`: from the window's samples to its points and its charge."""
    window = layout.window
    luts = 5 + layout.sample_lane_count * layout.exact_range.signed_bits + 10 * (window.decimation > 1)
    luts += _estimate_scan_luts(layout, layout.sum_bits)
    if window.samples_per_point > 1:
        luts += layout.window_point_bits + layout.fraction_bits
    # Exact samples are not summed to points, so they always take one clock.
    latency = 1 + (layout.has_points and window.samples_per_point > 1)
    return Block(layout.render_units(name, "classifier/window"), 2, latency, 0, luts)


def build_logarithm(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_logarithm` for `layout`: from the charge to its logarithm."""
    units = layout.render_units(name, "common/normaliser", "classifier/logarithm")
    return Block(units, 1, 3, 0, 25 + 2 * layout.charge_bits)


def build_rejection(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_rejection` for a `layout` with rejection rules: from the window's samples to the reason."""
    assert layout.model.rejection
    pile_up, code_bits = layout.model.rejection.pile_up, layout.model.input.adc.bits
    block_bits = code_bits + pile_up.block.bit_length()
    block_scan_clocks = layout.block_lane_count.bit_length()
    luts = (
        30
        + 3 * code_bits
        + block_bits * (2 * layout.sample_lane_count + layout.block_lane_count * (2 + 2 * block_scan_clocks))
    )
    interval, latency = max(layout.scan_clocks + block_scan_clocks, 5), 6 + layout.scan_clocks + 2 * block_scan_clocks
    dsp = int(layout.is_loadable or pile_up.slope.bit_count() > 1)
    return Block(layout.render_units(name, "classifier/rejection"), interval, latency, dsp, luts)


def build_cut(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_cut` for `layout`: from the logarithm of the charge to the cut."""
    return Block(layout.render_units(name, "classifier/cut"), 9, 12 + layout.is_loadable, 0, 30 + 3 * layout.cut_bits)


def build_argmax(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_argmax` for `layout`: from the network's outputs to the best class and its margin."""
    units, class_count = layout.render_units(name, "classifier/argmax"), len(layout.model.classes)
    if layout.has_serial_argmax:
        return Block(units, class_count + 2, class_count + 2, 0, 15 + (class_count + 3) * layout.output_bits)
    latency, pair_count = 2 + layout.has_rank_register, class_count * (class_count - 1) // 2
    return Block(units, latency, latency, 0, (2 * pair_count // 3 + 3) * layout.output_bits)


def build_decision(layout: ClassifierLayout, name: str) -> Block:
    """Build `{name}_decision` for `layout`: from the score, the cut and the reason to the result."""
    has_cut = bool(layout.decision.cut)
    luts = 8 + 32 * layout.can_saturate + has_cut * (min(layout.score_bits, 32) + 32 * (layout.score_bits > 31))
    latency = 2 + layout.can_saturate if has_cut else int(not layout.is_argmax_final)
    return Block(layout.render_units(name, "classifier/decision"), latency, latency, 0, luts)
