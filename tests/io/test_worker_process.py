"""The worker protocol: data transfer, error reports, resource limits and process lifetime."""

import os
import signal
import subprocess
import sys
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pulsesmith.io.worker_process import HandlerError, Packet, WorkerConfig, WorkerCrashError, WorkerPool
from tests.support.paths import ROOT

HANDLER_NAME = "tests.support.worker_handlers:handle_request"
CONFIG = WorkerConfig(HANDLER_NAME, {"OPENBLAS_NUM_THREADS": "1"}, blocked_modules=["wave"], stderr="capture")


@pytest.fixture(scope="module")
def pool():
    with closing(WorkerPool(CONFIG)) as worker_pool:
        yield worker_pool


def get_worker_pid(pool):
    return pool.run_request(Packet({})).message["pid"]


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


def test_arrays_round_trip(pool):
    arrays = {
        "large": np.arange(2**20, dtype=np.int32).reshape(-1, 4),
        "strided": np.arange(24.0).reshape(4, 6).T[::2],
        "big_endian": np.arange(5, dtype=">u2"),
        "strings": np.array(["gamma", "neutron"]),
        "empty": np.empty((3, 0), np.int16),
        "scalar": np.array(True),
    }
    reply = pool.run_request(Packet({}, arrays))
    assert list(reply.arrays) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(reply.arrays[name], array, strict=True)


def test_message_converts_paths_sets_and_numpy_scalars(pool):
    file_name = os.fsdecode(b"line\nbreak\xff")
    reply = pool.run_request(Packet({"values": [Path(file_name), {1}, np.int64(2**62)]}))
    assert reply.message["values"] == [file_name, [1], 2**62]


def test_python_objects_are_rejected_in_both_directions(pool):
    with pytest.raises(HandlerError, match="TypeError"):
        pool.run_request(Packet({"action": "return_objects"}))
    for request in (Packet({"value": object()}), Packet({}, {"objects": np.array([{}], object)})):
        with pytest.raises(TypeError):
            pool.run_request(request)


def test_progress_arrives_in_order_despite_printed_text(pool):
    packets = []
    pool.run_request(Packet({"action": "report_progress"}), packets.append)
    assert [packet.message["index"] for packet in packets] == [0, 1, 2]


def test_handler_exception_is_reported_and_worker_is_reused(pool):
    pid = get_worker_pid(pool)
    with pytest.raises(HandlerError, match=r"^ModuleNotFoundError: .*wave"):
        pool.run_request(Packet({"action": "import", "module": "wave"}))
    assert get_worker_pid(pool) == pid


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        ("exit", "exited with status 3: last line"),
        ("kill", "was killed by SIGKILL"),
        ("loop", "exceeded its CPU time limit"),
    ],
)
def test_crash_is_reported_and_worker_is_replaced(pool, action, expected_message):
    pid = get_worker_pid(pool)
    with pytest.raises(WorkerCrashError, match=f"^{expected_message}$"):
        pool.run_request(Packet({"action": action}))
    assert get_worker_pid(pool) != pid


def test_memory_limit_fails_large_allocation(pool):
    with pytest.raises(HandlerError, match="MemoryError"):
        pool.run_request(Packet({"action": "allocate"}))


def test_handler_import_error_is_reported():
    with (
        closing(WorkerPool(replace(CONFIG, handler_name="no_such_module:handle_request"))) as pool,
        pytest.raises(WorkerCrashError, match="No module named 'no_such_module'"),
    ):
        get_worker_pid(pool)


def test_worker_killed_while_idle_is_replaced(pool):
    pid = get_worker_pid(pool)
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert get_worker_pid(pool) != pid


def test_interrupt_stops_busy_worker(pool):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    pid = get_worker_pid(pool)
    with pytest.raises(KeyboardInterrupt):
        pool.run_request(Packet({"action": "sleep"}), raise_interrupt)
    assert not is_running(pid)


def test_close_lets_concurrent_workers_clean_up_and_rejects_requests(tmp_path):
    cleanup_paths = [tmp_path / "first", tmp_path / "second"]
    with closing(WorkerPool(replace(CONFIG, cleanup_timeout_s=60))) as pool:
        replies = [pool.iter_replies(Packet({"action": "sleep", "cleanup_path": path})) for path in cleanup_paths]
        pids = {next(generator)[1].message["pid"] for generator in replies}
    assert len(pids) == 2
    assert not any(map(is_running, pids))
    assert all(path.exists() for path in cleanup_paths)
    with pytest.raises(CancelledError):
        get_worker_pid(pool)


def test_busy_worker_exits_when_parent_is_killed(tmp_path):
    cleanup_path = tmp_path / "cleanup"
    program = f"""
import os, signal
from pulsesmith.io.worker_process import Packet, WorkerConfig, WorkerPool
pool = WorkerPool(WorkerConfig({HANDLER_NAME!r}, stderr="inherit"))
request = Packet({{"action": "sleep", "cleanup_path": {str(cleanup_path)!r}}})
pool.run_request(request, lambda _: os.kill(os.getpid(), signal.SIGKILL))
"""
    # The worker inherits the stderr pipe, so `run` returns only when the worker has exited too.
    process_result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, timeout=60)
    assert (process_result.returncode, process_result.stderr) == (-signal.SIGKILL, b"")
    assert cleanup_path.exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_does_not_stop_workers_of_its_parent(pool):
    pid = get_worker_pid(pool)
    if (forked_pid := os.fork()) == 0:
        try:
            pool.stop_workers()
        finally:
            os._exit(0)
    os.waitpid(forked_pid, 0)
    assert get_worker_pid(pool) == pid
