"""The registry of file formats.

To add a format, define a `Format` in a module of this package, and add its "module:NAME" to one of the lists below.
The first format whose `detect` accepts a file reads it, so each list ends with its most general format.
"""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from pulsesmith.data.read_options import Selection
from pulsesmith.data.readers import compression, headerless, text
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError
from pulsesmith.errors import PulsesmithError


def _load_formats(*names: str) -> tuple[Format, ...]:
    return tuple(resolve_name(f"pulsesmith.data.readers.{name}") for name in names)


SIGNATURE_FORMATS = _load_formats(
    "caen.compass:HEADER_ONLY",
    "arrays.numpy_files:NPY",
    "arrays.numpy_files:NPZ",
    "arrays.root:ROOT",
    "arrays.parquet:PARQUET",
    "arrays.tdms:TDMS",
    "wav:WAV",
    "drs4:DRS4",
    "oscilloscopes.lecroy:TRC",
    "oscilloscopes.tektronix:WFM",
    "oscilloscopes.tektronix:ISF",
    "oscilloscopes.keysight:BIN",
    "arrays.matlab:MATLAB",
    "arrays.hdf5:HDF5",
    "unsupported:UNSUPPORTED",
)
"""Formats with a signature. They are tried first, on every file."""
BINARY_FORMATS = _load_formats(
    "abcd:ADW",
    "caen.detection:CAEN",
)
"""Binary formats without a signature."""
TEXT_FORMATS = _load_formats(
    "lago:LAGO",
    "caen.compass_csv:CSV",
    "caen.wavedump_text:WITH_HEADERS",
    "oscilloscopes.text_export:SCOPE",
    "caen.wavedump_text:HEADERLESS",
    "table.reader:TABLE",
)
"""Text formats, which read the file with `text.iter_line_chunks`."""


def open_data_file(path: Path, selection: Selection) -> tuple[DataFile, Iterator[Block]]:
    """Detect the format of the file at `path`, and return the file and its blocks, read with `selection`.

    Raises `PulsesmithError` if the file is empty, or if an option does not apply to its format.
    """
    head, is_compressed = compression.read_head(path)
    if not head:
        raise NoEventsError("the file is empty (0 bytes of data)")
    file = DataFile(path, path.stat().st_size, head, selection)
    # Headerless samples on a constant baseline can resemble letters, so more of such a file is examined.
    is_text = text.is_text(head if selection.allows_headerless else head[:4096])
    is_text = is_text and not headerless.has_8_bit_samples(file)
    candidates = (*SIGNATURE_FORMATS, *(TEXT_FORMATS if is_text else BINARY_FORMATS))
    file_format = next(candidate for candidate in candidates if candidate.detect(file))
    if selection.sample_columns is not None and not file_format.accepts_sample_columns:
        raise PulsesmithError(
            f"--sample-columns {selection.sample_columns} is for tables, but the file's format is {file_format.name}"
        )
    file.format = file_format.name
    if is_compressed and file_format.needs_decompressed_copy and file_format not in TEXT_FORMATS:
        return file, _read_decompressed_copy(file, file_format)
    return file, file_format.read(file)


def _read_decompressed_copy(file: DataFile, file_format: Format) -> Iterator[Block]:
    with compression.create_decompressed_copy(file) as copy_path:
        file.decompressed_path, file.size = copy_path, copy_path.stat().st_size
        yield from file_format.read(file)
