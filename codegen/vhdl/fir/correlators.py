"""The FIR's two correlators in VHDL, with one DSP slice per tap or with adders only."""

from itertools import accumulate
from math import ceil
from typing import NamedTuple

from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl.adder_graph import AdderGraph, Term, build_mcm_graph, estimate_adder_luts
from pulsesmith.codegen.vhdl.adder_pipeline import NumberType, build_pipeline, get_levels_per_clock
from pulsesmith.codegen.vhdl.block import Block, render_units
from pulsesmith.codegen.vhdl.fir.bounds import FirRanges, compute_ranges
from pulsesmith.model import Fir, Model, Range

# The fan-out register, the product and the sum.
_TAP_CLOCKS = 3
# The maximum number of adders on the path to a product. Four reach any coefficient; more allow more sharing.
_MAX_DEPTH = 6


class _Tap(NamedTuple):
    product: Term
    idle_sum: int
    """The tap's sum while all points are zero."""
    sum_range: Range


class _Chain(NamedTuple):
    is_inverted: bool
    initial_sum: int
    taps: list[_Tap]


def build_block(model: Model, fir: Fir, name: str, has_multipliers: bool, is_loadable: bool = False) -> Block:
    """Build the entity `{name}_correlators` for the stage `fir` of `model`, with DSP slices if `has_multipliers`.

    It accepts a point in every clock, and its latency is exact. If `is_loadable`, which requires DSP slices, the
    coefficients are a port.
    """
    point_range = model.conditioning.compute_point_range(model.input.adc)
    ranges = compute_ranges(model, fir, is_loadable)
    context = {
        "model": model,
        "name": name,
        "fir": fir,
        "point_range": point_range,
        "correlation_bits": ranges.correlations.signed_bits,
        "has_multipliers": has_multipliers,
        "is_loadable": is_loadable,
    }
    return _build_dsp_block(fir, ranges, context) if has_multipliers else _build_adder_block(fir, point_range, context)


def _build_dsp_block(fir: Fir, ranges: FirRanges, context: dict[str, object]) -> Block:
    product_range, sum_range = ranges.products, Range.union([ranges.sums, ranges.products])
    context |= {
        "latency": _TAP_CLOCKS,
        "product_range": product_range,
        "product_type": NumberType(product_range.signed_bits),
        "sum_range": sum_range,
        "sum_type": NumberType(sum_range.signed_bits),
    }
    units = render_units(context, "fir/correlators_pkg", "fir/fanout_register", "fir/tap")
    units["correlators"] = render_template("vhdl/fir/correlators_dsp.vhd.j2", context)
    return Block(units, 1, _TAP_CLOCKS, 2 * fir.taps, _TAP_CLOCKS)


def _build_adder_block(fir: Fir, point_range: Range, context: dict[str, object]) -> Block:
    # With this bias no product is negative, so a tap's adder needs no sign extension and is only as wide as its
    # product.
    bias = 2 ** (point_range.signed_bits - 1)
    biased_range = Range(point_range.low + bias, point_range.high + bias)
    graph = build_mcm_graph([*fir.templates[0], *fir.templates[1]], biased_range, _MAX_DEPTH)
    levels = get_levels_per_clock(Range.union(node.value_range for node in graph.nodes).signed_bits - 2)
    pipeline = build_pipeline(graph, levels, max(ceil(graph.depth / levels), 1), has_output_register=True)
    chains, luts = [], graph.luts
    for index, template in enumerate(fir.templates):
        tap_slice = slice(index * fir.taps, (index + 1) * fir.taps)
        chain = _build_chain(template, pipeline.outputs[tap_slice], point_range, bias, fir.shift)
        chains.append(chain)
        luts += _estimate_chain_luts(chain, graph, graph.outputs[tap_slice]) + chain.is_inverted * (
            chain.taps[-1].sum_range.signed_bits - fir.shift
        )
    bits = max(graph.bits, Range.union(tap.sum_range for chain in chains for tap in chain.taps).signed_bits)
    latency = pipeline.stage_count + 2
    context |= {"latency": latency, "pipeline": pipeline, "node_type": NumberType(bits), "chains": chains}
    units = render_units(context, "fir/correlators_pkg")
    units["correlators"] = render_template("vhdl/fir/correlators_adders.vhd.j2", context)
    return Block(units, 1, latency, 0, luts)


def _build_chain(template: tuple[int, ...], products: list[Term], point_range: Range, bias: int, shift: int) -> _Chain:
    """Build the taps of `template`. Adding is cheaper than subtracting, so a mostly negative one has inverted sums."""
    is_inverted = sum(value < 0 for value in template) > sum(value > 0 for value in template)
    sign, correction = -1 if is_inverted else 1, 2**shift // 2 - bias * sum(template)
    initial_sum = ~correction if is_inverted else correction
    taps = []
    for product, coefficient_sum, magnitude_sum in zip(
        products, accumulate(template), accumulate(map(abs, template)), strict=True
    ):
        idle_sum, max_deviation = initial_sum + sign * bias * coefficient_sum, magnitude_sum * point_range.magnitude
        taps.append(
            _Tap(
                product._replace(sign=sign * product.sign),
                idle_sum,
                Range(idle_sum - max_deviation, idle_sum + max_deviation),
            )
        )
    return _Chain(is_inverted, initial_sum, taps)


def _estimate_chain_luts(chain: _Chain, graph: AdderGraph, products: list[Term]) -> int:
    return sum(
        estimate_adder_luts(
            previous_tap.sum_range, 0, graph.nodes[product.node].value_range, product.shift, tap.product.sign < 0
        )
        for previous_tap, tap, product in zip(chain.taps, chain.taps[1:], products[1:], strict=False)
    )
