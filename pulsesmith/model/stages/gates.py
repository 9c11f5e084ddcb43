"""The `gates` features: the fraction of the pulse's charge in each of several intervals, and its energy."""

from itertools import pairwise
from typing import Annotated, Literal, Self, override

import numpy as np
from pydantic import Field, model_validator

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import INT16, Floats, Range, round_half_up, saturate
from pulsesmith.model.input import Adc
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning
from pulsesmith.model.stages.energy import MAX_LOG_CHARGE, compute_log_charge
from pulsesmith.model.stages.feature_stage import FeatureStage, build_sign_masks

MAX_GATES = 64
FRACTION_BITS = 27


class Gates(FeatureStage):
    """Consecutive gates that cover the window. Feature i is the fraction in gate i, divided by `2**shifts[i]`."""

    kind: Literal["gates"]
    widths: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=2, max_length=MAX_GATES)]
    shifts: tuple[Annotated[int, Field(ge=0, le=FRACTION_BITS)], ...]
    energy: tuple[int, int] | None = None
    """If set, the last feature is `compute_log_charge` of the charge, clipped to these limits."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if len(self.shifts) != len(self.widths):
            raise ValueError(
                f"features.shifts has {len(self.shifts)} values; expected {len(self.widths)}, one for each gate"
            )
        if self.energy and not 0 <= self.energy[0] <= self.energy[1] <= MAX_LOG_CHARGE:
            raise ValueError(
                f"features.energy is {list(self.energy)}; expected ascending limits from 0 to {MAX_LOG_CHARGE}"
            )
        return self

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The start index and the stop index (exclusive) of each gate."""
        return list(pairwise(np.cumsum([0, *self.widths]).tolist()))

    @property
    def ranges(self) -> list[Range]:
        """The range of each feature."""
        return [INT16] * len(self.widths) + ([Range(*self.energy)] if self.energy else [])

    def compute_fractions(self, pulses: Floats) -> Floats:
        """Return each gate's sum over the total of the absolute sums, times 2^27, for each row of `pulses`.

        Multiplying `pulses` by a power of two does not change the result.
        """
        sums = np.add.reduceat(pulses, [start for start, _ in self.spans], axis=1)
        # The total's top 16 bits give a gain of 16 bits, which is the only division.
        mantissa, exponent = np.frexp(np.abs(sums).sum(axis=1, keepdims=True))
        gain = np.floor_divide(2**31, np.maximum(np.floor(mantissa * 2**16), 1))
        fractions: Floats = np.floor(np.floor(np.ldexp(sums, 30 - exponent)) * gain / 2**18)
        return fractions

    @override
    def compute_ranges(self, conditioning: Conditioning, adc: Adc) -> list[Range]:
        return self.ranges

    @override
    def validate_conditioning(self, conditioning: Conditioning) -> None:
        window = conditioning.window
        if conditioning.area:
            raise PulsesmithError(f"conditioning.area is {conditioning.area}; features.kind 'gates' allows no area")
        if window.decimation > 1:
            raise PulsesmithError(f"window.decimation is {window.decimation}; features.kind 'gates' requires 1")
        if sum(self.widths) != window.points:
            raise PulsesmithError(f"features.widths sum to {sum(self.widths)}; expected window.points, {window.points}")

    @override
    def generate_test_shapes(self, conditioning: Conditioning, weights: Floats) -> list[Floats]:
        gate_count = len(self.widths)
        gate_weights = np.concatenate([np.eye(gate_count), weights[:, :gate_count]])
        return [np.repeat(np.concatenate([build_sign_masks(gate_weights), np.sign(gate_weights)]), self.widths, axis=1)]

    @override
    def __call__(self, pulse: ConditionedPulses) -> Floats:
        fractions = self.compute_fractions(pulse.unscaled_points)
        features = saturate(round_half_up(fractions / 2 ** np.array(self.shifts)), INT16)
        return (
            np.column_stack([features, np.clip(compute_log_charge(pulse.charge), *self.energy)])
            if self.energy
            else features
        )
