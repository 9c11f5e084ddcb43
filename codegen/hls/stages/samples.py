"""The HLS emitter of the `samples` features."""

from typing import override

from pulsesmith.codegen.hls.ap_types import widen_for_rounding
from pulsesmith.codegen.hls.feature_emitter import FeatureEmitter, Primitive
from pulsesmith.model import Range
from pulsesmith.model.stages.samples import Samples


class SamplesEmitter(FeatureEmitter[Samples]):
    """One process that requantizes each conditioned point."""

    template = "hls/stages/samples.cpp.j2"

    @property
    @override
    def primitives(self) -> set[Primitive]:
        return {"round_shift_even"} if self.stage.shift and self.stage.rounding_mode == "even" else set()

    @property
    def point_range(self) -> Range:
        """The range of the variable in which a point is requantized."""
        return widen_for_rounding(self.model.conditioning.compute_point_range(self.model.input.adc), self.stage.shift)
