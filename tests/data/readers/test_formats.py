"""Tests of the behaviour that all formats have in common: chunking, truncation, damage and size limits."""

import bz2
import re
import struct
import tracemalloc
from functools import partial

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import mutations, writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*its samples are not ADC codes")

TEXT_WRITERS = writers.list_text_formats(64)
WRITERS = writers.list_binary_formats(64) | TEXT_WRITERS


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_identical_pulses_and_times(read_content, chunk_size, name):
    writer = WRITERS[name]
    recording = read_content(writer.write(RECORDS), **writer.options)
    assert_records_equal(recording, RECORDS)
    assert recording.records.flags.writeable
    assert not writer.has_times or recording.times_ps.tolist() == writers.make_times_ps(40).tolist()
    assert recording.sample_rate_hz in (None, 125e6 if "LAGO" in name else 250e6)


@pytest.mark.parametrize("name", ["LH5, flattened", "MATLAB 7.3", "CoMPASS ROOT", "ROOT RNTuple", "npz", "table"])
def test_read_file_larger_than_chunk(read_content, name):
    records = np.resize(RECORDS, (40_000, 64))
    recording = read_content(WRITERS[name].write(records))
    assert np.array_equal(recording.records, records)
    assert name == "npz" or np.array_equal(recording.times_ps, writers.make_times_ps(40_000))


@pytest.mark.parametrize("name", [name for name, writer in WRITERS.items() if writer.is_truncatable])
@pytest.mark.parametrize("lost_byte_count", [30, 97])
def test_truncated_last_record_is_skipped(read_content, chunk_size, name, lost_byte_count):
    writer = WRITERS[name]
    with pytest.warns(UserWarning, match=r"truncated in the record at (byte|line) [\d,]+.*the 39 complete records"):
        assert_records_equal(read_content(writer.write(RECORDS)[:-lost_byte_count], **writer.options), RECORDS[:-1])


@pytest.mark.parametrize("name", ["CoMPASS CSV", "WaveDump 1 ASCII", "WaveDump 1 ASCII, no headers"])
def test_truncated_last_number_differs_from_missing_line_break(read_content, name):
    content, options = TEXT_WRITERS[name].write(RECORDS), TEXT_WRITERS[name].options
    assert_records_equal(read_content(content[:-1], **options), RECORDS)
    with pytest.warns(UserWarning, match="truncated"):
        assert_records_equal(read_content(content[:-2], **options), RECORDS[:-1])


@pytest.mark.parametrize(
    "name", [name for name in writers.list_binary_formats(64) if re.match("CoMPASS v|WaveDump(?!.*no headers)", name)]
)
@pytest.mark.parametrize("event_index", [2, 25])
def test_missing_bytes_error_reports_record_offset(read_content, chunk_size, name, event_index):
    writer = WRITERS[name]
    content, offset = writer.write(RECORDS), len(writer.write(RECORDS[: event_index + 1]))
    with pytest.raises(ps.PulsesmithError, match=f"corrupt at byte {offset:,}: record {event_index + 1} "):
        read_content(content[: offset - 20] + content[offset - 8 :], **writer.options)


@pytest.mark.parametrize("name", TEXT_WRITERS)
def test_invalid_line_error_reports_line_number(read_content, chunk_size, name):
    lines = TEXT_WRITERS[name].write(RECORDS).split(b"\n")
    line_index = next(n for n in range(len(lines) * 2 // 3, len(lines)) if lines[n][:1] not in b"#RBCEPTDS")
    lines[line_index] = lines[line_index][:1] + b"?" + lines[line_index][1:].replace(b"38", b"3?", 1)
    with pytest.raises(ps.PulsesmithError, match=rf"line {line_index + 1}\b"):
        read_content(b"\n".join(lines), **TEXT_WRITERS[name].options)


@pytest.mark.parametrize("name", ["npz", "HDF5", "MATLAB 5", "ROOT tree", "Parquet, lists"])
def test_truncated_container_is_rejected(read_content, name):
    with pytest.raises(ps.PulsesmithError, match=r"(cut off|truncated) or corrupt"):
        read_content((content := WRITERS[name].write(RECORDS))[: len(content) // 2])


@pytest.mark.parametrize("name", WRITERS | mutations.WRITERS)
def test_mutated_file_gives_pulses_or_one_line_error(tmp_path, name):
    results = mutations.read_mutated_files((WRITERS | mutations.WRITERS)[name], range(40), tmp_path / "run.dat")
    next(results)  # The first read imports the format's libraries.
    tracemalloc.start()
    try:
        assert {result for result, _ in results} <= set(mutations.ACCEPTABLE_RESULTS)
        assert tracemalloc.get_traced_memory()[1] < 5 * 10**7
    finally:
        tracemalloc.stop()


def test_library_crash_raises_error_and_next_file_is_read(read_content):
    content = bytearray(writers.encode_matlab(RECORDS))
    # The type code of the samples, which SciPy does not validate.
    content[content.index(b"pulses") + 8] = 0x7E
    with pytest.raises(ps.PulsesmithError, match=r"MATLAB file is.* corrupt"):
        read_content(content)
    assert_records_equal(read_content(writers.encode_matlab(RECORDS)), RECORDS)


def test_size_limits_are_enforced_in_bounded_memory(read_content):
    long_record = (
        b"\xed\xca" + writers.encode_compass(RECORDS[:1], header=False)[:21] + struct.pack("<I", 2**30) + bytes(99)
    )
    long_line = bz2.compress(b"# v 5\n") + bz2.compress(b"1" * 2**22) * 2000  # 8 GB.
    tracemalloc.start()
    try:
        with pytest.raises(ps.PulsesmithError, match="the maximum is 1,000,000"):
            read_content(long_record)
        with pytest.raises(ps.PulsesmithError, match="maximum length of 32 MiB"):
            read_content(long_line)
        with pytest.raises(ps.PulsesmithError, match="header is truncated or corrupt"):
            read_content(b"\x93NUMPY\2\0\xff\xff\xff\x7f{}")
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**8
    finally:
        tracemalloc.stop()
    with pytest.raises(ps.PulsesmithError, match="the maximum is 1,000,000"):
        read_content(b"7," * 1_100_000 + b"7\n")


def encode_interleaved(write, **options):
    """Return a file with the records in channel 3, interleaved with shorter ones in channel 1."""
    rows = (
        write(RECORDS[[n], :length], channel=channel, **options)
        for n in range(40)
        for channel, length in ((3, 64), (1, 20))
    )
    return b"".join(rows)


@pytest.mark.parametrize("write", [partial(writers.encode_compass, header=False), writers.encode_wavedump_1])
def test_interleaved_channels_of_different_lengths(read_content, chunk_size, write):
    assert_records_equal(read_content(encode_interleaved(write), channel=3), RECORDS)
    assert_records_equal(read_content(encode_interleaved(write), channel="CH1"), RECORDS[:, :20])
    with pytest.raises(ps.PulsesmithError, match="the channels 1, 3: choose one with --channel"):
        read_content(encode_interleaved(write))


@pytest.mark.parametrize(("name", "extra"), [("HDF5", "hdf5"), ("ROOT tree", "root"), ("TDMS", "tdms")])
def test_missing_extra_is_reported(read_content, monkeypatch, name, extra):
    monkeypatch.setattr("pulsesmith.errors.find_spec", lambda module: None)
    with pytest.raises(ps.PulsesmithError, match=rf"pulsesmith\[{extra}\]"):
        read_content(WRITERS[name].write(RECORDS))


@pytest.mark.parametrize(
    ("name", "shapes", "rate"),
    [
        ("clyc/clyc200.csv", [(200, 2048)], None),
        ("ej309/AmBe.npy", [(14_094, 150)], None),
        ("ej309/Na22.npy", [(18_594, 150)], None),
        ("ej309/Cs137_2023.adaq.root", [(17_825, 256)], 250e6),
        ("water-cherenkov/mute.npy", [(10_000, 12)], None),
        ("muon-decay/traces.npy", [(460, 2500)], None),
        ("scope/tektronix_rows_mV.csv", [(10, 2500)], None),
        ("scope/one_channel_LECROYWS4054HD.csv", [(2, 1252)], 125e6),
        ("wavedump/one_channel_WD1.dat", [(10_002, 130)], None),
        ("wavedump/three_channels_WD2.bin", [(82, 1000)] * 3, 125e6),
        ("compass/compass_test_data.BIN", [(51, 1000)] * 2, 500e6),
        ("ej309/AmBe_2023.npy", [(15_630, 256)], None),
        ("ej309/Na22_2023.npy", [(7_530, 256)], None),
        ("compass/version1.bin", [(1000, 104)], None),
        ("drs4/one_channel.dat", [(200, 1024)], 1.98e9),
        ("scope/lecroy_pulse.trc", [(1, 502)], 1e9),
        ("scope/tektronix_TBS.csv", [(1, 2500)], 25e3),
        ("compass/waveforms", [(8, 200)], None),
        ("compass/waveforms/*_1.CSV", [(2, 200)], None),
    ],
)
def test_read_real_files(data, name, shapes, rate):
    recordings = [ps.read(data / name, channel=channel if len(shapes) > 1 else None) for channel in range(len(shapes))]
    assert [(recording.records.shape, recording.sample_rate_hz) for recording in recordings] == [
        (shape, rate) for shape in shapes
    ]
    if len(shapes) > 1:
        with pytest.raises(ps.PulsesmithError, match="choose one with --channel"):
            ps.read(data / name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("abcd/three_channels.adw", [(2, 34, 104), (4, 264, 256), (6, 2, 256)]),
        ("scope/rigol_DS1054Z.csv", [(channel, 1, 1200) for channel in (1, 2, 3, 4)]),
    ],
)
def test_real_files_have_instrument_channel_numbers(data, name, expected):
    assert [(entry.channel, entry.events, entry.samples) for entry in ps.inspect(data / name)] == expected


def test_real_runs_without_waveforms_are_rejected(data):
    directory = data / "compass" / "no_waveforms"
    for path in [directory, *directory.iterdir()]:
        with pytest.raises(ps.PulsesmithError, match="saved without waveforms"):
            ps.read(path)
