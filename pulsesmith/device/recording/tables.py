"""Event tables that are readable after every commit, and during one."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pulsesmith.device.recording.file_update import UpdatedFile, align_to_page, open_for_update
from pulsesmith.inference.event_table import ROW_GROUP_SIZE, EventBatch, ParquetEncoder, TableLayout, open_csv_writer

type TableAppender = Callable[[Sequence[EventBatch]], None]
"""Commits batches, whose rows have the `row_type` of the table's layout."""

_MAGIC = b"PAR1"
_TAIL = struct.Struct("<I4s")
_MAX_OPEN_GROUP_COUNT = 64
_MAX_SKIP_BYTES = 2**24
# In Thrift's compact protocol: the fields `num_rows` and `row_groups` of a file without rows.
_EMPTY_ROW_FIELDS = b"\x16\x00\x19\x0c"


@contextmanager
def _open_csv_table(path: Path, layout: TableLayout) -> Iterator[TableAppender]:
    def append_batches(batches: Sequence[EventBatch]) -> None:
        for batch in batches:
            write_rows(*batch)
        stream.flush()

    with open_for_update(path, b"") as stream, open_csv_writer(layout, stream) as write_rows:
        stream.flush()
        yield append_batches


@contextmanager
def _open_parquet_table(path: Path, layout: TableLayout) -> Iterator[TableAppender]:
    table = _ParquetTable(layout)
    with open_for_update(path, table.empty_content) as stream:
        file = UpdatedFile(stream)
        yield lambda batches: table.append_batches(file, batches)
        table.merge_open_groups(file)


TABLE_OPENERS: dict[str, Callable[[Path, TableLayout], AbstractContextManager[TableAppender]]] = {
    "csv": _open_csv_table,
    "parquet": _open_parquet_table,
}
"""For each format, a function that creates an empty table at a path."""


class _RowGroup(NamedTuple):
    offset: int
    data: bytes
    metadata: bytes
    """Its element of the footer's list `row_groups`, which has absolute offsets."""
    row_count: int


class _CapturingSink(io.BytesIO):
    """Stores only what is written while `is_capturing` is set."""

    is_capturing = False

    def write(self, data: Any) -> int:
        return super().write(data) if self.is_capturing else len(data)


class _ParquetTable:
    """Appends a row group in each commit. The latest groups are open: they are merged, so the footer stays small."""

    def __init__(self, layout: TableLayout) -> None:
        self._encoder, sink = ParquetEncoder(layout), io.BytesIO()
        self._encoder.open_writer(sink).close()
        self.empty_content = sink.getvalue()
        self._footer, self._footer_offset = self.empty_content[len(_MAGIC) : -_TAIL.size], len(_MAGIC)
        self._footer_prefix, _, self._footer_suffix = self._footer.partition(_EMPTY_ROW_FIELDS)
        self._sealed_metadata, self._sealed_group_count, self._sealed_row_count = bytearray(), 0, 0
        self._open_groups: list[_RowGroup] = []
        self._open_batches: list[Any] = []

    def append_batches(self, file: UpdatedFile, batches: Sequence[EventBatch]) -> None:
        if not batches:
            return
        table = self._encoder.join_batches([self._encoder.encode_rows(*batch) for batch in batches])
        arrow_batches = table.combine_chunks().to_batches()
        self._commit_groups(file, [*self._open_groups, self._encode_group(arrow_batches, self._footer_offset)])
        self._open_batches += arrow_batches
        is_full = sum(group.row_count for group in self._open_groups) >= ROW_GROUP_SIZE
        if is_full or len(self._open_groups) >= _MAX_OPEN_GROUP_COUNT:
            self.merge_open_groups(file)
        if is_full:
            group = self._open_groups.pop()
            self._sealed_metadata += group.metadata
            self._sealed_group_count += 1
            self._sealed_row_count += group.row_count
            self._open_batches = []

    def merge_open_groups(self, file: UpdatedFile) -> None:
        if len(self._open_groups) < 2:
            return
        self._open_batches = self._encoder.join_batches(self._open_batches).combine_chunks().to_batches()
        group = self._encode_group(self._open_batches, self._open_groups[0].offset)
        # The merged group overwrites the open groups, so the file refers to a copy of it in the meantime.
        final_size = group.offset + len(group.data) + len(self._build_footer([group])) + _TAIL.size
        self._commit_groups(file, [self._encode_group(self._open_batches, max(final_size, self._footer_offset))])
        self._commit_groups(file, [group])

    def _encode_group(self, batches: Sequence[Any], offset: int) -> _RowGroup:
        import pyarrow as pa

        table, sink = self._encoder.join_batches(batches), _CapturingSink()
        stream = pa.PythonFile(sink, "w")
        with self._encoder.open_writer(stream) as writer:
            # The writer takes its offsets from the number of bytes that have passed through `stream`.
            padding = memoryview(bytes(min(offset, _MAX_SKIP_BYTES)))
            while (skip_length := offset - stream.tell()) > 0:
                stream.write(padding[:skip_length])
            sink.is_capturing = True
            writer.write_table(table, row_group_size=len(table))
        content = sink.getvalue()
        footer_start = len(content) - _TAIL.size - _TAIL.unpack(content[-_TAIL.size :])[0]
        # The footers differ only in the two fields of the rows. A list of one element has a header of one byte.
        metadata_start = footer_start + len(self._footer_prefix) + len(_encode_row_count(len(table))) + 2
        metadata = content[metadata_start : -_TAIL.size - len(self._footer_suffix)]
        return _RowGroup(offset, content[:footer_start], metadata, len(table))

    def _build_footer(self, open_groups: Sequence[_RowGroup]) -> bytes:
        row_count = self._sealed_row_count + sum(group.row_count for group in open_groups)
        list_header = b"\x19\xfc" + _encode_varint(self._sealed_group_count + len(open_groups))
        group_metadata: list[bytes | bytearray] = [self._sealed_metadata, *(group.metadata for group in open_groups)]
        return b"".join(
            [self._footer_prefix, _encode_row_count(row_count), list_header, *group_metadata, self._footer_suffix]
        )

    def _commit_groups(self, file: UpdatedFile, open_groups: list[_RowGroup]) -> None:
        """Write the last of `open_groups`, and a footer that lists them all. The final truncation commits both."""
        group, footer = open_groups[-1], self._build_footer(open_groups)
        content = group.data + footer + _TAIL.pack(len(footer), _MAGIC)
        self._move_footer(file, group.offset + len(content))
        file.write_at(group.offset, content)
        file.truncate(group.offset + len(content))
        self._open_groups = [*open_groups[:-1], group._replace(data=b"")]
        self._footer, self._footer_offset = footer, group.offset + len(group.data)

    def _move_footer(self, file: UpdatedFile, min_offset: int) -> None:
        """Move the current footer to `min_offset` or beyond."""
        length = len(self._footer)
        tail_offset = align_to_page(max(min_offset, self._footer_offset + length + _TAIL.size) + length)
        # A reader ignores bytes between the footer and the tail, so the file can be extended before the copy.
        file.write_at(tail_offset, _TAIL.pack(tail_offset - self._footer_offset, _MAGIC))
        file.write_at(tail_offset - length, self._footer)
        file.write_at(tail_offset, _TAIL.pack(length, _MAGIC))


def _encode_row_count(row_count: int) -> bytes:
    return b"\x16" + _encode_varint(2 * row_count)


def _encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)
