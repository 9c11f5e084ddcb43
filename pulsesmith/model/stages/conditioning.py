"""Conditioning: from a record of ADC codes to a baseline-free pulse, optionally scaled to use all 16 bits."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pulsesmith.model.arithmetic import INT16, INT32, Floats, Range, round_half_up
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Adc, Records
from pulsesmith.model.stages.alignment import Alignment

GAIN_BITS = 16

# With these limits every sum over a 16-bit record fits 32 bits, and the gain is never zero.
MAX_BASELINE_LENGTH = 256
MAX_SAMPLES_PER_POINT = 64
MAX_WINDOW_SAMPLES = 16_384


class Baseline(FrozenModel):
    """The samples whose mean is the baseline. Their number is a power of two, so the mean is exact."""

    start: Annotated[int, Field(ge=0)]
    length: int

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not 1 <= self.length <= MAX_BASELINE_LENGTH or self.length.bit_count() != 1:
            raise ValueError(f"baseline.length is {self.length}; it must be a power of two up to {MAX_BASELINE_LENGTH}")
        return self

    @property
    def stop(self) -> int:
        """The index after its last sample."""
        return self.start + self.length


class Window(FrozenModel):
    """The classified samples. Point i sums `samples_per_point` samples, from sample `start + i * decimation`."""

    start: Annotated[int, Field(ge=0)]
    points: Annotated[int, Field(ge=2)]
    decimation: Annotated[int, Field(ge=1)]
    samples_per_point: Annotated[int, Field(alias="summed", ge=1, le=MAX_SAMPLES_PER_POINT)]

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.samples_per_point > self.decimation:
            raise ValueError(
                f"window.summed is {self.samples_per_point}; the maximum is window.decimation, {self.decimation}"
            )
        if self.points * self.samples_per_point > MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window.points ({self.points}) times window.summed ({self.samples_per_point}) "
                f"exceeds the maximum of {MAX_WINDOW_SAMPLES} samples"
            )
        return self

    @property
    def stop(self) -> int:
        """The index after its last sample."""
        return self.start + (self.points - 1) * self.decimation + self.samples_per_point

    def extract_points(self, samples: Records) -> Floats:
        """Return the points of each row of `samples`, which holds only the window's samples."""
        points = samples[:, :: self.decimation].astype(np.int32)
        for offset in range(1, self.samples_per_point):
            points += samples[:, offset :: self.decimation]
        return points.astype(np.float64)


class ConditionedPulses(NamedTuple):
    """Conditioning's outputs, one row for each event."""

    samples: Records
    """The raw codes in the window, after the alignment's shift."""
    offset: Floats
    """The integer that removes the baseline when it is added to a polarity-corrected sample."""
    height: Floats
    """The alignment's peak above the baseline, or 0 without an alignment."""
    anchor: NDArray[np.intp]
    """The index of the alignment's anchor in the record, or 0 without an alignment."""
    unscaled_points: Floats
    """The baseline-free points, before scaling and rounding."""
    points: Floats
    charge: Floats
    scaled_charge: Floats
    divisor: Floats
    gain: Floats


class Conditioning(FrozenModel):
    """Subtracts the baseline, corrects the polarity and, if there is an `area`, scales the pulse to that area."""

    polarity: Literal["positive", "negative"]
    baseline: Baseline | None = None
    fixed_baseline: int = 0
    """The baseline's code when it is not measured from the record: without a `baseline`, and in a stream."""
    alignment: Alignment | None = None
    window: Window
    area: Annotated[int, Field(ge=1, le=INT16.high)] | None = None
    normalise: Literal["charge", "area", "none"]
    """`charge` normalises through the divisor, `area` through the scaling alone, and `none` not at all."""
    nominal_charge: Annotated[int, Field(ge=1, le=INT32.high)] | None = None
    """A model that scales without normalising divides by this constant in place of the charge."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.normalise != "none" and not self.area:
            raise ValueError(f"conditioning.normalise is {self.normalise!r}, which requires conditioning.area")
        if bool(self.nominal_charge) != bool(self.normalise == "none" and self.area):
            raise ValueError(
                f"conditioning.nominal_charge is {self.nominal_charge}; it must be set if and only if "
                f"area ({self.area}) is set and normalise ({self.normalise!r}) is 'none'"
            )
        if self.area and (self.nominal_charge or 0) > self.area << GAIN_BITS:
            raise ValueError(
                f"conditioning.nominal_charge is {self.nominal_charge}, which makes the gain zero; "
                f"the maximum is {self.area << GAIN_BITS}"
            )
        return self

    @property
    def sign(self) -> int:
        """The factor that makes the pulse positive."""
        return 1 if self.polarity == "positive" else -1

    @property
    def restored_baseline(self) -> int | None:
        """The code to which a front end must shift each record's baseline, or None if `baseline` measures it."""
        return None if self.baseline else self.fixed_baseline

    @property
    def fraction_allowance(self) -> int:
        """A bound on the area's error: it is measured from the rounded baseline, within half a code per point."""
        return (self.window.points + 1) // 2

    @property
    def scaled_area(self) -> int:
        """A bound on the sum of |scaled point|: each point's rounding adds at most a half."""
        assert self.area
        return self.area + self.fraction_allowance

    @property
    def divides(self) -> bool:
        """Whether the divisor can differ from 1."""
        return bool(self.area) and self.normalise != "area"

    @property
    def divisor_range(self) -> Range:
        """The range of the divisor, which is a scaled charge and so cannot exceed `area`."""
        return Range(1, self.area if self.area and self.divides else 1)

    def compute_point_range(self, adc: Adc) -> Range:
        """Return the range of a conditioned point, for any codes of `adc`."""
        magnitude = self.area or self.window.samples_per_point * (adc.range.high - adc.range.low)
        return Range(-magnitude, magnitude)

    def compute_charge_range(self, adc: Adc) -> Range:
        """Return the range of the charge. Its limits have the baseline and the window on opposite rails of `adc`."""
        magnitude = self.window.points * self.window.samples_per_point * (adc.range.high - adc.range.low)
        return Range(-magnitude, magnitude)

    def compute_shift_range(self, record_length: int) -> Range:
        """Return the range of the window's shift, in a record of `record_length` samples."""
        if not (alignment := self.alignment):
            return Range(0, 0)
        max_left_shift = min(alignment.max_shift, self.window.start, alignment.nominal - alignment.start)
        return Range(
            -max_left_shift,
            min(alignment.max_shift, record_length - self.window.stop, alignment.stop - 1 - alignment.nominal),
        )

    def compute_baseline(self, records: Records) -> Floats:
        """Return the unrounded baseline of each of `records`, as a column."""
        if not self.baseline:
            return np.full((len(records), 1), float(self.fixed_baseline))
        samples = records[:, self.baseline.start : self.baseline.stop]
        total: Floats = samples.sum(axis=1, keepdims=True, dtype=np.float64)
        return total / self.baseline.length

    def extract_pulses(self, records: Records) -> Floats:
        """Return the baseline-free, positive points of `records`, before scaling and rounding."""
        level = self.compute_baseline(records)
        return self._subtract_baseline(self._extract_windows(records, level)[0], level)

    def __call__(self, records: Records) -> ConditionedPulses:
        """Return the conditioned pulses of `records`."""
        level = self.compute_baseline(records)
        samples, offset, height, anchor = self._extract_windows(records, level)
        pulses, level = self._subtract_baseline(samples, level), level * self.window.samples_per_point
        charge = pulses.sum(axis=1)
        gain = divisor = np.ones(len(records))
        if self.area:
            area = np.abs(pulses + self.sign * (level - round_half_up(level))).sum(axis=1) + self.fraction_allowance
            # A pulse below the nominal charge gets no more gain than that, so the divisor stays within the area.
            gain = (
                np.floor_divide(self.area * 2.0**GAIN_BITS, np.maximum(area, self.nominal_charge or 0)) / 2**GAIN_BITS
            )
        if self.divides:
            divisor = np.maximum(round_half_up((self.nominal_charge or np.maximum(charge, 1)) * gain), 1)
        points = round_half_up(pulses * gain[:, None] if self.area else pulses)
        return ConditionedPulses(
            samples,
            offset,
            height,
            anchor,
            pulses,
            points,
            round_half_up(charge),
            round_half_up(charge * gain),
            divisor,
            gain,
        )

    def _extract_windows(self, records: Records, level: Floats) -> tuple[Records, Floats, Floats, NDArray[np.intp]]:
        window, offset = self.window, round_half_up(self.sign * (0 - level[:, 0]))
        if not self.alignment:
            zeros = np.zeros(len(records))
            return records[:, window.start : window.stop], offset, zeros, zeros.astype(np.intp)
        anchors, heights = self.alignment(records, self.sign, offset)
        starts = window.start + np.clip(anchors - self.alignment.nominal, *self.compute_shift_range(records.shape[1]))
        windows = sliding_window_view(records, window.stop - window.start, axis=1)
        return windows[np.arange(len(records)), starts], offset, heights, anchors

    def _subtract_baseline(self, samples: Records, level: Floats) -> Floats:
        return self.sign * (self.window.extract_points(samples) - level * self.window.samples_per_point)
