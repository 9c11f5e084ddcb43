"""Reading of files that may be compressed with bzip2, gzip or xz."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pulsesmith.data.readers.base import CHUNK_BYTES, DataFile
from pulsesmith.errors import PulsesmithError

# Recordings compress by a factor of 2 to 20, and a file of zeros by 1,000 or more.
MAX_COMPRESSION_RATIO, DECOMPRESSED_ALLOWANCE_BYTES = 200, 32 * 2**20
HEAD_BYTES = 2**16
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\x1f\x8b\x08": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
TRUNCATION_WARNING = "the compressed stream is truncated at byte {byte_count:,}; the data before it was read"


def read_head(path: Path, size: int = HEAD_BYTES) -> tuple[bytes, bool]:
    """Return the first `size` decompressed bytes of the file at `path`, and whether it is compressed."""
    with path.open("rb") as raw_stream, open_decompressed(raw_stream) as stream:
        head, _ = read_bytes(stream, size)
        return head, stream is not raw_stream


@contextmanager
def create_decompressed_copy(file: DataFile) -> Iterator[Path]:
    """Yield the path of a temporary decompressed copy of `file`, for readers that seek.

    Raises `PulsesmithError` if the stream is corrupt or too large, or if the copy cannot be written.
    """
    with tempfile.TemporaryDirectory(prefix="pulsesmith-") as directory:
        copy_path, is_truncated = Path(directory, "unpacked"), False
        try:
            with (
                file.path.open("rb") as raw_stream,
                open_decompressed(raw_stream) as stream,
                copy_path.open("wb") as target,
            ):
                while not is_truncated and stream.peek(1):  # type: ignore[attr-defined]
                    data, is_truncated = read_bytes(stream, CHUNK_BYTES)
                    validate_compression_ratio(raw_stream, stream)
                    target.write(data)
        except EOFError:
            is_truncated = True
        except OSError as error:
            raise PulsesmithError(
                f"cannot decompress the file into {copy_path.parent.parent}: {error.strerror or error}"
            ) from error
        if is_truncated:
            file.warn(TRUNCATION_WARNING.format(byte_count=file.size))
        yield copy_path


@contextmanager
def open_decompressed(raw_stream: io.BufferedReader) -> Iterator[io.BufferedIOBase]:
    """Yield a decompressing stream over `raw_stream`, or `raw_stream` itself if it is not compressed.

    Raises `PulsesmithError` if the compressed stream is corrupt.
    """
    opener = next(
        (opener for signature, opener in _COMPRESSIONS.items() if re.match(signature, raw_stream.peek(16))), None
    )
    try:
        yield opener(raw_stream) if opener else raw_stream
    except (OSError, zlib.error, lzma.LZMAError) as error:
        if opener is None or getattr(error, "errno", None):
            raise
        raise PulsesmithError(f"the compressed stream is corrupt before byte {raw_stream.tell():,}") from error


def validate_compression_ratio(raw_stream: io.BufferedReader, stream: io.BufferedIOBase) -> None:
    """Raise `PulsesmithError` if `stream` has yielded implausibly many bytes for the position of `raw_stream`."""
    if stream.tell() > DECOMPRESSED_ALLOWANCE_BYTES + MAX_COMPRESSION_RATIO * raw_stream.tell():
        raise PulsesmithError(
            f"the file decompresses to over {stream.tell():,} bytes; the maximum is "
            f"{DECOMPRESSED_ALLOWANCE_BYTES >> 20} MiB plus {MAX_COMPRESSION_RATIO} times the compressed size: "
            "if it is a recording, decompress it first"
        )


def read_bytes(stream: io.BufferedIOBase, size: int) -> tuple[bytes, bool]:
    """Return up to `size` bytes of `stream`, and whether a compressed stream is truncated after them.

    Raises `PulsesmithError` if it is truncated before its first byte.
    """
    segments: list[bytes] = []
    try:
        while size and (segment := stream.read1(size)):
            segments.append(segment)
            size -= len(segment)
    except EOFError:
        if not segments and not stream.tell():
            raise PulsesmithError("the compressed stream is truncated: 0 bytes can be decompressed") from None
        return b"".join(segments), True
    return b"".join(segments), False
