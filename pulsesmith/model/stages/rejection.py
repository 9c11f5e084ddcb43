"""Rejection of pulses whose shape does not identify the particle."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pulsesmith.model.arithmetic import INT32, Floats
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Adc
from pulsesmith.model.results import CLIPPED, OUT_OF_WINDOW, PILED_UP, TOO_SMALL
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning

SLOPE_BITS = 8
MAX_BLOCK = 256
MAX_SLOPE = 2**14
MAX_FLOOR = 2**24


class PileUp(FrozenModel):
    """Sums the window in blocks. A sufficiently deep valley between two higher blocks indicates a second pulse."""

    block: Annotated[int, Field(ge=1, le=MAX_BLOCK)]
    floor: Annotated[int, Field(ge=0, le=MAX_FLOOR)]
    slope: Annotated[int, Field(ge=0, le=MAX_SLOPE)]
    """The maximum accepted valley depth is `floor + slope * max(height, 0) / 256`, rounded down."""

    def compute_valley_depths(self, pulse: ConditionedPulses, sign: int) -> Floats:
        """Return for each event of `pulse`, whose polarity is `sign`, the depth of its deepest valley.

        A block's depth is its distance below both an earlier and a later block. A block's excess over the peak also
        counts as a depth, because it belongs to a pulse outside the alignment's search range.
        """
        # The blocks end with the window, because a second pulse in its last samples would be mistaken for a tail.
        samples = pulse.samples[:, pulse.samples.shape[1] % self.block :]
        block_sums = sign * np.add.reduceat(samples, np.arange(0, samples.shape[1], self.block), axis=1, dtype=np.int32)
        prefix_maxima, suffix_maxima = (
            np.maximum.accumulate(block_sums, axis=1),
            np.maximum.accumulate(block_sums[:, ::-1], axis=1)[:, ::-1],
        )
        excess = prefix_maxima[:, -1] - self.block * (pulse.height - pulse.offset)
        depths: Floats = np.maximum((np.minimum(prefix_maxima, suffix_maxima) - block_sums).max(axis=1), excess)
        return depths

    def compute_depth_limits(self, heights: Floats) -> Floats:
        """Return the maximum accepted valley depth for each of `heights`."""
        limits: Floats = self.floor + np.floor(self.slope * np.maximum(heights, 0) / 2**SLOPE_BITS)
        return limits


class Rejection(FrozenModel):
    """The rejection rules. The first rule that applies determines the reason."""

    saturation: int
    """Clipped: the peak reaches this raw code."""
    smallest_charge: Annotated[int, Field(ge=INT32.low, le=INT32.high)]
    """Too small: the charge is below this."""
    pile_up: PileUp
    anchors: tuple[int, int] | None = None
    """Out of the window: the alignment's anchor lies before the first of these indices, or after the second."""

    def validate_conditioning(self, conditioning: Conditioning, adc: Adc) -> None:
        """Raise `ValueError` if the rules do not fit the alignment and window of `conditioning`, or `adc`."""
        if not (alignment := conditioning.alignment):
            raise ValueError("conditioning.alignment is missing; rejection requires the peak that it finds")
        if self.anchors and not alignment.start <= self.anchors[0] <= self.anchors[1] < alignment.stop:
            raise ValueError(
                f"rejection.anchors is {list(self.anchors)}, but must be in order, "
                f"and within the alignment's samples {alignment.start}:{alignment.stop}"
            )
        if self.pile_up.block > (window_length := conditioning.window.stop - conditioning.window.start):
            raise ValueError(
                f"rejection.pile_up.block is {self.pile_up.block}; the maximum is the window's {window_length} samples"
            )
        adc.validate_code("rejection.saturation", self.saturation)

    def __call__(self, pulse: ConditionedPulses, sign: int) -> NDArray[np.uint8]:
        """Return the rejection reason of each event of `pulse`, whose polarity is `sign`, or 0 if it is accepted."""
        rules = [
            pulse.height - pulse.offset >= sign * self.saturation,
            pulse.charge < self.smallest_charge,
            self.pile_up.compute_valley_depths(pulse, sign) > self.pile_up.compute_depth_limits(pulse.height),
            pulse.anchor != (pulse.anchor.clip(*self.anchors) if self.anchors else pulse.anchor),
        ]
        return np.select(rules, [CLIPPED, TOO_SMALL, PILED_UP, OUT_OF_WINDOW], 0).astype(np.uint8)
