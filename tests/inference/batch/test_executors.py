"""Batch classification in worker processes and on a Dask cluster."""

import bz2
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import pulsesmith as ps
from pulsesmith.errors import BadFilesError
from pulsesmith.inference.batch import executors
from tests.support.archives import (
    CHECKPOINT_DIRECTORY,
    CLASSIFY_ARGV,
    CLASSIFY_COMMAND,
    MODEL,
    RECORDS,
    STATION_MODEL,
    extend_archive,
    list_checkpoints,
    write_archive_file,
)
from tests.support.processes import wait_until
from tests.support.requirements import skip_or_fail


@pytest.fixture
def distributed():
    if not find_spec("distributed"):
        skip_or_fail("the extra dask is not installed")
    import distributed

    return distributed


def test_worker_processes_give_the_same_table_as_one_process(opened_files):
    Path("lago/h3.mtd.bz2").write_bytes(bz2.compress(b"siteName=roof\n"))
    recording = ps.read("lago", channel=0)
    for process_count in (1, 3):
        opened_files.clear()
        results = ps.classify(STATION_MODEL, "lago", channel=0, output=f"{process_count}.parquet", jobs=process_count)
        assert np.array_equal(results, MODEL.reference(RECORDS))
    assert len(opened_files) <= 1
    assert Path("1.parquet").read_bytes() == Path("3.parquet").read_bytes()
    times_ps = parquet.read_table("3.parquet")["time_ps"].to_pylist()
    assert times_ps == recording.times_ps.tolist()
    assert times_ps[-1] > 34 * 3600 * 10**12
    assert not list(Path().glob("*unfinished"))


def test_workers_receive_file_options_and_non_utf8_file_names():
    valid_name, empty_name = os.fsdecode(b"run_\xff.raw"), os.fsdecode(b"empty_\xff.raw")
    Path(valid_name).write_bytes(RECORDS.astype(">u2").tobytes())
    Path(empty_name).touch()
    options = {"record_length": np.int64(256), "sample_type": "uint16be", "sample_rate": "250MHz", "adc_bits": 12}
    with pytest.raises(BadFilesError) as error_info:
        ps.classify(MODEL, valid_name, empty_name, jobs=2, **options)
    assert np.array_equal(error_info.value.results, MODEL.reference(RECORDS))
    assert re.match(f"{empty_name}: .*is empty", error_info.value.failures[empty_name])


def test_script_without_main_guard_runs_once():
    call = "ps.classify('station.json', 'lago', channel=0, jobs=2)"
    Path("script.py").write_text(f"import pulsesmith as ps\nprint('start')\nprint(len({call}))\n")
    process_result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process_result.stdout, process_result.stderr) == ("start\n48\n", "")


@pytest.mark.slow
def test_task_of_killed_worker_is_retried():
    expected_table = extend_archive()
    with subprocess.Popen([*CLASSIFY_ARGV, "-j", "2"]) as process:
        wait_until(lambda: len(list_checkpoints()) > 13)
        worker_pids = " ".join(path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children"))
        os.kill(int(worker_pids.split()[0]), signal.SIGKILL)
    assert process.returncode == 0
    assert Path("e.csv").read_bytes() == expected_table
    assert not CHECKPOINT_DIRECTORY.exists()


@pytest.mark.slow
def test_cluster_gives_the_same_table_when_a_worker_is_killed(cli, distributed):
    expected_table = extend_archive()
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        worker_pid = min(client.run(os.getpid).values())

        def kill_worker():
            wait_until(lambda: len(list_checkpoints()) > 13)
            os.kill(worker_pid, signal.SIGKILL)
            return len(list_checkpoints())

        checkpoint_count_future = pool.submit(kill_worker)
        assert cli(CLASSIFY_COMMAND, "--scheduler", cluster.scheduler_address).status == 0
        assert checkpoint_count_future.result() < 60
        assert Path("e.csv").read_bytes() == expected_table

        write_archive_file(1, b"")
        with pytest.raises(BadFilesError, match=r"h1\.dat\.bz2: .*is empty") as error_info:
            ps.classify(STATION_MODEL, "lago/h0.dat.bz2", "lago/h1.dat.bz2", channel=0, scheduler=client)
        assert np.array_equal(error_info.value.results, MODEL.reference(RECORDS[:4]))
        assert client.status == "running"


def test_unreachable_scheduler_is_reported(cli, distributed, monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        result = cli(CLASSIFY_COMMAND, "--scheduler", address)
        assert result.err.startswith(f"error: cannot reach a Dask scheduler at {address}")
        assert "unknown address scheme" in cli(CLASSIFY_COMMAND, "--scheduler", address.replace("tcp", "tpc")).err
    assert not list(Path().glob("e.csv*"))
