"""Binary files of chained records: each has a header that states its size, followed by its samples."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pulsesmith.data.flags import FAKE
from pulsesmith.data.readers.base import CHUNK_BYTES, DataFile
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

type Headers = NDArray[np.void]
_PROBED_RECORDS = 16
_MAX_RECORD_BYTES = 2**27


class LayoutScore(NamedTuple):
    """How well a layout matches the start of a file. A greater tuple is a better match."""

    is_valid: bool = False
    record_count: int = 0


@dataclass(frozen=True)
class RecordLayout:
    """A record layout.

    The size of a record is `count * bytes_per_count + fixed_bytes`, for the u32 header field `count`.
    """

    header: np.dtype[np.void]
    bytes_per_count: int
    fixed_bytes: int
    sample_bytes: int
    check_headers: Callable[[Headers], NDArray[np.bool_]]
    start_offset: int = 0

    def score_file(self, file: DataFile) -> LayoutScore:
        """Return how well the layout matches the first records of `file`."""
        offset, sizes = self.start_offset, dict[int, int]()
        with file.binary_path.open("rb") as stream:
            for record_count in range(_PROBED_RECORDS):
                stream.seek(offset)
                if len(data := stream.read(self.header.itemsize)) < self.header.itemsize:
                    return LayoutScore(record_count > 0 and not data, record_count)
                header = np.frombuffer(data, self.header)
                if self._find_invalid_header(header, sizes) is not None:
                    return LayoutScore(False, record_count)
                offset += self._compute_record_size(int(header["count"][0]))
                if offset > file.size:
                    return LayoutScore(False, record_count + (record_count > 0))
        return LayoutScore(True, _PROBED_RECORDS)

    def read_records(self, file: DataFile) -> Iterator[tuple[Headers, NDArray[np.uint8]]]:
        """Yield the headers and the sample bytes of `file`, in chunks of records of equal size.

        Raises `PulsesmithError` at an invalid header, and warns about a truncated last record.
        """
        offset, event_count, sizes, read_size = self.start_offset, 0, dict[int, int](), CHUNK_BYTES
        complete_sizes: set[int] = set()
        with file.binary_path.open("rb") as stream:
            while True:
                stream.seek(offset)
                data = np.fromfile(stream, np.uint8, min(read_size, max(file.size - offset, 0)))
                starts, stop = self._find_record_offsets(data)
                headers = _gather_rows(data, starts, self.header.itemsize).copy().view(self.header)[:, 0]
                if (invalid_index := self._find_invalid_header(headers, sizes)) is not None:
                    raise PulsesmithError(
                        self._describe_damage(
                            headers[invalid_index], offset + int(starts[invalid_index]), event_count + invalid_index
                        )
                    )
                is_at_end = len(data) < read_size or offset + len(data) == file.size
                if stop > len(data):  # The last record extends beyond this chunk.
                    size, stop, last_header = stop - int(starts[-1]), int(starts[-1]), headers[-1]
                    starts, headers, read_size = starts[:-1], headers[:-1], max(size, CHUNK_BYTES)
                    # A record of a new size that extends beyond the end of the file indicates damage, not truncation.
                    if (
                        is_at_end
                        and offset + stop > self.start_offset
                        and size not in complete_sizes | {*self._compute_record_size(headers["count"])}
                    ):
                        raise PulsesmithError(
                            self._describe_damage(last_header, offset + stop, event_count + len(starts))
                        )
                file.progress_fraction = (offset + stop) / file.size
                counts = headers["count"]
                for count in counts[:1] if (counts == counts[:1]).all() else np.unique(counts):
                    is_selected = counts == count
                    complete_sizes.add(self._compute_record_size(int(count)))
                    yield (
                        headers[is_selected],
                        _gather_rows(data, starts[is_selected], self._compute_record_size(int(count)))[
                            :, self.header.itemsize :
                        ],
                    )
                offset, event_count = offset + stop, event_count + len(starts)
                if is_at_end:
                    break
        if offset < file.size:
            file.report_truncation(f"byte {offset:,}", event_count)

    def _compute_record_size(self, count: Any) -> Any:
        return count * self.bytes_per_count + self.fixed_bytes

    def _find_record_offsets(self, data: NDArray[np.uint8]) -> tuple[NDArray[np.intp], int]:
        """Return the offsets of the headers in `data`, and the end offset of the last record."""
        header_bytes, count_offset = self.header.itemsize, self.header.fields["count"][1]  # type: ignore[index]
        unpack_count, max_offset = struct.Struct(f"<{count_offset}xI").unpack_from, len(data) - header_bytes
        if max_offset < 0:
            return np.empty(0, np.intp), 0
        size = max(self._compute_record_size(unpack_count(data.data)[0]), header_bytes)
        counts = np.ndarray(max_offset // size + 1, "<u4", data.data, count_offset, (size,))
        if (counts == counts[0]).all():
            return np.arange(len(counts)) * size, len(counts) * size
        starts, start, view = [], 0, data.data
        while start <= max_offset:
            starts.append(start)
            start += max(unpack_count(view, start)[0] * self.bytes_per_count + self.fixed_bytes, header_bytes)
        return np.array(starts), start

    def _find_invalid_header(self, headers: Headers, sizes_by_channel: dict[int, int]) -> int | None:
        """Return the index of the first header that is invalid or changes its channel's record size, or None.

        `sizes_by_channel` accumulates the record sizes.
        """
        sizes = self._compute_record_size(headers["count"].astype(np.int64))
        sample_bytes = sizes - self.header.itemsize
        is_valid = (
            self.check_headers(headers)
            & (sample_bytes >= 0)
            & (sample_bytes % self.sample_bytes == 0)
            & (sizes <= _MAX_RECORD_BYTES)
        )
        is_valid &= sample_bytes // self.sample_bytes <= MAX_RECORD_LENGTH
        names = self.header.names or ()
        keys = np.zeros(len(headers), np.int64)
        if "channel" in names:
            keys = headers["board"].astype(np.int64) << 32 | headers["channel"]
        is_marker = (
            (headers["flags"].astype(np.uint32) & FAKE != 0) & (sample_bytes == 0) if "flags" in names else ~is_valid
        )
        checked_indices = np.flatnonzero(np.logical_and.accumulate(is_valid) & ~is_marker)
        unique_keys, first_indices, index = np.unique(keys[checked_indices], return_index=True, return_inverse=True)
        expected_sizes = [
            sizes_by_channel.setdefault(int(key), int(sizes[checked_indices[row]]))
            for key, row in zip(unique_keys, first_indices, strict=True)
        ]
        is_valid[checked_indices] = sizes[checked_indices] == np.array(expected_sizes, np.int64)[index]
        return None if is_valid.all() else int(is_valid.argmin())

    def _describe_damage(self, header: np.void, offset: int, record_index: int) -> str:
        sample_count = (self._compute_record_size(int(header["count"])) - self.header.itemsize) // self.sample_bytes
        if not self.check_headers(np.array([header]))[0] or sample_count < 0:
            reason = "has no valid header"
        elif sample_count > MAX_RECORD_LENGTH:
            reason = f"has {sample_count:,} samples; the maximum is {MAX_RECORD_LENGTH:,}"
        else:
            reason = f"has {sample_count:,} samples, which differs from the earlier records"
        return f"the file is corrupt at byte {offset:,}: record {record_index:,} {reason}"


def _gather_rows(data: NDArray[np.uint8], starts: NDArray[np.intp], size: int) -> NDArray[np.uint8]:
    """Return `size` bytes from each of `starts`, as a view if the offsets are evenly spaced."""
    if not len(starts):
        return np.empty((0, size), np.uint8)
    steps = np.diff(starts)
    rows = sliding_window_view(data, size)
    return rows[starts[0] : starts[-1] + 1 : steps[0]] if len(steps) and (steps == steps[0]).all() else rows[starts]
