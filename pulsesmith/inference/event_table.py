"""The event table that `classify` and `monitor` write, as CSV, Parquet, HDF5 or ROOT."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import event_table_files
from pulsesmith.data.event_table_files import CSV_HEADER, PARQUET_METADATA_KEY
from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.inference import event_table_containers as containers
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.model import REASONS, RESULT, Model, Results
from pulsesmith.model.results import FIR_RESULT
from pulsesmith.model.stages.energy import Calibration

_ORIGIN_COLUMNS = ("file", "channel", "time_ps", "flags")
_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".txt", ".dat", ".out", ".tmp"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    ".root": "root",
}
_FORMAT_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{0,7}|7z)")
_REQUIRED_MODULES = {"hdf5": "h5py", "root": "uproot"}
ROW_GROUP_SIZE, _MAX_ROW_GROUP_BATCHES = 2**18, 1024
_MISSING_VALUE = -1


class Origin(NamedTuple):
    """The source of a batch of events, with the time stamp and the digitizer flags of each event."""

    file: str
    channel: int | None
    times_ps: NDArray[np.int64] | None
    flags: NDArray[np.uint32] | None


type EventBatch = tuple[Origin, Results]
type RowWriter = Callable[[Origin, Results], None]


class TableLayout(NamedTuple):
    """What determines the columns of a table and the names in them."""

    model_hash: str
    label_names: tuple[str, ...]
    result_type: np.dtype[np.void]
    has_energy: bool

    @property
    def row_type(self) -> np.dtype[np.void]:
        """The fields that a `RowWriter` expects."""
        return _add_energy_field(self.result_type) if self.has_energy else self.result_type

    def build_rows(self, results: Results, calibration: Calibration | None) -> Results:
        """Return `results` as an array of `row_type`. Their energy is NaN if `calibration` is None."""
        if results.dtype == self.row_type:
            return results
        rows, names = np.empty(len(results), self.row_type), list(self.result_type.names or ())
        rows[names] = results[names]
        if self.has_energy:
            rows["energy_kevee"] = calibration.kevee(results["charge"]).round(1) if calibration else np.nan
        return rows


def _list_columns(row_type: np.dtype[np.void]) -> list[str]:
    return [*CSV_HEADER.split(","), *(row_type.names or ())[len(RESULT.descr) :], *_ORIGIN_COLUMNS]


def _add_energy_field(row_type: np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype([*row_type.descr, ("energy_kevee", "<f8")])


def select_format(path: PathLike) -> str:
    """Return the format that the suffix names. A name without a format's suffix, such as run.2026, selects CSV."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS_BY_SUFFIX and _FORMAT_SUFFIX.fullmatch(suffix):
        raise PulsesmithError(f"{path}: a table cannot be written as {suffix}: use .csv, .parquet, .h5 or .root")
    table_format = _FORMATS_BY_SUFFIX.get(suffix, "csv")
    if table_format in _REQUIRED_MODULES:
        require_extra(table_format, f"writing {suffix}", _REQUIRED_MODULES[table_format])
    return table_format


class _EventTableKind(OutputKind):
    """The output type of event tables. A table to which the user has added a column is not of this type."""

    @override
    def validate_path(self, path: PathLike, force: bool = False) -> None:
        select_format(path)
        super().validate_path(path, force)

    @override
    def has_signature(self, path: Path, head: bytes) -> bool:
        if event_table_files.get_log_path(path).exists():
            return False  # A table of `monitor` is a measurement, which cannot be computed again.
        row_types = (RESULT, FIR_RESULT, _add_energy_field(RESULT), _add_energy_field(FIR_RESULT))
        column_lists = [CSV_HEADER.split(","), *map(_list_columns, row_types)]
        match event_table_files.detect_event_table_format(path):
            case "csv":
                return head.startswith(tuple(f"{','.join(names)}\n".encode() for names in column_lists))
            case "parquet":
                schema = event_table_files.read_parquet_schema(path)
                return schema.names in column_lists and list(schema.metadata or ()) == [PARQUET_METADATA_KEY]
            case "hdf5":
                return containers.list_hdf5_columns(path) in column_lists
            case "root":
                return containers.list_root_columns(path) in column_lists
        return False


EVENTS_FILE = _EventTableKind("an unmodified event table from `classify`", CSV_HEADER.encode())


@contextmanager
def open_event_table(
    model: Model, is_stream: bool, path: PathLike, force: bool, temporary_directory: Path | None = None
) -> Iterator[RowWriter]:
    """Yield a function that appends events to a table. The file is created atomically when the block succeeds.

    Args:
        model: The model that produces the events.
        is_stream: Whether the events come from continuous recordings.
        path: The output file, whose suffix selects the format.
        force: Whether to replace a file that is not an event table.
        temporary_directory: The directory of the incomplete file, by default that of `path`.

    Raises:
        PulsesmithError: The format is unsupported, or `path` may not be replaced or cannot be written.
    """
    result_type = FIR_RESULT if is_stream else model.result_type
    layout = TableLayout(model.hash, model.label_names, result_type, model.calibration is not None)
    openers: dict[str, Callable[..., AbstractContextManager[RowWriter]]] = {
        "csv": open_csv_writer,
        "parquet": _open_parquet_writer,
        "hdf5": partial(_open_container_writer, containers.open_hdf5_table),
        "root": partial(_open_container_writer, containers.open_root_table),
    }
    open_writer = openers[select_format(path)]
    with EVENTS_FILE.open(path, force, temporary_directory) as stream, open_writer(layout, stream) as write_rows:
        yield lambda origin, results: write_rows(origin, layout.build_rows(results, model.calibration))


@contextmanager
def open_csv_writer(layout: TableLayout, stream: BinaryIO) -> Iterator[RowWriter]:
    """Write the header of a table with `layout` to `stream`, and yield a function that appends rows."""
    column_names = _list_columns(layout.row_type)
    stream.write(f"{','.join(column_names)}\n".encode())
    categories = {
        "label": np.array([*map(_escape_csv_cell, layout.label_names)], object),
        "reason": np.array(REASONS, object),
    }
    row_count = 0

    def write_rows(origin: Origin, results: Results) -> None:
        nonlocal row_count
        columns: list[Any] = [range(row_count, row_count + len(results))]
        for name in column_names[1 : -len(_ORIGIN_COLUMNS)]:
            columns.append((categories[name][results[name]] if name in categories else results[name]).tolist())
        cell_formats = ["%s"] * len(columns)
        cell_formats.append(_escape_csv_cell(origin.file).replace("%", "%%"))
        cell_formats.append("" if origin.channel is None else str(origin.channel))
        for values in (origin.times_ps, origin.flags):
            cell_formats.append("" if values is None else "%s")
            columns += [] if values is None else [np.asarray(values).tolist()]
        # Formatting all rows in one operation is twice as fast as formatting each row.
        text = f"{','.join(cell_formats)}\n" * len(results) % tuple(chain.from_iterable(zip(*columns, strict=True)))
        stream.write(text.encode(errors="backslashreplace"))
        row_count += len(results)

    yield write_rows


def _escape_csv_cell(text: str) -> str:
    """Return `text` as one CSV cell that a spreadsheet does not evaluate as a formula."""
    is_formula = re.match(r"\s*[=+@-]", text) and not re.fullmatch(r"[-+]?[\d.]*", text)
    cell = io.StringIO()
    csv.writer(cell).writerow([f"'{text}" if is_formula else text])
    return cell.getvalue().removesuffix("\r\n") if text else ""


@contextmanager
def _open_container_writer(
    open_table: containers.TableOpener, layout: TableLayout, stream: BinaryIO
) -> Iterator[RowWriter]:
    """Write HDF5 or ROOT, which have no nulls and are efficient only with large batches."""
    row_type = layout.row_type
    dtypes = {name: row_type[name] for name in row_type.names or ()}
    dtypes |= dict.fromkeys(("event", "channel", "time_ps", "flags"), np.dtype(np.int64))
    dtypes |= dict.fromkeys(("label", "reason", "file"), np.dtype(object))
    dtypes = {name: dtypes[name] for name in _list_columns(row_type)}
    categories = {"label": np.array(layout.label_names, object), "reason": np.array(REASONS, object)}
    batch = np.empty(containers.BATCH_ROWS, list(dtypes.items()))
    row_count = 0

    def write_rows(origin: Origin, results: Results) -> None:
        nonlocal row_count
        columns: dict[str, Any] = {name: results[name] for name in row_type.names or ()}
        columns |= {name: values[results[name]] for name, values in categories.items()}
        columns["event"] = np.arange(row_count, row_count + len(results))
        columns["file"] = np.array(origin.file.encode(errors="backslashreplace").decode(), object)
        for name, values in ("channel", origin.channel), ("time_ps", origin.times_ps), ("flags", origin.flags):
            columns[name] = _MISSING_VALUE if values is None else values
        start = 0
        while start < len(results):
            offset = row_count % len(batch)
            count = min(len(batch) - offset, len(results) - start)
            for name, column in columns.items():
                batch[name][offset : offset + count] = np.broadcast_to(column, len(results))[start : start + count]
            start, row_count = start + count, row_count + count
            if offset + count == len(batch):
                append_rows(batch)

    # Both libraries read back what they write, which the output stream does not allow.
    with Path(stream.name).open("r+b") as file, open_table(file, batch.dtype, layout.model_hash) as append_rows:
        yield write_rows
        if row_count % len(batch):
            append_rows(batch[: row_count % len(batch)])


@contextmanager
def _open_parquet_writer(layout: TableLayout, stream: BinaryIO) -> Iterator[RowWriter]:
    encoder = ParquetEncoder(layout)
    batches: list[Any] = []
    buffered_row_count = 0

    def write_row_group() -> None:
        nonlocal buffered_row_count
        writer.write_table(encoder.join_batches(batches))
        batches.clear()
        buffered_row_count = 0

    def write_rows(origin: Origin, results: Results) -> None:
        nonlocal buffered_row_count
        batches.append(encoder.encode_rows(origin, results))
        buffered_row_count += len(results)
        if buffered_row_count >= ROW_GROUP_SIZE or len(batches) >= _MAX_ROW_GROUP_BATCHES:
            write_row_group()

    with encoder.open_writer(stream) as writer:
        yield write_rows
        if batches:
            write_row_group()


class ParquetEncoder:
    """Converts the successive rows of a table with `layout` to Arrow, and defines their Parquet encoding."""

    def __init__(self, layout: TableLayout) -> None:
        import pyarrow as pa

        self._label_names, self._row_count, row_type = layout.label_names, 0, layout.row_type
        column_types = {name: pa.from_numpy_dtype(row_type[name]) for name in row_type.names or ()}
        column_types |= {"event": pa.int64(), "channel": pa.int32(), "time_ps": pa.int64(), "flags": pa.uint32()}
        column_types |= dict.fromkeys(("label", "reason", "file"), pa.dictionary(pa.int32(), pa.string()))
        metadata = {PARQUET_METADATA_KEY: f"model {layout.model_hash}"}
        self._schema = pa.schema([(name, column_types[name]) for name in _list_columns(row_type)], metadata)

    def encode_rows(self, origin: Origin, rows: Results) -> Any:
        """Return the next `rows`, which come from `origin`, as an Arrow record batch."""
        import pyarrow as pa

        row_count = len(rows)
        columns = {name: _build_numeric_array(rows[name], rows.dtype[name].str) for name in rows.dtype.names or ()}
        columns["event"] = _build_numeric_array(np.arange(self._row_count, self._row_count + row_count), "i8")
        columns["label"] = _build_dictionary_array(rows["label"], *self._label_names)
        columns["reason"] = _build_dictionary_array(rows["reason"], *REASONS)
        columns["file"] = _build_dictionary_array(np.zeros(row_count, np.int32), origin.file)
        channels = None if origin.channel is None else np.full(row_count, origin.channel)
        for name, values, dtype in (
            ("channel", channels, "i4"),
            ("time_ps", origin.times_ps, "i8"),
            ("flags", origin.flags, "u4"),
        ):
            column_type = self._schema.field(name).type
            columns[name] = pa.nulls(row_count, column_type) if values is None else _build_numeric_array(values, dtype)
        self._row_count += row_count
        return pa.RecordBatch.from_arrays([columns[name] for name in self._schema.names], schema=self._schema)

    def join_batches(self, batches: Sequence[Any]) -> Any:
        """Return one Arrow table for `batches`, which are results of `encode_rows`."""
        import pyarrow as pa

        return pa.Table.from_batches(batches, self._schema).unify_dictionaries()

    def open_writer(self, sink: Any) -> Any:
        """Return a `ParquetWriter` for the tables of `join_batches`, which writes to the file object `sink`."""
        from pyarrow import parquet

        encodings = dict.fromkeys(("event", "time_ps"), "DELTA_BINARY_PACKED")
        dictionary_columns = ["label", "reason", "file", "channel", "flags"]
        return parquet.ParquetWriter(sink, self._schema, use_dictionary=dictionary_columns, column_encoding=encodings)


def _build_numeric_array(values: NDArray[Any], dtype: str) -> Any:
    import pyarrow as pa

    # `pa.array` would import pandas if it is installed, which takes longer than writing a small table.
    values = np.ascontiguousarray(values, dtype)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _build_dictionary_array(indices: NDArray[Any], *categories: str) -> Any:
    import pyarrow as pa

    byte_strings = [category.encode(errors="backslashreplace") for category in categories]
    offsets = np.cumsum([0, *map(len, byte_strings)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(byte_strings))]
    dictionary = pa.Array.from_buffers(pa.string(), len(categories), buffers)
    return pa.DictionaryArray.from_arrays(_build_numeric_array(indices, "i4"), dictionary)
