"""Tests of oscilloscopes' text exports."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data import flags
from tests.support import mutations, writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*(its samples are not ADC codes|their order was used)"
)


def test_directory_of_captures_is_one_recording(tmp_path):
    for index, record in enumerate(RECORDS):
        (tmp_path / f"capture_{index}.csv").write_bytes(writers.encode_picoscope(record))
    with pytest.warns(UserWarning, match="0.122 mV, is used as one code"):
        recording = ps.read(tmp_path)
    assert_records_equal(recording, RECORDS)
    assert recording.sample_rate_hz == 250e6
    assert recording.volts_per_code == pytest.approx(0.122e-3)


def test_german_export_with_two_channels_and_overflow(read_content):
    rows = [f"{n * 0.5:.2f};{code * 0.25:.2f};{'∞' if n == 9 else n};7" for n, code in enumerate(RECORDS[0])]
    content = "\n".join(["Zeit;Kanal A;Kanal B;A-B", "(ns);(mV);(V);(V)", "", *rows, ""]).replace(".", ",").encode()
    recording = read_content(content, channel="A", volts_per_code="0.25mV")
    assert_records_equal(recording, RECORDS[:1])
    assert (recording.sample_rate_hz, recording.flags.tolist()) == (2e9, [0])
    assert read_content(content, channel="B").flags.tolist() == [flags.SATURATED]


def test_sequence_with_missing_row_is_rejected(read_content):
    lines = writers.encode_lecroy_csv(RECORDS).split(b"\n")
    with pytest.raises(ps.PulsesmithError, match="capture 4 is corrupt: after row 10"):
        read_content(b"\n".join(lines[: 44 + 3 * 64 + 10] + lines[44 + 3 * 64 + 11 :]))


@pytest.mark.parametrize("has_header", ["TIME,CH1,CH2", "in s,C1 in V,C2 in V", ""])
def test_capture_with_times_in_seconds_is_in_volts(tmp_path, has_header):
    path = tmp_path / "capture.csv"
    np.savetxt(path, np.c_[np.arange(64) * 4e-9, RECORDS[:2].T * 5e-4], delimiter=",", header=has_header, comments="")
    recording = ps.read(path, channel=2, volts_per_code="0.5mV")
    assert np.array_equal(recording.records, RECORDS[1:2])
    assert recording.sample_rate_hz == 250e6


CODES = (RECORDS[:2].astype(int) - 3800) // 8
TIMES = (np.arange(64) - 10) * 2e-9


def format_rows(template, times=TIMES):
    rows = zip(times, *(CODES * 0.004), strict=True)
    return [
        template.format(index=index + 22, time_s=time_s, volts_a=volts_a, volts_b=volts_b)
        for index, (time_s, volts_a, volts_b) in enumerate(rows)
    ]


def format_tds_export():
    keys = ["Record Length,6.4e+01", "Sample Interval,2e-09", ",", "Source,CH{}", "Vertical Units,V", *[","] * 59]
    return [
        f"{key.format(2)},,{time_s:16.12f},{volts_a:10.5f},,{key.format(4)},,{time_s:16.12f},{volts_b:10.5f},"
        for key, time_s, volts_a, volts_b in zip(keys, TIMES, *(CODES * 0.004), strict=True)
    ]


ROW_TEMPLATE = "{time_s:.5e},{volts_a:.3e},{volts_b:.3e}"
CSV_EXPORTS = {
    "Rigol": ["X,CH2,CH4,", "Second,Volt,Volt,", *format_rows(ROW_TEMPLATE + ",")],
    "Rigol, unnamed time": [",CH2,CH4", "Second,Volt,Volt", *format_rows(ROW_TEMPLATE + ", ")],
    "Rigol, increment": [
        "X,CH2,CH4,Start,Increment,",
        "Sequence,Volt,Volt,-2e-08,2.000000e-09",
        *format_rows("{index},{volts_a:.3e},{volts_b:.3e},"),
    ],
    "Rigol, tInc": ["Time(s),CH2(V),CH4(V),t0 = -2e-08s, tInc = 2e-09,", *format_rows(ROW_TEMPLATE + ",,")],
    "Rigol, tInc only": [
        "CH2V,CH4V,t0 =-2.000000e-08, tInc = 2.000000e-09,",
        *format_rows("{volts_a:.6e},{volts_b:.6e},,"),
    ],
    "Keysight": [
        "x-axis,2,4",
        "second,Volt,Volt",
        "-22.0E-09,,",
        *format_rows("{time_s:+.5E},{volts_a:+.3E},{volts_b:+.3E}"),
    ],
    "Siglent": ["Record Length,Analog:64", "Source,CH2,CH4", "Second,Value,Value", *format_rows(ROW_TEMPLATE)],
    "Rohde & Schwarz": ["in s,C2 in V,C4 in V", *format_rows(ROW_TEMPLATE)],
    "unknown names": [
        "Abscissa,CH2,Math,CH4",
        "(sek),(V),(V),(V)",
        *format_rows("{time_s:.5e},{volts_a:.3e},0.1,{volts_b:.3e}"),
    ],
    "Tektronix TDS": format_tds_export(),
    "Tektronix, references": [
        "Label,,,Label,,,Label,CH1",
        "TIME,CH2,CH4,,TIME,REF1,,TIME,REF2",
        *format_rows(ROW_TEMPLATE + ",,{time_s:.5e},0.5,,{time_s:.5e},0.25")[:40],
        *format_rows(ROW_TEMPLATE + ",,{time_s:.5e},0.5,,,")[40:],
        ",,,,1e-6,0.5,,,",
    ],
}


@pytest.mark.parametrize("name", CSV_EXPORTS)
@pytest.mark.parametrize("locale", ["C", "German", "UTF-16"])
def test_csv_channels_have_instrument_numbers(read_content, name, locale):
    text = "\r\n".join([*CSV_EXPORTS[name], ""])
    text = text.replace(",", ";").replace(".", ",") if locale == "German" else text
    content = text.replace(",", "\t").encode("utf-16") if locale == "UTF-16" else text
    for channel, codes in zip((2, 4), CODES, strict=True):
        recording = read_content(content, channel=channel)
        assert_records_equal(recording, [codes])
        assert (recording.sample_rate_hz, recording.volts_per_code) == (500e6, pytest.approx(0.004))
    with pytest.raises(ps.PulsesmithError, match="no channel 1, only 2, 4"):
        ps.read("run.dat", channel=1)


@pytest.mark.parametrize("name", CSV_EXPORTS)
def test_mutated_csv_export_gives_pulses_or_one_line_error(name):
    writer = writers.Writer(lambda records: "\n".join(CSV_EXPORTS[name]).encode(), {"channel": 2})
    assert {result for result, _ in mutations.read_mutated_files(writer, range(40), Path("run.csv"))} <= set(
        mutations.ACCEPTABLE_RESULTS
    )


def test_rigol_export_without_index_column_is_rejected(read_content):
    lines = [line.partition(",")[2] for line in CSV_EXPORTS["Rigol, increment"]]
    with pytest.raises(ps.PulsesmithError, match="--sample-columns"):
        read_content("\n".join(lines), channel=4)


def test_rounded_times_preserve_sample_rate(read_content):
    rows = [
        f"{time_s:.2E},{code * 0.004:.3f}"
        for time_s, code in zip(np.arange(6400) * 8e-10, np.resize(CODES, 6400), strict=True)
    ]
    assert read_content("\n".join(["TIME,CH1", *rows, ""])).sample_rate_hz == pytest.approx(1.25e9, rel=2e-4)
    with pytest.raises(ps.PulsesmithError, match="corrupt"):
        read_content("\n".join(["TIME,CH1", *rows[:50], *rows[51:100], ""]))


def test_inspect_accepts_constant_channel(read_content):
    read_content("\n".join(["Time,CH1,CH2", *format_rows("{time_s:g},{volts_a:.3f},9.2"), ""]), channel=1)
    assert [(entry.channel, entry.polarity) for entry in ps.inspect("run.dat")] == [(1, "negative"), (2, None)]


@pytest.mark.parametrize(
    ("labels", "expected"), [(("LaBr3", "3"), [1, 3]), (("2", "PMT"), [2, 3]), (("Trigger", "PMT"), [1, 2])]
)
def test_keysight_channels_with_custom_labels_are_numbered(labels, expected):
    Path("run.bin").write_bytes(writers.encode_keysight_bin(RECORDS, labels))
    Path("run.csv").write_text(
        "\n".join([f"x-axis,{','.join(labels)}", "second,Volt,Volt", *format_rows(ROW_TEMPLATE), ""])
    )
    for name, records in ("run.bin", RECORDS), ("run.csv", CODES[1:]):
        assert [entry.channel for entry in ps.inspect(name)] == expected
        assert_records_equal(ps.read(name, channel=expected[1]), records)


def test_single_labelled_keysight_channel_has_sample_rate(read_content):
    recording = read_content(
        "\n".join(["x-axis,PMT", "second,Volt", *format_rows("{time_s:g},{volts_a:g}", TIMES * 10_000), ""])
    )
    assert_records_equal(recording, CODES[:1])
    assert recording.sample_rate_hz == 50e3


@pytest.mark.parametrize("frame_starts", [(0, 0, 0), (0, 128e-9, 256e-9), (0, 1e-6, 7e-6)])
def test_fastframe_csv_has_one_record_per_frame(read_content, frame_starts):
    rows = [row for start in frame_starts for row in format_rows(ROW_TEMPLATE, TIMES + start)]
    lines = ["Model,MSO54", "Record Length,64", "FastFrame Count,3", "", "TIME,CH1,CH2", *rows, ""]
    recording = read_content("\n".join(lines), channel=1)
    assert_records_equal(recording, [CODES[0]] * 3)
    assert recording.sample_rate_hz == 500e6


def test_time_gap_error_reports_row(read_content):
    rows = format_rows(ROW_TEMPLATE, TIMES + 1e-6 * (np.arange(64) >= 40))
    with pytest.raises(ps.PulsesmithError, match="after row 40,"):
        read_content("\n".join(["TIME,CH1,CH2", *rows, ""]), channel=1)
