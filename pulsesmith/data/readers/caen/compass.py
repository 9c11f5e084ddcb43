"""CAEN CoMPASS binary files, of versions 1 and 2."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Never

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.flags import FAKE
from pulsesmith.data.paths import find_first_split_file
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError
from pulsesmith.data.readers.caen.compass_settings import apply_settings
from pulsesmith.data.readers.chained import Headers, RecordLayout
from pulsesmith.data.readers.compression import read_head
from pulsesmith.errors import PulsesmithError

_SIGNATURE = 0xCAE0
_HAS_ENERGY, _HAS_CALIBRATED_ENERGY, _HAS_SHORT_ENERGY, _HAS_WAVEFORM = 1, 2, 4, 8
_LEADING_FIELDS = [("board", "<u2"), ("channel", "<u2"), ("time", "<u8")]


def _check_headers(headers: Headers) -> NDArray[np.bool_]:
    # 2^62 ps is 53 days. An all-zero record is invalid: a crash can leave such records on a disk.
    is_plausible = (headers["board"] < 256) & (headers["channel"] < 256) & (headers["time"] < 2**62)
    is_valid: NDArray[np.bool_] = is_plausible & (
        (headers["count"] > 0) | (headers["time"] > 0) | (headers["flags"] > 0)
    )
    return is_valid


def _build_layout(energy_bytes: int, flags_dtype: str, has_probe_code: bool) -> RecordLayout:
    fields = [
        *_LEADING_FIELDS,
        ("energies", f"V{energy_bytes}"),
        ("flags", flags_dtype),
        ("code", f"V{has_probe_code:d}"),
        ("count", "<u4"),
    ]
    header = np.dtype(fields)
    return RecordLayout(header, 2, header.itemsize, 2, _check_headers)


def _build_version_2_layout(content_bits: int) -> RecordLayout:
    energy_bytes = sum(
        size
        for bit, size in ((_HAS_ENERGY, 2), (_HAS_CALIBRATED_ENERGY, 8), (_HAS_SHORT_ENERGY, 2))
        if content_bits & bit
    )
    if content_bits & _HAS_WAVEFORM:
        return _build_layout(energy_bytes, "<u4", has_probe_code=True)
    # Without waveforms there is no count field. Aliasing it to the flags, at 0 bytes per count, fixes the record size.
    layout = _build_layout(energy_bytes, "<u4", has_probe_code=False)
    names, size = layout.header.names or (), layout.header.itemsize - 4
    formats, offsets = zip(*(layout.header.fields[name][:2] for name in names), strict=True)  # type: ignore[index]
    header = np.dtype({"names": names, "formats": formats, "offsets": [min(offset, size - 4) for offset in offsets]})
    return RecordLayout(header, 0, size, 2, _check_headers)


_NARROW_FLAGS_LAYOUT, _WIDE_FLAGS_LAYOUT = (
    _build_layout(4, "<u2", has_probe_code=False),
    _build_layout(2, "<u4", has_probe_code=False),
)
HEADERLESS_LAYOUTS = (
    *(_build_layout(energy_bytes, "<u4", has_probe_code=True) for energy_bytes in (4, 2, 12, 10, 8, 0)),
    _build_layout(4, "<u4", has_probe_code=False),
    _NARROW_FLAGS_LAYOUT,
    _build_layout(2, "<u2", has_probe_code=False),
)


def is_header(start: bytes) -> bool:
    """Return whether `start`, the first bytes of a file, is the header of version 2."""
    return int.from_bytes(start[:2], "little") & 0xFFF0 == _SIGNATURE


def find_stated_layout(file: DataFile) -> RecordLayout | None:
    """Return the layout that the header of `file` states, or that of the first file of its split run, or None."""
    if is_header(file.head):
        return replace(_build_version_2_layout(file.head[0]), start_offset=2)
    if (first_path := find_first_split_file(file.path)) and (header := read_file_header(first_path)):
        return _build_version_2_layout(header[0])
    return None


def read_file_header(path: Path) -> bytes:
    """Return the two-byte version 2 header of the file at `path`, or empty bytes if it has none."""
    with suppress(PulsesmithError, OSError):  # The error is reported when that file is read.
        if is_header(start := read_head(path, 2)[0]):
            return start
    return b""


def read_blocks(file: DataFile, layout: RecordLayout) -> Iterator[Block]:
    """Return the blocks of `file`, whose records have `layout`."""
    file.format = f"CoMPASS binary, version {2 if layout.header['code'].itemsize or not layout.bytes_per_count else 1}"
    return apply_settings(file, _decode_blocks(file, layout))


def _decode_blocks(file: DataFile, layout: RecordLayout) -> Iterator[Block]:
    has_wide_flags = None
    for headers, samples in layout.read_records(file):
        if layout is _NARROW_FLAGS_LAYOUT:
            has_wide_flags = _has_wide_flags(headers) if has_wide_flags is None else has_wide_flags
            headers = headers.view(_WIDE_FLAGS_LAYOUT.header) if has_wide_flags else headers
        times, flags = headers["time"].astype(np.int64), headers["flags"].astype(np.uint32)
        block = Block(samples.view("<u2"), times_ps=times, flags=flags)
        yield from block.split_by_channel(headers["channel"], headers["board"])


def _has_wide_flags(headers: Headers) -> bool:
    """Return whether `headers` have 32 flag bits, not a short-gate energy and 16 flag bits of the same total size.

    Flags have few distinct values, and energies have many.
    """
    flags = headers.view(_WIDE_FLAGS_LAYOUT.header)["flags"]
    has_few_values = len(np.unique(flags)) <= min(max(len(flags) // 2, 1), 32)
    return bool(has_few_values and flags.max() < 2**24 and np.mean(flags & FAKE != 0) < 0.5)


def _reject_empty_file(file: DataFile) -> Never:
    raise NoEventsError("the CoMPASS file has a header but 0 events")


HEADER_ONLY = Format(
    "CoMPASS binary",
    lambda file: len(file.head) == 2 and is_header(file.head),
    _reject_empty_file,
    accepts_sample_columns=True,
    needs_decompressed_copy=False,
)
