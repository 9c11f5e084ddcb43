"""WAV files, which sound cards and some acquisition boards write. Each channel is one continuous recording."""

import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array
from pulsesmith.data.readers.base import Block, DataFile, Format

_SIGNATURE = re.compile(rb"(RIFF|RIFX|RF64).{4}WAVE", re.DOTALL)
_CANONICAL_HEADER = re.compile(rb"RIFF.{4}WAVEfmt \x10\0\0\0(.{16})data(.{4})", re.DOTALL)
_DTYPES_BY_FORMAT_AND_BITS = {(1, 8): "u1", (1, 16): "<i2", (3, 32): "<f4"}
# Red Pitaya's streaming software computes the header's byte rate from this, whatever the sample rate.
_RED_PITAYA_NOMINAL_RATE_HZ = 44_100


class _Content(NamedTuple):
    frames: NDArray[Any]
    """Frames x channels."""
    sample_rate_hz: float | None
    is_truncated: bool


def _map_canonical_file(file: DataFile) -> _Content | None:
    """Map a file with the 44-byte header. SciPy rejects Red Pitaya's byte rate, and a truncated last frame."""
    if not (header := _CANONICAL_HEADER.match(file.head)):
        return None
    format_tag, channel_count, rate, byte_rate, frame_bytes, bits = struct.unpack("<2H2I2H", header[1])
    dtype = _DTYPES_BY_FORMAT_AND_BITS.get((format_tag, bits))
    is_red_pitaya = rate * frame_bytes != byte_rate == _RED_PITAYA_NOMINAL_RATE_HZ * frame_bytes
    is_consistent = 0 < frame_bytes == channel_count * bits // 8 and (is_red_pitaya or byte_rate == rate * frame_bytes)
    if not dtype or not is_consistent:
        return None
    data_bytes, stored_bytes = int.from_bytes(header[2], "little"), file.size - header.end()
    shape = min(data_bytes, stored_bytes) // frame_bytes, channel_count
    # Red Pitaya's 8-bit samples are signed. Its early versions write the buffer size, a power of two, as the rate.
    frames = np.memmap(file.binary_path, "i1" if is_red_pitaya and bits == 8 else dtype, "r", header.end(), shape)
    return _Content(frames, None if is_red_pitaya and rate.bit_count() == 1 else float(rate), data_bytes > stored_bytes)


def _load_with_scipy(file: DataFile) -> _Content:
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        try:
            rate, frames = wavfile.read(file.binary_path, mmap=True)
        except ValueError:  # 24-bit samples and truncated files cannot be mapped.
            rate, frames = wavfile.read(file.binary_path)
    is_truncated = any("prematurely" in str(warning.message) for warning in caught_warnings or ())
    return _Content(frames if frames.ndim > 1 else frames[:, None], float(rate), is_truncated)


def _read_blocks(file: DataFile) -> Iterator[Block]:
    frames, sample_rate_hz, is_truncated = _map_canonical_file(file) or _load_with_scipy(file)
    if is_truncated:
        file.warn(f"the file is truncated at byte {file.size:,}; the {len(frames):,} samples before it were read")
    if not file.selection.record_length:
        file.selection = replace(file.selection, stream=True)

    def read_samples(samples: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
        values = samples[start:stop].astype(samples.dtype.newbyteorder("="))
        # Wider integers are left-justified. As fractions of full scale they are requantized like volts.
        return values / 2.0 ** (8 * values.itemsize - 1) if values.dtype.kind == "i" and values.itemsize > 2 else values

    for index, samples in enumerate(frames.T):
        trace = Array(samples.shape, samples.dtype, partial(read_samples, samples), sample_rate_hz=sample_rate_hz)
        yield from discovery.read_trace(file, trace, Channel(index) if frames.shape[1] > 1 else None)


WAV = Format("WAV", lambda file: bool(_SIGNATURE.match(file.head)), partial(isolated.read_isolated, _read_blocks))
