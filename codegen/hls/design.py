"""The parameters of an HLS core: its value ranges, its schedule and its FIFO depths."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pulsesmith.codegen.hls.ap_types import compute_table_range
from pulsesmith.codegen.hls.feature_emitter import Primitive
from pulsesmith.codegen.hls.layers import fold_layers
from pulsesmith.codegen.hls.registry import create_decision_emitter, create_feature_emitter
from pulsesmith.codegen.hls.timing import DIVIDER_CYCLES, PROCESS_CYCLES, divide_ceiling
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Range
from pulsesmith.model.stages.conditioning import GAIN_BITS


class AlignmentBuffer(NamedTuple):
    """The samples that the alignment buffers until the anchor is known."""

    shift_range: Range
    sample_count: int
    """The number of samples of a record that the shifted window can cover."""
    peak_valid_index: int
    """The index of the sample at which both the peak and the baseline are known."""
    delay_cycles: int
    """The cycles from the first buffered sample until the anchor is known."""
    fifo_depth: int

    @classmethod
    def from_model(cls, model: Model) -> AlignmentBuffer | None:
        """Return the buffer of `model`, or None if it has no alignment."""
        conditioning, record_length = model.conditioning, model.input.record_length
        if not (alignment := conditioning.alignment):
            return None
        shift_range = conditioning.compute_shift_range(record_length)
        first_index = conditioning.window.start + shift_range.low
        sample_count = conditioning.window.stop + shift_range.high - first_index
        search_stop = max(alignment.stop, conditioning.baseline.stop if conditioning.baseline else 0)
        delay_cycles = max(search_stop - first_index, 0) + PROCESS_CYCLES
        # Each record adds a burst of `sample_count` samples, and each sample waits for `delay_cycles`.
        record_count, remaining_cycles = divmod(delay_cycles, record_length)
        fifo_depth = record_count * sample_count + min(remaining_cycles, sample_count) + 2
        return cls(shift_range, sample_count, search_stop - 1, delay_cycles, fifo_depth)


class Design:
    """A model as a chain of dataflow processes.

    Args:
        model: The model to implement.
        reuse_factor: The maximum number of cycles that a layer takes for one record. The default is the interval of
            the stages before the layers.
        network_cycles: If given, one external process computes all layers in this number of cycles.

    Raises:
        PulsesmithError: A stage has no HLS emitter, or `reuse_factor` is less than 1.
    """

    def __init__(self, model: Model, reuse_factor: int | None = None, network_cycles: int | None = None) -> None:
        self.decision, self.features = create_decision_emitter(model), create_feature_emitter(model)
        if reuse_factor is not None and reuse_factor < 1:
            raise PulsesmithError(f"--reuse-factor is {reuse_factor}; it must be 1 or more")
        self.model, layer_ranges = model, model.compute_layer_ranges()
        self.alignment_buffer = AlignmentBuffer.from_model(model)
        self.feature_range, self.feature_count = Range.union(layer_ranges[0]), len(self.features.output_order)
        self.logit_range, self.logit_count = Range.union(layer_ranges[-1]), len(layer_ranges[-1])
        feature_interval = max(model.input.record_length, self.features.interval)
        self.layers = [] if network_cycles else fold_layers(model, self.features, reuse_factor or feature_interval)
        layer_cycles = [layer.folding.cycle_count for layer in self.layers] or [network_cycles or 0]
        self.interval = max(feature_interval, *layer_cycles)
        """The cycles from one record to the next at full throughput."""
        process_count = 6 + len(layer_cycles) + self.features.extra_process_count
        overhead_cycles = process_count * PROCESS_CYCLES + 2 * DIVIDER_CYCLES
        if buffer := self.alignment_buffer:
            overhead_cycles += buffer.delay_cycles + buffer.sample_count + 2 * PROCESS_CYCLES
        self.max_latency_cycles = model.input.record_length + 3 * model.width + sum(layer_cycles) + overhead_cycles
        """An upper bound on the cycles from the first sample of a record to its result."""

    @property
    def has_tables(self) -> bool:
        """Whether the core needs a header of constant tables."""
        return bool(self.layers) or self.features.has_tables or self.decision.has_tables

    @property
    def has_serial_dividers(self) -> bool:
        """Whether the interval leaves time for dividers that compute one bit a cycle."""
        return self.interval >= DIVIDER_CYCLES

    @property
    def primitives(self) -> set[Primitive]:
        """The optional arithmetic functions that any stage calls."""
        primitives = self.features.primitives | self.decision.primitives
        if self.model.conditioning.area:
            primitives.add("compute_magnitude")
        if any(layer.dense.shift and layer.dense.rounding_mode == "even" for layer in self.layers):
            primitives.add("round_shift_even")
        return primitives

    @property
    def feature_lane_count(self) -> int:
        """The number of FIFOs that carry the features."""
        return self.layers[0].folding.lane_count if self.layers else self.feature_count

    @property
    def baseline_bits(self) -> int:
        """The number of fraction bits of the baseline mean."""
        baseline = self.model.conditioning.baseline
        return baseline.length.bit_length() - 1 if baseline else 0

    @property
    def rise_bits(self) -> int:
        """The width of the signed sum from which the alignment finds the steepest rise."""
        alignment = self.model.conditioning.alignment
        edge_length = alignment.edge if alignment and alignment.edge else 0
        return self.model.input.adc.bits + edge_length.bit_length() + 3

    @property
    def record_fifo_depth(self) -> int:
        """The depth of a FIFO that carries one value for each record in flight."""
        return divide_ceiling(self.max_latency_cycles, self.interval) + 1

    @property
    def point_fifo_depth(self) -> int:
        """The depth of the FIFO in which points wait for the baseline."""
        baseline, window = self.model.conditioning.baseline, self.model.conditioning.window
        if self.alignment_buffer:
            sample_count = self.alignment_buffer.sample_count - window.points + 1
        else:
            sample_count = max(baseline.stop - window.start, 0) if baseline else 0
        return min(divide_ceiling(sample_count, window.decimation), window.points) + PROCESS_CYCLES

    @property
    def pulse_fifo_depth(self) -> int:
        """The depth of each FIFO in which baseline-subtracted points wait for the gain."""
        conditioning = self.model.conditioning
        point_count = conditioning.window.points + DIVIDER_CYCLES + PROCESS_CYCLES if conditioning.area else 4
        return divide_ceiling(point_count, self.features.pulse_lane_count)

    @cached_property
    def type_ranges(self) -> dict[str, Range]:
        """The range of each C++ type `<key>_t`. Those that end in `_fixed` have `baseline_bits` fraction bits."""
        ranges = self._compute_conditioning_ranges()
        return {
            **ranges,
            **self.features.compute_type_ranges(ranges),
            "feature": self.feature_range,
            **{f"hidden_{number}": layer.output_range for number, layer in enumerate(self.layers[:-1], start=1)},
            "logit": self.logit_range,
        }

    def _compute_conditioning_ranges(self) -> dict[str, Range]:
        conditioning, adc, fraction_bits = self.model.conditioning, self.model.input.adc, self.baseline_bits
        point_range = Range(*(code * conditioning.window.samples_per_point for code in adc.range))
        max_amplitude, charge_range = point_range.high - point_range.low, conditioning.compute_charge_range(adc)
        ranges = {
            "sample": adc.range,
            "point": point_range,
            "level_fixed": Range(point_range.low << fraction_bits, point_range.high << fraction_bits),
            "pulse_fixed": Range(-max_amplitude << fraction_bits, max_amplitude << fraction_bits),
            "charge_fixed": Range(charge_range.low << fraction_bits, charge_range.high << fraction_bits),
            "charge": charge_range,
        }
        if conditioning.area:
            min_area = max(conditioning.fraction_allowance, conditioning.nominal_charge or 0)
            ranges["area"] = Range(0, max(charge_range.high + conditioning.fraction_allowance, min_area))
            ranges["gain"] = Range(0, (conditioning.area << GAIN_BITS) // min_area)
        if conditioning.divides:
            ranges["divisor"] = conditioning.divisor_range
        if conditioning.alignment:
            ranges["height"] = Range(adc.range.low - adc.range.high, adc.range.high - adc.range.low)
        if rejection := self.model.rejection:
            ranges["block_sum"] = Range(
                *sorted(conditioning.sign * rejection.pile_up.block * code for code in adc.range)
            )
            depth_limits = rejection.pile_up.compute_depth_limits(np.array(ranges["height"], dtype=np.float64))
            ranges["valley_depth"] = compute_table_range(depth_limits)
        return ranges
