"""ABCD .adw files. They have no signature, and do not give the sample rate or the unit of their time stamps."""

import struct
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pulsesmith.data.paths import strip_compression_suffix
from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, Format
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

# After the time stamp: the channel, the sample count, and the count of additional 8-bit traces.
_HEADER = struct.Struct("<8xBIB")
_MAX_ADDITIONAL_TRACES = 16
_MIN_PROBED_RECORDS, _MAX_PROBED_RECORDS = 4, 16


def _is_valid_header(channel: int, length: int, trace_count: int, lengths: dict[int, int]) -> bool:
    """Return whether the fields are plausible.

    `lengths` accumulates each channel's record length, which is constant.
    """
    is_plausible = 2 <= length <= MAX_RECORD_LENGTH and trace_count <= _MAX_ADDITIONAL_TRACES
    return is_plausible and lengths.setdefault(channel, length) == length


def _is_abcd(file: DataFile) -> bool:
    if strip_compression_suffix(file.path).suffix.lower() == ".adw":
        return True
    offset, record_count, lengths = 0, 0, dict[int, int]()
    while record_count < _MAX_PROBED_RECORDS and offset + _HEADER.size <= len(file.head):
        channel, length, trace_count = _HEADER.unpack_from(file.head, offset)
        if not _is_valid_header(channel, length, trace_count, lengths):
            break
        offset, record_count = offset + _HEADER.size + length * (2 + trace_count), record_count + 1
    # Few long records fit into the head, and a short file has few in all.
    is_exhausted = offset == len(file.head) or len(file.head) - _HEADER.size < offset <= file.size
    return record_count >= (2 if is_exhausted else _MIN_PROBED_RECORDS)


def _read_blocks(file: DataFile) -> Iterator[Block]:
    offset, event_count, read_size, lengths = 0, 0, CHUNK_BYTES, dict[int, int]()
    while offset < file.size:
        data = np.fromfile(file.binary_path, np.uint8, min(read_size, file.size - offset), offset=offset)
        position, view, starts = 0, data.data, defaultdict[int, list[int]](list)
        while position + _HEADER.size <= len(view):
            channel, length, trace_count = _HEADER.unpack_from(view, position)
            if not _is_valid_header(channel, length, trace_count, lengths):
                raise PulsesmithError(
                    f"the file is corrupt at byte {offset + position:,}: record {event_count:,} has no valid "
                    f"ABCD header (channel {channel}, {length:,} samples, {trace_count} additional traces)"
                )
            record_bytes = _HEADER.size + length * (2 + trace_count)
            if position + record_bytes > len(view):
                read_size = max(record_bytes, CHUNK_BYTES)
                break
            starts[channel].append(position + _HEADER.size)
            position, event_count = position + record_bytes, event_count + 1
        file.progress_fraction = (offset + position) / file.size
        for channel, positions in starts.items():
            yield Block(sliding_window_view(data, 2 * lengths[channel])[positions].view("<u2"), Channel(channel))
        if position < len(data) and offset + len(data) == file.size:
            file.report_truncation(f"byte {offset + position:,}", event_count)
            return
        offset += position


ADW = Format("ABCD .adw", _is_abcd, _read_blocks)
