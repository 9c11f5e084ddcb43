"""The widths, ranges and structural choices of a model's VHDL classifier."""

from math import ceil, gcd
from typing import Any

from pulsesmith.codegen.vhdl.block import render_units
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.codegen.vhdl.network.loadable import compute_value_ranges
from pulsesmith.codegen.vhdl.parameters import build_bank_context, expand_cut
from pulsesmith.codegen.vhdl.table_guard import append_guard_value
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Decision, Model, Range
from pulsesmith.model.loadable.block import read_parameters
from pulsesmith.model.results import CLIPPED, OUT_OF_WINDOW, PILED_UP, TOO_SMALL
from pulsesmith.model.stages.energy import MAX_KNOT

# A buffer of this many 16-bit samples takes half the block RAM of an XC7Z010.
MAX_BUFFER_DEPTH = 2**16
# With several lanes, the previous window may need this long for its last read.
_MIN_WIDE_SETTLING_CLOCKS = 3
# With more classes, comparing all pairs in parallel costs more than a serial scan.
_MAX_PARALLEL_CLASSES = 4


class ClassifierLayout:
    """The values that the classifier's templates and estimates share. `classifier_pkg.vhd.j2` explains most of them.

    Raises:
        PulsesmithError: The window buffer would be deeper than `MAX_BUFFER_DEPTH`.
    """

    def __init__(
        self, model: Model, decision: Decision, features: FeatureEmitter[Any], is_loadable: bool = False
    ) -> None:
        self.model, self.features, self.is_loadable = model, features, is_loadable
        self.decision = decision = expand_cut(model, decision) if is_loadable else decision
        self.bank_context = build_bank_context(model, is_loadable)
        self.sample_lane_count = features.sample_lane_count
        self.scan_clocks = self.sample_lane_count.bit_length()
        """The latency of a running sum or maximum over the lanes."""
        feature_ranges, *_, output_ranges = compute_value_ranges(model, is_loadable)
        self.feature_range = Range.union(feature_ranges)
        self.skipped_point_count, window = features.skipped_point_count, model.conditioning.window
        start = window.start + self.skipped_point_count * window.decimation
        self.window = window.model_copy(update={"start": start, "points": window.points - self.skipped_point_count})
        """The model's window without the skipped points."""
        self.has_points = bool(model.conditioning.area) or not features.uses_exact_samples
        self.needs_logarithm = bool(decision.cut) or features.needs_logarithm
        block_length = model.rejection.pile_up.block if model.rejection else 1
        self.block_lane_count = max(self.sample_lane_count >> block_length.bit_length() - 1, 1)
        """The pile-up blocks that can end in one beat, rounded up to a power of two."""
        self.block_lane_stride = gcd(block_length, self.sample_lane_count)
        """The distance between the lanes in which they can end."""
        self._compute_value_widths()
        self._compute_buffer_timing()
        self._compute_decision_widths(output_ranges)

    def render_units(self, name: str, *templates: str, **context: object) -> dict[str, str]:
        """Render `templates`, such as `classifier/window`, with `model`, `layout`, the prefix `name` and `context`."""
        reasons = {"TOO_SMALL": TOO_SMALL, "CLIPPED": CLIPPED, "PILED_UP": PILED_UP}
        anchors = self.model.rejection and self.model.rejection.anchors
        if self.is_loadable and self.model.rejection:
            anchors = tuple(read_parameters(self.model)["anchors"].tolist())
        if anchors:
            reasons["OUT_OF_WINDOW"] = OUT_OF_WINDOW
        common_context = {
            "model": self.model,
            "name": name,
            "layout": self,
            "samples_per_clock": self.sample_lane_count,
            **self.bank_context,
            "reasons": reasons,
            "anchors": anchors,
            "background": self.decision.background,
        }
        return render_units(common_context | context, *templates)

    def _compute_value_widths(self) -> None:
        conditioning, window, adc = self.model.conditioning, self.window, self.model.input.adc
        low, high = adc.range
        baseline_length = conditioning.baseline.length if conditioning.baseline else 1
        self.code_span, self.fraction_bits = high - low, baseline_length.bit_length() - 1
        # If each sample is a rounded point, the baseline includes the rounding offset, which saves an adder.
        is_sample_rounded = self.has_points and not conditioning.area and window.samples_per_point == 1
        self.rounding_offset = offset = baseline_length // 2 if is_sample_rounded else 0
        self.raw_baseline_bits = Range(baseline_length * low, baseline_length * high).signed_bits
        self.baseline_range = Range(baseline_length * low - offset, baseline_length * high + offset)
        exact_span = baseline_length * self.code_span
        self.exact_range = Range(-exact_span - offset, exact_span + offset)
        raw_point_range = Range(window.samples_per_point * low, window.samples_per_point * high)
        point_range = raw_point_range if conditioning.area else conditioning.compute_point_range(adc)
        self.window_point_bits = point_range.signed_bits
        max_sum = window.points * (window.samples_per_point * exact_span + offset) + baseline_length // 2
        self.sum_bits = Range(-max_sum, max_sum).signed_bits
        self.charge_bits = self.sum_bits - self.fraction_bits
        # A limit outside the range of the charge would only widen the comparator.
        charge_range = conditioning.compute_charge_range(adc)
        min_charge = self.model.rejection.smallest_charge if self.model.rejection else 0
        self.min_charge = min(max(min_charge, charge_range.low), charge_range.high + 1)

    def _compute_buffer_timing(self) -> None:
        conditioning, lane_count = self.model.conditioning, self.sample_lane_count
        window, baseline, alignment = self.window, conditioning.baseline, conditioning.alignment
        record_length, is_wide = self.model.input.record_length, lane_count > 1
        self.shift_range = conditioning.compute_shift_range(record_length)
        stops = [region.stop for region in (baseline, alignment) if region] or [0]
        self.has_window_buffer = is_wide or bool(alignment) or max(stops) > window.start
        self.last_needed_index = max(*stops, window.stop + self.shift_range.high) - 1
        self.start_index = max(*stops, 1) - 1
        """The last sample of the baseline or the search."""
        search_clocks = 2 + 2 * self.scan_clocks if alignment and alignment.edge else self.scan_clocks
        self.settling_clocks = max(search_clocks, _MIN_WIDE_SETTLING_CLOCKS * is_wide)
        """The clocks from that sample until both results are valid."""
        window_beats = ceil((window.stop - window.start) / lane_count)
        # The next record must not overwrite the earlier of those results before then.
        holding_samples = max(stops) - min(stops) + (self.settling_clocks - self.scan_clocks + 1) * lane_count
        holding_clocks = max(
            ceil(holding_samples / lane_count) * (holding_samples > record_length), self.settling_clocks
        )
        self.min_interval = max(record_length // lane_count, window_beats, holding_clocks * self.has_window_buffer)
        """The minimum clocks between the same samples of two records."""

        # For each lane in which a record without gaps can begin: the clock of the first read, and the other clocks.
        first_beat_end = min(window.start + lane_count, window.stop) - 1 + self.shift_range.high
        self.buffer_latency = buffer_depth = 0
        """The maximum clocks from the last needed sample to the window's last beat at the buffer's output."""
        for lane in range(lane_count):
            start_clock = (lane + self.start_index) // lane_count + self.settling_clocks
            read_clock = max(start_clock, (lane + first_beat_end) // lane_count + is_wide) + 1
            latency = read_clock + window_beats + 1 - (lane + self.last_needed_index) // lane_count
            self.buffer_latency = max(self.buffer_latency, latency)
            buffer_depth = max(
                buffer_depth, read_clock + 1 - (lane + window.start + self.shift_range.low) // lane_count
            )
        self.buffer_depth = 1 << (buffer_depth - 1).bit_length()
        """In beats."""
        buffer_depth *= lane_count
        if self.has_window_buffer and buffer_depth > MAX_BUFFER_DEPTH:
            raise PulsesmithError(
                f"the VHDL core would have to buffer {buffer_depth:,} samples until the baseline and the alignment are "
                f"known; the maximum is {MAX_BUFFER_DEPTH:,}: train on shorter records"
            )

    def _compute_decision_widths(self, output_ranges: list[Range]) -> None:
        decision, class_count, has_divisor = self.decision, len(self.model.classes), self.model.conditioning.divides
        self.output_bits = Range.union(output_ranges).signed_bits
        self.margin_bits = max(decision.compute_numerator_range(output_ranges).signed_bits - decision.shift, 1)
        self.score_bits = 32 if has_divisor else self.margin_bits
        self.score_shift = 0 if has_divisor else decision.shift
        """The shift in the decision stage. With a divisor, the quotient stage applies the model's shift."""
        self.can_saturate = not has_divisor and self.margin_bits + decision.shift > 32
        self.is_argmax_final = class_count > 2 and not (self.can_saturate or self.model.rejection or decision.cut)
        """Whether the result needs no logic after the argmax."""
        self.label_bits = Range(0, class_count - 1).signed_bits
        cut_knots = decision.cut.knots if decision.cut else ()
        self.knot_table = cut_knots if self.is_loadable else append_guard_value(cut_knots)
        knots = (-MAX_KNOT, MAX_KNOT) if self.is_loadable else cut_knots or (0,)
        self.cut_bits = Range(min(knots), max(knots)).signed_bits
        self.has_serial_argmax = class_count > _MAX_PARALLEL_CLASSES
        self.has_rank_register = class_count > 3 or self.output_bits > 24
        """Whether selecting the two largest outputs and subtracting them take one clock each."""
