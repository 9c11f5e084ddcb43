"""Tests of CoMPASS binary files, CSV files and settings."""

import lzma
import struct
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data import flags
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_record_length_beyond_end_of_file_is_reported_as_corruption(read_content):
    content = bytearray(writers.encode_compass(RECORDS, channel=np.arange(40) % 2))
    struct.pack_into("<I", content, 2 + 153 + 21, 900_000)
    with pytest.raises(ps.PulsesmithError, match="byte 155: record 1 has 900,000 samples"):
        read_content(content, channel=0)


def test_same_channel_number_on_two_boards(read_content):
    content = writers.encode_compass(RECORDS, channel=4, board=np.arange(40) % 2)
    with pytest.raises(ps.PulsesmithError, match="the channels 0:4, 1:4"):
        read_content(content, channel=4)
    assert_records_equal(read_content(content, channel="1:4"), RECORDS[1::2])


def test_fake_events_are_skipped_and_flags_retained(read_content):
    event_flags = np.resize([0x4000, 0x4008, 0x8000, 0x400, 0x80, 0x80000, 0x100000, 0x200000], 40)
    content = writers.encode_compass(RECORDS, flags=event_flags)
    recording = read_content(content)
    assert_records_equal(recording, RECORDS[event_flags & flags.FAKE == 0])
    assert recording.flags[:4].tolist() == [0x4000, 0x8000, 0x400, 0x80]
    assert_records_equal(read_content(content, skip_flagged=True), RECORDS[np.isin(event_flags, [0x4000, 0x80])])
    marker = writers.encode_compass(RECORDS[:1, :0], flags=8, header=False)
    assert_records_equal(
        read_content(writers.encode_compass(RECORDS[:9]) + marker + writers.encode_compass(RECORDS[9:], header=False)),
        RECORDS,
    )


@pytest.mark.parametrize(("dtype", "contents"), [("<u2", 0xD), ("<u4", 9), ("<u2", 9), ("<u4", 0xD)])
def test_version_1_flag_width_is_detected(read_content, dtype, contents):
    event_flags = np.where(np.arange(40) == 7, 0x8000, 0x4000)
    assert read_content(
        writers.encode_compass(RECORDS, flags=event_flags, version_1_flags=dtype, contents=contents)
    ).flags.tolist() == [*event_flags]


def test_run_without_waveforms_is_rejected(read_content):
    for name, content in {
        "run.BIN": writers.encode_compass(RECORDS, contents=5),
        "run_1.BIN": writers.encode_compass(RECORDS, contents=5, header=False),
        "old.bin": writers.encode_compass(RECORDS[:, :0], version_1_flags="<u4"),
    }.items():
        with pytest.raises(ps.PulsesmithError, match="saved without waveforms"):
            read_content(content, name)


def test_settings_are_read_from_parent_of_raw_directory(tmp_path):
    format_entry = "<entry><key>SRV_PARAM_CH_POLARITY</key><value>{}</value></entry>".format
    (tmp_path / "settings.xml").write_text(
        "<configuration><board><adcBitCount>12</adcBitCount><sampleTime>4000</sampleTime>"
        f"<parameters>{format_entry('<value>POLARITY_POSITIVE</value>')}</parameters>"
        f"<channel><index>1</index><values>{format_entry('POLARITY_NEGATIVE')}</values></channel></board></configuration>"
    )
    (path := tmp_path / "RAW" / "run.BIN").parent.mkdir()
    path.write_bytes(writers.encode_compass(RECORDS, channel=np.arange(40) % 2))
    recordings = [ps.read(path, channel=channel) for channel in (0, 1)]
    assert [(recording.sample_rate_hz, recording.adc_bits, recording.polarity) for recording in recordings] == [
        (250e6, 12, "positive"),
        (250e6, 12, "negative"),
    ]
    (tmp_path / "settings.xml").write_text("<configuration><board>")
    with pytest.warns(UserWarning, match="settings.* cannot be read"):
        assert ps.read(path, channel=0).sample_rate_hz is None


@pytest.mark.parametrize(
    "convert",
    [
        lambda content: content.replace(b";", b","),
        lambda content: content.replace(b"\n", b";;\r\n"),
        lambda content: content.decode().encode("utf-16"),
        lambda content: b"sep=;\nRun 7\n" + content,
        lzma.compress,
    ],
)
@pytest.mark.parametrize("has_header", [True, False])
def test_compass_csv_dialects(read_content, chunk_size, convert, has_header):
    assert_records_equal(read_content(convert(writers.encode_compass_csv(RECORDS, has_header=has_header))), RECORDS)


@pytest.mark.parametrize("group_separator", [",", "."])
def test_compass_csv_with_thousands_separators(read_content, group_separator):
    header, *rows = writers.encode_compass_csv(RECORDS).decode().splitlines()
    rows = [";".join(f"{int(cell):,}" if cell.isdigit() else cell for cell in row.split(";")) for row in rows]
    assert_records_equal(read_content("\n".join([header, *rows, ""]).replace(",", group_separator)), RECORDS)


@pytest.mark.parametrize(("value", "expected"), [("WAVE_DOWNSAMPLING_X4", 125e6), ("", 250e6), ("OTHER", None)])
def test_compass_downsampling_divides_sample_rate(read_content, value, expected):
    format_entry = "<entry><key>SRV_PARAM_WAVEFORM_DOWNSAMPLING</key><value>{}</value></entry>".format
    Path("settings.xml").write_text(
        "<configuration><board><adcBitCount>14</adcBitCount><sampleTime>2000</sampleTime>"
        f"<parameters>{format_entry('<value>WAVE_DOWNSAMPLING_X2</value>')}</parameters>"
        f"<channel><index>0</index><values>{format_entry(value)}</values></channel></board></configuration>"
    )
    assert read_content(writers.encode_compass(RECORDS)).sample_rate_hz == expected
