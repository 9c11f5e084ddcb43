"""Parsing of regular rows of delimited text into arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers.table.cells import SPACES, Line, count_filled_cells
from pulsesmith.errors import PulsesmithError

_CELL_NORMALIZATION = str.maketrans({"\n": "\t", "\t": " ", ",": ".", '"': "'"})


class Grid(NamedTuple):
    """The parsed rows of a chunk.

    `categories` has each text column's distinct values, and each row's index into them.
    """

    samples: NDArray[Any]
    numbers: dict[int, NDArray[Any]]
    categories: dict[int, tuple[list[str], NDArray[Any]]]


def parse_grid(
    data: bytes,
    separator: str,
    width: int,
    sample_columns: Sequence[int],
    number_columns: Sequence[int] = (),
    category_columns: Sequence[int] = (),
    decimal_separator: str = ".",
) -> Grid | None:
    """Parse regular rows with Arrow's CSV reader.

    Args:
        data: Lines of UTF-8.
        separator: The character between cells.
        width: The cell count of each row.
        sample_columns: The columns that form the samples.
        number_columns: Other numeric columns.
        category_columns: The columns that are read as text.
        decimal_separator: A point or a comma.

    Returns:
        The parsed columns, or None if a row is irregular or invalid.
    """
    import pyarrow as pa
    from pyarrow import csv

    if separator == SPACES:
        data = _collapse_spaces(data)

    def parse_rows(column_types: Mapping[int, Any]) -> Any:
        types = {str(column): column_type for column, column_type in column_types.items()}
        read_options = csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))
        )
        convert_options = csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=[], decimal_point=decimal_separator
        )
        try:
            return csv.read_csv(
                pa.BufferReader(data), read_options, csv.ParseOptions(delimiter=separator), convert_options
            ).to_batches()
        except pa.ArrowInvalid:
            return None

    category_types = dict.fromkeys(category_columns, pa.dictionary(pa.int32(), pa.string()))
    # Integers parse faster, and preserve every digit of a time stamp. The first row shows whether to try them.
    first_row = data[: data.find(b"\n")].split(separator.encode())
    if len(first_row) == width and b'"' not in data[: data.find(b"\n")]:
        are_integers = [
            all(first_row[column].strip(b" +-").isdigit() for column in columns)
            for columns in (sample_columns, number_columns)
        ]
    else:
        are_integers = [True, True]
    for sample_type in [pa.int32()] * are_integers[0] + [pa.float64()]:
        for number_type in [pa.int64()] * (are_integers[1] and bool(number_columns)) + [pa.float64()]:
            if batches := parse_rows(
                dict.fromkeys(sample_columns, sample_type) | dict.fromkeys(number_columns, number_type) | category_types
            ):
                (batch,) = batches
                # `to_numpy` would import pandas, and NumPy transposes columns into rows faster than Arrow.
                table = (
                    batch.select(range(len(sample_columns))).to_tensor(row_major=False)
                    if sample_columns
                    else np.empty((len(batch), 0), np.int32)
                )
                category_arrays = {column: batch.column(str(column)) for column in category_columns}
                return Grid(
                    np.asarray(table),
                    {column: np.from_dlpack(batch.column(str(column))) for column in number_columns},
                    {
                        column: (cells.dictionary.to_pylist(), np.from_dlpack(cells.indices))
                        for column, cells in category_arrays.items()
                    },
                )
    return None


def _collapse_spaces(data: bytes) -> bytes:
    """Return `data` with one space between cells, and none at the ends of a line."""
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    for shift in (-1, 1):
        is_redundant = (codes == ord(" ")) & (np.roll(codes, shift) <= ord(" "))
        codes = codes[~is_redundant] if is_redundant.any() else codes
    return codes.tobytes()


def parse_grid_strictly(
    lines: Sequence[Line], split_line: Callable[[Line], list[str]], width: int, *columns: Sequence[int]
) -> Grid:
    """Parse `lines` of any dialect into a `Grid`, after dividing each into `width` cells with `split_line`.

    `columns` are the sample, number and category columns, as for `parse_grid`. Raises `PulsesmithError` for the first
    invalid line.
    """

    def normalize_row(cells: list[str]) -> bytes:
        text = "\n".join(cells[: max(count_filled_cells(cells), width)])
        return text.translate(_CELL_NORMALIZATION).encode()

    rows = [normalize_row(split_line(line)) for line in lines]

    def parse_rows(start: int, stop: int) -> Grid | None:
        return parse_grid(b"\n".join([*rows[start:stop], b""]), "\t", width, *columns)  # type: ignore[arg-type]

    if grid := parse_rows(0, len(rows)):
        return grid
    start, stop = 0, len(rows)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if parse_rows(start, middle) else (start, middle)
    cell_count = rows[start].count(b"\t") + 1
    reason = (
        f"it has {cell_count:,} values instead of {width:,}"
        if cell_count != width
        else "it has a value that is not a number"
    )
    raise PulsesmithError(f"line {lines[start].number} is corrupt: {reason} ({lines[start].text[:40]!r})")
