"""Frames: a payload and its CRC-32, encoded with COBS between two zero bytes."""

import zlib

from cobs import cobs

CRC_LENGTH = 4
# No instrument sends a longer frame. The limit bounds the memory for a line that carries no zero byte.
_MAX_FRAME_LENGTH = 2**21


def encode_frame(payload: bytes) -> bytes:
    """Return the frame of `payload`. Its first zero byte terminates any incomplete frame on the line."""
    return b"\0%b\0" % cobs.encode(_append_crc(payload))


class FrameDecoder:
    """Splits received bytes into frames."""

    def __init__(self) -> None:
        self._incomplete_frame = bytearray()

    def decode_bytes(self, received_bytes: bytes) -> list[bytes | None]:
        """Return the payload of each frame that `received_bytes` completes, or None for a damaged frame."""
        self._incomplete_frame += received_bytes
        if 0 not in received_bytes:
            del self._incomplete_frame[:-_MAX_FRAME_LENGTH]
            return []
        *frames, self._incomplete_frame = self._incomplete_frame.split(b"\0")
        return [_decode_frame(frame) for frame in frames if frame]


def _decode_frame(frame: bytearray) -> bytes | None:
    try:
        content: bytes = cobs.decode(frame)
    except cobs.DecodeError:
        return None
    payload = content[:-CRC_LENGTH]
    return payload if payload and _append_crc(payload) == content else None


def _append_crc(payload: bytes) -> bytes:
    return payload + zlib.crc32(payload).to_bytes(CRC_LENGTH, "little")
