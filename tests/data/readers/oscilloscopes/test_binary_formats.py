"""Tests of LeCroy, Tektronix, Keysight and Rigol binary files."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*(its samples are not ADC codes|their order was used)"
)

CODES = (RECORDS[:2].astype(int) - 3800) // 8


@pytest.mark.parametrize(
    "write",
    [
        writers.encode_lecroy_trc,
        writers.encode_tektronix_wfm,
        lambda records: writers.encode_tektronix_isf(records[:1]),
    ],
    ids=["trc", "wfm", "isf"],
)
def test_binary_codes_are_requantized_with_gain_and_offset(read_content, write):
    assert read_content(write(RECORDS)).volts_per_code == pytest.approx(1e-4)
    recording = ps.read("run.dat", volts_per_code="0.05mV", zero_code=7)
    assert_records_equal(recording, 2 * (RECORDS[: len(recording)].astype(int) - 500) + 7)


def test_captures_with_different_gains_are_rejected():
    Path("a.trc").write_bytes(writers.encode_lecroy_trc(RECORDS[:1], gain=1e-4))
    Path("b.trc").write_bytes(writers.encode_lecroy_trc(RECORDS[:1] // 2, gain=2e-4))
    with pytest.raises(ps.PulsesmithError, match=r"code steps differ.*--volts-per-code"):
        ps.read("*.trc")
    first_record, second_record = ps.read("*.trc", volts_per_code="0.1mV").records
    assert np.abs(first_record - second_record).max() <= 1


def test_lecroy_8_bit_samples_and_source_channel(read_content):
    recording = read_content(writers.encode_lecroy_trc(CODES // 4, dtype="i1", channel=3))
    assert_records_equal(recording, CODES // 4)
    assert recording.channel == 3


def test_isf_with_several_channels(read_content):
    content = (
        writers.encode_tektronix_isf(RECORDS[:1], 2) + b";" + writers.encode_tektronix_isf(RECORDS[1:2], 4) + b"\n"
    )
    assert_records_equal(read_content(content, channel=4), RECORDS[1:2])
    assert ps.read("run.dat", channel=2).sample_rate_hz == 250e6
    with pytest.raises(ps.PulsesmithError, match="peak-detect"):
        read_content(content.replace(b"PT_F Y", b"PT_F ENV"))


@pytest.mark.parametrize("field", [b"PT_F ENV", b"PT_F Y;COMP COMPOSITE_ENV"])
def test_isf_envelope_after_samples_is_skipped(read_content, field):
    envelope = writers.encode_tektronix_isf(RECORDS[1:2]).replace(b"PT_F Y", field)
    assert_records_equal(read_content(writers.encode_tektronix_isf(RECORDS[:1]) + envelope), RECORDS[:1])


def test_capture_above_max_record_length_is_stream(read_content):
    samples = np.resize(RECORDS, (1, 1_200_000))
    recording = read_content(writers.encode_tektronix_isf(samples))
    assert_records_equal(recording, samples)
    assert recording.continuous


def test_keysight_math_waveforms_are_not_channels(read_content):
    assert read_content(writers.encode_keysight_bin(RECORDS, ("Math", "3"))).channel == 3


def test_unlabelled_rigol_waveforms_are_numbered_in_order(read_content):
    content = (
        writers.encode_keysight_bin(RECORDS[:1], ("", ""), b"RG01")[:-256] + (CODES[1] * 0.004).astype("<f4").tobytes()
    )
    with pytest.warns(UserWarning) as caught_warnings:
        assert_records_equal(read_content(content, channel=2), CODES[1:])
    assert "their order was used" in str(caught_warnings[0].message)
