"""An .npz recording that is readable after every commit, and during one.

The arrays with a row for each event are stored with free space after them, and move when it is used up. The zip
directory fits the file's last page, so that one write replaces it.
"""

import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pulsesmith.data import Recording
from pulsesmith.device.recording.file_update import PAGE_SIZE, UpdatedFile, align_to_page, open_for_update

_MIN_CAPACITY = 1024
# A reader checks the CRC of a member only if it reads to its end, and it reads ahead by less than this.
_SLACK_BYTES = 2**15
_CRC_POLYNOMIAL = 0xEDB88320


@contextmanager
def open_archive(path: Path, template: Recording) -> Iterator[Callable[[Recording], None]]:
    """Create `path` with the arrays of the empty recording `template`, and yield a function that commits records."""
    archive, content = _Archive(template.build_arrays()), io.BytesIO()
    archive.initialize_file(UpdatedFile(content))
    with open_for_update(path, content.getvalue()) as stream:
        file = UpdatedFile(stream)
        yield lambda recording: archive.append_rows(file, recording.build_arrays())
        archive.compact_file(file)


@dataclass
class _Member:
    """A stored array. The size of its headers does not depend on its number of rows."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int = 0
    data_size: int = 0
    data_crc: int = 0

    def build_array_header(self) -> bytes:
        stream, descriptor = io.BytesIO(), npy.dtype_to_descr(self.dtype)
        npy.write_array_header_1_0(stream, {"descr": descriptor, "fortran_order": False, "shape": self.shape})
        return stream.getvalue()

    def build_info(self, slack_bytes: int = 0) -> ZipInfo:
        info, header = ZipInfo(f"{self.name}.npy"), self.build_array_header()
        info.header_offset, info.CRC = self.offset, combine_crcs(zlib.crc32(header), self.data_crc, self.data_size)
        info.file_size = info.compress_size = len(header) + self.data_size + slack_bytes
        info.extract_version = info.create_version = 45  # The local header has zip64 fields.
        return info

    def build_headers(self) -> bytes:
        return self.build_info().FileHeader(zip64=True) + self.build_array_header()

    @property
    def size(self) -> int:
        return len(self.build_headers()) + self.data_size

    def compute_reserved_size(self, capacity: int) -> int:
        row_size = self.dtype.itemsize * int(np.prod(self.shape[1:]))
        return len(self.build_headers()) + capacity * row_size + _SLACK_BYTES

    def account_data(self, data: bytes) -> None:
        self.data_size, self.data_crc = self.data_size + len(data), zlib.crc32(data, self.data_crc)


class _OffsetStream(io.BytesIO):
    """A buffer for the end of a file, from `offset` on."""

    def __init__(self, offset: int) -> None:
        super().__init__()
        self._offset = offset

    def tell(self) -> int:
        return self._offset + super().tell()

    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        return self._offset + super().seek(position - self._offset, whence)


class _Archive:
    """The layout: the scalars, `records`, the other columns, and the directory. `records` never moves."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays = arrays
        members = [_Member(name, array.dtype, array.shape) for name, array in arrays.items()]
        self._scalars = [member for member in members if not member.shape]
        self._columns = [member for member in members if member.shape]
        self._capacity = self._file_size = 0

    def initialize_file(self, file: UpdatedFile) -> None:
        offset = 0
        for member in (*self._scalars, *self._columns):
            member.offset = offset
            member.account_data(data := self._arrays[member.name].tobytes())
            file.write_at(offset, member.build_headers() + data)
            offset += member.size
        self._file_size = align_to_page(offset)
        self._reserve_rows(file, _MIN_CAPACITY)

    def append_rows(self, file: UpdatedFile, arrays: Mapping[str, NDArray[Any]]) -> None:
        row_count = self._columns[0].shape[0] + len(arrays[self._columns[0].name])
        if row_count > self._capacity:
            self._reserve_rows(file, row_count * 5 // 4)
        for member in self._columns:
            data = arrays[member.name].astype(member.dtype, copy=False).tobytes()
            file.write_at(member.offset + member.size, data)
            member.account_data(data)
            member.shape = (row_count, *member.shape[1:])
        # A header and the CRC over it cannot change in one write, so the members first claim unread slack.
        self._write_directory(file, self._file_size, _SLACK_BYTES)
        for member in self._columns:
            file.write_at(member.offset, member.build_headers())
        self._write_directory(file, self._file_size)

    def compact_file(self, file: UpdatedFile) -> None:
        """Remove the free space."""
        self._reserve_rows(file, self._capacity, sum(member.size for member in self._columns) + 2 * PAGE_SIZE)
        offset = self._columns[0].offset + self._columns[0].size
        for member in self._columns[1:]:
            self._move_member(file, member, offset)
            offset += member.size
        directory = self._build_directory(offset, 0)
        file.write_at(offset, directory)
        file.truncate(offset + len(directory))

    def _reserve_rows(self, file: UpdatedFile, capacity: int, min_offset: int = 0) -> None:
        """Move the columns after `records` beyond the end of the file and `min_offset`, with space for `capacity`."""
        records, *other_columns = self._columns
        end_offset = max(records.offset + records.compute_reserved_size(capacity), self._file_size, min_offset)
        offsets = [align_to_page(end_offset)]
        for member in other_columns:
            offsets.append(align_to_page(offsets[-1] + member.compute_reserved_size(capacity)))
        self._write_directory(file, offsets[-1] + PAGE_SIZE)
        for member, offset in zip(other_columns, offsets, strict=False):
            self._move_member(file, member, offset)
        self._write_directory(file, self._file_size)
        self._capacity = capacity

    @staticmethod
    def _move_member(file: UpdatedFile, member: _Member, offset: int) -> None:
        file.copy_range(member.offset, offset, member.size)
        member.offset = offset

    def _write_directory(self, file: UpdatedFile, file_size: int, slack_bytes: int = 0) -> None:
        """Replace the last page of a file of `file_size` bytes, which is a multiple of the page size."""
        length = len(self._build_directory(file_size - PAGE_SIZE, slack_bytes))
        directory = self._build_directory(file_size - length, slack_bytes)
        file.write_at(file_size - PAGE_SIZE, directory.rjust(PAGE_SIZE, b"\0"))
        self._file_size = file_size

    def _build_directory(self, offset: int, slack_bytes: int) -> bytes:
        stream = _OffsetStream(offset)
        with ZipFile(stream, "w") as archive:
            archive.filelist += [member.build_info() for member in self._scalars]
            archive.filelist += [member.build_info(slack_bytes) for member in self._columns]
        return stream.getvalue()


def combine_crcs(first_crc: int, second_crc: int, second_length: int) -> int:
    """Return the CRC-32 of two concatenated byte strings, from the CRC of each and the length of the second."""
    power = 1 << 23  # x^8, which shifts by one byte. Bit 31 is the coefficient of x^0.
    while second_length:
        if second_length & 1:
            first_crc = _multiply_polynomials(first_crc, power)
        power, second_length = _multiply_polynomials(power, power), second_length >> 1
    return first_crc ^ second_crc


def _multiply_polynomials(left: int, right: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _CRC_POLYNOMIAL * (right & 1)
    return product
