"""NumPy's .npy arrays and .npz archives."""

import io
import lzma
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array
from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, Format, NoPulsesError
from pulsesmith.data.recording import LABEL_NOTE_ARRAY, SIMULATED_ARRAY, VERSION, VERSION_ARRAY
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

_MAX_HEADER_BYTES = 2**14


@dataclass
class _NpyArray:
    """A stored array. Unlike `np.load`, it allocates memory only for bytes that exist, whatever the header states."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]
    data_offset: int

    @classmethod
    def from_stream(cls, stream: IO[bytes]) -> _NpyArray:
        """Parse the header at the start of `stream`. Raises `PulsesmithError` if it is corrupt or describes objects."""
        # NumPy would allocate the size that the header states.
        head = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's parser warns about a damaged header.
                is_version_1 = npy.read_magic(head)[0] == 1
                shape, is_fortran_order, dtype = (
                    npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
                )(head)
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise PulsesmithError(
                f"the .npy header is truncated or corrupt ({type(error).__name__} while parsing it)"
            ) from error
        if dtype.hasobject:
            raise PulsesmithError(
                f"the array of type {dtype} contains Python objects, which are unsafe to load: save records of "
                "equal length as numbers, and labels as str"
            )
        if min(shape, default=0) < 0 or not dtype.itemsize or dtype.shape:
            raise PulsesmithError(f"the .npy header is corrupt: it states the shape {shape} and the type {dtype}")
        if shape[:-1] == (1,) and shape[1] > MAX_RECORD_LENGTH:
            shape = shape[1:]  # A stream, which can then be read in segments.
        return cls(stream, shape, is_fortran_order and len(shape) > 1, dtype, head.tell())

    def validate_size(self, size: int) -> None:
        """Raise `PulsesmithError` if the array does not fit into a file of `size` bytes."""
        if (byte_count := math.prod(self.shape) * self.dtype.itemsize) > size - self.data_offset:
            raise PulsesmithError(
                f"the file is truncated: an array of shape {self.shape} needs {byte_count:,} bytes after its "
                f"header, but {size - self.data_offset:,} are stored"
            )

    def to_array(self) -> Array:
        """Return the array for lazy reading."""
        return Array(self.shape, self.dtype, self._read_rows)

    def _read_rows(self, start: int, stop: int) -> NDArray[Any]:
        row_size, row_count = math.prod(self.shape[1:]), stop - start
        if not self.is_fortran_order:
            return self._read_values(start * row_size, row_count * row_size).reshape(row_count, *self.shape[1:])
        # Seeking backwards in an archive is slow, and so is gathering a few long records value by value.
        if isinstance(self.stream, zipfile.ZipExtFile) or row_size > self.shape[0]:
            return self._all_values[start:stop]
        columns = [self._read_values(column * self.shape[0] + start, row_count) for column in range(row_size)]
        return np.concatenate(columns).reshape(row_count, *self.shape[1:], order="F")

    @cached_property
    def _all_values(self) -> NDArray[Any]:
        return self._read_values(0, math.prod(self.shape)).reshape(self.shape, order="F")

    def _read_values(self, start_index: int, count: int) -> NDArray[Any]:
        self.stream.seek(self.data_offset + start_index * self.dtype.itemsize)
        data, byte_count = bytearray(), count * self.dtype.itemsize
        while len(data) < byte_count and (block := self.stream.read(min(CHUNK_BYTES, byte_count - len(data)))):
            data += block
        if len(data) < byte_count:
            raise PulsesmithError(
                f"the array of shape {self.shape} is truncated: read {len(data):,} of {byte_count:,} bytes"
            )
        return np.frombuffer(data, self.dtype)


def _read_npy(file: DataFile) -> Iterator[Block]:
    # These options may apply to other files.
    file.selection = replace(file.selection, label_column=None, array=None)
    with file.binary_path.open("rb") as stream:
        npy_array = _NpyArray.from_stream(stream)
        stated_shape, row_bytes = npy_array.shape[:1], math.prod(npy_array.shape[1:]) * npy_array.dtype.itemsize
        if (
            len(npy_array.shape) > 1
            and not npy_array.is_fortran_order
            and 0 < row_bytes <= file.size - npy_array.data_offset
        ):
            npy_array.shape = (
                min(npy_array.shape[0], (file.size - npy_array.data_offset) // row_bytes),
                *npy_array.shape[1:],
            )
        npy_array.validate_size(file.size)
        yield from discovery.read_arrays(file, {"records": npy_array.to_array()})
        if npy_array.shape[:1] != stated_shape:
            offset = npy_array.data_offset + npy_array.shape[0] * row_bytes
            position = f"byte {offset:,} (the header states {stated_shape[0]:,} records)"
            file.report_truncation(position, npy_array.shape[0])
        elif (
            extra_bytes := file.size - npy_array.data_offset - math.prod(npy_array.shape) * npy_array.dtype.itemsize
        ) > 0:
            file.warn(f"{extra_bytes:,} bytes after the array were not read: the file may contain several arrays")


def _read_npz(file: DataFile) -> Iterator[Block]:
    try:
        with zipfile.ZipFile(file.binary_path) as archive:
            arrays = {}
            for entry in archive.infolist():
                if entry.filename.endswith(".npy"):
                    npy_array = _NpyArray.from_stream(archive.open(entry))
                    npy_array.validate_size(entry.file_size)
                    arrays[entry.filename.removesuffix(".npy")] = npy_array.to_array()
            if not arrays:
                raise NoPulsesError(
                    "the file is a zip archive without NumPy arrays (.npy entries): extract it, or save a "
                    "spreadsheet as CSV"
                )
            if (version := discovery.read_scalar(arrays, VERSION_ARRAY) or VERSION) > VERSION:
                raise PulsesmithError(
                    f"the recording has the format version {version:g}; the maximum is {VERSION}: upgrade pulsesmith"
                )
            note = str(arrays[LABEL_NOTE_ARRAY].read_flat(0, 1)[0]) if LABEL_NOTE_ARRAY in arrays else ""
            metadata: dict[str, Any] = {"label_note": note, "simulated": SIMULATED_ARRAY in arrays}
            metadata["is_decoded"] = VERSION_ARRAY in arrays and file.selection.sample_type is None
            yield from (
                replace(block, **metadata) for block in discovery.read_arrays(file, arrays, VERSION_ARRAY in arrays)
            )
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError) as error:
        raise PulsesmithError(
            f"the .npz archive is truncated or corrupt ({' '.join(str(error).split())[:160] or type(error).__name__})"
        ) from error


NPY = Format("NumPy .npy", lambda file: file.head.startswith(npy.MAGIC_PREFIX), _read_npy)
NPZ = Format("NumPy .npz", lambda file: file.head.startswith((b"PK\x03\x04", b"PK\x05\x06")), _read_npz)
