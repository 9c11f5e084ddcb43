"""Raw files of the Latin American Giant Observatory, from its Nexys and Red Pitaya boards."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError, validate_sample_count
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError


class _Board(NamedTuple):
    name: str
    sample_rate_hz: float
    adc_bits: int


_BOARDS = {3: _Board("Nexys", 40e6, 10), 2: _Board("Red Pitaya", 125e6, 14)}  # By column count.

# Control lines are replaced with sentinels outside the sample range, so that a chunk is parsed in one call.
_TRIGGER, _PULSE_END, _SECOND, _CLOCK, _ERROR_LINE = range(-1_000_005, -1_000_000)
_OTHER_LINE = re.compile(rb"#(?: x h +\S+ +\S+ +(\d{1,10})\b| x f +(\d{1,10})\b|(?! [tc] ))[^\n]*")
_SAMPLE_LINE = re.compile(rb"^[ \t]*-?\d+([ \t]+-?\d+)+[ \t]*$", re.MULTILINE)
_TOKEN_COUNTS = {_TRIGGER: 3, _PULSE_END: 2, _SECOND: 2, _CLOCK: 2, _ERROR_LINE: 1}


def _is_lago(file: DataFile) -> bool:
    # 10 lines identify most files. Scanning 2,000 takes as long as reading a small file.
    for max_line_count in (10, 2000):
        lines = text.get_head_lines(file, max_line_count)
        if lines and lines[0].text.split() == ["#", "v", "5"]:
            return True
    return any(re.match(r"# t \d+ \d+", line.text) for line in lines)


@dataclass
class _ChunkParser:
    """The parser state that persists between chunks."""

    channel_count: int
    clock_hz: float
    length: int | None = None
    unix_second: int | None = None
    irregular_pulse_count: int = 0
    error_line_count: int = 0

    def parse_blocks(self, chunk: text.TextChunk) -> Iterator[Block]:
        """Yield a block for each channel of `chunk`. Raises `PulsesmithError` if a line is corrupt."""
        tokens = self._parse_tokens(chunk)
        sentinel_indices = np.flatnonzero(tokens <= _ERROR_LINE)
        sentinels = tokens[sentinel_indices]
        is_sample, sizes = np.ones(len(tokens) + 2, bool), np.zeros(len(sentinel_indices), int)
        for sentinel, size in _TOKEN_COUNTS.items():
            sizes[sentinels == sentinel] = size
            for offset in range(size):
                is_sample[sentinel_indices[sentinels == sentinel] + offset] = False
        if (sentinels < _TRIGGER).any() or (
            sentinel_indices + sizes > np.append(sentinel_indices[1:], len(tokens))
        ).any():
            raise self._build_damage_error(chunk)
        samples = tokens[is_sample[:-2]]
        sample_offsets = sentinel_indices - (np.cumsum(sizes) - sizes)  # The sample count before each sentinel.

        ends = np.flatnonzero((sentinels == _PULSE_END) | (sentinels == _ERROR_LINE))
        counts, is_terminated = np.diff(sample_offsets[ends], prepend=0), sentinels[ends] == _PULSE_END
        if (counts[is_terminated] % self.channel_count).any():
            raise self._build_damage_error(chunk)
        if self.length is None and (pulse_sizes := counts[is_terminated & (counts > 0)]).size:
            values, frequencies = np.unique(pulse_sizes, return_counts=True)
            self.length = int(values[frequencies == frequencies.max()][-1]) // self.channel_count
            validate_sample_count(self.length)
        size = (self.length or 1) * self.channel_count
        is_complete = is_terminated & (counts == size)
        self.error_line_count += int(np.count_nonzero(~is_terminated))
        self.irregular_pulse_count += int(
            np.count_nonzero(is_terminated & ~is_complete & np.append(True, is_terminated[:-1]))
        )

        epoch, times = self._compute_times(
            tokens, sentinel_indices, ends[is_complete], np.append(-1, ends[:-1])[is_complete]
        )
        if is_complete.any():
            complete_samples = (
                samples[: counts.sum()]
                if is_complete.all()
                else samples[: counts.sum()][np.repeat(is_complete, counts)]
            )
            pulses, board = (
                complete_samples.reshape(is_complete.sum(), -1, self.channel_count),
                _BOARDS[self.channel_count],
            )
            for channel_index in range(self.channel_count):
                yield Block(
                    pulses[:, :, channel_index],
                    Channel(channel_index),
                    times_ps=times,
                    epoch=epoch,
                    sample_rate_hz=board.sample_rate_hz,
                    adc_bits=board.adc_bits,
                )

    def _parse_tokens(self, chunk: text.TextChunk) -> NDArray[np.int64]:
        data = chunk.data
        if b"@" in data:  # The text before the error marker on its line is also invalid.
            data = re.sub(rb"(?m)^[^\n#]*(#[^\n#]*)?# E @@@[^\n]*", b"%d" % _ERROR_LINE, data)
        data = _OTHER_LINE.sub(_encode_control_line, data)
        if text.count_character(data, "t") + text.count_character(data, "c") != text.count_character(data, "#"):
            raise self._build_damage_error(chunk)
        data = data.replace(b"#", b" ").replace(b"t", b"%d" % _TRIGGER).replace(b"c", b"%d" % _PULSE_END)
        try:
            return np.empty(0, np.int64) if data.isspace() else np.fromstring(data, np.int64, sep=" ")
        except ValueError:
            raise self._build_damage_error(chunk) from None

    def _compute_times(
        self,
        tokens: NDArray[np.int64],
        sentinel_indices: NDArray[np.intp],
        ends: NDArray[np.intp],
        starts: NDArray[np.intp],
    ) -> tuple[int | None, NDArray[np.int64] | None]:
        """Return the epoch and the times of the pulses between the sentinels `starts` and `ends`.

        The clock restarts each second.
        """
        sentinels, nominal_rate_hz = tokens[sentinel_indices], _BOARDS[self.channel_count].sample_rate_hz
        triggers, seconds, clocks = (np.flatnonzero(sentinels == sentinel) for sentinel in (_TRIGGER, _SECOND, _CLOCK))
        stated_seconds = tokens[sentinel_indices[seconds] + 1]
        if self.unix_second is None and len(stated_seconds):
            self.unix_second = int(stated_seconds[0]) - 1
        epochs = np.append(self.unix_second or 0, stated_seconds)
        measured_rates = tokens[sentinel_indices[clocks] + 1]
        rates = np.append(
            self.clock_hz,
            np.where(np.abs(measured_rates / nominal_rate_hz - 1) < 0.01, measured_rates, nominal_rate_hz),
        )
        has_epoch, self.clock_hz = self.unix_second is not None, float(rates[-1])
        self.unix_second = int(epochs[-1]) if has_epoch else None
        trigger_indices = np.append(-2, triggers)[np.searchsorted(triggers, ends)]
        if not len(ends) or (trigger_indices <= starts).any():
            return None, None
        second, rate = (
            epochs[np.searchsorted(seconds, trigger_indices)],
            rates[np.searchsorted(clocks, trigger_indices)],
        )
        ticks = tokens[sentinel_indices[trigger_indices] + 2]
        if np.ptp(second) > 10**6 or not 0 <= ticks.min() <= ticks.max() < 2**32:
            return None, None
        subsecond_ps = np.rint(ticks * (PICOSECONDS["s"] / rate)).astype(np.int64)
        return int(second[0]) if has_epoch else None, (second - second[0]) * PICOSECONDS["s"] + subsecond_ps

    def _build_damage_error(self, chunk: text.TextChunk) -> PulsesmithError:
        valid_line_pattern = (
            rb"\s*(-?\d{1,5}(\s+-?\d{1,5}){%d})?\s*|# t +\d+ +\d+\s*|# c +\d+\s*|#(?! [tc]\b).*|.*# E @@@.*"
        )
        pattern = re.compile(valid_line_pattern % (self.channel_count - 1))
        for line_number, line in enumerate(chunk.data.split(b"\n"), chunk.first_line_number):
            if not pattern.fullmatch(line):
                return PulsesmithError(f"line {line_number} is corrupt: {line.decode()[:40]!r}")
        return PulsesmithError(
            f"the file is corrupt from line {chunk.first_line_number} on; expected {self.channel_count} samples "
            "per line"
        )


def _encode_control_line(line: re.Match[bytes]) -> bytes:
    return b"%d %s" % (_SECOND if line[1] else _CLOCK, line[1] or line[2]) if line[1] or line[2] else b""


def _read_blocks(file: DataFile) -> Iterator[Block]:
    parser, remainder, event_count = None, b"", 0
    for chunk in text.iter_line_chunks(file):
        data, line_number = remainder + chunk.data, chunk.first_line_number - remainder.count(b"\n")
        if chunk.is_unterminated and not re.fullmatch(r"# c \d+\s*", chunk.last_line.text):
            data = data[: data.rfind(b"\n", 0, -1) + 1]
        stop = data.find(b"\n", last_end_offset + 1) + 1 if (last_end_offset := data.rfind(b"\n# c ")) >= 0 else 0
        data, remainder = data[:stop], data[stop:]
        if len(remainder) > text.MAX_LINE_BYTES:
            raise PulsesmithError(
                f"the pulse from line {line_number} on exceeds the maximum size of {text.MAX_LINE_BYTES >> 20} MiB"
            )
        if parser is None and (widths := [len(match[0].split()) for match in islice(_SAMPLE_LINE.finditer(data), 99)]):
            if (channel_count := max(set(widths), key=widths.count)) not in _BOARDS:
                raise PulsesmithError(f"the samples are in {channel_count} columns; expected 2 or 3 for a LAGO board")
            parser = _ChunkParser(channel_count, _BOARDS[channel_count].sample_rate_hz)
            file.format += f", {_BOARDS[channel_count].name}"
        if parser is not None:
            for block in parser.parse_blocks(text.TextChunk(data, line_number, chunk.is_last)):
                event_count += len(block.samples) * (block.channel == Channel(0))
                yield block
        if chunk.is_last and (
            _SAMPLE_LINE.search(remainder) or (chunk.is_unterminated and not chunk.last_line.text.startswith("#"))
        ):
            file.report_truncation(f"line {text.TextChunk(data, line_number, True).last_line.number + 1}", event_count)
    if not event_count or parser is None:
        raise NoEventsError("the LAGO file has 0 complete pulses; the minimum is 1")
    if parser.error_line_count:
        file.warn(
            f"the board marked {parser.error_line_count:,} lines as invalid ('# E @@@'); the pulses that "
            "contain them are skipped"
        )
    if parser.irregular_pulse_count:
        file.warn(
            f"skipped {parser.irregular_pulse_count:,} pulses whose length differs from the expected {parser.length} "
            "samples"
        )


LAGO = Format("LAGO raw", _is_lago, _read_blocks)
