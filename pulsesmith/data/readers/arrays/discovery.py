"""Discovery of the pulses, labels, channels and times in a file of named arrays."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel, format_list
from pulsesmith.data.readers import edges
from pulsesmith.data.readers.base import (
    CHUNK_BYTES,
    MAX_EVENT_SAMPLES,
    Block,
    DataFile,
    NoEventsError,
    NoPulsesError,
    validate_row_length,
    validate_sample_count,
)
from pulsesmith.data.readers.column_names import BOARD_NAME, CHANNEL_NAME, LABEL_NAMES, PULSES_NAME
from pulsesmith.data.readers.labels import are_labels_empty, normalize_labels
from pulsesmith.data.record_alignment import validate_record_length
from pulsesmith.data.recording import VERSION_ARRAY
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import parse_time_unit
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

_CHANNEL_ARRAY_NAME = re.compile(r"(.*?(?<!bat)(?<!epo)(?<!bun)ch(?:an(?:nel)?)?[ _]?)(\d{1,9})(.*)", re.IGNORECASE)
_RATE_NAMES = ("sample_rate", "sampling_rate", "samplerate", "fs")


class RaggedRows(NamedTuple):
    """Concatenated records that may differ in length."""

    values: NDArray[Any]
    lengths: NDArray[Any]


@dataclass(frozen=True)
class Array:
    """A lazily read array. `read_rows(start, stop)` reads along its first axis. Array names are paths with slashes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read_rows: Callable[[int, int], NDArray[Any] | RaggedRows]
    unit: str | None = None
    sample_rate_hz: float | None = None
    is_ragged: bool = False
    """Whether the rows differ in length. `shape[1]` is then only a typical length."""

    @classmethod
    def from_values(cls, values: NDArray[Any]) -> Array:
        """Return an `Array` that reads from `values` in memory."""
        return cls(values.shape, values.dtype, lambda start, stop: np.atleast_1d(values)[start:stop])

    def read_flat(self, start: int, stop: int) -> NDArray[Any]:
        """Return the rows from `start` to `stop` as a flat array."""
        values = self.read_rows(start, stop)
        return (values.values if isinstance(values, RaggedRows) else values).ravel()


def read_arrays(file: DataFile, arrays: Mapping[str, Array], has_flags: bool = False) -> Iterator[Block]:
    """Yield the pulses among the `arrays` of `file`. With `has_flags`, the array `flags` has the bits of CoMPASS.

    Raises `PulsesmithError` if the pulses cannot be identified or an array is invalid.
    """
    pulse_arrays = _find_pulse_arrays(arrays, file.selection.array)
    requested_channel = file.selection.channel
    for index, (name, channel) in enumerate(pulse_arrays.items()):
        if channel is not None and requested_channel is not None and not requested_channel.matches(channel):
            yield Block(np.empty((0, 0)), channel)  # An empty block reports that the channel exists.
            continue
        for progress_fraction, block in _read_pulse_array(file, arrays, name, channel, has_flags):
            file.progress_fraction = (index + progress_fraction) / len(pulse_arrays)
            yield block


def read_trace(file: DataFile, trace: Array, channel: Channel | None) -> Iterator[Block]:
    """Yield `trace`, the samples of `channel` in `file`, for formats that identify samples without names."""
    file.selection = replace(file.selection, label_column=None)
    if channel and file.selection.channel and not file.selection.channel.matches(channel):
        yield Block(np.empty((0, 0)), channel)
        return
    for progress_fraction, block in _read_pulse_array(file, {"records": trace}, "records", channel, has_flags=False):
        file.progress_fraction = progress_fraction
        yield block


def read_scalar(arrays: Mapping[str, Array], name: str) -> float | None:
    """Return the number in `arrays[name]`, or None if it is absent. Raises `PulsesmithError` if it is not a scalar."""
    if (array := arrays.get(name)) is None:
        return None
    if math.prod(array.shape) != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array.read_flat(0, 1)).all():
        raise PulsesmithError(f"the array {name!r} is {array.dtype} of shape {array.shape}; expected one finite number")
    return float(array.read_flat(0, 1)[0])


def _get_base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _find_pulse_arrays(arrays: Mapping[str, Array], requested_name: str | None) -> dict[str, Channel | None]:
    """Return the name of the pulse array, or the names of several that differ only in a channel number."""
    if not arrays:
        raise NoPulsesError("the file has no arrays; expected an array of events x samples")
    table_names = [
        name for name, array in arrays.items() if len(array.shape) > 1 and (array.is_ragged or array.shape[-1] > 1)
    ]
    table_names = [name for name in table_names if arrays[name].dtype.kind in "iuf"]
    if requested_name is not None:
        key = requested_name.strip().strip("/").lower()
        names = [name for name in arrays if name.lower() == key]
        names = names or [name for name in arrays if name.lower().endswith(f"/{key}")]
        if not names:
            raise PulsesmithError(
                f"--array {requested_name!r} is not in the file, which has {format_list(table_names or list(arrays))}"
            )
    else:
        names = [name for name in arrays if name == "records"]
        names = names or [name for name in table_names if PULSES_NAME.fullmatch(_get_base_name(name))] or table_names
        names = names or (list(arrays) if len(arrays) == 1 else [])
    channel_matches = [match for name in names if (match := _CHANNEL_ARRAY_NAME.fullmatch(name))]
    if names and len(channel_matches) == len(names) and len({(match[1], match[3]) for match in channel_matches}) == 1:
        return {match[0]: Channel(int(match[2])) for match in channel_matches}
    if len(names) != 1:
        raise PulsesmithError(
            f"cannot determine which of the arrays ({format_list(names or list(arrays))}) contains the pulses: "
            "choose one with --array"
        )
    return {names[0]: None}


def _reshape_to_records(array: Array, length: int | None) -> Array:
    """Return `array` with events on its first axis. `length` splits a flat array, or transposes one of columns."""
    if not array.is_ragged and (not math.prod(array.shape) or not 1 <= len(array.shape) <= 3):
        raise NoEventsError(f"the array of shape {array.shape} has no records; expected events x samples")
    if array.dtype.kind not in "iuf":
        raise PulsesmithError(f"samples must be numbers, but the array has the type {array.dtype}")
    if len(array.shape) == 1:
        record_length = length or array.shape[0]
        if record_length < array.shape[0]:
            validate_record_length(array.read_flat(0, min(array.shape[0], MAX_RECORD_LENGTH)), record_length)
        if array.shape[0] % record_length:
            raise PulsesmithError(
                f"the array's {array.shape[0]:,} samples are not a multiple of --record-length {record_length}"
            )
        return replace(
            array,
            shape=(array.shape[0] // record_length, record_length),
            read_rows=lambda start, stop: array.read_flat(start * record_length, stop * record_length).reshape(
                -1, record_length
            ),
        )
    if len(array.shape) == 2 and not array.is_ragged and array.shape[0] == length != array.shape[1]:
        return Array.from_values(array.read_flat(0, length).reshape(array.shape).T)
    return array


def _is_single_stream(file: DataFile, array: Array) -> bool:
    """Return whether `array` is one row or column that is declared a stream or exceeds the maximum record length."""
    if array.is_ragged or array.shape[1:] not in ((), (1,)) or file.selection.record_length:
        return False
    return file.selection.stream or array.shape[0] > MAX_RECORD_LENGTH


def _split_table_columns(file: DataFile, array: Array) -> tuple[Array, Array | None]:
    """Return the sample columns and the label column, if any, of a table that was saved as an array.

    Leading index and time columns are dropped.
    """
    event_count, width = array.shape
    probed_row_count = min(event_count, edges.PROBED_ROW_COUNT, CHUNK_BYTES // 8 // width)
    if probed_row_count < 12 or width < 8 or width == file.selection.record_length:
        return array, None

    def read_columns(column_index: slice | int, start: int, stop: int) -> NDArray[Any]:
        return array.read_flat(start, stop).reshape(-1, width)[:, column_index]

    with np.errstate(invalid="ignore"):
        values, start_column, stop = read_columns(slice(None), 0, probed_row_count).astype(np.float64), 0, width
    if not (np.abs(values) < 2**63).all():
        return array, None  # Sample validation reports the invalid value.
    while start_column < edges.EDGE_COLUMN_COUNT and edges.has_leading_counter(values[:, start_column:]):
        start_column += 1
    reversed_values = values[:, start_column:][:, ::-1]
    if edges.are_digits(reversed_values[:, 0]) and (
        edges.has_leading_jump(reversed_values) or edges.has_outlier_first_column(reversed_values, width)
    ):
        classes = np.append(reversed_values[:, 0], read_columns(-1, event_count - probed_row_count, event_count))
        stop -= edges.are_digits(classes) and bool(classes.any())  # A column of only zeros is padding.
    for column, edge_values in (
        (start_column + 1, values[:, start_column:stop]),
        (stop, values[:, start_column:stop][:, ::-1]),
    ):
        if width >= edges.MIN_RECORD_LENGTH and edges.has_leading_jump(edge_values):
            file.warn(
                f"the values are discontinuous near column {column}: "
                "if some columns are not samples, save the array without them"
            )
    if (start_column, stop) == (0, width):
        return array, None
    file.warn(
        f"only columns {start_column + 1} to {stop} were detected as samples"
        + ", and the last column is used as the labels" * (stop < width)
        + f"; if all are samples, give --record-length {width}"
    )
    samples = replace(
        array, shape=(event_count, stop - start_column), read_rows=partial(read_columns, slice(start_column, stop))
    )
    return samples, Array((event_count,), array.dtype, partial(read_columns, -1)) if stop < width else None


def _find_sibling_arrays(arrays: Mapping[str, Array], name: str) -> dict[str, str]:
    """Return the arrays in the group of `name` or in a parent group, by base name. The nearest takes precedence."""
    sibling_names = [
        other_name
        for other_name in arrays
        if other_name != name and name.startswith(other_name[: other_name.rfind("/") + 1])
    ]
    return {
        _get_base_name(other_name): other_name
        for other_name in sorted(sibling_names, key=lambda other_name: other_name.count("/"))
    }


def _find_label_array(
    arrays: Mapping[str, Array], siblings: dict[str, str], requested_name: str | None, event_count: int
) -> Array | None:
    if requested_name is not None:
        key = requested_name.strip().lower()
        names = [name for name in arrays if name.lower() == key] or [
            name for candidate, name in siblings.items() if candidate == key
        ]
        # The default label names are synonyms, so that one option suits a table and a saved recording.
        if not names and key in LABEL_NAMES:
            names = [siblings[other_name] for other_name in LABEL_NAMES if other_name in siblings]
        if not names:
            raise PulsesmithError(
                f"--label-column {requested_name!r} is not in the file, which has {format_list(list(arrays))}"
            )
    else:
        # Numbers under another name may be energies or times, so only strings are accepted as labels without a label
        # name.
        string_arrays = [
            candidate
            for candidate in siblings.values()
            if arrays[candidate].dtype.kind in "USO" and arrays[candidate].shape == (event_count,)
        ]
        names = [name for base_name, name in siblings.items() if base_name in LABEL_NAMES] or (
            string_arrays if len(string_arrays) == 1 else []
        )
    if not names:
        return None
    labels = arrays[names[0]]
    if labels.shape not in ((event_count,), (event_count, 1)) or labels.dtype.kind not in "USObiuf":
        raise PulsesmithError(
            f"{names[0]!r} must have a label for each of {event_count:,} events, but is {labels.dtype} of shape "
            f"{labels.shape}"
        )
    return labels


def _read_pulse_array(
    file: DataFile, arrays: Mapping[str, Array], name: str, channel: Channel | None, has_flags: bool
) -> Iterator[tuple[float, Block]]:
    pulses, siblings = (
        _reshape_to_records(arrays[name], file.selection.record_length),
        _find_sibling_arrays(arrays, name),
    )
    template = Block(np.empty(0), channel, sample_rate_hz=pulses.sample_rate_hz or _find_sample_rate(arrays, siblings))
    if (bits := read_scalar(arrays, siblings.get("adc_bits", ""))) is not None:
        template = replace(template, adc_bits=int(bits))
    if _is_single_stream(file, arrays[name]):
        sample_count = math.prod(arrays[name].shape)
        for start in range(0, sample_count, MAX_RECORD_LENGTH):
            stop = min(start + MAX_RECORD_LENGTH, sample_count)
            yield (
                stop / sample_count,
                replace(template, samples=arrays[name].read_flat(start, stop)[None], is_stream_segment=True),
            )
        return
    event_count, event_size = pulses.shape[0], math.prod(pulses.shape[1:])
    validate_row_length(pulses.shape[-1], file.selection.stream)
    if event_size > MAX_EVENT_SAMPLES:
        raise PulsesmithError(
            f"each event has {event_size:,} samples over all channels; the maximum is {MAX_EVENT_SAMPLES:,}"
        )
    labels = (
        _find_label_array(arrays, siblings, file.selection.label_column, event_count)
        if file.selection.reads_labels
        else None
    )
    if len(pulses.shape) == 2 and not pulses.is_ragged and VERSION_ARRAY not in arrays:
        pulses, classes = _split_table_columns(file, pulses)
        labels = labels or classes
    columns = {
        base_name: arrays[other_name]
        for base_name, other_name in siblings.items()
        if arrays[other_name].shape in ((event_count,), (event_count, 1)) and arrays[other_name].dtype.kind in "iuf"
    }
    time_columns = (
        (array, unit) for base_name, array in columns.items() if (unit := parse_time_unit(base_name, array.unit))
    )
    time_column = next(time_columns, None)
    channel_column_names = [next(filter(pattern.fullmatch, columns), None) for pattern in (CHANNEL_NAME, BOARD_NAME)]

    has_labels = False
    rows_per_block = max(CHUNK_BYTES // max(event_size * pulses.dtype.itemsize, 256), 1)
    for start in range(0, event_count, rows_per_block):
        stop, block = min(start + rows_per_block, event_count), template
        if labels is not None and file.selection.reads_labels:
            categories, category_indices = np.unique(labels.read_flat(start, stop), return_inverse=True)
            if has_labels := has_labels or not are_labels_empty(categories.tolist()):
                names = normalize_labels(categories.tolist(), category_indices, partial(_describe_event, start))
                block = replace(block, labels=names)
        if time_column is not None:
            times, epoch = convert_to_picoseconds(time_column[0].read_flat(start, stop), time_column[1])
            block = replace(block, times_ps=times, epoch=epoch)
        if has_flags and "flags" in columns:
            block = replace(block, flags=columns["flags"].read_flat(start, stop).astype(np.uint32))
        channel_numbers, boards = (
            _validate_channel_numbers(columns[base_name].read_flat(start, stop), base_name)
            if base_name and channel is None
            else None
            for base_name in channel_column_names
        )
        for channel_block in _split_rows(block, pulses.read_rows(start, stop), channel_numbers, boards):
            yield stop / event_count, channel_block


def _describe_event(first_event_index: int, row_index: int) -> str:
    return f"of event {first_event_index + row_index}"


def _split_rows(
    block: Block, rows: NDArray[Any] | RaggedRows, channel_numbers: NDArray[Any] | None, boards: NDArray[Any] | None
) -> Iterator[Block]:
    if not isinstance(rows, RaggedRows):
        if rows.ndim == 3:
            yield from (
                replace(block, samples=rows[:, channel_index], channel=Channel(channel_index))
                for channel_index in range(rows.shape[1])
            )
        else:
            yield from replace(block, samples=rows).split_by_channel(channel_numbers, boards)
        return
    lengths, first_indices = np.unique(rows.lengths, return_index=True)
    for length in lengths[first_indices.argsort()].tolist():
        if length == 0 and block.channel is not None:
            continue  # With one array per channel, an empty row means that another channel triggered.
        validate_sample_count(length)
        has_length = rows.lengths == length
        values = rows.values if has_length.all() else rows.values[np.repeat(has_length, rows.lengths)]
        length_block = replace(
            replace(block, samples=rows.lengths)[has_length], samples=values.reshape(has_length.sum(), length)
        )
        yield from length_block.split_by_channel(
            *(None if column is None else column[has_length] for column in (channel_numbers, boards))
        )


def _validate_channel_numbers(values: NDArray[Any], array_name: str) -> NDArray[np.int64]:
    is_valid = (values >= 0) & (values < 2**31) & (values == np.rint(values))
    if not is_valid.all():
        raise PulsesmithError(
            f"the array {array_name!r} contains {values[is_valid.argmin()]}; expected integers from 0 to {2**31 - 1:,}"
        )
    return values.astype(np.int64)


def _find_sample_rate(arrays: Mapping[str, Array], siblings: dict[str, str]) -> float | None:
    if "sample_rate_hz" in siblings:
        return read_scalar(arrays, siblings["sample_rate_hz"])
    for name in (siblings[base_name] for base_name in _RATE_NAMES if base_name in siblings):
        # A value without a unit may be in MHz, so it is used only if its magnitude implies Hz.
        if math.prod(arrays[name].shape) == 1 and arrays[name].dtype.kind in "iuf":
            return rate if 1e6 <= (rate := float(arrays[name].read_flat(0, 1)[0])) < 1e13 else None
    return None
