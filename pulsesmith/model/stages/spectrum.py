"""The `spectrum` features: |Re| + |Im| of each distinct bin of the real FFT."""

import math
from typing import Annotated, ClassVar, Literal, Self, override

import numpy as np
from pydantic import Field, model_validator

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import INT16, Floats, Range
from pulsesmith.model.input import Adc
from pulsesmith.model.stages import fft
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning
from pulsesmith.model.stages.feature_stage import FeatureStage, build_sign_masks


class Spectrum(FeatureStage):
    """Features from an FFT of `size` points. A shorter window is padded with its baseline."""

    needs_divisor: ClassVar[bool] = True

    kind: Literal["spectrum"]
    size: int
    bin_count: Annotated[int | None, Field(alias="lowest")] = None
    """If set, only this number of bins, starting at bin 0, are features."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.size not in fft.SIZES:
            raise ValueError(f"features.size is {self.size}; the FFT size must be a power of two from 32 to 1024")
        if self.bin_count is not None and not 2 <= self.bin_count <= self.size // 4:
            raise ValueError(
                f"features.lowest is {self.bin_count}; expected 2 to {self.size // 4}, a quarter of features.size"
            )
        return self

    @property
    def count(self) -> int:
        """The number of features."""
        return self.bin_count or self.size // 2 + 1

    @property
    def max_area(self) -> int:
        """A conditioning area at which all values, including their rounding errors, stay below 2^15."""
        return 32_736 - self.size

    @override
    def compute_ranges(self, conditioning: Conditioning, adc: Adc) -> list[Range]:
        peak_bound = fft.build_plan(self.size).compute_peak_bound(conditioning.scaled_area)
        return [Range(0, math.ceil(math.sqrt(2) * peak_bound))] * self.count

    @override
    def validate_conditioning(self, conditioning: Conditioning) -> None:
        if conditioning.window.points > self.size:
            raise PulsesmithError(
                f"window.points is {conditioning.window.points}; it must not exceed the FFT size, {self.size}"
            )
        if fft.build_plan(self.size).compute_peak_bound(conditioning.scaled_area) > INT16.high:
            raise PulsesmithError(
                f"conditioning.area is {conditioning.area}, which can overflow the 16 bits of an FFT of size "
                f"{self.size}; use at most {self.max_area}"
            )

    @override
    def get_input_width(self, conditioning: Conditioning) -> int:
        return self.size

    @override
    def generate_test_shapes(self, conditioning: Conditioning, weights: Floats) -> list[Floats]:
        point_count, size = conditioning.window.points, self.size
        tones = np.cos(2 * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(point_count)) / size + np.pi / 4)
        # Excite only the bins whose weights have one sign, each at 45 degrees, which maximises |Re| + |Im|.
        signals = np.fft.irfft(build_sign_masks(weights) * (1 + 1j), size)
        signals = np.roll(signals, point_count // 2, axis=1)[:, :point_count]
        return [tones, signals / np.maximum(np.abs(signals).max(axis=1, keepdims=True), 1e-9)]

    def compute_bins(self, pulse: ConditionedPulses) -> fft.Complexes:
        """Return the complex integer spectrum of each event of `pulse`."""
        bins = fft.compute_real_fft(pulse.points, self.size)
        # Points on the baseline all round the same way, and their errors would add up in bin 0.
        bins[:, 0] = pulse.scaled_charge
        return bins

    @override
    def __call__(self, pulse: ConditionedPulses) -> Floats:
        return compute_l1_magnitude(self.compute_bins(pulse)[:, : self.count])


def compute_l1_magnitude(bins: fft.Complexes) -> Floats:
    """Return |Re| + |Im| of `bins`, an approximation of their modulus."""
    magnitudes: Floats = np.abs(bins.real) + np.abs(bins.imag)
    return magnitudes
