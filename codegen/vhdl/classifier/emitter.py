"""The emitter of a classifier core: the optional front end, the classifier, the counters and the result queue."""

from collections.abc import Mapping
from math import ceil
from typing import override

from pulsesmith.codegen.vhdl import parameters
from pulsesmith.codegen.vhdl.block import Block, Budget, render_units
from pulsesmith.codegen.vhdl.classifier import pipeline
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.core import BEAT_COUNT_BITS, QUEUE_DEPTH
from pulsesmith.codegen.vhdl.decision_emitter import CoreDesign, DecisionEmitter
from pulsesmith.codegen.vhdl.memory import estimate_memory_luts
from pulsesmith.model import Decision
from pulsesmith.model.streaming.front_end import DURATION_RANGE, FrontEnd

# The input stalls once the queue is half full, so the other half must hold the results of all records in flight.
_MAX_RECORDS_IN_FLIGHT = QUEUE_DEPTH // 2
# The record capture needs this many clocks to output a record's metadata.
_MIN_INTERVAL = 8
# The latency and the LUT count (by Yosys) of everything but the classifier, for one lane and for each other lane.
_OVERHEAD_CLOCKS = 3
_RECORD_MODE_LUTS, _STREAM_MODE_LUTS = (450, 10), (1000, 200)
# The latency of the record queue, if it is empty.
_QUEUE_CLOCKS = 3


class ClassifierEmitter(DecisionEmitter[Decision]):
    """Generates the core of a model that decides through dense layers."""

    @property
    def layout(self) -> ClassifierLayout:
        """The widths and the structure of the classifier's stages."""
        return ClassifierLayout(self.model, self.stage, self.features, self.is_loadable)

    @override
    def design_core(self, name: str, budget: Budget) -> CoreDesign:
        datapath = pipeline.build_block(self.layout, name, budget)
        record_length, lane_count = self.model.input.record_length, self.samples_per_clock
        beat_count, latency = ceil(record_length / lane_count), datapath.latency
        base_luts, lane_luts = _STREAM_MODE_LUTS if self.model.front_end else _RECORD_MODE_LUTS
        luts = datapath.lut + base_luts + (lane_count - 1) * lane_luts
        luts += parameters.LOADER_LUTS * self.is_loadable
        if queue_depth := self._compute_queue_depth():
            latency += record_length - beat_count + _QUEUE_CLOCKS
            luts += 60 + lane_count * estimate_memory_luts(min(queue_depth, 64), self.model.input.adc.bits)
        # Very short records get a longer interval, which limits the number of records in flight.
        interval = max(datapath.interval, _MIN_INTERVAL, ceil(latency / (_MAX_RECORDS_IN_FLIGHT - 4)))
        accepts_adjacent_records = interval * lane_count <= record_length
        return CoreDesign(
            datapath, max(interval, beat_count), latency + _OVERHEAD_CLOCKS, luts, accepts_adjacent_records
        )

    @override
    def render_core(self, datapath: Block, context: Mapping[str, object]) -> dict[str, str]:
        queue_depth = self._compute_queue_depth()
        context = {**context, "max_records_in_flight": _MAX_RECORDS_IN_FLIGHT, "record_queue_depth": queue_depth}
        context |= parameters.build_bank_context(self.model, self.is_loadable)
        front_end_units = {}
        if self.model.front_end:
            context = {**context, **self._build_front_end_context(self.model.front_end)}
            front_end_units = render_units(
                context, "front_end/restorer", "front_end/comparator", "front_end/trigger", "front_end/record_capture"
            )
        return {
            **(parameters.render_bank_units(self.model, str(context["name"])) if self.is_loadable else {}),
            **render_units(context, "top/pkg"),
            **datapath.units,
            **front_end_units,
            **render_units(
                context, "top/input_mux", *["top/record_queue"] * bool(queue_depth), "top/postprocessor", "top/counters"
            ),
            **render_units(context, "top/result_queue", "top/registers", "top/discriminator", "top/core"),
        }

    def _compute_queue_depth(self) -> int:
        """Return the beats in the record queue, or 0 if the classifier is as wide as the input."""
        if self.features.sample_lane_count == self.samples_per_clock:
            return 0
        return 1 << (ceil(self.model.input.record_length / self.samples_per_clock) + 3).bit_length()

    def _build_front_end_context(self, front_end: FrontEnd) -> dict[str, object]:
        adc, conditioning = self.model.input.adc, self.model.conditioning
        rail, msb_mask = adc.range[conditioning.sign < 0], 1 << adc.bits - 1
        code_mask = rail % 2**adc.bits

        def correct_polarity(code: int) -> int:
            return conditioning.sign * (code - rail)

        return {
            "rail": rail,
            "code_mask": code_mask,
            "word_mask": code_mask ^ msb_mask * front_end.coding.invert_msb,
            "saturation": 2**adc.bits if front_end.saturation is None else correct_polarity(front_end.saturation),
            "fixed_baseline": None if conditioning.baseline else correct_polarity(conditioning.fixed_baseline),
            "capture_depth": 1 << (ceil(front_end.pre_trigger / self.samples_per_clock) + 3).bit_length(),
            "time_bits": DURATION_RANGE.high.bit_length(),
            "sample_count_bits": BEAT_COUNT_BITS + self.samples_per_clock.bit_length() - 1,
        }
