"""Checkpoints: resuming, invalidation, and the lock of their directory."""

import errno
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.errors import BadFilesError
from pulsesmith.inference.batch import checkpoints
from tests.support import writers
from tests.support.archives import (
    CHECKPOINT_DIRECTORY,
    CLASSIFY_ARGV,
    CLASSIFY_COMMAND,
    MODEL,
    RECORDS,
    STATION_MODEL,
    extend_archive,
    list_checkpoints,
)
from tests.support.models import make_spectrum_model
from tests.support.processes import wait_until

EXPECTED_RESULTS = MODEL.reference(RECORDS)


@pytest.fixture
def resume(opened_files):
    """A function that repeats a run whose checkpoints remain because one input is missing, and returns its results."""

    def classify_archive(model=STATION_MODEL, **options):
        opened_files.clear()
        with pytest.raises(BadFilesError) as error_info:
            ps.classify(model, "lago", "absent", output="e.csv", channel=0, **options)
        return error_info.value.results

    classify_archive()
    return classify_archive


def test_unchanged_files_are_not_read_again(resume, opened_files):
    assert np.array_equal(resume(), EXPECTED_RESULTS)
    assert not opened_files


def test_changed_file_with_same_size_and_mtime_is_reprocessed(resume, opened_files):
    path = Path("lago/h2.dat.bz2")
    path.write_bytes(writers.encode_lago(RECORDS[:4]))
    resume()
    original_status = path.stat()
    path.write_bytes(writers.encode_lago(RECORDS[4:8]))
    os.utime(path, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert path.stat().st_size == original_status.st_size
    assert np.array_equal(resume()[8:12], EXPECTED_RESULTS[4:8])
    assert opened_files == [path.name]


def test_changed_model_invalidates_checkpoints(resume):
    other_model = make_spectrum_model(seed=1).model_copy(update={"input": STATION_MODEL.input})
    assert np.array_equal(resume(other_model), other_model.reference(RECORDS))


def test_changed_option_invalidates_checkpoints(resume, opened_files):
    assert np.array_equal(resume(skip_flagged=True), EXPECTED_RESULTS)
    assert len(opened_files) == 12


def test_corrupt_checkpoints_are_recomputed(resume, opened_files):
    corrupt_path, truncated_path, empty_path = list_checkpoints()[:3]
    corrupt_path.write_bytes(b"\xff\xfe" + corrupt_path.read_bytes()[2:])
    truncated_path.write_bytes(truncated_path.read_bytes()[:-9])
    empty_path.write_bytes(b"")
    assert np.array_equal(resume(), EXPECTED_RESULTS)
    assert len(opened_files) == 3


def test_changed_compass_settings_invalidate_checkpoints(cli):
    Path("a.BIN").write_bytes(writers.encode_compass(RECORDS))
    assert cli("classify m.json a.BIN absent -o e.csv").out.startswith("Wrote 48")
    board_xml = "<board><sampleTime>2000</sampleTime><adcBitCount>12</adcBitCount></board>"
    Path("settings.xml").write_text(f"<configuration>{board_xml}</configuration>")
    assert "500 MS/s" in cli("classify m.json a.BIN absent -o e.csv").err


def test_concurrent_run_is_rejected_and_user_files_are_preserved(cli):
    CHECKPOINT_DIRECTORY.mkdir()
    (CHECKPOINT_DIRECTORY / "notes.pulsesmith").write_text("user notes")
    with checkpoints.lock_directory("e.csv"):
        assert "another `classify` is writing e.csv" in cli(CLASSIFY_COMMAND).err
        assert not Path("e.csv").exists()
    assert cli(CLASSIFY_COMMAND).status == 0
    assert [path.read_text() for path in CHECKPOINT_DIRECTORY.iterdir()] == ["user notes"]


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK])
def test_file_system_without_locks_is_supported(cli, monkeypatch, error_number):
    def raise_lock_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr("fcntl.flock", raise_lock_error)
    assert cli(CLASSIFY_COMMAND).status == 0
    assert not CHECKPOINT_DIRECTORY.exists()


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_classify_resumes_after_signal(cli, opened_files, stop_signal):
    def restore_sigint_handler():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    expected_table = extend_archive()
    command = [*CLASSIFY_ARGV, "-j", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint_handler) as process:
        wait_until(lambda: len(list_checkpoints()) > 13)
        process.send_signal(stop_signal)
        assert b"Traceback" not in process.stderr.read()  # The pipe closes only when the workers have exited too.
    assert process.returncode != 0
    assert not Path("e.csv").exists()

    checkpoint_count = len(list_checkpoints())
    opened_files.clear()
    assert cli(f"{CLASSIFY_COMMAND} -j 1").status == 0
    assert len(opened_files) == 60 - checkpoint_count
    assert Path("e.csv").read_bytes() == expected_table
    assert not CHECKPOINT_DIRECTORY.exists()
    assert not list(Path().glob(".*"))


def test_classify_resumes_after_disk_full_error(cli, opened_files):
    process_result = subprocess.run(
        [sys.executable, "-B", *CLASSIFY_ARGV[1:]],
        capture_output=True,
        text=True,
        # A file size limit makes a write fail as a full disk does.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
    )
    assert process_result.stderr.startswith("error: cannot write e.csv")
    assert not Path("e.csv").exists()
    assert cli(CLASSIFY_COMMAND).status == 0
    assert not opened_files
