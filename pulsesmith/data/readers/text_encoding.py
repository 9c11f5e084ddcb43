"""Conversion of the bytes of a text file to characters. charset-normalizer determines the encoding."""

import codecs
from dataclasses import dataclass

from charset_normalizer import CharsetMatch, from_bytes

from pulsesmith.errors import PulsesmithError

# Latin-1 covers the other Windows code pages, such as Shift JIS in a title, whose ASCII numbers it preserves.
_SUPPORTED_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1250", "cp1251", "latin_1"]
_ASCII_BYTES, _NON_ASCII_BYTES = bytes(range(128)), bytes(range(128, 256))
_SAMPLE_BYTES = 2**16


def _match_encoding(data: bytes) -> CharsetMatch:
    # The library's statistics are for prose, and misidentify a valid UTF-8 table as Cyrillic. A sample of one
    # character disables them.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=100, cp_isolation=_SUPPORTED_ENCODINGS).best()
    if match is None:
        raise PulsesmithError(f"the text encoding is none of {', '.join(_SUPPORTED_ENCODINGS)}: save the file as UTF-8")
    return match


def decode_text(data: bytes) -> str:
    """Return `data` as text. Raises `PulsesmithError` if it is not in a supported encoding."""
    return str(_match_encoding(data))


def trim_partial_character(head: bytes) -> bytes:
    """Return `head`, the start of a file, without a multibyte character that its end may have split."""
    head = head.rstrip(_NON_ASCII_BYTES)
    return head[: len(head) // 2 * 2]


@dataclass
class Utf8Transcoder:
    """Converts the consecutive chunks of one file to UTF-8. The file has one encoding, which is determined once."""

    _decoder: codecs.IncrementalDecoder | None = None

    def transcode(self, data: bytes) -> bytes:
        """Return the next chunk `data` as UTF-8. Raises `PulsesmithError` if it is invalid in the file's encoding."""
        if self._decoder is None:
            if data.isascii():  # ASCII is valid UTF-8, and does not distinguish the encodings.
                return data
            sample = data[: len(data) - len(data.lstrip(_ASCII_BYTES)) + _SAMPLE_BYTES]
            self._decoder = codecs.getincrementaldecoder(_match_encoding(trim_partial_character(sample)).encoding)()
        try:
            return self._decoder.decode(data).removeprefix("\ufeff").encode()
        except UnicodeDecodeError as error:
            raise PulsesmithError(
                f"the bytes {error.object[error.start : error.end].hex(' ')} are not valid {error.encoding.upper()}, "
                "the encoding of the earlier text: save the file as UTF-8"
            ) from error
