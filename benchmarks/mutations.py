"""Seeded mutation of each binary format. A read must return pulses or a one-line error, in bounded time and memory.

python -m benchmarks.mutations [MUTATION_COUNT [FORMAT...]]
"""

import multiprocessing
import os
import re
import resource
import sys
import tempfile
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

from tests.support.mutations import ACCEPTABLE_RESULTS, WRITERS, read_mutated_files

TIMEOUT_SECONDS = 60
MEMORY_LIMIT_BYTES = 400 * 2**20
# One of each layout. The other names of `WRITERS` can be given as arguments.
FORMATS = (
    *("CoMPASS v2", "CoMPASS v1", "WaveDump 1", "WaveDump 1, x742, 8 words", "WaveDump 1, no headers"),
    *("WaveDump 2, 3 channels in mV", "npy", "npz", "LAGO, bzip2", "HDF5", "LH5, flattened", "MATLAB 5"),
    *("MATLAB 4", "MATLAB 7", "MATLAB 7.3", "CoMPASS ROOT", "ROOT RNTuple", "table, gzip"),
    *("LeCroy .trc", "Tektronix .wfm", "Tektronix .isf", "Tektronix .mat", "Keysight .bin", "DRS4", "ABCD", "WAV"),
    *("TDMS", "Parquet, lists", "Parquet, columns"),
)


def measure_peak_memory(process_id: int) -> list[int]:
    """Return the peak resident bytes of `process_id` and of each of its descendants, as Linux reports them."""
    try:
        match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
        descendant_ids = [
            pid
            for task in Path(f"/proc/{process_id}/task").iterdir()
            for pid in (task / "children").read_text().split()
        ]
    except OSError:  # The process has exited.
        return [0]
    return [
        int(match[1]) * 1024 if match else 0,
        *(peak for pid in descendant_ids for peak in measure_peak_memory(int(pid))),
    ]


def _run_worker(name: str, seeds: range, path: Path, pipe: Connection) -> None:
    # The limit also rejects allocations that are never written to.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, resource.RLIM_INFINITY))
    for seed, (result, seconds) in zip(seeds, read_mutated_files(WRITERS[name], seeds, path), strict=True):
        pipe.send((result, seconds, max(measure_peak_memory(os.getpid())) if seed % 20 == 19 else 0))


def measure_format(name: str, mutation_count: int, path: Path) -> str:
    """Return the table row of the format `name` for `mutation_count` mutated files, which are written to `path`.

    The reads run in a worker process, so that a crash or a timeout is counted and does not end the benchmark.
    """
    counts, max_seconds, max_resident_bytes, seed = Counter[str](), 0.0, 0, 0
    while seed < mutation_count:
        parent_pipe, worker_pipe = multiprocessing.Pipe()
        worker_process = multiprocessing.Process(
            target=_run_worker, args=(name, range(seed, mutation_count), path, worker_pipe)
        )
        worker_process.start()
        worker_pipe.close()
        result = ""
        while seed < mutation_count and result not in ("crash", "timeout"):
            try:
                result, seconds, resident_bytes = (
                    parent_pipe.recv() if parent_pipe.poll(TIMEOUT_SECONDS) else ("timeout", 0, 0)
                )
            except EOFError:
                result, seconds, resident_bytes = "crash", 0, 0
            if result not in ACCEPTABLE_RESULTS:
                print(f"{name}, seed {seed}: {result}", file=sys.stderr)
            counts[result if result in ACCEPTABLE_RESULTS else "failures"] += 1
            max_seconds, max_resident_bytes, seed = (
                max(max_seconds, seconds),
                max(max_resident_bytes, resident_bytes),
                seed + 1,
            )
        worker_process.kill()
        worker_process.join()
    count_cells = " | ".join(f"{counts[category]:,}" for category in (*ACCEPTABLE_RESULTS, "failures"))
    return f"| {name} | {count_cells} | {max_seconds:.2f} | {max_resident_bytes / 1e6:.0f} |"


def main(mutation_count: str = "10000", *names: str) -> None:
    """Print the results of `mutation_count` mutations of each format in `names`."""
    print(f"| Format | Read | Rejected | Failures | Max. time, s | Resident, MB |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as directory:
        for name in names or FORMATS:
            print(measure_format(name, int(mutation_count), Path(directory, "run.dat")), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
