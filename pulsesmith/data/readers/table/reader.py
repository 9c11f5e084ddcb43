"""Text tables with one pulse per row: CSV and similar formats."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import volts
from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import Block, DataFile, Format, validate_sample_count
from pulsesmith.data.readers.grid import Grid, parse_grid
from pulsesmith.data.readers.labels import are_labels_empty, normalize_labels
from pulsesmith.data.readers.table.cells import (
    AMBIGUOUS_THOUSANDS,
    SPACES,
    Line,
    count_filled_cells,
    has_thousands_separator,
    parse_number,
    parse_unsigned_integer,
    remove_thousands_separator,
    strip_cell,
)
from pulsesmith.data.readers.table.columns import Columns
from pulsesmith.data.readers.table.layout import Layout, drop_total_row, select_data_rows
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import VOLTS_PER_UNIT
from pulsesmith.errors import PulsesmithError

_BLOCK_CELLS = 200_000
_HEAD_LINES = 200
_SWAP_POINT_AND_COMMA = str.maketrans(",.", ".,")
_VOLTS_IN_NAME = re.compile(r".*[ _(\[]([mµμun]?v)[)\]]?")


def _read_blocks(file: DataFile) -> Iterator[Block]:
    chunks = text.iter_line_chunks(file)
    head, remaining_chunks = next(chunks), []
    if not head.is_last:  # The first lines determine the layout, and the others can use the fast path.
        first_lines, later_lines = head.split_after(_HEAD_LINES)
        if (
            sum(not line.is_comment for line in first_lines.split_lines()) > 100
            and not first_lines.data.count(b'"') % 2
        ):
            head, remaining_chunks = first_lines, [later_lines]
    layout = Layout.from_lines(head.split_lines(), is_complete=head.is_last)
    parser = _TableParser.from_layout(file, layout)
    yield from parser.parse_lines(layout.rows, head)
    for chunk in chain(remaining_chunks, chunks):
        subchunks = [chunk]
        if chunk.is_last and chunk.data:  # The last line may be a total, or truncated.
            body = chunk.drop_last_line()
            last_line_chunk = text.TextChunk(
                chunk.data[len(body.data) :], chunk.last_line.number, True, chunk.is_unterminated
            )
            if not last_line_chunk.data.count(b'"') % 2 and last_line_chunk.split_lines():
                subchunks = [body._replace(is_last=False), last_line_chunk]
        for subchunk in subchunks:
            if not subchunk.is_last and (blocks := parser.parse_chunk(subchunk)) is not None:
                yield from blocks
            else:
                rows = select_data_rows(subchunk.split_lines(), layout.header)
                yield from parser.parse_lines(drop_total_row(rows, layout.rows) if subchunk.is_last else rows, subchunk)


@dataclass
class _TableParser:
    """Parses rows by chunk, by line or by cell. Each method is slower than the previous one, and accepts more."""

    file: DataFile
    layout: Layout
    columns: Columns
    is_volts: bool
    """Whether the samples are volts, for which fractions are valid."""
    has_thousands_separator: bool
    """Whether the samples have thousands separators."""
    event_count: int = 0

    @cached_property
    def _is_unlabelled(self) -> bool:
        """Whether the label column is empty in all the rows from which the layout was determined."""
        column = self.columns.label
        first_cells = [row[column] for row in self.layout.first_rows] if column is not None else []
        if column is None or not are_labels_empty(first_cells):
            return column is None
        return are_labels_empty([row[column] for row in self.layout.sampled_rows if len(row) > column])

    @classmethod
    def from_layout(cls, file: DataFile, layout: Layout) -> _TableParser:
        """Return a parser for `file`, which has `layout`.

        Raises `PulsesmithError` if the columns cannot be identified.
        """
        columns = Columns.from_layout(layout, file.selection)
        validate_sample_count(len(columns.samples))
        cells = {row[column] for row in layout.first_rows for column in columns.samples}
        has_step = bool(file.selection.step)
        if has_thousands_separator(cells, default=not has_step):
            example, hint = (
                min(filter(AMBIGUOUS_THOUSANDS.fullmatch, cells)),
                "" if has_step else f"; {volts.VOLTS_HINT}",
            )
            file.warn(f"samples such as {example} are interpreted as having a thousands separator{hint}")
            return cls(file, layout, columns, has_step, True)
        values = {cell: value for cell in cells if (value := parse_number(cell)) is not None}
        has_fractions = any(value % 1 > 0 and not AMBIGUOUS_THOUSANDS.fullmatch(cell) for cell, value in values.items())
        is_volts = has_step or (has_fractions and volts.has_mostly_fractions(np.array([*values.values()])))
        return cls(file, layout, columns, is_volts, False)

    def parse_chunk(self, chunk: text.TextChunk) -> list[Block] | None:
        """Return the blocks of `chunk`, parsed in one call, or None if it has comments, irregular rows or errors."""
        layout, columns = self.layout, self.columns
        first_row = layout.splitter(layout.rows[0])
        padding_columns = range(layout.width, len(first_row))
        decimal_separator = (
            "," if any("," in first_row[column] for column in columns.samples if column < len(first_row)) else "."
        )
        if (
            self.has_thousands_separator
            or b"#" in chunk.data
            or len(first_row) < layout.width
            or {*columns.category_columns} & {*columns.samples}
        ):
            return None
        time_columns = [] if columns.time is None or columns.time in columns.samples else [columns.time]
        grid = parse_grid(
            chunk.data,
            layout.splitter.separator,
            len(first_row),
            columns.samples,
            time_columns,
            [*columns.category_columns, *padding_columns],
            decimal_separator,
        )
        if grid is None or any(strip_cell(cell) for column in padding_columns for cell in grid.categories[column][0]):
            return None
        if grid.samples.dtype.kind == "f" and not self.is_volts:
            if (
                text.count_character(chunk.data, decimal_separator) < grid.samples.size
                and f"{decimal_separator}000".encode() in chunk.data
            ):
                return None  # May be a thousands separator.
            with np.errstate(invalid="ignore"):
                codes = grid.samples.astype(np.int32)
            if not np.array_equal(codes, grid.samples):
                return None
            grid = grid._replace(samples=codes)
        elif self.is_volts and not self._has_valid_samples(grid.samples):
            return None
        try:
            return self._build_blocks(grid, None)
        except PulsesmithError:
            return None

    def parse_lines(self, rows: list[Line], chunk: text.TextChunk) -> Iterator[Block]:
        """Yield the blocks of `rows`, which are from `chunk`. Raises `PulsesmithError` at the first invalid cell."""
        truncated_row = (
            rows[-1] if chunk.is_unterminated and rows and self._is_last_row_truncated(rows, chunk) else None
        )
        rows, rows_per_block = rows[:-1] if truncated_row else rows, max(1, _BLOCK_CELLS // self.layout.width)
        for lines in (rows[start : start + rows_per_block] for start in range(0, len(rows), rows_per_block)):
            yield from self._build_blocks(self._parse_with_numpy(lines) or self._parse_cells(lines), lines)
        if truncated_row:
            self.file.report_truncation(f"line {truncated_row.number}", self.event_count)

    def _is_last_row_truncated(self, rows: list[Line], chunk: text.TextChunk) -> bool:
        """Return whether the last row of a file that ends without a line break is truncated."""
        layout, columns = self.layout, self.columns
        if rows[-1].number != chunk.last_line.number or (len(rows) < 2 and not self.event_count):
            return False
        cells, last_column = layout.splitter(rows[-1]), layout.width - 1
        label = columns.label if self.file.selection.reads_labels and not self._is_unlabelled else None
        if len(cells) < layout.width or (
            count_filled_cells(cells) < layout.width and last_column in (*columns.samples, label)
        ):
            return True
        if last_column == label:
            other_labels = {
                layout.splitter(row)[-1] for row in [*layout.rows[:200], *rows[-200:]] if row is not rows[-1]
            }
            is_text = parse_number(cells[last_column]) is None
            return (
                is_text
                and cells[last_column] not in other_labels
                and any(other_label.startswith(cells[last_column]) for other_label in other_labels)
            )
        if last_column != columns.samples[-1] or self.has_thousands_separator:
            return False
        value, previous_value = parse_number(cells[last_column]), parse_number(cells[last_column - 1])
        if value is None or previous_value is None:
            return bool(re.fullmatch(r"[-+\d.,e]*", cells[last_column], re.IGNORECASE)) and value is None
        last_samples = [
            parse_number(row[last_column]) or 0 for row in layout.first_rows if row != cells[: layout.width]
        ]
        return text.is_truncated_number(value, previous_value) and all(
            text.is_truncated_number(value, end) for end in last_samples
        )

    def _build_blocks(self, grid: Grid, lines: Sequence[Line] | None) -> list[Block]:
        columns = self.columns

        def describe_position(row: int) -> str:
            return f"in line {lines[row].number}" if lines else ""

        labels = None
        if columns.label is not None and self.file.selection.reads_labels:
            categories, category_indices = grid.categories[columns.label]
            if not (self._is_unlabelled and are_labels_empty(categories)):
                labels = normalize_labels(categories, category_indices, describe_position)
        times, epoch = None, None
        if columns.time in grid.numbers:
            times, epoch = convert_to_picoseconds(grid.numbers[columns.time], columns.time_unit_ps)
        channel_numbers = {}
        for field_name, column in (("channel", columns.channel), ("board", columns.board)):
            if column is not None:
                categories, category_indices = grid.categories[column]
                numbers = np.array(
                    [-1 if (value := parse_unsigned_integer(cell)) is None else value for cell in categories]
                )
                if (is_invalid := numbers[category_indices] < 0).any():
                    row = int(is_invalid.argmax())
                    cell = categories[category_indices[row]][:40]
                    raise PulsesmithError(
                        f"the {field_name} {describe_position(row)} is {cell!r}, not a {field_name} number"
                    )
                channel_numbers[field_name] = numbers[category_indices]
        name = self.layout.names[columns.samples[0]] if self.layout.names else ""
        unit = VOLTS_PER_UNIT[match[1]] if (match := _VOLTS_IN_NAME.fullmatch(name)) else None
        samples = grid.samples.astype(np.float64, copy=False) if self.is_volts else grid.samples
        self.event_count += len(samples)
        block = Block(samples, labels=labels, times_ps=times, epoch=epoch, unit=unit)
        return list(block.split_by_channel(channel_numbers.get("channel"), channel_numbers.get("board")))

    def _has_valid_samples(self, values: NDArray[Any]) -> bool:
        return bool(np.isfinite(values).all() and (self.is_volts or (values == np.rint(values)).all()))

    def _parse_with_numpy(self, lines: Sequence[Line]) -> Grid | None:
        """Parse `lines` with NumPy. Return None if they are irregular or invalid, and must be parsed cell by cell."""
        layout, columns = self.layout, self.columns
        first_row, start_column, stop_column = layout.splitter(lines[0]), min(columns.samples), max(columns.samples) + 1
        if (
            self.has_thousands_separator
            or len(first_row) < layout.width
            or any(start_column <= column < stop_column for column in self._metadata_columns)
        ):
            return None
        # NumPy accepts only the decimal point. Swapping point and comma, also in the separator, is reversible for the
        # labels.
        translation = _SWAP_POINT_AND_COMMA if any("," in cell for cell in first_row[start_column:stop_column]) else {}
        texts = [line.text.translate(translation) for line in lines] if translation else [line.text for line in lines]
        delimiter = None if layout.splitter.separator == SPACES else layout.splitter.separator.translate(translation)
        for sample_dtype in (np.int32, np.float64):  # Integers parse faster.
            sizes = (
                ("before", object, start_column),
                ("samples", sample_dtype, stop_column - start_column),
                ("after", object, len(first_row) - stop_column),
            )
            fields = [(name, field_dtype, (size,)) for name, field_dtype, size in sizes]
            try:
                table = np.loadtxt(texts, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
                break
            except ValueError:
                continue
        else:
            return None
        samples = table["samples"].take(np.subtract(columns.samples, start_column), axis=1)
        if len(table) != len(lines) or any(map(strip_cell, table["after"][:, layout.width - stop_column :].flat)):
            return None
        if sample_dtype is np.float64 and not self._has_valid_samples(samples):
            return None
        if (
            sample_dtype is np.float64
            and not self.is_volts
            and any(".000" in row_text and row_text.count(".") < stop_column - start_column for row_text in texts)
        ):
            return None  # May be a thousands separator.
        cells = {
            column_index: table["before"][:, column_index]
            if column_index < start_column
            else table["after"][:, column_index - stop_column]
            for column_index in self._metadata_columns
        }
        return self._build_grid(
            samples,
            {
                column_index: [strip_cell(cell.translate(translation)) for cell in cells[column_index]]
                for column_index in cells
            },
        )

    def _parse_cells(self, lines: Sequence[Line]) -> Grid:
        """Parse `lines` in Python, and raise `PulsesmithError` at the first invalid cell."""
        layout, columns = self.layout, self.columns
        samples = np.empty((len(lines), len(columns.samples)))
        texts: dict[int, list[str]] = {column: [] for column in self._metadata_columns}
        for row, line in zip(samples, lines, strict=True):
            cells = layout.split_row(line)
            for column in columns.samples if self.has_thousands_separator else ():
                cells[column] = remove_thousands_separator(cells[column])
            has_integers = any(cells[column].isdecimal() for column in columns.samples)
            for sample_index, column in enumerate(columns.samples):
                if reason := _describe_invalid_sample(cells[column], has_integers, self.is_volts):
                    raise PulsesmithError(
                        f"the sample in line {line.number}, {layout.describe_column(column)} is {reason}"
                    )
                row[sample_index] = parse_number(cells[column])
            for column, column_cells in texts.items():
                column_cells.append(cells[column])
        return self._build_grid(samples, texts)

    @property
    def _metadata_columns(self) -> list[int]:
        return self.columns.category_columns + ([] if self.columns.time is None else [self.columns.time])

    def _build_grid(self, samples: NDArray[Any], texts: dict[int, list[str]]) -> Grid:
        categories, numbers = {}, {}
        for column in self.columns.category_columns:
            category_indices = {cell: index for index, cell in enumerate(dict.fromkeys(texts[column]))}
            categories[column] = list(category_indices), np.array([category_indices[cell] for cell in texts[column]])
        if (time := self.columns.time) is not None:
            are_integers = all(cell.isascii() and cell.isdecimal() and int(cell[:20]) < 2**63 for cell in texts[time])
            values = [int(cell[:20]) if are_integers else parse_number(cell) for cell in texts[time]]
            numbers[time] = np.array(values, dtype=np.int64 if are_integers else np.float64)
        return Grid(samples, numbers, categories)


def _describe_invalid_sample(cell: str, has_integers: bool, is_volts: bool) -> str | None:
    if (value := parse_number(cell)) is None:
        return f"{cell[:40]!r}, not a number" if cell else "empty"
    if not math.isfinite(value):
        return f"{'NaN' if math.isnan(value) else 'infinite'}, not an ADC code"
    if is_volts:
        return None
    if AMBIGUOUS_THOUSANDS.fullmatch(cell) and (has_integers or not value.is_integer()):
        return (
            f"{cell}, a fraction or a number with a thousands separator: save codes without separators; "
            f"{volts.VOLTS_HINT}"
        )
    return None if value.is_integer() else f"{cell}, not an integer ADC code: {volts.VOLTS_HINT}"


TABLE = Format("text table", lambda file: True, _read_blocks, accepts_sample_columns=True)
