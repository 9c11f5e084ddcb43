"""Parquet tables with one pulse per row: in a column of lists, or in numbered columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import format_list
from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array, RaggedRows
from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, Format, NoEventsError, NoPulsesError
from pulsesmith.data.readers.table.columns import find_sample_columns
from pulsesmith.data.readers.table.layout import find_numbered_series, normalize_column_name
from pulsesmith.errors import PulsesmithError

_MAX_BATCH_ROWS = 2**14
_METADATA_KEYS = ("sample_rate_hz", "adc_bits")


@dataclass
class _ColumnReader:
    """Reads row ranges of some columns sequentially, so that memory does not depend on the size of a row group."""

    parquet_file: Any
    names: list[str]
    batch_rows: int
    first_row: int = 0
    batches: list[Any] = field(default_factory=list)
    remaining_batches: Iterator[Any] | None = None

    def read_table(self, start: int, stop: int) -> Any:
        """Return the rows from `start` to `stop` as an Arrow table.

        Raises `PulsesmithError` if the file ends earlier.
        """
        import pyarrow as pa

        if self.remaining_batches is None or start < self.first_row:
            self.first_row, self.batches = 0, []
            self.remaining_batches = self.parquet_file.iter_batches(self.batch_rows, None, self.names, False)
        while self.first_row + sum(map(len, self.batches)) < stop:
            if (batch := next(self.remaining_batches, None)) is None:
                raise PulsesmithError(
                    f"the Parquet file is corrupt: it ends before row {stop:,}, but its footer states "
                    f"{self.parquet_file.metadata.num_rows:,} rows"
                )
            self.batches.append(batch)
            while self.batches and self.first_row + len(self.batches[0]) <= start:
                self.first_row += len(self.batches.pop(0))
        return pa.Table.from_batches(self.batches).slice(start - self.first_row, stop - start)

    def read_values(self, start: int, stop: int) -> NDArray[Any]:
        """Return the numbers in the rows from `start` to `stop`. A null becomes NaN."""
        return np.asarray(self.read_table(start, stop).column(0).to_numpy())

    def read_strings(self, start: int, stop: int) -> NDArray[np.str_]:
        """Return the strings in the rows from `start` to `stop`. A null becomes an empty string."""
        return np.array([value or "" for value in self.read_table(start, stop).column(0).to_pylist()], np.str_)

    def read_matrix(self, start: int, stop: int) -> NDArray[Any]:
        """Return the rows from `start` to `stop` as rows x columns."""
        table = self.read_table(start, stop)
        return np.stack([table.column(name).to_numpy() for name in self.names]).T

    def read_lists(self, start: int, stop: int) -> RaggedRows:
        """Return the lists in the rows from `start` to `stop`. A null becomes an empty list."""
        from pyarrow import compute

        column = self.read_table(start, stop).column(0)
        lengths = compute.list_value_length(column).fill_null(0)
        return RaggedRows(compute.list_flatten(column).to_numpy(), lengths.to_numpy())


def _read_blocks(file: DataFile) -> Iterator[Block]:
    from pyarrow import parquet

    with file.binary_path.open("rb") as stream:
        parquet_file = parquet.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        if not (row_count := parquet_file.metadata.num_rows):
            raise NoEventsError("the Parquet table has 0 rows; expected one pulse per row")
        columns = _describe_columns(parquet_file)
        names, has_lists = list(columns), any(column.is_ragged for column in columns.values())
        normalized_names = list(map(normalize_column_name, names))
        if file.selection.sample_columns or not (has_lists or file.selection.array or len(names) == 1):
            if not file.selection.sample_columns and not find_numbered_series(normalized_names):
                raise NoPulsesError(
                    f"none of the columns ({format_list(names)}) contains lists or is numbered like s0, s1, s2: "
                    "name the samples with --sample-columns FIRST:LAST or --array NAME"
                )
            names = [names[index] for index in find_sample_columns(normalized_names, file.selection.sample_columns)]
            dtype = np.result_type(*{columns.pop(name).dtype for name in names})
            reader = _ColumnReader(parquet_file, names, _compute_batch_rows(len(names)))
            columns["records"] = Array((row_count, len(names)), dtype, reader.read_matrix)
            if file.selection.sample_columns or not normalized_names[0].isdecimal():
                # The names identify the samples, so no column is to be dropped for its values.
                file.selection = replace(file.selection, record_length=file.selection.record_length or len(names))
        metadata = parquet_file.schema_arrow.metadata or {}
        for key in (key for key in _METADATA_KEYS if key.encode() in metadata):
            columns[key] = Array.from_values(np.array(float(metadata[key.encode()])))
        for key in (key for key in _METADATA_KEYS if key in columns and columns[key].shape == (row_count,)):
            columns[key] = Array.from_values(columns[key].read_flat(0, 1))
        yield from discovery.read_arrays(file, columns)


def _compute_batch_rows(record_length: int) -> int:
    return int(np.clip(CHUNK_BYTES // (4 * max(record_length, 1)), 1, _MAX_BATCH_ROWS))


def _describe_columns(parquet_file: Any) -> dict[str, Array]:
    """Return the columns of numbers, strings and lists of numbers."""
    import pyarrow as pa

    row_count, columns = parquet_file.metadata.num_rows, {}
    for column in parquet_file.schema_arrow:
        data_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        is_list = isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        data_type = data_type.value_type if is_list else data_type
        reader = _ColumnReader(parquet_file, [column.name], _MAX_BATCH_ROWS)
        if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_boolean(data_type):
            dtype = np.dtype(data_type.to_pandas_dtype())
            if is_list:
                # Another channel's or an empty first record says nothing about the length.
                length = int(replace(reader, batch_rows=16).read_lists(0, min(row_count, 16)).lengths.max()) or 1024
                reader.batch_rows = _compute_batch_rows(length)
                columns[column.name] = Array((row_count, length), dtype, reader.read_lists, is_ragged=True)
            else:
                columns[column.name] = Array((row_count,), dtype, reader.read_values)
        elif not is_list and data_type in (pa.string(), pa.large_string(), pa.string_view()):
            columns[column.name] = Array((row_count,), np.dtype(np.str_), reader.read_strings)
    return columns


PARQUET = Format(
    "Parquet",
    lambda file: file.head.startswith(b"PAR1") and 0 in file.head,
    partial(isolated.read_isolated, _read_blocks),
    accepts_sample_columns=True,
)
