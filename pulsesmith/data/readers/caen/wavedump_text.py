"""ASCII files of CAEN WaveDump 1: one sample per line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers import headerless, text
from pulsesmith.data.readers.base import Block, DataFile, Format, validate_sample_count
from pulsesmith.data.readers.caen import wavedump
from pulsesmith.data.readers.grid import parse_grid, parse_grid_strictly
from pulsesmith.data.readers.table.cells import Line, Splitter, parse_number
from pulsesmith.data.times import TimeTagCounter
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import MAX_RECORD_LENGTH

_LENGTH_KEY = b"Record Length:"


def _parse_samples(data: bytes, chunk: text.TextChunk, has_headers: bool = False) -> NDArray[Any]:
    """Return the numbers in `data`, which consists of the sample lines of `chunk`."""
    if grid := parse_grid(data, ";", 1, [0], decimal_separator="," if b"," in data else "."):
        return grid.samples[:, 0]
    lines = [
        line for line in chunk.split_lines() if not line.is_comment and not (has_headers and line.text[0].isalpha())
    ]
    return parse_grid_strictly(lines, Splitter(";"), 1, [0]).samples[:, 0] if lines else np.empty(0, np.int32)


def _drop_truncated_number(chunk: text.TextChunk) -> text.TextChunk:
    """Return `chunk` without its last line if that is truncated."""
    if chunk.is_unterminated:
        complete_lines = chunk.drop_last_line()
        last_value, previous_value = (
            parse_number(chunk.last_line.text.strip()),
            parse_number(complete_lines.last_line.text.strip()),
        )
        if last_value is None or (previous_value is not None and text.is_truncated_number(last_value, previous_value)):
            return complete_lines._replace(is_unterminated=True)
    return chunk._replace(is_unterminated=False)


def _read_headerless(file: DataFile) -> Iterator[Block]:
    if not (length := 1 if file.selection.stream else file.selection.record_length):
        raise PulsesmithError(
            "the file has one sample per line, as WaveDump writes without headers; expected one pulse per row: "
            "give --record-length or --stream"
        )
    remainder, event_count, first_line = np.empty(0, np.int32), 0, _find_first_number(file)
    for chunk in map(_drop_truncated_number, text.iter_line_chunks(file)):
        if first_line and chunk.first_line_number < first_line.number:
            _, chunk = chunk.split_after(first_line.number - chunk.first_line_number)
        samples = np.concatenate([remainder, _parse_samples(chunk.data, chunk)])
        samples, remainder = np.split(samples, [len(samples) - len(samples) % length])
        if len(samples):
            segment_count = -(-len(samples) // MAX_RECORD_LENGTH) if file.selection.stream else 1
            yield from (
                headerless.build_block(file, segment, not event_count)
                for segment in np.array_split(samples, segment_count)
            )
            event_count += len(samples) // length
        if chunk.is_last and (len(remainder) or chunk.is_unterminated):
            file.report_truncation(
                f"line {chunk.last_line.number - len(remainder) + 1} (or --record-length is wrong)", event_count
            )


def _read_with_headers(file: DataFile) -> Iterator[Block]:
    file.format += ", x742" * (is_x742 := b"Start Index Cell" in file.head)
    counters: dict[Channel | None, TimeTagCounter] = defaultdict(
        partial(wavedump.create_time_tag_counter, file, is_x742)
    )
    lengths: dict[Channel | None, int] = {}
    remainder, event_count = b"", 0
    for chunk in map(_drop_truncated_number, text.iter_line_chunks(file)):
        chunk = chunk._replace(
            data=remainder + chunk.data,
            first_line_number=chunk.first_line_number - text.count_character(remainder, "\n"),
        )
        chunk_events = _ChunkEvents(chunk)
        complete_count = len(chunk_events) - (not chunk.is_last or not chunk_events.is_last_complete())
        remainder = (
            chunk_events.chunk.data[chunk_events.header_offsets[complete_count] :]
            if 0 <= complete_count < len(chunk_events)
            else b""
        )
        if len(remainder) > 2 * text.MAX_LINE_BYTES:
            raise PulsesmithError(
                f"the record at line {chunk_events.get_line_number(complete_count)} exceeds the maximum size of 64 MiB"
            )
        for block, line_number in chunk_events.iter_blocks(complete_count):
            if lengths.setdefault(block.channel, block.samples.shape[1]) != block.samples.shape[1]:
                raise PulsesmithError(
                    f"the record at line {line_number} has {block.samples.shape[1]:,} samples, but earlier records of "
                    f"its channel have {lengths[block.channel]:,}"
                )
            counter = counters[block.channel]
            times = None if block.times_ps is None else counter(block.times_ps)
            channel = wavedump.identify_x742_channel(file, block.channel) if is_x742 else block.channel
            yield replace(block, channel=channel, times_ps=times, rollover_ps=counter.period_ps)
        event_count += max(complete_count, 0)
        if chunk.is_last and (remainder or chunk.is_unterminated):
            file.report_truncation(
                f"line {chunk_events.get_line_number(complete_count) if remainder else chunk.last_line.number + 1}",
                event_count,
            )


def _find_line_bounds(data: bytes) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    """Return the offsets of all line boundaries in `data`, and the first byte of each line."""
    codes = np.frombuffer(data, np.uint8)
    bounds = np.flatnonzero(np.append(True, codes == ord("\n")))
    return bounds, codes.take(bounds[:-1])


class _ChunkEvents:
    """The events of a chunk. Each consists of any header lines of the form `key: value`, followed by its samples."""

    def __init__(self, chunk: text.TextChunk) -> None:
        bounds, first_bytes = _find_line_bounds(chunk.data)
        if ((first_bytes == ord(" ")) | (first_bytes == ord("\t"))).any():
            chunk = chunk._replace(data=re.sub(rb"(?m)^[ \t]+", b"", chunk.data))
            bounds, first_bytes = _find_line_bounds(chunk.data)
        self.chunk = chunk
        is_content = (first_bytes != ord("\n")) & (first_bytes != ord("#"))
        # Line indices exclude empty lines and comments, which are rare.
        self._line_indices = None if is_content.all() else np.flatnonzero(is_content)
        if self._line_indices is not None:
            bounds, first_bytes = (
                np.append(bounds[self._line_indices], len(chunk.data)),
                first_bytes[self._line_indices],
            )
        edges = np.flatnonzero(np.diff(first_bytes >= ord("A"), prepend=False, append=False))
        self._header_line_indices, sample_line_indices = edges[::2], edges[1::2]
        if len(first_bytes) and (not len(edges) or edges[0]):
            raise PulsesmithError(
                f"line {chunk.first_line_number} has a sample before any header; expected a line such as "
                "'Record Length: 1024'"
            )
        self.header_offsets, self._sample_offsets = (
            bounds[self._header_line_indices].tolist(),
            bounds[sample_line_indices].tolist(),
        )
        self._sample_counts = (
            np.append(self._header_line_indices[1:], len(first_bytes))[: len(sample_line_indices)] - sample_line_indices
        )

    def __len__(self) -> int:
        return len(self.header_offsets)

    def get_line_number(self, event_index: int) -> int:
        """Return the line number of the header of the event at `event_index`."""
        line_index = self._header_line_indices[event_index]
        return self.chunk.first_line_number + int(
            line_index if self._line_indices is None else self._line_indices[line_index]
        )

    def is_last_complete(self) -> bool:
        """Return whether the last event has all the samples that its header states."""
        stated_lengths = self._parse_field(self._get_headers(len(self))[-1:], _LENGTH_KEY)
        return stated_lengths is not None and self._sample_counts[-1] >= stated_lengths[0]

    def iter_blocks(self, event_count: int) -> Iterator[tuple[Block, int]]:
        """Yield the first `event_count` events as blocks of equal record length, each with its first line number.

        Raises `PulsesmithError` if a header or a sample is corrupt.
        """
        if event_count <= 0:
            return
        headers, counts = self._get_headers(event_count), self._sample_counts[:event_count]
        stops = [*self.header_offsets[1:], len(self.chunk.data)][:event_count]
        stated_lengths = self._parse_field(headers, _LENGTH_KEY)
        if stated_lengths is None or (stated_lengths != counts).any():
            for event_index, header in enumerate(headers):
                if (stated_length := self._parse_field([header], _LENGTH_KEY)) is None:
                    raise PulsesmithError(
                        f"line {self.get_line_number(event_index)} is corrupt; expected a sample, or a header "
                        "with 'Record Length:'"
                    )
                validate_sample_count(int(stated_length[0]))
                if stated_length[0] != counts[event_index]:
                    raise PulsesmithError(
                        f"the record at line {self.get_line_number(event_index)} is corrupt: it has "
                        f"{counts[event_index]:,} samples, but its header states {stated_length[0]:,}"
                    )
        data = b"".join(self.chunk.data[start:stop] for start, stop in zip(self._sample_offsets, stops, strict=False))
        samples = wavedump.round_x742_codes(
            _parse_samples(data, self.chunk._replace(data=self.chunk.data[: stops[-1]]), has_headers=True)
        )
        if len(samples) != counts.sum():
            raise PulsesmithError(
                f"a record from line {self.chunk.first_line_number} on is corrupt: found {len(samples):,} samples in "
                f"{counts.sum():,} sample lines"
            )
        boards, channels, tags = (self._parse_field(headers, key) for key in (b"BoardID:", b"Channel:", b"Time Stamp:"))
        if channels is None and any(b"Channel:" in header for header in headers):
            event_index = next(
                (
                    event_index
                    for event_index in range(event_count)
                    if self._parse_field([headers[event_index]], b"Channel:") is None
                ),
                0,
            )
            raise PulsesmithError(
                f"the header at line {self.get_line_number(event_index)} is corrupt: it has no valid 'Channel:' line"
            )
        for count in np.unique(counts):
            validate_sample_count(int(count))
            is_selected = counts == count
            rows = (samples if is_selected.all() else samples[np.repeat(is_selected, counts)]).reshape(
                is_selected.sum(), count
            )
            times, channel_numbers, board_numbers = (
                None if values is None else values[is_selected] for values in (tags, channels, boards)
            )
            for block in Block(rows, times_ps=times).split_by_channel(channel_numbers, board_numbers):
                yield block, self.get_line_number(int(is_selected.argmax()))

    def _get_headers(self, event_count: int) -> list[bytes]:
        return [
            self.chunk.data[start:stop]
            for start, stop in zip(self.header_offsets[:event_count], self._sample_offsets, strict=False)
        ]

    @staticmethod
    def _parse_field(headers: list[bytes], key: bytes) -> NDArray[np.int64] | None:
        """Return the value of `key` in each of `headers`, or None if one lacks it."""
        values = re.findall(key + rb"[ \t]*(\d{1,18}|TR_[01]_[0-3])[ \t]*\n", b"".join(headers))
        if not headers or len(values) != len(headers):
            return None
        return np.array([int(value) if value.isdigit() else Channel.parse(value.decode()).number for value in values])


def _find_first_number(file: DataFile) -> Line | None:
    """Return the first numeric line if `file` is a single column of numbers, which may have a title, or else None."""
    lines = [line for line in text.get_head_lines(file) if not line.is_comment]
    numeric_lines = [line for line in lines if parse_number(line.text.strip(' \t";')) is not None]
    # "512,513" may be a row of two samples, unless the options declare the file headerless.
    if len(numeric_lines) < max(0.8 * len(lines), 2) or (
        "," in numeric_lines[0].text and not file.selection.allows_headerless
    ):
        return None
    return numeric_lines[0]


def _has_headers(file: DataFile) -> bool:
    return any(
        re.fullmatch(r"Record Length:\s*\d+\s*", line.text) for line in text.get_head_lines(file, 30)
    ) and not any(len(line.text) > 200 or line.text.count(",") > 3 for line in text.get_head_lines(file, 60)[-3:])


WITH_HEADERS = Format("WaveDump 1 ASCII", _has_headers, _read_with_headers)
HEADERLESS = Format(
    "WaveDump 1 ASCII without headers", lambda file: _find_first_number(file) is not None, _read_headerless
)
