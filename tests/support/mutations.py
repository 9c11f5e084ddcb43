"""Seeded corruption of files, and the result of reading each corrupted file."""

import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import pulsesmith as ps
from tests.support import writers
from tests.support.workloads import make_two_classes

RECORD_LENGTH = 64
ACCEPTABLE_RESULTS = ("read", "rejected")
WRITERS = writers.list_binary_formats(RECORD_LENGTH) | writers.list_reshaping_formats()


def make_recording() -> ps.Recording:
    """Return the pulses that every mutated file is encoded from."""
    return ps.Recording(make_two_classes(48)["fast"][:, :RECORD_LENGTH])


def mutate_bytes(data: bytes, seed: int) -> bytes:
    """Return `data` with random bytes, extreme words, insertions, deletions or a truncation, determined by `seed`.

    Half of the mutations are in the first 256 bytes.
    """
    rng, content = np.random.default_rng(seed), bytearray(data)
    for _ in range(rng.integers(1, 4)):
        offset = int(rng.integers(min(len(content), 256) + 1 if rng.random() < 0.5 else len(content) + 1))
        mutation_type, size = rng.integers(8), int(rng.integers(1, 40))
        if mutation_type < 4:
            content[offset : offset + 1] = rng.bytes(1)
        elif mutation_type < 6:
            content[offset : offset + 4] = (b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\0\0\0\x40")[
                size % 4
            ]
        elif mutation_type == 6:
            content[offset : offset + size * (size % 2)] = rng.bytes(size * (1 - size % 2))
        else:
            del content[offset:]
    return bytes(content)


def read_mutated_files(writer: writers.Writer, seeds: Iterable[int], path: Path) -> Iterator[tuple[str, float]]:
    """Yield the result and the duration in seconds of reading a mutated file of `writer` at `path`, for each of
    `seeds`.

    The result is one of `ACCEPTABLE_RESULTS`, or a description of the failure.
    """
    data = writer.write(make_recording().records)
    for seed in seeds:
        path.write_bytes(mutate_bytes(data, seed))
        start_time = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore"):
                ps.read(path, **writer.options)
            result = "read"
        except ps.PulsesmithError as error:
            result = "rejected" if "\n" not in str(error) else "several lines"
            result = "large allocation" if "does not fit in memory" in str(error) else result
        except Exception as error:
            result = f"traceback: {error!r:.100}"
        yield result, time.perf_counter() - start_time
