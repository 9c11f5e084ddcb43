"""The C emitters of the `samples` features."""

from typing import override

from pulsesmith.codegen.c.emitter import FeatureEmitter, SimdFeatureEmitter
from pulsesmith.codegen.c.kernel import Primitives
from pulsesmith.codegen.c.simd import count_decimation_vectors
from pulsesmith.model.stages.samples import Samples


class SimdSamplesEmitter(SimdFeatureEmitter):
    """The conditioned points of a group of pulses."""

    template = "c/simd/samples.c.j2"

    @override
    def count_stack_vectors(self) -> int:
        return count_decimation_vectors(self.model) or self.model.conditioning.window.points


class SamplesEmitter(FeatureEmitter[Samples]):
    """The conditioned points of one pulse."""

    template = "c/stages/samples.c.j2"
    simd_emitter = SimdSamplesEmitter

    @property
    @override
    def description(self) -> str:
        return f"the {self.model.conditioning.window.points} conditioned points"

    @property
    @override
    def primitives(self) -> Primitives:
        return Primitives(needs_even_rounding=self.stage.rounding_mode == "even")

    @property
    def rounding_bits(self) -> int:
        """The width of the type in which adding the rounding constant to a point cannot overflow."""
        return 32 if self.stage.shift < 30 else 64
