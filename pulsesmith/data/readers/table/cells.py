"""Splitting of a table's text into lines and cells, and parsing of cells."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pulsesmith.errors import PulsesmithError

SPACES = " "
_SEPARATORS = ("\t", ";", "|", SPACES, ",")  # A tie goes to the first, since a comma may also be a decimal mark.
_CONTENT = re.compile(r'[^\s,;|"\x1a]')
_COMMENT = re.compile(r"\s*#(?!\d|N/A|[A-Z/0]+[!?])")  # "#12" and a spreadsheet's "#N/A" or "#REF!" are cells.
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)
_DIGIT_GROUP = re.compile(r"[\xa0\u202f](?<=\d.)(?=\d{3})")  # The unbreakable space in a French "1 023".
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([ '\u2019.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# Only these forms identify the thousands separator unambiguously: 1 023, 1'023, 1.023,5 and 1,023.5.
_GROUP_SEPARATOR = re.compile(r"[ '\u2019](?<=\d.)(?=\d{3})|\.(?=\d{3},\d)|,(?=\d{3}\.\d)")
AMBIGUOUS_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")  # A number with a thousands separator, or a fraction.
_OPEN_CELL = re.compile(r'(^|[,;|\t])"[^"]*$')  # An unclosed quoted cell, but not an inch sign in a title.
_TOKEN = re.compile(r'"[^"]*"|\S+')


class Line(NamedTuple):
    """A line that is not empty, and its number in the file, from 1."""

    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        """Whether the line is a comment."""
        return bool(_COMMENT.match(self.text))


def parse_lines(data: bytes, first_line_number: int) -> list[Line]:
    """Return the lines of the UTF-8 `data` that contain more than separators, numbered from `first_line_number`."""
    text = _DIGIT_GROUP.sub("", data.decode().replace("\ufeff", "").replace("\N{MINUS SIGN}", "-"))
    texts = text.split("\n")
    if '"' in text:
        _join_multiline_cells(texts)
    return [Line(number, text) for number, text in enumerate(texts, first_line_number) if _CONTENT.search(text)]


def _join_multiline_cells(texts: list[str]) -> None:
    """Join each row whose quoted cells contain line breaks into its first line. Empty lines preserve the numbering."""
    start = None
    for index, text in enumerate(texts):
        if text.count('"') % 2 == 0:
            continue
        if start is None:
            start = index if _OPEN_CELL.search(text.replace('""', "")) else None
        else:
            texts[start : index + 1] = [" ".join(texts[start : index + 1])] + [""] * (index - start)
            start = None


def parse_number(cell: str) -> float | None:
    """Return the value of `cell`, which may have a decimal point or comma, or None if it is not a number."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def has_thousands_separator(cells: Iterable[str], default: bool) -> bool:
    """Return whether `cells` use a thousands separator, so that 3.850 means 3850.

    They do if every number from 1000 on is written so and the other numbers reach 100. `default` is the result if there
    are no other numbers.
    """
    values = {cell: value for cell in cells if (value := parse_number(cell)) is not None and math.isfinite(value)}
    ungrouped_values = [abs(value) for cell, value in values.items() if not AMBIGUOUS_THOUSANDS.fullmatch(cell)]
    if sum(not value.is_integer() for value in values.values()) < 2 or not all(map(float.is_integer, ungrouped_values)):
        return False
    return 100 <= max(ungrouped_values) < 1000 if ungrouped_values else default


def remove_thousands_separator(cell: str) -> str:
    """Return `cell` without its thousands separator."""
    return cell[:-4] + cell[-3:] if AMBIGUOUS_THOUSANDS.fullmatch(cell) else cell


def parse_unsigned_integer(cell: str) -> int | None:
    """Return the unsigned 32-bit integer in `cell`, such as 3, 3.0, 3E+00, 0x3 or CH3, or None."""
    if re.fullmatch(r"0x[0-9a-f]{1,8}", cell := strip_cell(cell).lower()):
        return int(cell, 16)
    value = parse_number(re.sub(r"^ch[a-z _]*", "", cell))
    return int(value) if value is not None and value.is_integer() and 0 <= value < 2**32 else None


def count_numbers(cells: Sequence[str]) -> int:
    """Return how many of `cells` are numbers."""
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell))


def count_filled_cells(cells: Sequence[str]) -> int:
    """Return the length of `cells` without trailing empty cells."""
    return next((column + 1 for column in reversed(range(len(cells))) if cells[column]), 0)


def format_cell_count(cells: Sequence[str]) -> str:
    """Return the number of filled `cells` as a phrase, such as "1 cell" or "12 cells"."""
    count = count_filled_cells(cells)
    return "1 cell" if count == 1 else f"{count:,} cells"


def sample_lines(lines: Sequence[Line]) -> list[Line]:
    """Return about 7 evenly spaced `lines` that are not comments. Titles and invalid rows are a minority of them."""
    rows = [line for line in lines if not line.is_comment]
    return rows[:: -max(1, len(rows) // 7)]


@dataclass(frozen=True)
class Splitter:
    """Splits a line into cells at `separator` when called."""

    separator: str

    @classmethod
    def detect(cls, lines: Sequence[Line]) -> Splitter:
        """Return the splitter that finds the most numbers in `lines`."""
        line_prefixes = [Line(line.number, line.text[:4000]) for line in sample_lines(lines)]
        cells = {
            splitter: [cell for line in line_prefixes for cell in splitter(line) if cell]
            for splitter in map(cls, _SEPARATORS)
        }
        number_counts = {splitter: count_numbers(splitter_cells) for splitter, splitter_cells in cells.items()}
        best_splitter, tab_splitter = max(number_counts, key=number_counts.__getitem__), cls("\t")
        # Splitting at spaces finds two numbers in "1 023", and also splits at tabs.
        are_tab_cells_numeric = (
            len(cells[tab_splitter]) - number_counts[tab_splitter]
            <= len(cells[best_splitter]) - number_counts[best_splitter]
        )
        return (
            tab_splitter
            if best_splitter.separator == SPACES
            and are_tab_cells_numeric
            and number_counts[tab_splitter] > 2 * len(line_prefixes)
            else best_splitter
        )

    def __call__(self, line: Line) -> list[str]:
        return _remove_group_separators(self._split_cells(line))

    def _split_cells(self, line: Line) -> list[str]:
        if '"' not in line.text:
            return list(map(str.strip, line.text.split(None if self.separator == SPACES else self.separator)))
        if self.separator == SPACES:
            cells = _TOKEN.findall(line.text)
        else:
            try:
                cells = next(csv.reader([line.text], delimiter=self.separator, skipinitialspace=True))
            except csv.Error as error:
                raise PulsesmithError(f"line {line.number} has an unclosed quote ({line.text[:40]!r})") from error
        return [strip_cell(cell) for cell in cells]


def _remove_group_separators(cells: list[str]) -> list[str]:
    """Return the `cells` of a row without thousands separators, if the row identifies the separator."""
    if not _GROUP_SEPARATOR.search("\n".join(cells)):
        return cells
    matches = list(map(_GROUPED_NUMBER.fullmatch, cells))
    group_separators = {match[1] for match in matches if match and _GROUP_SEPARATOR.search(match[0])}
    return [
        cell.replace(match[1], "") if match and match[1] in group_separators else cell
        for cell, match in zip(cells, matches, strict=True)
    ]


def strip_cell(cell: str) -> str:
    """Return `cell` without surrounding spaces and quotes."""
    return cell.strip().strip('"').strip()
