"""In-place updates of a file. A killed process completes a write within one page, and a truncation, or omits them."""

import os
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pulsesmith.io.atomic_write import open_atomic

PAGE_SIZE = 4096
_COPY_CHUNK_BYTES = 2**20


def align_to_page(offset: int) -> int:
    """Return the first page boundary at or after `offset`."""
    return -(-offset // PAGE_SIZE) * PAGE_SIZE


class UpdatedFile:
    """Passes each operation on `stream` to the operating system at once, which preserves their order."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write_at(self, offset: int, data: Buffer) -> None:
        """Write `data` at `offset`, which may be beyond the end of the file."""
        self._stream.seek(offset)
        self._stream.write(data)
        self._stream.flush()

    def copy_range(self, source_offset: int, target_offset: int, length: int) -> None:
        """Copy `length` bytes between two ranges that do not overlap."""
        for start in range(0, length, _COPY_CHUNK_BYTES):
            self._stream.seek(source_offset + start)
            self.write_at(target_offset + start, self._stream.read(min(_COPY_CHUNK_BYTES, length - start)))

    def truncate(self, size: int) -> None:
        """Discard everything after the first `size` bytes."""
        self._stream.truncate(size)


@contextmanager
def open_for_update(path: Path, content: bytes) -> Iterator[BinaryIO]:
    """Replace `path` atomically with `content`, and yield it for reading and writing. Synchronise it at the end."""
    with open_atomic(path) as stream:
        stream.write(content)
    with path.open("r+b") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
