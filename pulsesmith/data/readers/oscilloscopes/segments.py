"""Code common to the binary oscilloscope formats: equally spaced segments of samples, and their scale."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, NoEventsError, validate_row_length
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH


def unpack_fields(layout: str, header: bytes, offset: int) -> tuple[Any, ...]:
    """Return the `struct` fields `layout` at `offset`. Raises `PulsesmithError` if `header` is too short."""
    if offset + struct.calcsize(layout) > len(header):
        raise PulsesmithError(
            f"the file is truncated in its header, which has {len(header):,} bytes; expected at least "
            f"{offset + struct.calcsize(layout):,}"
        )
    return struct.unpack_from(layout, header, offset)


def compute_sample_rate(period_s: float) -> float:
    """Return 1 / `period_s` in Hz, without single-precision error. Raises `PulsesmithError` if it is implausible."""
    if not 1e-15 < period_s < 1e6:
        raise PulsesmithError(f"the header is corrupt: the sample period is {period_s:g} s; expected 1e-15 to 1e6 s")
    return float(f"{1 / period_s:.6g}")


def scale_codes(file: DataFile, block: Block, gain: float, offset: float) -> Block:
    """Return `block` as instrument codes, or as volts (`gain * code + offset`) if `file` needs requantization.

    Raises `PulsesmithError` if `gain` or `offset` is implausible.
    """
    if not (1e-20 < abs(gain) < 1e20 and math.isfinite(offset)):
        raise PulsesmithError(f"the header is corrupt: the gain is {gain:g} V and the offset is {offset:g} V")
    if file.selection.step or gain < 0 or block.samples.itemsize > 2:
        with np.errstate(invalid="ignore", over="ignore"):
            return replace(block, samples=block.samples.astype(np.float64) * gain + offset, unit=1.0)
    return replace(block, step=gain, unit=1.0)


@dataclass(frozen=True)
class Segments:
    """`count` segments of `length` samples. The first starts at byte `offset`, and they are `stride` bytes apart."""

    dtype: np.dtype[Any]
    offset: int
    length: int
    count: int
    stride: int

    def read_blocks(self, file: DataFile, template: Block) -> Iterator[Block]:
        """Yield copies of `template` with the samples from `file`. Its `times_ps`, if any, has one entry per segment.

        Raises `PulsesmithError` if the segments are empty or overlap.
        """
        segment_bytes = self.length * self.dtype.itemsize
        if not self.length:
            raise NoEventsError("the file has a header but a record length of 0 samples")
        if min(self.offset, self.length, self.count - 1) < 0 or self.stride < segment_bytes:
            raise PulsesmithError(
                f"the header is corrupt: it states {self.count:,} segments of {self.length:,} samples"
            )
        stored_count = max(min(self.count, (file.size - self.offset - segment_bytes) // self.stride + 1), 0)
        if stored_count:
            file.is_capture = self.count == 1
            if self.count == 1 and (file.selection.stream or self.length > MAX_RECORD_LENGTH):
                yield from self._read_stream(file, template)
            else:
                yield from self._read_records(file, template, stored_count)
        if stored_count < self.count:
            file.report_truncation(f"byte {self.offset + stored_count * self.stride:,}", stored_count)

    def _read_records(self, file: DataFile, template: Block, count: int) -> Iterator[Block]:
        validate_row_length(self.length, file.selection.stream)
        segments_per_block = max(CHUNK_BYTES // self.stride, 1)
        for start in range(0, count, segments_per_block):
            stop = min(start + segments_per_block, count)
            samples = self._read_samples(file, self.offset + start * self.stride, stop - start, self.length)
            times = None if template.times_ps is None else template.times_ps[start:stop]
            yield replace(template, samples=samples, times_ps=times)

    def _read_stream(self, file: DataFile, template: Block) -> Iterator[Block]:
        for start in range(0, self.length, MAX_RECORD_LENGTH):
            length = min(MAX_RECORD_LENGTH, self.length - start)
            samples = self._read_samples(file, self.offset + start * self.dtype.itemsize, 1, length)
            yield replace(template, samples=samples, times_ps=None, is_stream_segment=True)

    def _read_samples(self, file: DataFile, offset: int, count: int, length: int) -> NDArray[Any]:
        byte_count = (count - 1) * self.stride + length * self.dtype.itemsize
        data = np.fromfile(file.binary_path, np.uint8, byte_count, offset=offset)
        file.progress_fraction = (offset + byte_count) / file.size
        rows = np.ndarray((count, length), self.dtype, data.data, strides=(self.stride, self.dtype.itemsize))
        return rows.astype(self.dtype.newbyteorder("="))
