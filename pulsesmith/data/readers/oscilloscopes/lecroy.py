"""Teledyne LeCroy .trc files, single captures and sequences, in the template LECROY_2_3 and its relatives."""

import calendar
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import Block, DataFile, Format
from pulsesmith.data.readers.oscilloscopes.segments import Segments, compute_sample_rate, scale_codes, unpack_fields
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError

_SIGNATURE = b"WAVEDESC"
_MAX_PREFIX_BYTES = 64
_DESCRIPTOR_BYTES = 346
_TRIGGER_TIME_BYTES = 16
_TIME_DOMAIN_RECORD_TYPES = (0, 1, 7, 8)  # Single sweep, interleaved, sequence and centered RIS.
_MAX_CHANNEL_COUNT = 8


def _read_blocks(file: DataFile) -> Iterator[Block]:
    start = file.head.index(_SIGNATURE)
    descriptor = file.head[start:]
    if descriptor[16:32].startswith(b"LECROY_1"):
        raise PulsesmithError("the LeCroy .trc template LECROY_1_0 is unsupported: export CSV")
    byte_order = "<" if any(descriptor[34:36]) else ">"
    word_type, _, *block_sizes, sample_bytes = unpack_fields(f"{byte_order}2H7I", descriptor, 32)
    sample_count, *_, sparsing_factor, _, segment_count = unpack_fields(f"{byte_order}I7i", descriptor, 116)
    gain, offset, period = unpack_fields(f"{byte_order}2f12xf", descriptor, 156)
    record_type, source = unpack_fields(f"{byte_order}H26xH", descriptor, 316)
    if record_type not in _TIME_DOMAIN_RECORD_TYPES or descriptor[244:246].lower() == b"hz":
        raise PulsesmithError(
            f"the file is a LeCroy spectrum, histogram or peak-detect trace (record type {record_type}): save a "
            "channel's samples"
        )
    segment_count = max(segment_count, 1)
    if (
        word_type > 1
        or block_sizes[0] < _DESCRIPTOR_BYTES
        or sample_bytes != sample_count << word_type
        or sample_count % segment_count
    ):
        raise PulsesmithError(
            f"the LeCroy header is corrupt: it states {sample_count:,} samples in {sample_bytes:,} bytes and "
            f"{segment_count:,} segments"
        )
    epoch, fraction = _parse_trigger_time(descriptor, byte_order)
    seconds = np.zeros(1) if segment_count == 1 and epoch is not None else np.empty(0)
    if block_sizes[3] == segment_count * _TRIGGER_TIME_BYTES and start + sum(block_sizes) <= file.size:
        seconds = np.fromfile(
            file.binary_path, f"{byte_order}f8", 2 * segment_count, offset=start + sum(block_sizes[:3])
        )[::2]
    with np.errstate(invalid="ignore"):
        times, overflow_epoch = convert_to_picoseconds(seconds + fraction, PICOSECONDS["s"])
    template = Block(
        np.empty(0),
        Channel(source + 1) if source < _MAX_CHANNEL_COUNT else None,
        times_ps=None if overflow_epoch else times,
        epoch=epoch,
        # A sparsed transfer does not say whether its period applies before or after the sparsing.
        sample_rate_hz=compute_sample_rate(period) if sparsing_factor <= 1 else None,
    )
    dtype = np.dtype(f"{byte_order}i{word_type + 1}")
    length = sample_count // segment_count
    segments = Segments(dtype, start + sum(block_sizes), length, segment_count, length * dtype.itemsize)
    for block in segments.read_blocks(file, template):
        yield scale_codes(file, block, gain, -offset)


def _parse_trigger_time(descriptor: bytes, byte_order: str) -> tuple[int | None, float]:
    """Return the first trigger's minute as Unix time on the instrument's clock, and the seconds after it."""
    seconds, minute, hour, day, month, year = unpack_fields(f"{byte_order}d4BH", descriptor, 296)
    with suppress(ValueError):
        if 0 <= seconds < 61:
            return calendar.timegm((year, month, day, hour, minute, 0)), seconds
    return None, 0.0


TRC = Format("LeCroy .trc", lambda file: _SIGNATURE in file.head[:_MAX_PREFIX_BYTES] and 0 in file.head, _read_blocks)
