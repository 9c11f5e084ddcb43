"""The files are valid after each write of a commit, which is where SIGKILL can end the process."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import pulsesmith as ps
from pulsesmith.device.recording import archive, tables
from pulsesmith.device.recording.file_update import PAGE_SIZE, UpdatedFile
from pulsesmith.inference.event_table import Origin, TableLayout
from pulsesmith.model.results import FIR_RESULT


def check_after_each_write(monkeypatch, check_file):
    """Call `check_file` after each truncation, and after the first page and the whole of each write."""
    write_at, truncate = UpdatedFile.write_at, UpdatedFile.truncate

    def write_in_steps(file, offset, data):
        if len(data) > (length := PAGE_SIZE - offset % PAGE_SIZE):
            write_at(file, offset, data[:length])
            check_file()
        write_at(file, offset, data)
        check_file()

    monkeypatch.setattr(UpdatedFile, "write_at", write_in_steps)
    monkeypatch.setattr(UpdatedFile, "truncate", lambda file, size: (truncate(file, size), check_file()))


def test_a_parquet_table_always_has_the_committed_rows(monkeypatch):
    monkeypatch.setattr(tables, "ROW_GROUP_SIZE", 1500)
    monkeypatch.setattr(tables, "_MAX_OPEN_GROUP_COUNT", 3)
    rows, committed_count = np.zeros(4000, FIR_RESULT), 0
    rows["score"] = np.random.default_rng(0).integers(-(2**31), 2**31, len(rows))

    def check_table():
        table = parquet.ParquetFile("events.parquet").read(use_threads=False)
        assert len(table) >= committed_count
        assert np.array_equal(table["score"].to_numpy(), rows["score"][: len(table)])
        assert np.array_equal(table["event"].to_numpy(), np.arange(len(table)))

    layout = TableLayout("0" * 16, ("gamma", "neutron", "rejected"), FIR_RESULT, False)
    with tables.TABLE_OPENERS["parquet"](Path("events.parquet"), layout) as append_batches:
        check_after_each_write(monkeypatch, check_table)
        for chunk in np.split(rows, [1, 2, 300, 301, 900, 1700, 1701, 3600, 3700]):
            append_batches([(Origin("COM3", None, np.arange(len(chunk)), None), chunk)])
            committed_count += len(chunk)
    check_table()
    assert parquet.read_metadata("events.parquet").num_row_groups == 3
    assert Path("events.parquet").stat().st_size < 2 * rows.nbytes


def test_an_archive_always_has_the_committed_records(monkeypatch):
    records = np.random.default_rng(0).integers(0, 4096, (3000, 24)).astype(np.uint16)
    recording = ps.Recording(records, 1e7, 12, times_ps=np.arange(3000) * 7, flags=np.zeros(3000, np.uint32))
    committed_count = 0

    def check_archive():
        with np.load("pulses.npz") as arrays:
            for name in ("records", "times_ps", "flags"):
                assert len(values := arrays[name]) >= committed_count
                assert np.array_equal(values, getattr(recording, name)[: len(values)])
        if committed_count:
            assert len(ps.read("pulses.npz")) >= committed_count

    with archive.open_archive(Path("pulses.npz"), recording[:0]) as append_records:
        check_after_each_write(monkeypatch, check_archive)
        for stop in (1, 2, 1000, 1030, 3000):
            append_records(recording[committed_count:stop])
            committed_count = stop
            assert zipfile.ZipFile("pulses.npz").testzip() is None
    recording.save("expected.npz")
    assert Path("pulses.npz").stat().st_size == Path("expected.npz").stat().st_size
    assert zipfile.ZipFile("pulses.npz").testzip() is None


@pytest.mark.parametrize("length", [0, 1, 255, 70_001])
def test_combined_crcs_equal_the_crc_of_the_concatenation(length):
    data = np.random.default_rng(length).bytes(length)
    assert archive.combine_crcs(zlib.crc32(b"header"), zlib.crc32(data), length) == zlib.crc32(b"header" + data)
