"""The input of a model: records of ADC codes, and their validation."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import INT16, Range
from pulsesmith.model.base import FrozenModel

type Records = NDArray[np.integer[Any]]

MAX_RECORD_LENGTH = 1_000_000
ADC_BITS = Range(8, 16)


class Adc(FrozenModel):
    """The converter's width, and whether its codes are two's complement."""

    bits: Annotated[int, Field(ge=ADC_BITS.low, le=ADC_BITS.high)]
    signed: bool

    @classmethod
    def from_samples(cls, samples: NDArray[Any], bits: int | None) -> Adc:
        """Return an ADC of width `bits` that is signed if `samples` require it.

        If `bits` is None, the width is 16, because an underestimate could cause overflows. Raises `PulsesmithError` if
        `bits` is outside `ADC_BITS`.
        """
        if bits is None:
            return cls(bits=16, signed=bool(samples.min() < 0 or samples.max() <= INT16.high))
        if not ADC_BITS.low <= bits <= ADC_BITS.high:
            raise PulsesmithError(f"an ADC width of {bits} bits is not supported; the valid range is 8 to 16")
        return cls(bits=bits, signed=bool(samples.min() < 0))

    @property
    def range(self) -> Range:
        """The range of its codes."""
        return Range.from_width(self.bits, self.signed)

    @property
    def dtype(self) -> type[np.int16] | type[np.uint16]:
        """The type of a sample in memory."""
        return np.int16 if INT16.contains(self.range) else np.uint16

    def validate_codes(self, samples: NDArray[Any]) -> Records:
        """Return `samples` in this ADC's dtype. Raises `PulsesmithError`, naming the first sample out of range."""
        low, high = self.range
        if samples.size and (samples.min() < low or samples.max() > high):
            raise PulsesmithError(
                f"{_describe_first_sample(samples, (samples < low) | (samples > high))}, "
                f"beyond the range of {self} ({low} to {high})"
            )
        codes: Records = np.ascontiguousarray(samples, dtype=self.dtype)
        return codes

    def validate_code(self, key: str, code: int) -> None:
        """Raise `PulsesmithError` if `code`, the value of the model file's `key`, is outside this ADC's range."""
        low, high = self.range
        if not low <= code <= high:
            raise PulsesmithError(f"{key} is {code}, beyond the range of {self} ({low} to {high})")

    def __str__(self) -> str:
        return f"{'a signed' if self.signed else 'an unsigned'} {self.bits}-bit ADC"


class Input(FrozenModel):
    """The record length, sample rate and ADC that a model was trained for."""

    record_length: Annotated[int, Field(ge=2, le=MAX_RECORD_LENGTH)]
    sample_rate_hz: Annotated[float, Field(gt=0)]
    adc: Adc

    def validate_records(self, records: ArrayLike) -> Records:
        """Return `records` as a contiguous array of ADC codes, with one row for each record.

        Raises `PulsesmithError` if their length differs from `record_length`, or a sample is not a code of `adc`.
        """
        samples = validate_integer_samples(records)
        if samples.shape[1] != self.record_length:
            raise PulsesmithError(
                f"the records have a length of {samples.shape[1]} samples, but the model takes {self.record_length}: "
                f"record or crop {self.record_length} samples with the pulse at the same position as in training, "
                "or train a model on records of this length"
            )
        return self.adc.validate_codes(samples)


def validate_integer_samples(records: ArrayLike) -> NDArray[Any]:
    """Return `records` as a two-dimensional array. A single record becomes one row.

    Raises `PulsesmithError` if the array is ragged, has another shape, has rows longer than `MAX_RECORD_LENGTH`, or
    holds a value that is not an integer.
    """
    try:
        samples = np.atleast_2d(np.asarray(records))
    except ValueError as error:
        raise PulsesmithError("the records are ragged: expected rows of the same length") from error
    if samples.ndim != 2:
        raise PulsesmithError(f"expected one record per row, but the array has the shape {samples.shape}")
    if samples.dtype.kind not in "iuf":
        raise PulsesmithError(f"samples must be numbers, but the array's dtype is {samples.dtype}")
    if samples.shape[1] > MAX_RECORD_LENGTH:
        raise PulsesmithError(f"records of {samples.shape[1]:,} samples exceed the maximum of {MAX_RECORD_LENGTH:,}")
    if samples.dtype.kind == "f":
        if not (is_finite := np.isfinite(samples)).all():
            raise PulsesmithError(f"{_describe_first_sample(samples, ~is_finite)}, not an ADC code")
        if (is_fractional := samples != np.rint(samples)).any():
            location = _describe_first_sample(samples, is_fractional)
            raise PulsesmithError(f"{location}, not an integer ADC code: convert volts to codes first")
    return samples


def _describe_first_sample(samples: NDArray[Any], is_invalid: NDArray[np.bool_]) -> str:
    event_index, sample_index = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
    value = samples[event_index, sample_index]
    text = "NaN" if np.isnan(value) else format(value, ".10g")
    return f"sample {sample_index} of event {event_index} is {text}"
