"""Reading of text files, compressed or not, in chunks of complete UTF-8 lines."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pulsesmith.data.readers.base import CHUNK_BYTES, DataFile
from pulsesmith.data.readers.compression import (
    HEAD_BYTES,
    TRUNCATION_WARNING,
    open_decompressed,
    read_bytes,
    validate_compression_ratio,
)
from pulsesmith.data.readers.table.cells import Line, parse_lines
from pulsesmith.data.readers.text_encoding import Utf8Transcoder, decode_text, trim_partial_character
from pulsesmith.errors import PulsesmithError

MAX_LINE_BYTES = 32 * 2**20
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


class TextChunk(NamedTuple):
    """Complete lines of UTF-8, each terminated by a line feed. Line numbers count from 1."""

    data: bytes
    first_line_number: int
    is_last: bool
    is_unterminated: bool = False
    """Whether the file ends without a line break after this chunk's last line, which may be truncated."""

    def split_lines(self) -> list[Line]:
        """Return the lines that contain more than separators."""
        return parse_lines(self.data, self.first_line_number)

    def split_after(self, line_count: int) -> tuple[TextChunk, TextChunk]:
        """Return the first `line_count` lines and the remainder, as two chunks."""
        remainder = b"".join(self.data.split(b"\n", line_count)[line_count:])
        head = self.data[: len(self.data) - len(remainder)]
        tail = self._replace(data=remainder, first_line_number=self.first_line_number + head.count(b"\n"))
        return TextChunk(head, self.first_line_number, False), tail

    def drop_last_line(self) -> TextChunk:
        """Return the chunk without its last line."""
        return TextChunk(self.data[: self.data.rfind(b"\n", 0, -1) + 1], self.first_line_number, self.is_last)

    @property
    def last_line(self) -> Line:
        """The last line, which may be empty."""
        text = self.data[self.data.rfind(b"\n", 0, -1) + 1 : -1]
        return Line(self.first_line_number + count_character(self.data, "\n") - 1, text.decode())


@lru_cache(maxsize=2)
def _decode_head(head: bytes) -> str:
    """Decode `head` once for all format detectors."""
    return decode_text(head)


def is_text(head: bytes) -> bool:
    """Return whether a file that starts with `head` is text."""
    return not _CONTROL_CHARACTER.search(_decode_head(trim_partial_character(head)))


def get_head_lines(file: DataFile, max_line_count: int = 100) -> list[Line]:
    """Return the non-empty lines among the first `max_line_count` of `file`, for format detection."""
    head = trim_partial_character(file.head) if len(file.head) == HEAD_BYTES else file.head
    texts = _decode_head(head).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if len(file.head) == HEAD_BYTES and len(texts) > 1:
        del texts[-1]
    return [Line(number, text) for number, text in enumerate(texts[:max_line_count], 1) if text.strip(' \t,;"')]


def iter_line_chunks(file: DataFile) -> Iterator[TextChunk]:
    """Yield all of `file` in chunks. The first chunk has several lines, even if they are very long.

    Raises `PulsesmithError` if the compression or the encoding is corrupt, or if a line is too long.
    """
    transcoder = Utf8Transcoder()
    with file.path.open("rb") as raw_stream, open_decompressed(raw_stream) as stream:
        remainder, line_number = b"", 1
        next_data, is_truncated = read_bytes(stream, CHUNK_BYTES)
        while data := next_data:
            next_data, is_truncated = (b"", True) if is_truncated else read_bytes(stream, CHUNK_BYTES)
            validate_compression_ratio(raw_stream, stream)
            file.progress_fraction = raw_stream.tell() / max(file.size, 1)
            try:
                data = remainder + transcoder.transcode(data)
            except PulsesmithError as error:
                raise PulsesmithError(f"the text from line {line_number} on is invalid: {error}") from error
            # The next chunk may start with its line feed.
            pending_return = b"\r" if next_data and data.endswith(b"\r") else b""
            if b"\r" in data:
                data = _normalize_line_endings(data.removesuffix(pending_return))
            stop = data.rfind(b"\n") + 1
            if max(data.find(b"\n"), len(data) - stop) > MAX_LINE_BYTES:
                raise PulsesmithError(
                    f"a line from line {line_number} on exceeds the maximum length of {MAX_LINE_BYTES >> 20} MiB"
                )
            if not next_data:
                data = data.rstrip(b"\x1a")
                is_unterminated = bool(data[stop:].strip())
                if is_truncated:
                    file.warn(TRUNCATION_WARNING.format(byte_count=file.size))
                yield TextChunk(data + b"\n" if is_unterminated else data[:stop], line_number, True, is_unterminated)
                return
            if line_number == 1 and len(data) < 2 * MAX_LINE_BYTES and data.count(b"\n") < 8:
                stop = 0
            data, remainder = data[: (stop := _find_unquoted_end(data, stop))], data[stop:] + pending_return
            if data:
                yield TextChunk(data, line_number, False)
                line_number += count_character(data, "\n")


def count_character(data: bytes, character: str) -> int:
    """Return how often the ASCII `character` occurs in `data`. This is several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _normalize_line_endings(data: bytes) -> bytes:
    """Convert all line endings in `data` to line feeds. Replacing one byte is far faster than replacing two."""
    codes = np.frombuffer(data, np.uint8)
    crlf_count = np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] == ord("\n")))
    return (
        data.replace(b"\r", b"")
        if crlf_count == count_character(data, "\r")
        else data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    )


def _find_unquoted_end(data: bytes, stop: int) -> int:
    """Return the chunk end `stop`, or an earlier one if it is inside a quoted cell that contains line breaks."""
    if b'"' in data and data.count(b'"', 0, stop) % 2:
        start = stop
        for _ in range(20):
            start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
            if start and data.count(b'"', start, stop) % 2:
                return start
    return stop


def is_truncated_number(last_value: float, previous_value: float) -> bool:
    """Return whether `last_value`, at the end of an unterminated line, has lost digits.

    A pulse's tail does not drop so far from `previous_value`.
    """
    return abs(previous_value) >= 20 and abs(last_value) < abs(previous_value) / 5
