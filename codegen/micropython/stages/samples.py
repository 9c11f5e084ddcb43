"""The viper emitter of the `samples` features."""

from pulsesmith.codegen.micropython.stage_emitters import FeatureEmitter
from pulsesmith.model.stages.samples import Samples

# A point has at most 23 bits, so any longer shift also gives 0.
_MAX_SHIFT = 28


class SamplesEmitter(FeatureEmitter[Samples]):
    """A loop that requantizes each conditioned point."""

    template = "micropython/stages/samples.py.j2"

    @property
    def shift(self) -> int:
        """The requantization shift, limited to what 32-bit arithmetic can apply."""
        return min(self.stage.shift, _MAX_SHIFT)
