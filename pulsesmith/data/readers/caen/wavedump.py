"""Binary files of CAEN WaveDump 1 and 2."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.paths import parse_channel_from_name
from pulsesmith.data.read_options import FIRST_TRIGGER_CHANNEL, Channel
from pulsesmith.data.readers.base import Block, DataFile
from pulsesmith.data.readers.chained import Headers, RecordLayout
from pulsesmith.data.times import TimeTagCounter, convert_to_picoseconds

# The files do not name the board. These are the clocks of the x720, x725, x730, x740 and x751, of the x742, and of
# the x724, which is the only one that samples at 100 MS/s.
_TICK_PS, _X742_TICK_PS, _X724_TICK_PS = 8000, 8500, 10_000
_X724_SAMPLE_RATE_HZ = 100e6
_VERSION_1_FIELDS = [(name, "<u4") for name in ("count", "board", "pattern", "channel", "event", "time")]
_X742_FIELDS = [*_VERSION_1_FIELDS, ("offset", "<u4"), ("cell", "<u4")]
_VERSION_2_FIELDS = [("event", "<u4"), ("time", "<u8"), ("count", "<u4"), ("period", "<u8")]
_MAX_CHANNELS = 128


def list_layouts(file: DataFile) -> list[RecordLayout]:
    """Return the record layouts of WaveDump 1 and 2 that the first header of `file` implies."""
    words = np.frombuffer(file.head[:32].ljust(32, b"\xff"), "<u4").tolist()
    # Interpreted as floats, a DC offset, a start cell or a channel count would be far too small for a sample.
    has_x742_header = (
        words[6] < 2**16 and words[7] < 1024 and _infer_sample_type(file.head[32 : words[0]]) == np.float32
    )
    header = np.dtype(_X742_FIELDS if has_x742_header else _VERSION_1_FIELDS)
    dtype = np.dtype("<f4") if has_x742_header else _infer_sample_type(file.head[24 : words[0]])
    version_1_layout = RecordLayout(header, 1, 0, dtype.itemsize, partial(_check_version_1_headers, header.itemsize))
    channel_count = words[6] if 1 <= words[6] <= _MAX_CHANNELS else 0
    header = np.dtype([*_VERSION_2_FIELDS, ("channel_count", "<u4")] if channel_count else _VERSION_2_FIELDS)
    period, size = words[4] + (words[5] << 32), 4 * max(channel_count, 1)
    return [
        version_1_layout,
        RecordLayout(header, size, header.itemsize, size, partial(_check_version_2_headers, period, channel_count)),
    ]


def _check_version_1_headers(header_bytes: int, headers: Headers) -> NDArray[np.bool_]:
    is_valid: NDArray[np.bool_] = (headers["board"] < 256) & (headers["channel"] < _MAX_CHANNELS)
    return is_valid & (headers["count"] >= header_bytes + 4)


def _check_version_2_headers(period: int, channel_count: int, headers: Headers) -> NDArray[np.bool_]:
    is_valid: NDArray[np.bool_] = (headers["count"] >= 2) & (headers["period"] == period) & (1 <= period <= 100_000)
    return is_valid & (headers["channel_count"] == channel_count) if channel_count else is_valid


def _infer_sample_type(data: bytes) -> np.dtype[Any]:
    """Return the sample type of `data`: uint8, uint16 or float32. Only the correct type gives a smooth trace."""
    if len(data) < 16:
        return np.dtype("<u2")
    mean_byte_step, mean_word_step = (
        np.abs(np.diff(view_bytes(data, dtype).astype(int))).mean() for dtype in ("u1", "<u2")
    )
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(view_bytes(data, "<f4"))
        if mean_word_step > 2000 and ((magnitudes < 2**16) & ((magnitudes > 1e-6) | (magnitudes == 0))).mean() > 0.99:
            return np.dtype("<f4")
    return np.dtype("u1" if mean_byte_step < 32 and mean_word_step > 128 * mean_byte_step else "<u2")


def view_bytes(data: bytes, dtype: str) -> NDArray[Any]:
    """Return `data` as an array of `dtype`, without an incomplete last value."""
    return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)


def round_x742_codes(samples: NDArray[Any]) -> NDArray[Any]:
    """Return `samples` rounded to integers if they are x742 codes, whose correction makes them fractional."""
    with np.errstate(invalid="ignore"):
        if samples.dtype.kind != "f" or not (np.abs(samples) < 2**20).all():
            return samples
    return np.asarray(np.rint(samples), np.int32)


def identify_x742_channel(file: DataFile, header_channel: Channel | None) -> Channel | None:
    """Return the channel of an x742 `file`, from its name if that is consistent with `header_channel`.

    The header may count within a group of 8, and does not identify the trigger channels.
    """
    name_channel = parse_channel_from_name(file.path)
    if name_channel is None or header_channel is None:
        return header_channel
    is_consistent = name_channel.number >= FIRST_TRIGGER_CHANNEL or name_channel.number % 8 == header_channel.number
    return header_channel._replace(number=name_channel.number) if is_consistent else header_channel


def create_time_tag_counter(file: DataFile, is_x742: bool) -> TimeTagCounter:
    """Return a counter that unwraps the trigger time tags of one channel of `file`.

    `is_x742` and the sample rate that the user gave select the board's clock.
    """
    if is_x742:
        return TimeTagCounter(30, _X742_TICK_PS)
    return TimeTagCounter(31, _X724_TICK_PS if file.selection.sample_rate_hz == _X724_SAMPLE_RATE_HZ else _TICK_PS)


def read_blocks(file: DataFile, layout: RecordLayout) -> Iterator[Block]:
    """Return the blocks of `file`, whose records have `layout`."""
    return (_read_version_2 if "period" in (layout.header.names or ()) else _read_version_1)(file, layout)


def _read_version_1(file: DataFile, layout: RecordLayout) -> Iterator[Block]:
    dtype = {1: "u1", 2: "<u2", 4: "<f4"}[layout.sample_bytes]
    file.format = "WaveDump 1 binary" + ", x742" * (dtype == "<f4")
    counters: dict[Channel | None, TimeTagCounter] = defaultdict(partial(create_time_tag_counter, file, dtype == "<f4"))
    for headers, samples in layout.read_records(file):
        tagged_block = Block(round_x742_codes(samples.view(dtype)), times_ps=headers["time"].astype(np.int64))
        for block in tagged_block.split_by_channel(headers["channel"], headers["board"]):
            assert block.times_ps is not None
            counter = counters[block.channel]
            channel = identify_x742_channel(file, block.channel) if dtype == "<f4" else block.channel
            yield replace(block, channel=channel, times_ps=counter(block.times_ps), rollover_ps=counter.period_ps)


def _read_version_2(file: DataFile, layout: RecordLayout) -> Iterator[Block]:
    file.format = "WaveDump 2 binary"
    for headers, samples in layout.read_records(file):
        waveforms = samples.view("<f4").reshape(len(headers), layout.bytes_per_count // 4, -1)
        times, epoch = convert_to_picoseconds(headers["time"], _TICK_PS)
        for channel_index in range(waveforms.shape[1]):
            channel = Channel(channel_index) if waveforms.shape[1] > 1 else None
            rate = 1e9 / int(headers["period"][0])
            yield Block(waveforms[:, channel_index], channel, times_ps=None if epoch else times, sample_rate_hz=rate)
