"""Oscilloscopes' text exports: a column of times and one of volts for each channel."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pulsesmith.data.flags import SATURATED
from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError, validate_row_length
from pulsesmith.data.readers.grid import parse_grid, parse_grid_strictly
from pulsesmith.data.readers.oscilloscopes.text_header import Header, parse_column_names, parse_header, split_cells
from pulsesmith.data.readers.table.cells import SPACES, Line, Splitter, parse_number
from pulsesmith.data.rounding import compute_three_digit_resolution
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Floats


def _is_oscilloscope_export(file: DataFile) -> bool:
    lines = text.get_head_lines(file)
    return any("segmentsize" in line.text.lower() for line in lines[:10]) or parse_header(lines) is not None


def _read_blocks(file: DataFile) -> Iterator[Block]:
    chunks = text.iter_line_chunks(file)
    first_chunk = next(chunks)
    segment_count = first_chunk.data.count(b"#", 0, first_chunk.data.rfind(b"#") + 1)  # Each segment has a header line.
    if (header := parse_header(first_chunk.split_after(segment_count + 100)[0].split_lines())) is None:
        raise PulsesmithError("the segment list is not followed by a column header; expected the columns Time and Ampl")
    width, event_count, rate = 1 + len(header.channels), 0, None
    length, remainder, last_line_number = header.length or None, np.empty((0, width)), 0
    for chunk in chain([first_chunk.split_after(header.last_line_number)[1]], chunks):
        rows = np.concatenate([remainder, _parse_rows(chunk, header)])
        if not header.has_time_column:
            rows[:, 0] = np.arange(len(rows))
        if length is None and (restart_indices := np.flatnonzero(np.diff(rows[:, 0]) < 0)).size:
            length = int(restart_indices[0]) + 1
        elif length is None and chunk.is_last and len(rows):
            length = len(rows)
        validate_row_length(length or len(rows), file.selection.stream)
        capture_count = len(rows) // length if length else 0
        remainder, last_line_number = (
            rows[capture_count * (length or 0) :],
            chunk.last_line.number if chunk.is_last else 0,
        )
        if capture_count and length:
            traces = rows[: capture_count * length].reshape(capture_count, length, width)
            period = _estimate_period(traces[:, :, 0], event_count)
            rate = rate or (header.time_unit_s and float(f"{1 / (period * header.time_unit_s):.5g}"))
            file.is_capture = chunk.is_last and event_count + capture_count == 1
            yield from _build_blocks(traces, header, event_count, rate)
            event_count += capture_count
    if len(remainder) or event_count < (header.segment_count or 0):
        file.report_truncation(f"line {last_line_number - len(remainder) + 1}", event_count)
    elif not event_count:
        raise NoEventsError(f"the file has a header but no rows after line {header.last_line_number}")


def _parse_rows(chunk: text.TextChunk, header: Header) -> Floats:
    splitter, width = header.splitter, header.width
    if b"\xe2" in chunk.data:  # PicoScope's sign for a sample beyond its range.
        chunk = chunk._replace(data=chunk.data.replace("∞".encode(), b"inf"))
    if chunk.is_unterminated and _is_last_row_truncated(chunk, splitter, max(header.columns) + 1):
        chunk = chunk.drop_last_line()
    decimal_separator = "," if splitter.separator != "," and b"," in chunk.data else "."
    # Rows may lack the header's last columns, or end in a separator.
    min_width = max(header.columns) + 1
    first_row = chunk.data[: chunk.data.find(b"\n")]
    row_width = (
        width if splitter.separator == SPACES else max(first_row.count(splitter.separator.encode()) + 1, min_width)
    )
    padding_columns, columns = range(width, row_width), header.columns if header.has_time_column else header.columns[1:]
    grid = parse_grid(
        chunk.data,
        splitter.separator,
        row_width,
        columns,
        category_columns=padding_columns,
        decimal_separator=decimal_separator,
    )
    if not grid or any(cell.strip() for column in padding_columns for cell in grid.categories[column][0]):

        def split_and_pad(line: Line) -> list[str]:
            cells = splitter(line)
            return cells + [""] * (width - len(cells)) if len(cells) >= min_width else cells

        lines = [line for line in chunk.split_lines() if not line.is_comment and _has_samples(line, header)]
        if not lines:
            return np.empty((0, len(header.columns)))
        grid = parse_grid_strictly(lines, split_and_pad, width, columns)
    samples = grid.samples.astype(np.float64, copy=False)
    return samples if header.has_time_column else np.pad(samples, ((0, 0), (1, 0)))


def _has_samples(line: Line, header: Header) -> bool:
    """Return False for a repeated header, and for a row that only other traces or the time axis reach."""
    if line.text[0].isalpha() and parse_column_names(header.splitter, line, []):
        return False
    cells = header.splitter(line)
    return len(cells) <= max(header.columns) or any(cells[column] for column in header.columns[1:])


def _is_last_row_truncated(chunk: text.TextChunk, splitter: Splitter, width: int) -> bool:
    """Return whether the last row of `chunk` is truncated. LeCroy files never end with a line break."""
    cells = split_cells(splitter, chunk.last_line)
    if len(cells) > width:
        return False
    if len(cells) < width or (last_value := parse_number(cells[-1])) is None:
        return True
    previous_cells = [
        split_cells(splitter, Line(0, row.decode()))[-1:] for row in chunk.data[-2000:].split(b"\n")[1:-2]
    ]
    values = [value for cell in previous_cells if cell and (value := parse_number(cell[0])) is not None]
    # A number that has lost its exponent or its last digits lies far from those before it, or is shorter than all.
    return len(values) > 8 and bool(
        abs(last_value - values[-1]) > 10 * np.ptp(values) > 0
        or len(cells[-1]) < min(len(cells_of_row[0]) for cells_of_row in previous_cells if cells_of_row) - 3
    )


def _estimate_period(times: Floats, first_event_index: int) -> float:
    """Return the sample period of `times`, which must be uniform: a missing row would shift all later samples."""
    if times.shape[1] < 2 or not np.isfinite(times).all():
        raise PulsesmithError(
            f"capture {first_event_index + 1} has {times.shape[1]:,} rows; expected at least 2, with finite and "
            "increasing times"
        )
    if period := _fit_rounded_times(times):
        return period
    span = float(times[0, -1] - times[0, 0])
    period = span / (times.shape[1] - 1) if span > 0 else float(np.median(np.diff(times)))
    # Times of six digits may be too coarse to tell one sample from the next.
    steps, tolerance = np.diff(times), 2e-5 * np.abs(times).max()
    if period <= 0 or (np.abs(steps - period) > 0.5 * period + tolerance).any():
        median_step = np.median(steps)  # A gap distorts the mean.
        is_uneven = np.abs(steps - median_step) > 0.5 * median_step + tolerance
        capture, row = np.unravel_index(is_uneven.argmax(), is_uneven.shape)
        raise PulsesmithError(
            f"capture {first_event_index + capture + 1} is corrupt: after row {row + 1}, "
            f"the time goes from {times[capture, row]:g} to {times[capture, row + 1]:g}"
        )
    return period


def _fit_rounded_times(times: Floats) -> float | None:
    """Return the period of even times that a spreadsheet has rounded to three digits, as in 1.23E-06."""
    resolution, steps = compute_three_digit_resolution(times[0]), np.diff(times[0])
    if resolution is None or np.ptp(steps) <= 1e-6 * abs(steps[0]) or steps.min() < 0:
        return None
    resolution = resolution.clip(steps.mean() / 100)
    indices = np.arange(times.shape[1])
    period, start = np.polyfit(indices, times[0], 1, w=resolution.max() / resolution)
    return float(period) if (np.abs(start + period * indices - times) <= 0.75 * resolution).all() else None


def _build_blocks(traces: Floats, header: Header, first_event_index: int, rate: float | None) -> Iterator[Block]:
    offsets = np.array(header.trigger_offsets_s[first_event_index : first_event_index + len(traces)])
    times = convert_to_picoseconds(offsets, PICOSECONDS["s"])[0] if len(offsets) == len(traces) else None
    for column, (channel, unit) in enumerate(zip(header.channels, header.units, strict=True), 1):
        samples = traces[:, :, column]
        flags = np.where(np.isinf(samples).any(axis=1), SATURATED, 0).astype(np.uint32)
        if flags.any() and (finite_samples := samples[np.isfinite(samples)]).size:
            samples = np.clip(samples, finite_samples.min(), finite_samples.max())
        yield Block(samples, channel, times_ps=times, flags=flags, epoch=header.epoch, sample_rate_hz=rate, unit=unit)


SCOPE = Format("oscilloscope CSV", _is_oscilloscope_export, _read_blocks)
