"""The headers of oscilloscopes' text exports: which columns hold the time and each channel, and in which units."""

import calendar
import math
import re
from dataclasses import dataclass, field

import numpy as np

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.oscilloscopes.channel_numbers import fill_channel_numbers
from pulsesmith.data.readers.table.cells import Line, Splitter, count_filled_cells, parse_number
from pulsesmith.data.readers.table.layout import find_numbered_series
from pulsesmith.data.units import PICOSECONDS, VOLTS_PER_UNIT
from pulsesmith.errors import PulsesmithError

_UNIT_PATTERN = r"(?:[ _]*(?:[(\[/]|in )? *([pnuµμm]?[sv])(?:olts?|ec(?:onds?)?)? *[)\]]?)?"
_TIME_NAME = re.compile(rf"(?:t|time|zeit|temps|tiempo|tempo|seconds?|x-axis|(?=in )){_UNIT_PATTERN}")
_TRACE_NAME = re.compile(
    rf"(?:(ampl(?:itude)?|volt(?:s|age)?|signal|value)"
    rf"|(?:ch|chan|channel|kanal|canale?|voie|c(?=\d))[ _]?(\d|[a-h])){_UNIT_PATTERN}"
)
_DERIVED_TRACE = re.compile(r"(?:math|ref|func(?:tion)?|[fmz](?=\d))[ _]?\w?\b.*")
_AXIS_UNITS = ("s", "second", "seconds", "sequence")
_RIGOL_PERIOD = re.compile(r"tinc *= *(\S+?)s?")
_MAX_HEADER_CHARACTERS = 1500
_SEPARATORS = ";\t,| "
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905 (not the locale's)
_DATE = re.compile(rf"(\d\d?)[- ]({'|'.join(_MONTHS)})[- ](\d{{4}}) +(\d\d?):(\d\d):(\d\d)", re.IGNORECASE)
_SEGMENT_COUNT_LINE = re.compile(r"\W*segments\W+(\d{1,18})\W+segmentsize\W+(\d{1,18})\W*", re.IGNORECASE)
_SEGMENT_LINE = re.compile(r'"?#\d+\W.*:\d\d(?:\.\d+)?[\s,;|"]+(\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?)\W*')


@dataclass
class Header:
    """The parsed header of an export."""

    splitter: Splitter
    last_line_number: int
    width: int
    columns: list[int]
    """The column index of the time, followed by that of each channel."""
    channels: list[Channel | None]
    units: list[float | None]
    time_unit_s: float | None
    """The unit of the time column in seconds. If the column is a sample index, it is the sample period."""
    segment_count: int | None = None
    length: int | None = None
    trigger_offsets_s: list[float] = field(default_factory=list)
    epoch: int | None = None
    has_time_column: bool = True
    """If False, the first of `columns` is a placeholder, and the time is the row index."""


def parse_header(lines: list[Line]) -> Header | None:
    """Return the header in `lines`, the first lines of a file, or None if it is not an oscilloscope's export."""
    for index, line in enumerate(lines):
        if len(line.text) > _MAX_HEADER_CHARACTERS:
            return None
        if line.text.startswith("#") and line.text[1:2].isdigit():
            continue
        for splitter in map(Splitter, _SEPARATORS):
            if header := _parse_side_header(splitter, lines[index:]) or parse_column_names(
                splitter, line, lines[index + 1 : index + 2]
            ):
                _add_segments(header, lines[:index])
                _add_fast_frames(header, lines[: index + 30])
                if not any(header.channels):
                    _assign_channels(header, lines[:index])
                return _assign_default_channels(header)
        if all(parse_number(row.text.lstrip('" +-')[:1]) is not None for row in lines[index : index + 3]):
            if header := _parse_unnamed_columns(lines[index:]):
                _assign_channels(header, lines[:index])
            return header and _assign_default_channels(header)
    return None


def split_cells(splitter: Splitter, line: Line) -> list[str]:
    """Return the cells of `line` at `splitter`, in lower case, without a comment sign or trailing empty cells."""
    cells = splitter(Line(line.number, line.text.lower().lstrip("# ") if line.is_comment else line.text.lower()))
    return cells[: count_filled_cells(cells)]


def _parse_side_header(splitter: Splitter, lines: list[Line]) -> Header | None:
    """Tektronix TDS and TBS: each channel has columns of keys, values, units, times and volts, from the first row."""
    first_row = split_cells(splitter, lines[0]) if "record length" in lines[0].text.lower() else []
    starts = [
        column
        for column, cell in enumerate(first_row[:-4])
        if cell == "record length" and None not in map(parse_number, first_row[column + 3 : column + 5])
    ]
    if not starts:
        return None
    rows = [split_cells(splitter, line) for line in lines[:30]]
    sources = [next((row[start + 1] for row in rows if row[start:-1][:1] == ["source"]), "") for start in starts]
    columns = [starts[0] + 3, *(start + 4 for start in starts)]
    channels = [_parse_channel(source) for source in sources]
    header = Header(splitter, lines[0].number - 1, len(first_row), columns, channels, [1.0] * len(starts), 1.0)
    if any(channels):
        _drop_unnamed_channels(header)
    return header


def _parse_channel(name: str) -> Channel | None:
    match = _TRACE_NAME.fullmatch(name)
    return Channel.parse(match[2]) if match and match[2] else None


def parse_column_names(splitter: Splitter, line: Line, lines_below: list[Line]) -> Header | None:
    """Return the header if `line`, divided by `splitter`, names a time and traces, and otherwise None.

    `lines_below` may start with a row of units. Raises `PulsesmithError` for an invalid Rigol increment.
    """
    names = split_cells(splitter, line)
    unit_row = [*(split_cells(splitter, lines_below[0]) if lines_below else []), *[""] * len(names)]
    if names[-2:] == ["start", "increment"]:
        unit_row[0] = "sequence"
    # Under a name such as X or Source, or none, only the row of units identifies the time.
    time_columns = [
        column for column, name in enumerate(names) if _TIME_NAME.fullmatch(name) or unit_row[column] in _AXIS_UNITS
    ]
    if not time_columns:
        return _parse_names_without_time(splitter, line, names)
    if len(time_columns) > 1 and any(names[column - 1] for column in time_columns[1:]):
        return None
    # Tektronix puts references in further blocks, each after an empty column and with its own time.
    block_names = names[: time_columns[1] - 1] if len(time_columns) > 1 else names
    # Keysight names channels by number only.
    if names[time_columns[0]] == "x-axis" or unit_row[time_columns[0]] == "second":
        block_names = [f"ch{name}" if name.isdecimal() else name for name in block_names]
    block_names = ["" if _DERIVED_TRACE.fullmatch(name) else name for name in block_names]
    if names[time_columns[0]] == "x-axis":  # A user's label replaces the number.
        indices = [index for index, name in enumerate(block_names) if name and unit_row[index] == "volt"]
        if len(indices) > 1:
            numbered_channels = fill_channel_numbers([_parse_channel(block_names[index]) for index in indices])
            for index, channel in zip(indices, numbered_channels, strict=True):
                block_names[index] = f"ch{channel.number}"
        elif indices and not _parse_channel(block_names[indices[0]]):
            block_names[indices[0]] = "volt"
    traces = {column: match for column, name in enumerate(block_names) if (match := _TRACE_NAME.fullmatch(name))}
    # Other columns, such as sums of channels, are ignored. Numbered columns indicate a table of samples.
    if (
        not 0 < len(traces) <= 8
        or sum(map(bool, block_names)) > 2 * len(traces) + 3
        or find_numbered_series(block_names)
    ):
        return None
    if time_columns[0] in traces:
        return None
    columns, last_line = [time_columns[0], *traces], line
    time_name = _TIME_NAME.fullmatch(names[time_columns[0]])
    units = [time_name and time_name[1], *(trace[3] or (trace[1] and "v") for trace in traces.values())]
    unit_matches = [unit_row[column] and re.fullmatch(_UNIT_PATTERN, unit_row[column]) for column in columns]
    if lines_below and (all(unit_matches) or unit_row[time_columns[0]] in _AXIS_UNITS):
        units, last_line = [match[1] if match else None for match in unit_matches], lines_below[0]
    time_unit_s: float | None = PICOSECONDS.get(units[0] or "s", PICOSECONDS["s"]) / PICOSECONDS["s"]
    # An instrument that names no unit, or seconds, writes volts.
    trace_units = [VOLTS_PER_UNIT.get(unit or ("v" if time_unit_s == 1 else "")) for unit in units[1:]]
    if unit_row[time_columns[0]] == "sequence":  # Rigol's first column is an index.
        time_unit_s = parse_number(unit_row[names.index("increment")]) if "increment" in names else None
        if time_unit_s is not None and not 0 < time_unit_s < math.inf:
            raise PulsesmithError(
                f"the Increment in line {last_line.number} is {time_unit_s:g}; expected a positive sample period"
            )
    channels = [_parse_channel(block_names[column]) for column in traces]
    return Header(splitter, last_line.number, len(names), columns, channels, trace_units, time_unit_s)


def _parse_names_without_time(splitter: Splitter, line: Line, names: list[str]) -> Header | None:
    """Rigol MSO5000 and DHO with the time column switched off: the channels, `t0 = -1e-06s` and `tInc = 1e-09`."""
    period = parse_number(match[1]) if names and (match := _RIGOL_PERIOD.fullmatch(names[-1])) else None
    channels = {column: channel for column, name in enumerate(names) if (channel := _parse_channel(name))}
    if not period or not 0 < period < math.inf or not channels:
        return None
    columns, units = [0, *channels], [VOLTS_PER_UNIT.get("v")] * len(channels)
    return Header(
        splitter, line.number, len(names), columns, [*channels.values()], units, period, has_time_column=False
    )


def _parse_unnamed_columns(lines: list[Line]) -> Header | None:
    """Parse 2 columns whose first has uniform steps below 1, or up to 5 if the steps are below 1e-5 (seconds)."""
    for splitter in map(Splitter, _SEPARATORS):
        rows = [[parse_number(cell) for cell in split_cells(splitter, line)] for line in lines[:16]]
        if len(rows) == 16 and all(2 <= len(row) == len(rows[0]) <= 5 and None not in row for row in rows):
            steps, width = np.diff(np.array(rows)[:, 0]), len(rows[0])
            if 0 < steps[0] < (1 if width == 2 else 1e-5) and np.allclose(steps, steps[0], rtol=0.2, atol=0):
                unit = 1.0 if steps[0] < 1e-5 else None  # Times in seconds imply samples in volts.
                channels: list[Channel | None] = [None] * (width - 1)
                return Header(
                    splitter, lines[0].number - 1, width, [*range(width)], channels, [unit] * (width - 1), unit
                )
    return None


def _assign_channels(header: Header, lines_above: list[Line]) -> None:
    """Take the channel numbers from the nearest line that names channels in the traces' columns."""
    for line in reversed(lines_above[-30:]):
        cells = [*split_cells(header.splitter, line), *[""] * header.width]
        if (
            cells[0] != "label"
            and "trig" not in cells[0]
            and any(channels := [_parse_channel(cells[column]) for column in header.columns[1:]])
        ):
            header.channels = channels
            _drop_unnamed_channels(header)
            return


def _drop_unnamed_channels(header: Header) -> None:
    indices = [index for index, channel in enumerate(header.channels) if channel]
    header.columns[1:] = [header.columns[index + 1] for index in indices]
    header.channels = [header.channels[index] for index in indices]
    header.units = [header.units[index] for index in indices]


def _assign_default_channels(header: Header) -> Header:
    """Several traces without any channel names are numbered by their columns."""
    if any(header.channels):
        _drop_unnamed_channels(header)
    elif len(header.channels) > 1:
        header.channels = [Channel(column) for column in header.columns[1:]]
    return header


def _add_segments(header: Header, lines: list[Line]) -> None:
    """Add the capture count, record length and trigger times of a LeCroy sequence to `header`."""
    for line in lines:
        if segment := _SEGMENT_LINE.fullmatch(line.text):
            if not header.trigger_offsets_s and (date := _DATE.search(line.text)) and int(date[3]):
                day, month, year, *time_of_day = date.groups()
                month = _MONTHS.index(month.lower()) + 1
                header.epoch = calendar.timegm((int(year), month, int(day), *map(int, time_of_day)))
            header.trigger_offsets_s.append(float(segment[1].replace(",", ".")))
        elif sizes := _SEGMENT_COUNT_LINE.fullmatch(line.text):
            header.segment_count, header.length = int(sizes[1]), int(sizes[2])


def _add_fast_frames(header: Header, lines: list[Line]) -> None:
    """Tektronix states the length of FastFrame frames, whose times need not restart."""
    values = {
        cells[0]: parse_number(cells[1]) for line in lines if len(cells := split_cells(header.splitter, line)) > 1
    }
    count, length = values.get("fastframe count") or 0, values.get("record length") or 0
    if 1 < count < 2**32 and 1 < length < 2**32:
        header.length = int(length)
