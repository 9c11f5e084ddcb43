"""Tests of WaveDump binary and ASCII files."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXT_WRITERS = writers.list_text_formats(64)
WRITERS = writers.list_binary_formats(64) | TEXT_WRITERS


def test_time_tag_rollover_is_unwrapped(read_content, chunk_size):
    ticks = np.arange(40) * 2**29
    assert read_content(writers.encode_wavedump_1(RECORDS, tags=ticks % 2**31)).times_ps.tolist() == [*ticks * 8000]


@pytest.mark.parametrize(("sample_rate", "tick_ps"), [("100MHz", 10_000), ("250MHz", 8000)])
def test_sample_rate_of_an_x724_selects_its_time_tag_tick(sample_rate, tick_ps, read_content):
    ticks = np.arange(40) * 2**29
    recording = read_content(writers.encode_wavedump_1(RECORDS, tags=ticks % 2**31), sample_rate=sample_rate)
    assert recording.times_ps.tolist() == [*ticks * tick_ps]


def test_read_8_bit_board(read_content):
    assert_records_equal(read_content(writers.encode_wavedump_1(RECORDS // 16, dtype="u1")), RECORDS // 16)


def test_custom_header_lines_are_ignored(read_content, chunk_size):
    content = writers.encode_wavedump_text(RECORDS).replace(b"Record Length", b"Unix Time: 17\n \nRecord Length")
    assert_records_equal(read_content(content.replace(b"\n", b"\r\n")), RECORDS)


@pytest.mark.parametrize("name", ["WaveDump 1, no headers", "WaveDump 1 ASCII, no headers"])
def test_headerless_samples_require_record_length(read_content, name):
    with pytest.raises(ps.PulsesmithError, match="give --record-length"):
        read_content(WRITERS[name].write(RECORDS))


@pytest.mark.parametrize("is_text", [False, True])
def test_x742_inputs_and_triggers_are_separate_channels(is_text):
    Path("run").mkdir()
    header_channels = {"wave_3": 3, "wave_8": 0, "wave_11": 3, "TR_0_0": 8, "TR_0_1": 8, "TR_0_2": 8, "TR_1_3": 8}
    for index, (name, channel) in enumerate(header_channels.items()):
        content = writers.encode_wavedump_1(RECORDS - index, "<f4", channel=channel)
        if is_text:
            field = f"Channel: {name if channel == 8 else channel}".encode()
            content = writers.encode_wavedump_text(RECORDS - index, is_x742=True).replace(b"Channel: 0", field)
        Path(f"run/{name}.dat").write_bytes(content)
    for index, channel in enumerate([3, 8, 11, 32, "TR_0_1", 34, 35]):
        assert_records_equal(ps.read("run", channel=channel), RECORDS - index)
