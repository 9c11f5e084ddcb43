"""Helpers for tests that observe other processes and the files that they write."""

import time
from pathlib import Path


def wait_until(predicate, timeout_s=120):
    """Poll `predicate` until it is true. Fail after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
        time.sleep(0.005)


def snapshot_directory():
    """Return the content of each file below the working directory, and None for each subdirectory, by path."""
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}
