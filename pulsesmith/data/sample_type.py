"""The `--sample-type` option, and two's complement codes that were stored as unsigned integers."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError

_TYPE_NAME = re.compile(r"(int|uint|float)(\d{1,2})[ _-]?(be|le)?")
_NUMPY_CODE = re.compile(r"([<>|]?)([iuf])([1248])")
_KIND_NAMES = {"i": "int", "u": "uint", "f": "float"}
_MAX_EXAMINED_SAMPLES = 2**18


class SampleType(NamedTuple):
    """How a sample is coded. An integer of 9 to 15 bits occupies the low bits of a 16-bit word."""

    kind: str
    """`i`, `u` or `f`, as in NumPy."""
    bits: int
    byte_order: str

    @classmethod
    def parse(cls, value: object) -> Self:
        """Return the type that `value` names, such as "int14", "uint16be" or ">i2", or raise `PulsesmithError`."""
        is_numpy_type = isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number))
        name = np.dtype(value).str if is_numpy_type else str(value).strip().lower()  # type: ignore[call-overload]
        if code := _NUMPY_CODE.fullmatch(name):
            name = f"{_KIND_NAMES[code[2]]}{8 * int(code[3])}{'be' if code[1] == '>' else ''}"
        if match := _TYPE_NAME.fullmatch(name):
            bits = int(match[2])
            if bits in (32, 64) or (match[1] != "float" and 8 <= bits <= 16):
                return cls(match[1][0], bits, ">" if match[3] == "be" else "<")
        raise PulsesmithError(
            f"--sample-type {value!r} is unknown: use int8 to int16, uint8 to uint16, int32, uint32, int64, float32 or "
            "float64, followed by 'be' for big-endian, as in int16be"
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored word."""
        return np.dtype(f"{self.byte_order}{self.kind}{-(-self.bits // 8)}")


def decode_twos_complement(samples: NDArray[Any], sample_type: SampleType | None) -> NDArray[Any]:
    """Return `samples`, sign-extended if `sample_type` is signed.

    Raises `PulsesmithError` if a sample does not fit the type, or if there is no type and the samples need sign
    extension.
    """
    if sample_type is None:
        if bits := _detect_wraparound_bits(samples):
            raise PulsesmithError(
                f"the samples wrap around between 0 and {2**bits - 1:,}, as two's complement codes do when read as "
                f"unsigned: give --sample-type int{bits}, or --sample-type uint{bits} if they are unsigned"
            )
        return samples
    if sample_type.kind != "i" or sample_type.bits > 16:
        return samples
    modulus, max_value = 2**sample_type.bits, samples.max().item()
    if max_value >= modulus:
        raise PulsesmithError(f"the sample value {max_value:,} does not fit --sample-type int{sample_type.bits}")
    if max_value < modulus // 2:
        return samples
    return np.where(samples >= modulus // 2, samples.astype(np.int64) - modulus, samples)


def _detect_wraparound_bits(samples: NDArray[Any]) -> int | None:
    """Return the word width if the samples step between both ends of its range and avoid the middle."""
    max_value, min_value = int(samples.max()), int(samples.min())
    bits = max_value.bit_length()
    margin = 2**bits // 16
    if not 8 <= bits <= 16 or not 0 <= min_value < margin or max_value < 2**bits - margin:
        return None
    half_range = 2 ** (bits - 1)
    rows = samples[(samples.min(axis=1) < half_range) & (samples.max(axis=1) >= half_range)]
    rows = rows[: max(_MAX_EXAMINED_SAMPLES // samples.shape[1], 1)].astype(np.int32)
    steps = np.diff(rows)
    wrap_count = np.count_nonzero(np.abs(steps) > half_range)
    midrange_crossing_count = np.count_nonzero(np.diff(rows >= half_range)) - wrap_count
    if wrap_count < 2 or wrap_count < 20 * midrange_crossing_count or np.abs(steps).max() < 2**bits - margin:
        return None
    # A square wave or a dropout to one rail has very few levels on that side.
    levels = np.unique(rows)
    low_level_count = int(np.count_nonzero(levels < half_range))
    return bits if min(low_level_count, len(levels) - low_level_count) >= 3 else None
