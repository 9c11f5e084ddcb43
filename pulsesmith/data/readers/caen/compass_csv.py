"""CAEN CoMPASS lists as CSV."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError, validate_sample_count
from pulsesmith.data.readers.caen.compass_settings import apply_settings
from pulsesmith.data.readers.grid import Grid, parse_grid, parse_grid_strictly
from pulsesmith.data.readers.table.cells import (
    SPACES,
    Line,
    Splitter,
    count_filled_cells,
    count_numbers,
    parse_number,
    parse_unsigned_integer,
)
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.errors import PulsesmithError

_HEX_NUMBER = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)
_GROUPED_INTEGER = re.compile(r"\d{1,3}(?:[.,]\d{3})+")
_FIRST_CELL = re.compile(r'\s*"?\d[\d.E+]*"?\s*?([;,\t|]| (?=\s*["\w]))')


@dataclass(frozen=True)
class _Columns:
    """Column indices, from 0. The samples, if any, extend from `samples` to the end of each row."""

    splitter: Splitter
    header: Line | None
    """The last line above the rows."""
    board: int | None
    channel: int | None
    time: int
    flags: int
    samples: int

    def split_ungrouped(self, line: Line) -> list[str]:
        """Return the cells of `line`, without thousands separators if its time tag has more than one."""
        cells = self.splitter(line)
        if len(cells) <= self.time or len(cells[self.time]) < 9 or not _GROUPED_INTEGER.fullmatch(cells[self.time]):
            return cells
        return [re.sub(r"[.,]", "", cell) if _GROUPED_INTEGER.fullmatch(cell) else cell for cell in cells]


def _detect_columns(file: DataFile) -> _Columns | None:
    lines = text.get_head_lines(file, 20)
    for line in lines:
        if "timetag" in line.text[:200].lower():
            splitter = max(map(Splitter, ";,\t| "), key=lambda splitter: len(splitter(Line(0, line.text[:200]))))
            names = [cell.lower() for cell in splitter(line)]
            # A generic table with these column names has numbered sample columns.
            if {"timetag", "flags"} <= {*names} and ("samples" in names or count_filled_cells(names) < 12):
                board, channel = (names.index(name) if name in names else None for name in ("board", "channel"))
                first_sample_column = names.index("samples") if "samples" in names else count_filled_cells(names)
                return _Columns(
                    splitter, line, board, channel, names.index("timetag"), names.index("flags"), first_sample_column
                )
    # A later file of a split run. The flags are its only hexadecimal column.
    row = next((line for line in lines if _HEX_NUMBER.search(line.text, 0, 200)), None)
    if row is None or not (first_cell := _FIRST_CELL.match(row.text)):
        return None
    splitter = Splitter(first_cell[1])
    cells = splitter(row)
    flags_column = next((column for column, cell in enumerate(cells[:8]) if _HEX_NUMBER.fullmatch(cell)), 0)
    lines_above = [line for line in lines if line.number < row.number]
    if flags_column < 3 or any(
        count_numbers(splitter(line)) > 2 or "flags" in line.text.lower() for line in lines_above
    ):
        return None
    values_after_flags = [parse_number(cell) or 0 for cell in cells[flags_column + 1 : count_filled_cells(cells)]]
    # The probe code is a small number. Records have an even length, and a baseline is seldom near 0.
    has_probe_code = (
        len(values_after_flags) > 1
        and 0 <= values_after_flags[0] < 16
        and (len(values_after_flags) % 2 == 1 or values_after_flags[1] > values_after_flags[0] + 32)
    )
    return _Columns(
        splitter, lines_above[-1] if lines_above else None, 0, 1, 2, flags_column, flags_column + 1 + has_probe_code
    )


def _read_with_settings(file: DataFile) -> Iterator[Block]:
    columns = _detect_columns(file)
    assert columns is not None
    return apply_settings(file, _read_blocks(file, columns))


def _read_blocks(file: DataFile, columns: _Columns) -> Iterator[Block]:
    lengths: dict[object, int] = {}
    event_count = 0
    for chunk in text.iter_line_chunks(file):
        if columns.header and chunk.first_line_number <= columns.header.number:
            _, chunk = chunk.split_after(columns.header.number - chunk.first_line_number + 1)
        last_line = chunk.last_line if chunk.is_unterminated and chunk.data else None
        for block, line_number in _parse_chunk(chunk.drop_last_line() if last_line else chunk, columns):
            _validate_channel_length(lengths, block, line_number)
            event_count += len(block.samples)
            yield block
        if last_line:
            try:
                ((block, _),) = _parse_chunk(
                    text.TextChunk(last_line.text.encode() + b"\n", last_line.number, True), columns
                )
            except ValueError:
                file.report_truncation(f"line {last_line.number}", event_count)
                return
            samples = block.samples[0]
            expected_length = lengths.get(block.channel, min(lengths.values(), default=0))
            if len(samples) < expected_length or (
                len(samples) > 1 and text.is_truncated_number(samples[-1], samples[-2])
            ):
                file.report_truncation(f"line {last_line.number}", event_count)
                return
            _validate_channel_length(lengths, block, last_line.number)
            event_count += 1
            yield block
    if not event_count:
        raise NoEventsError("the CoMPASS CSV file has 0 events; the minimum is 1")


def _validate_channel_length(lengths: dict[object, int], block: Block, line_number: int) -> None:
    length = block.samples.shape[1]
    if length and lengths.setdefault(block.channel, length) != length:
        raise PulsesmithError(
            f"line {line_number} is corrupt: it has {length:,} samples, but earlier lines have "
            f"{lengths[block.channel]:,}"
        )


def _parse_chunk(chunk: text.TextChunk, columns: _Columns) -> Iterator[tuple[Block, int]]:
    """Yield the blocks of `chunk`, each with the number of the first line of its row width."""
    separator = columns.splitter.separator
    category_columns = [column for column in (columns.flags, columns.channel, columns.board) if column is not None]
    width = chunk.data.count(separator.encode(), 0, chunk.data.find(b"\n")) + 1
    validate_sample_count(width - columns.samples)
    if width >= columns.samples and separator != SPACES:
        grid = parse_grid(chunk.data, separator, width, range(columns.samples, width), [columns.time], category_columns)
        if grid and (blocks := _build_blocks(grid, columns)):
            yield from ((block, chunk.first_line_number) for block in blocks)
            return
    # Slow path, for channels of different record lengths and for files that a spreadsheet has saved.
    lines_by_width = defaultdict(list)
    for line in chunk.split_lines():
        if not line.is_comment and (columns.header is None or line.text != columns.header.text):
            lines_by_width[max(count_filled_cells(columns.splitter(line)), columns.flags + 1)].append(line)
    for width, lines in lines_by_width.items():
        validate_sample_count(width - columns.samples)
        grid = parse_grid_strictly(
            lines, columns.split_ungrouped, width, range(columns.samples, width), [columns.time], category_columns
        )
        if not (blocks := _build_blocks(grid, columns)):
            line = next(
                line
                for line in lines
                if any(parse_unsigned_integer(columns.splitter(line)[column]) is None for column in category_columns)
            )
            raise PulsesmithError(
                f"line {line.number} is corrupt: its board, channel or flags are not an integer ({line.text[:40]!r})"
            )
        yield from ((block, lines[0].number) for block in blocks)


def _build_blocks(grid: Grid, columns: _Columns) -> list[Block] | None:
    values = {}
    for column, (categories, category_indices) in grid.categories.items():
        if None in (numbers := [parse_unsigned_integer(cell) for cell in categories]):
            return None
        values[column] = np.array(numbers, np.uint32)[category_indices]
    times, _ = convert_to_picoseconds(grid.numbers[columns.time], 1)
    block = Block(grid.samples, times_ps=times, flags=values[columns.flags])
    channels, boards = (None if column is None else values[column] for column in (columns.channel, columns.board))
    return list(block.split_by_channel(channels, boards))


CSV = Format("CoMPASS CSV", lambda file: _detect_columns(file) is not None, _read_with_settings)
