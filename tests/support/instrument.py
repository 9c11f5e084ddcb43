"""Building and running generated instruments."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import pulsesmith as ps
from pulsesmith.model.results import STREAM_EVENT
from tests.support.compilers import run_command
from tests.support.processes import wait_until

C_DIRECTORY = Path(__file__).with_name("instrument_c")
STRICT_FLAGS = "-std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
TIMEOUT_S = 60
"""A request timeout that a loaded machine meets."""


def change_sample_rate(model, sample_rate_hz):
    """Return `model` for another sample rate."""
    return model.model_copy(update={"input": model.input.model_copy(update={"sample_rate_hz": float(sample_rate_hz)})})


def build_linux_instrument(model, directory, flags=f"-O1 {STRICT_FLAGS}", **options):
    """Generate `model` for the board `linux` with `options`, build it with `flags`, and return the executable."""
    ps.generate(model, "c", directory, board="linux", **options)
    run_command("make", "-C", directory, f"CFLAGS={flags}")
    return Path(directory, f"{options.get('name', 'psd')}_instrument").resolve()


@contextmanager
def _run_process(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def run_linux_process(executable, *arguments):
    """Run an instrument with `arguments`, and yield its URL and its process."""
    with _run_process([executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        assert line.startswith("listening on "), line
        yield line.split()[-1], process


@contextmanager
def run_linux_instrument(executable, replay_path, port=0):
    """Run an instrument that replays `replay_path`, and yield its URL."""
    with run_linux_process(executable, "--port", port, "--replay", replay_path) as (url, _):
        yield url


@contextmanager
def run_qemu_instrument(directory, replay_path):
    """Build a directory for the board `mps2-an386`, run it with `make run`, and yield its URL."""
    run_command("make", "-C", directory, f"CFLAGS={STRICT_FLAGS}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = run_command("make", "-sn", "-C", directory, "run", f"REPLAY={os.fspath(replay_path)}", f"PORT={port}")
    with _run_process(["sh", "-c", command], cwd=directory) as process:

        def is_listening():
            assert process.poll() is None, "QEMU has exited"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening)
        yield f"socket://127.0.0.1:{port}"


def read_acquisition(instrument, has_records=False):
    """Read until the acquisition is finished, and return its event batches and its record batches."""
    event_batches, record_batches = [], []

    def read_queues():
        event_batches.extend(instrument.read_events())
        if has_records:
            record_batches.append(instrument.read_records())
        return instrument.is_finished

    wait_until(read_queues)
    return event_batches, record_batches


def concatenate_events(batches):
    """Return the events of all event batches or record batches in `batches`."""
    return np.concatenate([np.zeros(0, STREAM_EVENT), *(batch.events for batch in batches)])
