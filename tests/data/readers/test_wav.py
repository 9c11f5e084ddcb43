"""Tests of WAV files."""

import struct

import numpy as np
import pytest

from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*its samples are not ADC codes")

CODES = (RECORDS[:2].astype(int) - 3800) // 8


@pytest.mark.parametrize(("dtype", "scale"), [("<i2", 1), ("<i4", 2**16), ("<f4", 2**-15)])
def test_wav_channels_are_streams(read_content, dtype, scale):
    samples = RECORDS.ravel().astype(int) - 3000
    recording = read_content(writers.encode_wav((np.c_[-samples, samples] * scale).astype(dtype)), channel=1)
    assert_records_equal(recording, [samples])
    assert recording.continuous
    assert recording.sample_rate_hz == 250e6


@pytest.mark.parametrize(("dtype", "scale", "lost_bytes"), [("<i2", 1, 37), ("<i4", 2**16, 80)])
def test_truncated_wav_file_gives_complete_frames(read_content, dtype, scale, lost_bytes):
    frames = np.repeat(RECORDS.reshape(-1, 1).astype(dtype), 2, axis=1) * scale
    with pytest.warns(UserWarning, match="truncated"):
        recording = read_content(writers.encode_wav(frames)[:-lost_bytes], channel=1)
    assert_records_equal(recording, [RECORDS.ravel()[:-10]])


@pytest.mark.parametrize("dtype", ["i1", "<i2"])
@pytest.mark.parametrize(("header_rate", "expected_rate"), [(15_625_000, 15.625e6), (16_384, None)])
def test_red_pitaya_wav(read_content, dtype, header_rate, expected_rate):
    frames = (CODES.T // 4 - 3).astype(dtype)
    content = bytearray(writers.encode_wav(frames.view("u1") if dtype == "i1" else frames))
    struct.pack_into("<2I", content, 24, header_rate, 44_100 * frames[0].nbytes)
    recording = read_content(content, channel=1)
    assert_records_equal(recording, [frames[:, 1]])
    assert recording.sample_rate_hz == expected_rate
