"""Mean pulses, one for each class, from text tables and NumPy files."""

import re
import statistics
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.data.read_options import Selection
from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import DataFile
from pulsesmith.data.readers.compression import read_head
from pulsesmith.data.readers.table.cells import (
    Line,
    Splitter,
    count_filled_cells,
    count_numbers,
    format_cell_count,
    parse_number,
)
from pulsesmith.data.units import PICOSECONDS, parse_rate, parse_time_unit
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Floats
from pulsesmith.model.class_names import MAX_CLASSES

_MAX_FILE_BYTES = 16 * 2**20
_RECORDINGS_HINT = "for recorded pulses, omit --templates"
_SIZE_LIMIT_MESSAGE = (
    f"the file exceeds the size limit of {_MAX_FILE_BYTES >> 20} MiB for mean pulses: {_RECORDINGS_HINT}"
)
_UNIT_PATTERN = re.compile(r"\s*(\(.*\)|\[.*\])$")
_TIME_PATTERN = re.compile(r"^t(ime)?(?![a-z])")


@dataclass(frozen=True)
class MeanPulses:
    """Named mean pulses. Pulses without a name are numbered from 0."""

    pulses: list[tuple[str, Floats]]
    sample_rate_hz: float | None = None

    @classmethod
    def read(cls, path: Path) -> MeanPulses:
        """Return the pulses in the file at `path`: its columns or its rows, optionally with one of times.

        Raises `PulsesmithError` if the file is unreadable, too large, or not a table of mean pulses.
        """
        with prefix_errors(str(path)):
            try:
                if (size := path.stat().st_size) > _MAX_FILE_BYTES:
                    raise PulsesmithError(_SIZE_LIMIT_MESSAGE)
                head = read_head(path)[0]
                if text.is_text(head):
                    return _parse_table(_read_lines(DataFile(path, size, head, Selection.from_options())))
                return _read_numpy_file(path)
            except OSError as error:
                raise PulsesmithError(f"cannot read the file: {error.strerror or error}") from error

    @classmethod
    def from_array(cls, values: ArrayLike, names: Sequence[str] | None = None) -> MeanPulses:
        """Return the pulses in `values`, one pulse or a table whose longer axis is time, with optional `names`.

        Raises `PulsesmithError` if `values` is not a finite table of pulses, or its times are unevenly spaced.
        """
        try:
            table = np.atleast_2d(np.asarray(values, dtype=float))
        except (TypeError, ValueError) as error:
            raise PulsesmithError(f"mean pulses must be numbers, and of one length ({error})") from error
        if table.ndim > 2 or not table.size:
            raise PulsesmithError(f"expected one mean pulse or a table of them, not the shape {table.shape}")
        table = table.T if len(table) > table.shape[1] else table
        _validate_pulse_count(len(table))
        if not np.isfinite(table).all():
            pulse_index, sample_index = np.argwhere(~np.isfinite(table))[0]
            raise PulsesmithError(f"sample {sample_index} of pulse {pulse_index} is NaN or infinite")
        if names is not None and len(names) != len(table):
            raise PulsesmithError(f"there are {len(names)} names for {len(table)} pulses")
        pulses: list[tuple[str, Floats]] = []
        rate = None
        for name, values in zip(names or [""] * len(table), table, strict=True):
            # No pulse rises with every sample, so these are times or an index.
            if len(steps := np.diff(values)) < 2 or steps.min() <= 0:
                pulses.append((_UNIT_PATTERN.sub("", name) or str(len(pulses)), values))
            elif np.ptp(steps) > steps.mean() / 2:
                raise PulsesmithError(
                    f"the times are not evenly spaced: their steps range from {steps.min():g} to {steps.max():g}"
                )
            elif unit := parse_time_unit(_TIME_PATTERN.sub("time", name.lower())):
                rate = parse_rate(f"{PICOSECONDS['s'] / (unit * steps.mean()):.6g}")
        if not pulses:
            raise PulsesmithError(f"all {len(table)} series rise monotonically, like times; expected a pulse")
        return cls(pulses, rate)


def _validate_pulse_count(pulse_count: int) -> None:
    if pulse_count > MAX_CLASSES + 2:  # with an index and times
        raise PulsesmithError(
            f"found {pulse_count:,} pulses; expected one for each of up to {MAX_CLASSES} classes: {_RECORDINGS_HINT}"
        )


def _read_numpy_file(path: Path) -> MeanPulses:
    """Read an array, or an archive with either one array for each class or a table and its names."""
    try:
        if not zipfile.is_zipfile(path):
            arrays: dict[str, NDArray[Any]] = {"": np.load(path, mmap_mode="r")}
        else:
            with np.load(path) as archive:
                if sum(entry.file_size for entry in archive.zip.infolist()) > _MAX_FILE_BYTES:
                    raise PulsesmithError(_SIZE_LIMIT_MESSAGE)
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
    except PulsesmithError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PulsesmithError(
            "the file is not a text table, nor a complete .npy or .npz file without objects"
        ) from error
    series = {name: array for name, array in arrays.items() if array.size > 1 and array.dtype.kind in "iuf"}
    labels = [array.astype(str).tolist() for array in arrays.values() if array.ndim == 1 and array.dtype.kind in "SU"]
    if not series:
        raise PulsesmithError("the file contains no numeric array: save the pulses as CSV, .npy or .npz")
    if tables := [array for array in series.values() if array.squeeze().ndim > 1]:
        if len(tables) > 1:
            raise PulsesmithError(f"the file contains {len(tables)} tables; expected one: {_RECORDINGS_HINT}")
        mean_pulses = MeanPulses.from_array(
            tables[0], labels[0] if labels and len(labels[0]) == min(tables[0].shape) else None
        )
    else:
        mean_pulses = MeanPulses.from_array([array.ravel() for array in series.values()], list(series))
    rate = arrays.get("sample_rate_hz", np.empty(0))
    return MeanPulses(mean_pulses.pulses, parse_rate(rate.item()) if rate.size == 1 else mean_pulses.sample_rate_hz)


def _read_lines(file: DataFile) -> list[Line]:
    lines, size = [], 0
    for chunk in text.iter_line_chunks(file):
        if (size := size + len(chunk.data)) > _MAX_FILE_BYTES:
            raise PulsesmithError(_SIZE_LIMIT_MESSAGE)
        lines += chunk.split_lines()
    return lines


def _parse_table(lines: list[Line]) -> MeanPulses:
    rows = _split_rows(lines)
    _validate_pulse_count(min(len(rows), len(rows[0])))
    if len(rows) < len(rows[0]):
        rows = [list(column) for column in zip(*rows, strict=True)]
    # A column of words, such as s0, s1, s2, only names the samples.
    numeric_columns = [
        index for index, column in enumerate(zip(*rows, strict=True)) if count_numbers(column) > len(rows) / 2
    ]
    rows = [[row[index] for index in numeric_columns] for row in rows]
    headers: list[list[str]] = []
    while len(rows) > 1 and (not count_numbers(rows[0]) or (not headers and _has_numeric_header(rows))):
        headers.append(rows.pop(0))
    if not count_numbers(rows[-1]):  # The labels ended each row.
        headers.insert(0, rows.pop())
    for sample_index, row in enumerate(rows):
        if invalid_indices := [index for index, cell in enumerate(row) if parse_number(cell) is None]:
            invalid_cell = row[invalid_indices[0]]
            description = (
                f"{invalid_cell[:40]!r}, not a number"
                if invalid_cell
                else "empty: all pulses must have the same length"
            )
            raise PulsesmithError(f"sample {sample_index} of pulse {invalid_indices[0]} is {description}")
    values = np.array([[parse_number(cell) for cell in row] for row in rows], dtype=float)
    return MeanPulses.from_array(values.T, headers[0] if headers else None)


def _has_numeric_header(rows: list[list[str]]) -> bool:
    """Return whether the first row is a header of class numbers, such as 0,1 or time,1,2."""
    first_row, second_row = ([parse_number(cell) for cell in row] for row in rows[:2])
    if None in first_row:
        return first_row[0] is None
    is_enumeration = any(first_row == list(range(start, start + len(first_row))) for start in (0, 1))
    first_column = [parse_number(row[0]) or 0 for row in rows[:8]]
    return len(first_row) > 1 and is_enumeration and first_row != second_row and not (np.diff(first_column) > 0).all()


def _split_rows(lines: list[Line]) -> list[list[str]]:
    """Return the cells, without titles and comments. The last comment before the numbers may be their header."""
    split_line = Splitter.detect(lines)
    cells = [(line, split_line(line)) for line in lines if not line.is_comment]
    widths = [count_filled_cells(row) for _, row in cells if count_numbers(row)]
    if not widths:
        raise PulsesmithError("the file contains no numbers; expected a table of mean pulses")
    width = statistics.median_high(widths)
    first_line_number = next(
        line.number for line, row in cells if count_numbers(row) > width / 2 or count_filled_cells(row) == width
    )
    rows = []
    for line, row in cells:
        if line.number >= first_line_number:
            if count_filled_cells(row) > width:
                raise PulsesmithError(f"line {line.number} has {format_cell_count(row)}, but most have {width:,}")
            rows.append((row + [""] * width)[:width])
    if count_numbers(rows[0]) == width and (
        preceding_lines := [line for line in lines if line.number < first_line_number]
    ):
        title = Line(preceding_lines[-1].number, preceding_lines[-1].text.lstrip().lstrip("#"))
        for names in (split_line(title), Splitter(",")(title)):  # `np.savetxt` separates numbers by spaces by default.
            # R writes no cell above its index.
            if len(names) == width or (len(names) == width - 1 > 1 and rows[0][0] == "1"):
                return [[""] * (width - len(names)) + names, *rows]
    return rows
