"""Identification of the title, the header and the rows of a table."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pulsesmith.data.readers.base import NoEventsError, NoPulsesError, validate_sample_count
from pulsesmith.data.readers.column_names import BOARD_NAME, CHANNEL_NAME, LABEL_NAMES, PULSES_NAME
from pulsesmith.data.readers.edges import PROBED_ROW_COUNT
from pulsesmith.data.readers.table.cells import (
    SPACES,
    Line,
    Splitter,
    count_filled_cells,
    count_numbers,
    format_cell_count,
    parse_number,
    sample_lines,
)
from pulsesmith.data.units import TIME_NAME
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

_MAX_PROBED_ROWS, _MAX_PROBED_CELLS = 50, 100_000
_MAX_CELLS = MAX_RECORD_LENGTH + 100
_NUMBERED_NAME = re.compile(r"(.*\D|)(\d{1,9})(\D*)")
_UNIT_CELL = re.compile(r"-?|\(.*\)|\[.*\]|adc.*|lsb|codes?|counts?|a\.u\.|[km]?ev(ee)?|[mµunp]?[sv]", re.IGNORECASE)
_TOTAL_ROW = re.compile(r'[\s,;|"]*(total|sum|mean|average):?[\s,;|"]', re.IGNORECASE)  # A spreadsheet's last row.
_METADATA_NAME = re.compile(
    r"|id|(event|index|energy|charge|height|amplitude|baseline|flags|psd)\b.*|(event|energy)_.*"
)
_CHANNEL_PREFIX = re.compile(r"ch(an(nel)?)?[ _]*")


@dataclass(frozen=True)
class Layout:
    """The structure of a table's start. `first_rows` has the cells of the first `rows` that have the expected width."""

    splitter: Splitter
    header: str | None
    names: list[str] | None
    width: int
    rows: list[Line]
    first_rows: list[list[str]]

    @classmethod
    def from_lines(cls, lines: list[Line], is_complete: bool) -> Layout:
        """Return the layout of the first `lines` of a file, which are all its lines if `is_complete`.

        Raises `PulsesmithError` if there are no rows of samples, or if the rows are too long.
        """
        if not lines:
            raise NoEventsError("the file is empty except for blank lines; expected one pulse per row")
        splitter = Splitter.detect(lines)
        if (cells := max(line.text.count(splitter.separator) for line in sample_lines(lines) or lines)) > _MAX_CELLS:
            validate_sample_count(len(lines[-1].text.split()) if splitter.separator == SPACES else cells + 1)
        header_index, first_row_index = _find_header_and_first_row(lines, splitter)
        header_text = None if header_index is None else lines[header_index].text
        rows = select_data_rows(lines[first_row_index:], header_text)
        if header_index is not None and rows and all(_UNIT_CELL.fullmatch(cell) for cell in splitter(rows[0])):
            del rows[0]
        if is_complete:
            rows = drop_total_row(rows)
        if not rows:
            raise NoEventsError(f"the file has a header but no rows in its {lines[-1].number:,} lines")
        width = statistics.mode(count_filled_cells(splitter(line)) for line in sample_lines(rows)[::-1])
        first_rows = [
            splitter(line) for line in rows[: max(3, min(_MAX_PROBED_ROWS, _MAX_PROBED_CELLS // max(width, 1)))]
        ]
        names = None
        if header_index is not None:
            names = _parse_names(lines[header_index], splitter)
            if len(names) < width and _has_trailing_samples_name(names, splitter):
                names[-1:] = [f"{names[-1]} {number}" for number in range(width - len(names) + 1)]
            elif len(names) == width - 1 and _is_row_index([cells[0] for cells in first_rows]):
                names.insert(0, "")  # R, and pandas between spaces, write no cell above the index.
            elif len(names) < width <= len(splitter(lines[header_index])):
                names += [""] * (width - len(names))
            width = len(names)
        regular_rows = [cells[:width] for cells in first_rows if count_filled_cells(cells) <= width <= len(cells)]
        return cls(splitter, header_text, names, width, rows, regular_rows)

    @cached_property
    def sampled_rows(self) -> list[list[str]]:
        """The cells of about `PROBED_ROW_COUNT` evenly spaced rows, which may be ragged."""
        return [self.splitter(line) for line in self.rows[:: max(1, len(self.rows) // PROBED_ROW_COUNT)]]

    def split_row(self, line: Line) -> list[str]:
        """Return the cells of `line`. Raises `PulsesmithError` if their count differs from the table's width."""
        cells = self.splitter(line)
        if not count_filled_cells(cells) <= self.width <= len(cells):
            reference = "the other rows have" if self.names is None else "the header has"
            raise PulsesmithError(
                f"the rows are ragged: line {line.number} has {format_cell_count(cells)}, "
                f"but {reference} {self.width:,}"
            )
        return cells[: self.width]

    def describe_column(self, column: int) -> str:
        """Return the number and the name of `column`, for a message."""
        return f"column {column + 1}" + (f" ({self.names[column]})" if self.names and self.names[column] else "")


def select_data_rows(lines: Sequence[Line], header: str | None) -> list[Line]:
    """Return `lines` without comments and without repetitions of `header`, which concatenated files contain."""
    return [line for line in lines if not line.is_comment and line.text != header]


def drop_total_row(rows: list[Line], earlier_rows: Sequence[Line] = ()) -> list[Line]:
    """Return `rows` without a spreadsheet's final row of totals.

    The row is retained if another of `rows` or `earlier_rows` starts with such a word, which is then a class name.
    """
    is_total = (
        rows
        and _TOTAL_ROW.match(rows[-1].text)
        and not any(_TOTAL_ROW.match(row.text) for row in [*earlier_rows, *rows[:-1]])
    )
    return rows[:-1] if is_total else rows


def _is_row_index(cells: Sequence[str]) -> bool:
    """Return whether `cells` count up from 0 or 1."""
    return any(list(map(parse_number, cells)) == list(range(start, start + len(cells))) for start in (0, 1))


def find_numbered_series(names: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Return each series of `names` that differ only in a number, such as s0, s1, s2, as (number, column) pairs.

    The series are sorted by decreasing length.
    """
    series = defaultdict(list)
    # Names that are numbers in any notation: 3, 3.0 and 3E+00, or times such as 0.012.
    values = {
        column: value
        for column, name in enumerate(names)
        if (value := parse_number(name)) is not None and abs(value) < 1e9
    }
    if all(value.is_integer() for value in values.values()):
        series["", ""] = [(int(value), column) for column, value in values.items()]
    elif _is_arithmetic_sequence([names[column] for column in values], allows_any_start=True):
        series["", ""] = list(enumerate(values))
    for column, name in enumerate(names):
        if column in values:
            continue
        if (match := _NUMBERED_NAME.fullmatch(name)) and not _CHANNEL_PREFIX.fullmatch(match[1]):
            series[match[1], match[3]].append((int(match[2]), column))
    for (prefix, suffix), entries in list(series.items()):
        if (prefix + "-", suffix) in series:  # Samples before the trigger: t-2, t-1, t0.
            entries += [(-number, column) for number, column in series.pop((prefix + "-", suffix))]
        elif prefix.endswith(".") and prefix[:-1] in names and min(entries)[0] == 1:  # pandas' s, s.1, s.2.
            entries.append((0, names.index(prefix[:-1])))
    return sorted((sorted(entries) for entries in series.values() if len(entries) > 1), key=len, reverse=True)


def normalize_column_name(text: str) -> str:
    """Return `text` in the form in which column names are compared: in lower case, with single spaces."""
    return " ".join(text.lower().split())


def _parse_names(line: Line, splitter: Splitter) -> list[str]:
    cells = splitter(Line(line.number, line.text.lstrip().lstrip("#")) if line.is_comment else line)
    return [normalize_column_name(cell) for cell in cells[: count_filled_cells(cells)]]


def _has_trailing_samples_name(names: Sequence[str], splitter: Splitter) -> bool:
    """Return whether `names` is a header such as `time,energy,samples`, whose last name covers all further columns."""
    metadata_patterns = (_METADATA_NAME, CHANNEL_NAME, BOARD_NAME, TIME_NAME)
    return (
        len(names) > 1
        and splitter.separator != SPACES
        and bool(PULSES_NAME.fullmatch(names[-1].rstrip(".")))
        and all(
            name in LABEL_NAMES or any(pattern.fullmatch(name) for pattern in metadata_patterns) for name in names[:-1]
        )
    )


def _find_header_and_first_row(lines: list[Line], splitter: Splitter) -> tuple[int | None, int]:
    """Return the index of the header in `lines`, if there is one, and the index of the first row."""
    counts = [count for line in sample_lines(lines) if (count := count_numbers(splitter(line))) > 1]
    if not counts:
        if any(find_numbered_series(_parse_names(lines[-1], Splitter(separator))) for separator in ",;\t| "):
            raise NoEventsError(f"the file has a header but no rows in its {lines[-1].number:,} lines")
        raise NoPulsesError("the file has no rows of samples; expected one pulse per row, with at least 2 numbers")
    median_count = statistics.median_high(counts)
    first_full_index = next(
        i for i, line in enumerate(lines) if not line.is_comment and count_numbers(splitter(line)) > median_count / 2
    )
    cells = splitter(lines[first_full_index])
    if _is_arithmetic_sequence(cells) and not any(
        _is_arithmetic_sequence(splitter(line), allows_any_start=True)
        for line in lines[first_full_index + 1 : first_full_index + 2]
    ):
        return first_full_index, first_full_index + 1

    def score_header(index: int) -> int:
        """Score a line as the header.

        It needs sample names, or else a cell above each column, which few titles have.
        """
        names = _parse_names(lines[index], splitter)
        if count_numbers(names) > len(names) / 2 and not _is_arithmetic_sequence(names):
            return 0
        if (series := find_numbered_series(names)) and len(series[0]) > 1 + (len(names) < median_count / 2):
            return len(series[0])
        if len(names) < median_count and _has_trailing_samples_name(names, splitter):
            return 1
        # Ignoring a header that names a channel column would mix the channels.
        has_channel = any(map(CHANNEL_NAME.fullmatch, names)) and len(names) > 2 and not count_numbers(names)
        return int(not lines[index].is_comment and (has_channel or sum(map(bool, names)) >= median_count))

    header_index = max(reversed(range(first_full_index)), key=score_header, default=None)
    if header_index is not None and score_header(header_index):
        return header_index, header_index + 1
    # A short row of numbers is not a title: it is retained, and reported as ragged.
    return None, next(i for i, line in enumerate(lines) if i == first_full_index or _has_mostly_numbers(splitter(line)))


def _has_mostly_numbers(cells: Sequence[str]) -> bool:
    return count_numbers(cells) > max(1, sum(map(bool, cells)) / 2)


def _is_arithmetic_sequence(cells: Sequence[str], allows_any_start: bool = False) -> bool:
    """Return whether the numbers in `cells` increase in uniform steps, as sample indices and times do and pulses do
    not.
    """
    values = np.array([value for cell in cells if (value := parse_number(cell)) is not None])
    if len(values) < 2 or not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    is_uniform = steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    are_rounded_times = len(values) >= 8 and values[0] == 0 and steps.min() >= 1 and np.ptp(steps) <= 1
    return bool(
        are_rounded_times
        or (
            is_uniform
            and (allows_any_start or len(values) >= 8 or (values[0] in (0, 1) and (len(values) > 2 or steps[0] == 1)))
        )
    )
