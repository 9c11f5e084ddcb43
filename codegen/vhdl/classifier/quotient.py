"""The VHDL block that divides a margin by its divisor, which gives the score."""

from pulsesmith.codegen.vhdl.block import Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout

# The divider's shift register needs two bits.
MIN_QUOTIENT_BITS = 2


def build_block(layout: ClassifierLayout, name: str) -> Block:
    """Build the entity `{name}_quotient`, for the `layout` of a model with a divisor."""
    divisor_bits = max(layout.model.conditioning.divisor_range.high.bit_length(), 2)
    quotient_bits = min(max(layout.margin_bits + layout.decision.shift - 1, MIN_QUOTIENT_BITS), 31)
    interval, latency = quotient_bits + 1, quotient_bits + 3
    units = layout.render_units(
        name,
        "common/divider",
        "classifier/quotient",
        margin_bits=layout.margin_bits,
        divisor_bits=divisor_bits,
        quotient_bits=quotient_bits,
        interval=interval,
        latency=latency,
    )
    return Block(units, interval, latency, dsp=0, lut=4 * divisor_bits + 2 * quotient_bits + 5)
