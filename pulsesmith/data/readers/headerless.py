"""Binary files that hold only samples, as WaveDump writes them without headers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile
from pulsesmith.data.readers.caen import wavedump
from pulsesmith.data.record_alignment import validate_record_length
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

_INTEGER_WORDS = ("u1", "<u2", ">u2", "<u4", ">u4", "<u8", ">u8")
_MIN_COST_RATIO = 1.2
_NUMBER_LIST = re.compile(rb"[-+\d.eE]+[,;|\s\"]+")


def has_8_bit_samples(file: DataFile) -> bool:
    """Return whether `file`, which has no control characters, is a trace of 8-bit samples and not text."""
    values = np.frombuffer(file.head, np.uint8).astype(np.int16)
    tail = file.head[len(file.head) // 2 :]
    has_lines = b"\n" in file.head or b"\r" in file.head
    numeric_fraction = 1 - len(_NUMBER_LIST.sub(b"", tail[:4096])) / len(tail[:4096])
    if len(values) < 32 or b"\0" in file.head or numeric_fraction > (0.5 if has_lines else 0.95):
        return False
    if (sample_type := file.selection.sample_type) and sample_type.bits == 8 and not has_lines:
        return True
    is_smooth = np.quantile(np.abs(np.diff(values)), 0.75) <= 12 and len(np.unique(values)) > 4
    return bool(is_smooth and (file.selection.allows_headerless or not has_lines))


def _compute_steps(data: bytes, word_type: str, lag: int = 1) -> NDArray[np.float64]:
    """Return the distance between words modulo their range, which is the same for signed and unsigned samples."""
    words = wavedump.view_bytes(data, word_type)
    steps: NDArray[np.float64] = (words[lag:] - words[:-lag]).view(f"i{words.itemsize}").astype(np.float64)
    return np.abs(steps)


def _infer_float_type(data: bytes) -> str | None:
    if min(_compute_steps(data, word_type).mean() for word_type in ("<u2", ">u2")) < 2000:
        return None
    for dtype in ("<f4", ">f4", "<f8", ">f8"):
        with np.errstate(invalid="ignore"):
            values = wavedump.view_bytes(data, dtype).astype(np.float64)
            is_plausible = (np.abs(values) < 2**17) & ((np.abs(values) > 1e-7) | (values == 0))
        if is_plausible.mean() > 0.99:
            values = np.where(is_plausible, values, 0)
            # The halves of wider values alternate.
            if np.abs(np.diff(values)).mean() <= 3 * np.abs(values[2:] - values[:-2]).mean():
                return dtype
    return None


def _infer_integer_type(data: bytes) -> str | None:
    """Return the type under which the steps between samples need the fewest bits, if no other comes close."""
    costs = {
        word_type: np.log2(1 + _compute_steps(data, word_type)).mean() / np.dtype(word_type).itemsize
        for word_type in _INTEGER_WORDS
    }
    word_type, second_best_type = sorted(costs, key=costs.__getitem__)[:2]
    if costs[second_best_type] <= _MIN_COST_RATIO * costs[word_type]:
        return None
    if _compute_steps(data, word_type).mean() > 3 * _compute_steps(data, word_type, 2).mean() + 16:
        return None  # Interleaved channels, or halves of wider words.
    signed_type = word_type.replace("u", "i")
    unsigned_values, signed_values = wavedump.view_bytes(data, word_type), wavedump.view_bytes(data, signed_type)
    if unsigned_values.itemsize > 2:
        return signed_type if -(2**15) <= signed_values.min() <= signed_values.max() < 2**16 else None
    if word_type == ">u2" and unsigned_values.max() < 256:
        return None  # Little-endian multiples of 256 have the same bytes.
    if signed_values.min() >= 0:
        return word_type
    unsigned_wrap_count, signed_wrap_count = (
        np.count_nonzero(np.abs(np.diff(values.astype(np.int32))) > np.iinfo(signed_values.dtype).max)
        for values in (unsigned_values, signed_values)
    )
    if unsigned_wrap_count > 2 * signed_wrap_count:
        return signed_type
    return word_type if signed_wrap_count > 2 * unsigned_wrap_count else None


def _select_dtype(file: DataFile) -> np.dtype[Any]:
    if file.selection.sample_type:
        return file.selection.sample_type.dtype
    if len(file.head) < 64 or not (dtype := _infer_float_type(file.head) or _infer_integer_type(file.head)):
        raise PulsesmithError(
            f"the first {len(file.head):,} bytes do not determine the width, sign and byte order of the "
            "samples: give --sample-type, such as uint16 for WaveDump, or int8, uint8, int16, int16be, int32 "
            "or float32"
        )
    return np.dtype(dtype)


def build_block(file: DataFile, samples: NDArray[Any], is_first: bool) -> Block:
    """Return the flat `samples` of `file` as a block of complete records, or as the next segment of a stream.

    If `is_first` is set, raises `PulsesmithError` for a record length that misaligns the pulses.
    """
    if is_first and file.selection.record_length:
        validate_record_length(samples, file.selection.record_length)
    # Floats may be volts, or the x742's corrected codes, which are far larger.
    if not file.selection.step and np.abs(samples).max() > 100:
        samples = wavedump.round_x742_codes(samples)
    return Block(
        samples.reshape(-1, file.selection.record_length or len(samples)), is_stream_segment=file.selection.stream
    )


def read_blocks(file: DataFile) -> Iterator[Block]:
    """Yield the blocks of `file`. Raises `PulsesmithError` if the sample type is neither given nor inferable."""
    dtype, record_length = _select_dtype(file), file.selection.record_length or 1
    file.format = f"headerless samples, {'big-endian ' * (dtype.byteorder == '>')}{dtype.name}"
    record_bytes = record_length * dtype.itemsize
    record_count = file.size // record_bytes
    records_per_block = MAX_RECORD_LENGTH if file.selection.stream else max(CHUNK_BYTES // record_bytes, 1)
    with file.binary_path.open("rb") as stream:
        for start in range(0, record_count, records_per_block):
            samples = np.fromfile(stream, dtype, min(records_per_block, record_count - start) * record_length)
            file.progress_fraction = stream.tell() / file.size
            yield build_block(file, samples.astype(dtype.newbyteorder("="), copy=False), is_first=not start)
    if file.size % record_bytes:
        file.report_truncation(f"byte {record_count * record_bytes:,} (or --record-length is wrong)", record_count)
