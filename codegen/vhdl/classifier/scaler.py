"""The VHDL block that scales a record's points to the model's area."""

from pulsesmith.codegen.vhdl.block import Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.classifier.quotient import MIN_QUOTIENT_BITS
from pulsesmith.model import Range
from pulsesmith.model.stages.conditioning import GAIN_BITS

# The latency from the last input to the first output, without the one clock for each bit of the gain.
_PIPELINE_CLOCKS = 8


def build_block(layout: ClassifierLayout, name: str) -> Block:
    """Build the entity `{name}_scaler`, for the `layout` of a model with an area."""
    model, lane_count = layout.model, layout.features.point_lane_count
    conditioning, window, (low, high) = model.conditioning, model.conditioning.window, model.input.adc.range
    assert conditioning.area
    nominal_charge = conditioning.nominal_charge or 0
    beat_count, max_point = model.width // lane_count, window.samples_per_point * layout.code_span
    max_charge = conditioning.compute_charge_range(model.input.adc).high
    max_exact_charge = max_charge << layout.fraction_bits
    max_gain = (conditioning.area << GAIN_BITS) // max(conditioning.fraction_allowance, nominal_charge)
    gain_bits = max(max_gain.bit_length(), MIN_QUOTIENT_BITS)
    interval, latency = max(window.points, beat_count, gain_bits + 2), gain_bits + _PIPELINE_CLOCKS + beat_count - 1
    units = layout.render_units(
        name,
        "common/arithmetic_pkg",
        "common/divider",
        "classifier/scaler_pkg",
        "classifier/scaler_lane",
        "classifier/scaler",
        point_range=Range(window.samples_per_point * low, window.samples_per_point * high),
        integer_point_range=Range(-max_point, max_point),
        baseline_bits=layout.raw_baseline_bits,
        fraction_bits=layout.fraction_bits,
        area_bits=max(max_charge + conditioning.fraction_allowance, nominal_charge).bit_length(),
        charge_bits=Range(-max_exact_charge, max_exact_charge).signed_bits,
        gain_bits=gain_bits,
        gain_fraction_bits=GAIN_BITS,
        max_offset=max_gain + 2**GAIN_BITS // 2,
        lane_count=lane_count,
        beat_count=beat_count,
        beat_bits=(beat_count - 1).bit_length(),
        interval=interval,
        latency=latency,
    )
    luts = 60 + (max_point.bit_length() + 1) * (12 + 4 * lane_count) + 20 * window.samples_per_point.bit_count()
    return Block(units, interval, latency, dsp=lane_count * (1 + (gain_bits > GAIN_BITS)), lut=luts)
