"""The `samples` features: the window's points themselves."""

from typing import Literal, override

from pulsesmith.model.arithmetic import Floats, Range
from pulsesmith.model.input import Adc
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning
from pulsesmith.model.stages.feature_stage import FeatureStage
from pulsesmith.model.stages.requantization import Requantization


class Samples(Requantization, FeatureStage):
    """One feature for each point. Only an imported network requantizes them."""

    kind: Literal["samples"]

    @override
    def compute_ranges(self, conditioning: Conditioning, adc: Adc) -> list[Range]:
        return [self.compute_requantized_range(conditioning.compute_point_range(adc))] * conditioning.window.points

    @override
    def __call__(self, pulse: ConditionedPulses) -> Floats:
        return self.requantize(pulse.points)


UNSCALED_SAMPLES = Samples(kind="samples", shift=0)
