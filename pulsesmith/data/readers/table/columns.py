"""Identification of the sample, label, channel and time columns of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pulsesmith.data.read_options import Selection, format_list
from pulsesmith.data.readers import edges
from pulsesmith.data.readers.column_names import BOARD_NAME, CHANNEL_NAME, LABEL_NAMES
from pulsesmith.data.readers.table.cells import (
    Splitter,
    count_numbers,
    has_thousands_separator,
    parse_number,
    remove_thousands_separator,
)
from pulsesmith.data.readers.table.layout import Layout, find_numbered_series, normalize_column_name
from pulsesmith.data.units import parse_time_unit
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Floats

_SAMPLE_COLUMNS_HINT = "name the samples with --sample-columns FIRST:LAST"
# The default column names of pandas, R, MATLAB, polars and spreadsheets, which do not describe the content.
_DEFAULT_COLUMN_NAME = re.compile(r"\d+([.,]0*)?|(v|x|var|col|column|spalte|colonne|columna|colonna|unnamed:)[ _]?\d+")
_JOINED_SAMPLE = re.compile(r"[\[({,;|]-?[\d.]+$|^-?[\d.]+[\])}]")


@dataclass(frozen=True)
class Columns:
    """Column indices, from 0. `samples` is in time order."""

    samples: list[int]
    label: int | None
    channel: int | None
    board: int | None
    time: int | None
    time_unit_ps: int
    """In picoseconds."""

    @classmethod
    def from_layout(cls, layout: Layout, selection: Selection) -> Columns:
        """Return the columns of the table with `layout`, given the options in `selection`.

        Raises `PulsesmithError` if the samples or the labels cannot be identified unambiguously.
        """
        names = layout.names or []
        has_default_names = not any(name and not _DEFAULT_COLUMN_NAME.fullmatch(name) for name in names)
        if not layout.first_rows:
            layout.split_row(layout.rows[0])  # Reports the ragged row.
        steps = np.diff(_parse_values(layout.first_rows, [0])[:, 0])
        if (
            selection.sample_columns is None
            and len(steps) >= 8
            and 0 < steps[0] < 1e-5
            and np.allclose(steps, steps[0], rtol=0.2, atol=0)
        ):
            raise PulsesmithError(
                f"column 1 is a time axis with a step of {steps[0]:g}, so the pulses are columns; expected one "
                "pulse per row: transpose the table"
            )
        text_columns = (
            [column for column in range(layout.width) if _is_text_column(layout, column)] if has_default_names else []
        )
        for column in text_columns:
            if all(_JOINED_SAMPLE.search(row[column]) for row in layout.first_rows):
                raise PulsesmithError(
                    f"{layout.describe_column(column)} contains {layout.first_rows[0][column][:40]!r}, a sample joined "
                    "to other text: use one separator throughout, and no brackets"
                )
        label = _find_label_column(layout, selection.label_column, text_columns)
        if selection.sample_columns is not None:
            samples = _parse_column_range(layout, selection.sample_columns)
            if label in samples:
                raise PulsesmithError(
                    f"--sample-columns {selection.sample_columns} includes the labels, in "
                    f"{layout.describe_column(label or 0)}"
                )
        else:
            samples = _find_named_samples(layout, label) if names else list(range(layout.width))
            samples = [column for column in samples if column != label and column not in text_columns]
            if has_default_names and label is None and _has_trailing_labels(layout, samples):
                label = samples.pop()
            if has_default_names:
                samples = _find_unnamed_samples(layout, samples)
            elif all(_DEFAULT_COLUMN_NAME.fullmatch(name) or name in ("", *LABEL_NAMES) for name in names):
                # A name for the label column does not identify the numbered columns as samples.
                samples = _find_unnamed_samples(layout, samples, should_check_start=False)
        channel, board = (
            next((column for column, name in enumerate(names) if pattern.fullmatch(name) and column != label), None)
            for pattern in (CHANNEL_NAME, BOARD_NAME)
        )
        if channel is None and board is not None and _is_text_column(layout, board):
            board = None  # The column contains the digitizer's name.
        time_columns = ((column, unit) for column, name in enumerate(names) if (unit := parse_time_unit(name)))
        time, unit = next(((column, unit) for column, unit in time_columns if column != label), (None, 1))
        return cls(samples, label, channel, board, time, unit)

    @property
    def category_columns(self) -> list[int]:
        """The columns that have few distinct values, and are read as text."""
        return list(dict.fromkeys(column for column in (self.label, self.channel, self.board) if column is not None))


def find_sample_columns(names: list[str], sample_columns: str | None) -> list[int]:
    """Return the indices of the samples among the column `names` of a binary table.

    `sample_columns` is the option's value, if any. Raises `PulsesmithError` if the samples cannot be identified.
    """
    layout = Layout(Splitter(","), None, names, len(names), [], [])
    return _find_named_samples(layout, None) if sample_columns is None else _parse_column_range(layout, sample_columns)


def _find_columns(layout: Layout, option: str, requested_names: Sequence[str]) -> list[int]:
    """Return the indices of `requested_names`: by name if all are column names, or else by number from 1."""
    names, keys = layout.names or [], [normalize_column_name(key) for key in requested_names]
    are_names = all(key and key in names for key in keys)
    columns = []
    for key in keys:
        if not are_names and key.isdecimal() and len(key) < 10 and 1 <= int(key) <= layout.width:
            columns.append(int(key) - 1)
        elif key and names.count(key) == 1:
            columns.append(names.index(key))
        elif key and key in names:
            raise PulsesmithError(f"{option} {key!r} matches {names.count(key)} columns: give a column number")
        else:
            hint = (
                f"the columns are {format_list(names)}"
                if names
                else f"the table has no header: use 1 to {layout.width}"
            )
            raise PulsesmithError(f"there is no column {key!r} for {option}; {hint}")
    return columns


def _parse_column_range(layout: Layout, text: str) -> list[int]:
    if text.count(":") != 1:
        raise PulsesmithError(f"--sample-columns must be FIRST:LAST, such as s0:s255 or 2:257, not {text!r}")
    first_column, last_column = _find_columns(layout, "--sample-columns", text.split(":"))
    if first_column >= last_column:
        raise PulsesmithError(f"in --sample-columns {text}, the first column must come before the last")
    return list(range(first_column, last_column + 1))


def _find_label_column(layout: Layout, requested_name: str | None, text_columns: Sequence[int]) -> int | None:
    if requested_name is not None:
        return _find_columns(layout, "--label-column", [requested_name])[0]
    candidates = [column for column, name in enumerate(layout.names or []) if name in LABEL_NAMES]
    candidates += [column for column in text_columns if not _is_identifier_column(layout, column)]
    if len(candidates) > 1:
        column_list = format_list([layout.describe_column(candidate) for candidate in candidates])
        raise PulsesmithError(f"the labels could be in {column_list}: choose with --label-column")
    return candidates[0] if candidates else None


def _is_text_column(layout: Layout, column: int) -> bool:
    cells = [row[column] for row in layout.first_rows if row[column]]
    return count_numbers(cells) < len(cells) / 2


def _is_identifier_column(layout: Layout, column: int) -> bool:
    """Return whether a text column has row identifiers, such as "event_7" or a time of day, instead of classes."""
    cells = [row[column] for row in layout.first_rows]
    return len(set(cells)) > max(2, len(cells) / 2) and all(any(map(str.isdigit, cell)) for cell in cells)


def _find_named_samples(layout: Layout, label: int | None) -> list[int]:
    names = layout.names or []
    series = find_numbered_series(["" if column == label else name for column, name in enumerate(names)])
    if not series:
        raise PulsesmithError(
            f"none of the columns ({format_list(names)}) are numbered like s0, s1, s2: {_SAMPLE_COLUMNS_HINT}"
        )
    numbers, columns = zip(*series[0], strict=True)
    if len(series) > 1 and len(series[1]) == len(columns):
        raise PulsesmithError(
            f"the samples could start at {names[columns[0]]} or {names[series[1][0][1]]}: {_SAMPLE_COLUMNS_HINT}"
        )
    steps = np.diff(numbers)
    are_times = len(steps) > 2 and steps.min() > 1 and np.ptp(steps) <= 1  # Such as 0, 4, 8 or, rounded, 0, 3, 7, 10.
    if not are_times and (gaps := np.flatnonzero(steps != 1)).size:
        previous_name, next_name = (names[column] for column in columns[gaps[0] : gaps[0] + 2])
        raise PulsesmithError(
            f"the numbers of the sample columns go from {previous_name} to {next_name}: {_SAMPLE_COLUMNS_HINT}"
        )
    return list(columns)


def _parse_values(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> Floats:
    """Return the values of `columns` in those `rows` in which all are finite numbers."""
    cells = [row[column] for row in rows for column in columns]
    unique_cells = set(cells)
    has_separator = has_thousands_separator(unique_cells, default=False)
    numbers = {cell: parse_number(remove_thousands_separator(cell) if has_separator else cell) for cell in unique_cells}
    values = np.array([numbers[cell] for cell in cells], dtype=float).reshape(len(rows), len(columns))
    finite_rows: Floats = values[np.isfinite(values).all(axis=1)]
    return finite_rows


def _parse_edge_values(layout: Layout, columns: Sequence[int]) -> Floats:
    """Return the values of the first few `columns`, in rows sampled from the complete layout."""
    edge_columns = columns[: edges.EDGE_COLUMN_COUNT + 1]
    rows = [row for row in layout.sampled_rows if len(row) > max(edge_columns)]
    return _parse_values(rows, edge_columns)


def _is_outlier_column(layout: Layout, columns: Sequence[int], values: Floats) -> bool:
    """Return whether the first of `columns` differs statistically from the samples after it."""
    if edges.has_leading_jump(values):
        return True
    edge_values = _parse_edge_values(layout, columns)
    # The first sample may have been subtracted as the baseline, which makes its column 0.
    return bool(columns[0] > columns[1] or edge_values[:, 0].any()) and edges.has_outlier_first_column(
        edge_values, len(columns)
    )


def _has_trailing_labels(layout: Layout, columns: Sequence[int]) -> bool:
    """Return whether the last of `columns` has single digits that differ from the samples.

    The start of a sorted table has only one class.
    """
    columns = columns[::-1]
    if len(columns) < 4 or not len(values := _parse_values(layout.first_rows, columns)):
        return False
    is_digits = edges.are_digits(values[:, 0]) and edges.are_digits(_parse_edge_values(layout, columns)[:, 0])
    return is_digits and not edges.has_leading_counter(values) and _is_outlier_column(layout, columns, values)


def _find_unnamed_samples(layout: Layout, columns: list[int], should_check_start: bool = True) -> list[int]:
    """Return `columns` without index and time columns at either end. Raise `PulsesmithError` for other outliers."""
    filled_indices = [index for index, column in enumerate(columns) if any(row[column] for row in layout.first_rows)]
    columns = columns[filled_indices[0] : filled_indices[-1] + 1] if filled_indices else []
    if not len(values := _parse_values(layout.first_rows, columns)):
        return columns  # Parsing the rows reports the invalid cell.
    for metadata_count in range(edges.EDGE_COLUMN_COUNT, 1, -1):  # The columns after an event index are event metadata.
        if (
            len(columns) > 4 * metadata_count
            and len(values) >= 12
            and edges.has_leading_counter(values[:, -metadata_count::-1])
        ):
            columns, values = columns[:-metadata_count], values[:, :-metadata_count]
            break
    for should_check in (should_check_start, True):
        while len(columns) > 2 and edges.has_leading_counter(values):
            columns, values = columns[1:], values[:, 1:]
        if should_check and len(columns) > 2 and _is_outlier_column(layout, columns, values):
            raise PulsesmithError(
                f"{layout.describe_column(columns[0])} may not be a sample, as the adjacent values are discontinuous: "
                f"{_SAMPLE_COLUMNS_HINT} (and a column of classes with --label-column)"
            )
        columns, values = columns[::-1], values[:, ::-1]
    if should_check_start and (len(columns) < 2 or columns[-1] - columns[0] >= len(columns)):
        raise PulsesmithError(
            f"the numeric columns ({format_list([column + 1 for column in columns])}) are not a contiguous "
            f"range of at least 2: {_SAMPLE_COLUMNS_HINT}"
        )
    return columns
