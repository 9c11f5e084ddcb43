"""Keysight and Agilent .bin files, with segmented memory, and the Rigol .bin files that share their layout."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError
from pulsesmith.data.readers.oscilloscopes.channel_numbers import fill_channel_numbers
from pulsesmith.data.readers.oscilloscopes.segments import Segments, compute_sample_rate, unpack_fields
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError

_SIGNATURE = re.compile(rb"(AG|RG)(01|03|10)")
_CHANNEL_LABEL = re.compile(rb"(?:ch(?:an(?:nel)?)?)? *(\d)", re.IGNORECASE)
_DERIVED_LABEL = re.compile(rb"(math|func(tion)?|ref|mem(ory)?|fft)[ _]?(\d+|\W.*)?|[fm]\d", re.IGNORECASE)
_MAX_CHANNEL_COUNT = 16
_MIN_HEADER_BYTES, _SEGMENTED_HEADER_BYTES, _MSO5074_HEADER_BYTES = 128, 140, 144
_PEAK_DETECT_WAVEFORM, _FLOAT_BUFFER, _HERTZ = 2, 1, 6


class _Series(NamedTuple):
    """Consecutive waveforms of one channel."""

    label: bytes
    period_s: float
    segments: Segments
    time_tags: list[float]


def _read_blocks(file: DataFile) -> Iterator[Block]:
    if file.head.startswith(b"RG"):
        file.format = "Rigol .bin"
    with file.binary_path.open("rb") as stream:
        all_series = _scan_waveforms(file, stream)
    labels = list(dict.fromkeys(series.label for series in all_series))
    is_segmented = any(any(series.time_tags) for series in all_series)
    labels = [label for label in labels if not _DERIVED_LABEL.fullmatch(label)] or labels
    if not labels:
        raise NoEventsError(f"the {file.format} file has 0 analog waveforms; the minimum is 1")
    channels = _assign_channels(file, labels)
    if b"" in labels and not is_segmented and sum(series.segments.count for series in all_series) > 1:
        raise PulsesmithError(
            f"the waveforms of the {file.format} file have no labels that identify their channels: save one "
            "channel in each file"
        )
    for label, period_s, segments, time_tags in (series for series in all_series if series.label in channels):
        times, epoch = convert_to_picoseconds(np.array(time_tags), PICOSECONDS["s"])
        has_times = is_segmented and epoch is None
        template = Block(np.empty(0), channels[label], sample_rate_hz=compute_sample_rate(period_s), unit=1.0)
        yield from segments.read_blocks(file, replace(template, times_ps=times if has_times else None))


def _assign_channels(file: DataFile, labels: list[bytes]) -> dict[bytes, Channel | None]:
    """A user's label replaces the channel's number. A single such waveform takes its channel from the file's name."""
    if len(labels) > _MAX_CHANNEL_COUNT:
        raise PulsesmithError(
            f"the file is corrupt: its waveforms have {len(labels):,} different labels; the maximum is "
            f"{_MAX_CHANNEL_COUNT}"
        )
    channels = [Channel(int(match[1])) if (match := _CHANNEL_LABEL.fullmatch(label)) else None for label in labels]
    if len(labels) == 1 or None not in channels:
        return dict(zip(labels, channels, strict=True))
    file.warn(f"not all waveform labels ({b', '.join(labels)!r}) give a channel number, so their order was used")
    return dict(zip(labels, fill_channel_numbers(channels), strict=True))


def _scan_waveforms(file: DataFile, stream: BinaryIO) -> list[_Series]:
    """Follow the waveform headers, and group the analog waveforms that are evenly spaced."""
    size_field = "Q" if file.head[2:4] == b"03" else "I"
    _, waveform_count = unpack_fields(f"<{size_field}I", file.head, 4)
    offset, all_series = 16 if size_field == "Q" else 12, list[_Series]()
    for index in range(waveform_count):
        stream.seek(offset)
        if len(header := stream.read(_SEGMENTED_HEADER_BYTES)) < _SEGMENTED_HEADER_BYTES:
            file.report_truncation(f"byte {offset:,}", index)
            break
        header_bytes, waveform_type, buffer_count, length = unpack_fields("<4I", header, 0)
        period_s, horizontal_unit, label, time_tag = unpack_fields("<d8xI60x16sd", header, 32)
        if file.head.startswith(b"RG") and header_bytes == _MSO5074_HEADER_BYTES:
            raise PulsesmithError(
                "the Rigol MSO5074 .bin format is unsupported, because its header has no valid sample period: "
                "export CSV"
            )
        if waveform_type == _PEAK_DETECT_WAVEFORM and buffer_count > 1:
            raise PulsesmithError(
                f"waveform {index} of the {file.format} file is a peak-detect trace: save a channel in normal mode"
            )
        header_error = PulsesmithError(
            f"the file is corrupt at byte {offset:,}: waveform {index:,} has no valid header"
        )
        if not _MIN_HEADER_BYTES <= header_bytes <= 1024 or not 1 <= buffer_count <= 16:
            raise header_error
        offset += header_bytes
        for _ in range(buffer_count):
            stream.seek(min(offset, file.size))
            if len(buffer_header := stream.read(16)) < 16:
                file.report_truncation(f"byte {offset:,}", index)
                return all_series
            buffer_header_bytes, buffer_type, sample_bytes, byte_count = unpack_fields(
                f"<I2H{size_field}", buffer_header, 0
            )
            if not 12 <= buffer_header_bytes <= 64 or (buffer_type == _FLOAT_BUFFER and byte_count != 4 * length):
                raise header_error
            offset += buffer_header_bytes
            if buffer_type == _FLOAT_BUFFER and sample_bytes == 4 and horizontal_unit != _HERTZ:
                if offset + byte_count > file.size:
                    file.report_truncation(f"byte {offset:,}", index)
                    return all_series
                segment = Segments(np.dtype("<f4"), offset, length, 1, byte_count)
                time_tag = time_tag if header_bytes >= _SEGMENTED_HEADER_BYTES else 0.0
                label = label.partition(b"\0")[0].strip()
                if not label and file.head.startswith(b"RG"):  # Rigol writes one waveform for each channel.
                    label = b"unlabelled %d" % index
                _append_waveform(all_series, _Series(label, period_s, segment, [time_tag]))
            offset = min(offset + byte_count, file.size)
    return all_series


def _append_waveform(all_series: list[_Series], waveform: _Series) -> None:
    """Extend the latest series of the waveform's channel if the spacing allows it, or else start a new one."""
    # The segments of several channels may alternate.
    for index in range(len(all_series) - 1, max(len(all_series) - 17, -1), -1):
        if (series := all_series[index]).label == waveform.label:
            segments, distance = series.segments, waveform.segments.offset - series.segments.offset
            stride = distance if segments.count == 1 else segments.stride
            is_compatible = (series.period_s, segments.length) == (waveform.period_s, waveform.segments.length)
            if is_compatible and distance == segments.count * stride:
                series.time_tags.extend(waveform.time_tags)
                all_series[index] = series._replace(segments=replace(segments, count=segments.count + 1, stride=stride))
                return
            break
    all_series.append(waveform)


BIN = Format("Keysight .bin", lambda file: bool(_SIGNATURE.match(file.head)) and 0 in file.head[:20], _read_blocks)
