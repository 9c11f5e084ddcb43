"""The emitter of the FIR core: an input stage, two correlators and the selection logic."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import cast, override

from pulsesmith.codegen.vhdl import parameters
from pulsesmith.codegen.vhdl.block import Block, Budget, render_units
from pulsesmith.codegen.vhdl.core import Register
from pulsesmith.codegen.vhdl.decision_emitter import CoreDesign, DecisionEmitter
from pulsesmith.codegen.vhdl.fir import bounds, correlators
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Fir
from pulsesmith.model.stages.fir import MAX_WEIGHT

# The latency and the LUT count (by Yosys) of everything but the correlators.
_OVERHEAD_CLOCKS = 5
_OVERHEAD_LUTS = 1100
_RESTORER_LUTS = 200
# The same for an empty pulse queue, and for each of its lanes.
_QUEUE_CLOCKS = 11
_QUEUE_LUTS, _QUEUE_LANE_LUTS = 350, 130
PULSE_QUEUE_DEPTH = 512
# An estimate for the parameter bank, which consists mostly of flip-flops.
_BANK_LUTS = 300
BLOCK_REGISTERS = {
    "fixed_baseline": "baseline",
    **{name: name for name in ("threshold", "release", "base_reference", "tie_height", "saturation", "dead_time")},
}
"""The register that an upload sets from each of these fields of the parameter block."""


class FirEmitter(DecisionEmitter[Fir]):
    """Uses one DSP slice per tap if the budget allows any DSP slices, and otherwise only adders."""

    @override
    def design_core(self, name: str, budget: Budget) -> CoreDesign:
        if self.is_loadable and not budget.dsp:
            raise PulsesmithError(
                "--multipliers logic builds the FIR's coefficients into its adders, so --loadable cannot replace them: "
                "omit one of these options"
            )
        fir = self.stage
        datapath = correlators.build_block(self.model, fir, name, budget.dsp > 0, self.is_loadable)
        if datapath.dsp:
            # The selector multiplies by two constants. A power of two needs no DSP slice.
            selector_dsp = sum(factor.bit_count() > 1 for factor in (fir.height_weight, fir.discharge_slope))
            if self.is_loadable:
                selector_dsp = 1 + (fir.discharge is not None)
            datapath = datapath._replace(dsp=datapath.dsp + selector_dsp)
        luts = datapath.lut + _OVERHEAD_LUTS + _RESTORER_LUTS * bool(fir.restorer)
        luts += (parameters.LOADER_LUTS + _BANK_LUTS) * self.is_loadable
        latency, lane_count = datapath.latency + _OVERHEAD_CLOCKS, self.samples_per_clock
        if lane_count > 1:
            latency += _QUEUE_CLOCKS + (PULSE_QUEUE_DEPTH + 2) * lane_count + ceil(fir.peak_tap_index / lane_count)
            luts += _QUEUE_LUTS + lane_count * _QUEUE_LANE_LUTS
        return CoreDesign(datapath, 1, latency, luts)

    @override
    def render_core(self, datapath: Block, context: Mapping[str, object]) -> dict[str, str]:
        point_range = self.model.conditioning.compute_point_range(self.model.input.adc)
        registers = cast("Sequence[Register]", context["registers"])
        ranges = bounds.compute_ranges(self.model, self.stage, self.is_loadable)
        context = {
            **context,
            "point_range": point_range,
            "correlation_range": ranges.correlations,
            "margin_range": ranges.margins,
            "max_weight": MAX_WEIGHT,
            "block_registers": [register for register in registers if register.name in BLOCK_REGISTERS.values()],
            "correlator_clocks": datapath.latency,
            "has_multipliers": bool(datapath.dsp),
            "is_queued": self.samples_per_clock > 1,
            "history_depth": 1 << (ceil(self.stage.peak_tap_index / self.samples_per_clock) + 2).bit_length(),
            "pulse_queue_depth": PULSE_QUEUE_DEPTH,
        }
        stream_units = ["front_end/restorer"] if self.stage.restorer else []
        if self.samples_per_clock > 1:
            stream_units += ["front_end/comparator", "fir/pulse_queue"]
        elif self.stage.restorer:
            stream_units += ["front_end/comparator", "fir/baseline_tracker"]
        return {
            **render_units(context, "fir/pkg"),
            **datapath.units,
            **(self._render_bank_units(context) if self.is_loadable else {}),
            **render_units(context, *stream_units, "fir/input_stage", "fir/selector"),
            **render_units(context, "top/result_queue", "top/registers", "fir/discriminator", "top/core"),
        }

    def _render_bank_units(self, context: Mapping[str, object]) -> dict[str, str]:
        context = {
            **context,
            **parameters.build_bank_context(self.model, is_loadable=True),
            **bounds.build_overflow_context(self.model, self.stage),
            "block_fields": {register: field.upper() for field, register in BLOCK_REGISTERS.items()},
        }
        loader_units = parameters.render_bank_units(self.model, str(context["name"]))
        return loader_units | render_units(context, "fir/parameter_bank")
