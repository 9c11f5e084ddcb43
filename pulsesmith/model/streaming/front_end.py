"""The parameters of the front end, which extracts records from a continuous stream of ADC words."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import Range
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Adc, Input, Records

# The baseline restorer works on blocks of this length, counted from the stream's start.
BLOCK_BITS = 5
RESTORER_BLOCK_LENGTH = 2**BLOCK_BITS
# The first block's level applies from the third block on.
FIRST_RESTORED_SAMPLE = 2 * RESTORER_BLOCK_LENGTH
MAX_BLOCK_COUNT = 2**16 - 1
HISTOGRAM_BINS = 128
MAX_HISTOGRAM_SHIFT = 30
MAX_STREAM_RECORD = 16_384
HEIGHT_RANGE = Range.from_width(16, signed=False)
DURATION_RANGE = Range.from_width(20, signed=False)

Height = Annotated[int, Field(ge=HEIGHT_RANGE.low, le=HEIGHT_RANGE.high)]
SampleCount = Annotated[int, Field(ge=DURATION_RANGE.low, le=DURATION_RANGE.high)]
Smoothing = Annotated[int, Field(ge=0, le=8)]
BlockCount = Annotated[int, Field(ge=1, le=MAX_BLOCK_COUNT)]
HistogramShift = Annotated[int, Field(ge=0, le=MAX_HISTOGRAM_SHIFT)]


class Coding(FrozenModel):
    """The position and format of the ADC code in a 16-bit word of the stream. All other bits are ignored."""

    shift: Annotated[int, Field(ge=0, le=8)] = 0
    """The bits below the code, as in a left-justified word."""
    invert_msb: Annotated[bool, Field(alias="flip")] = False
    """Whether its top bit is inverted: offset binary for a signed model, or two's complement for an unsigned one."""

    def decode_words(self, words: NDArray[Any], adc: Adc) -> Records:
        """Return the code of `adc` in each of `words`."""
        msb_mask = 1 << adc.bits - 1
        offset_binary = (
            words.astype(np.int32) >> self.shift ^ msb_mask * (self.invert_msb != adc.signed)
        ) & 2 * msb_mask - 1
        codes: Records = (offset_binary + adc.range.low).astype(adc.dtype)
        return codes

    def encode_codes(self, codes: Records, adc: Adc) -> NDArray[np.uint16]:
        """Return the word for each of the `codes` of `adc`, with zeros in the unused bits."""
        msb_mask, words = 1 << adc.bits - 1, codes.astype(np.uint16)
        words ^= msb_mask * self.invert_msb
        words &= 2 * msb_mask - 1
        words <<= self.shift
        return words


class FrontEnd(FrozenModel):
    """A baseline restorer and a trigger. Heights are in ADC codes from the baseline, and times in samples."""

    coding: Coding = Coding()
    threshold: Height
    """The signal turns high with the first sample above this."""
    release: Height
    """It turns low with the first sample that is above neither this nor the threshold."""
    hold_off: SampleCount
    """A low-to-high transition is a pulse, unless it occurs within this number of samples of the last pulse."""
    pre_trigger: Annotated[int, Field(ge=1)]
    """The samples of a record before the one that triggered it. None of them may be high."""
    smoothing: Smoothing = 4
    """Each idle block moves the baseline by 2^-smoothing of the distance to the block's mean."""
    reacquire_timeout: Annotated[BlockCount, Field(alias="patience")]
    """The baseline is reacquired after this number of blocks with a high sample and no idle block between them."""
    saturation: int | None = None
    """A record that reaches this raw code is clipped."""
    histogram_shift: HistogramShift = 0
    """An event's histogram bin is its charge shifted right by this number of bits."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.release > self.threshold:
            raise ValueError(
                f"front_end.release is {self.release}; the maximum is front_end.threshold, {self.threshold}"
            )
        return self

    def validate_input(self, model_input: Input) -> None:
        """Raise `PulsesmithError` if this front end cannot produce the records that `model_input` describes."""
        record_length, adc = model_input.record_length, model_input.adc
        if record_length > MAX_STREAM_RECORD:
            raise PulsesmithError(
                f"input.record_length is {record_length:,}; the maximum with a front end is {MAX_STREAM_RECORD:,}"
            )
        if self.pre_trigger >= record_length:
            raise PulsesmithError(
                f"front_end.pre_trigger is {self.pre_trigger}; it must be less than the record length, {record_length}"
            )
        if self.coding.shift + adc.bits > 16:
            raise PulsesmithError(
                f"front_end.coding.shift is {self.coding.shift}; "
                f"{adc.bits}-bit codes with that shift do not fit a 16-bit word"
            )
        if self.saturation is not None:
            adc.validate_code("front_end.saturation", self.saturation)

    @property
    def first_armed(self) -> int:
        """The index of the first sample that can trigger. The baseline takes two blocks to settle."""
        return max(FIRST_RESTORED_SAMPLE, self.pre_trigger)
