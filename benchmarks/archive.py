"""The speed of `classify` on a station's archive of compressed LAGO files.

python -m benchmarks.archive [--small 2000] [--large 20] [--directory DIR]

Each time is that of the whole command. The Dask cluster is local, has a worker for each core, and is already running.
Linux only.
"""

import argparse
import bz2
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pulsesmith as ps
from benchmarks.mutations import measure_peak_memory
from pulsesmith.inference.batch.executors import get_cpu_count
from pulsesmith.model import Records
from tests.support import writers
from tests.support.workloads import make_two_classes

RECORD_LENGTH = 32
SMALL_FILE_EVENT_COUNT, LARGE_FILE_EVENT_COUNT = 40, 16_000


def make_pulses(event_count: int) -> dict[str, Records]:
    return {name: records[:, 16 : 16 + RECORD_LENGTH] for name, records in make_two_classes(event_count).items()}


def write_archive(directory: Path, file_count: int, event_count: int) -> Path:
    """Write files with identical pulses, which `classify` cannot exploit, and return their directory."""
    content = bz2.compress(writers.encode_lago(np.concatenate(list(make_pulses(event_count).values()))))
    directory.mkdir()
    for index in range(file_count):
        (directory / f"station_{index:05}h.dat.bz2").write_bytes(content)
    return directory


def time_decompression(directory: Path) -> tuple[float, int]:
    """Return the seconds to decompress `directory` on one core, and the decompressed size."""
    start = time.perf_counter()
    text_bytes = sum(len(bz2.decompress(path.read_bytes())) for path in directory.iterdir())
    return time.perf_counter() - start, text_bytes


def time_classify(model_path: Path, directory: Path, *options: str) -> tuple[float, int, bytes]:
    """Return the command's seconds, the peak memory of all its processes, and the output table."""
    table_path, start, peak_bytes = directory.with_suffix(".parquet"), time.perf_counter(), 0
    arguments = [
        sys.executable,
        "-m",
        "pulsesmith",
        "classify",
        model_path,
        directory,
        "--channel",
        "0",
        "-o",
        table_path,
        *options,
    ]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:  # type: ignore[arg-type]
        while process.poll() is None:
            peak_bytes = max(peak_bytes, sum(measure_peak_memory(process.pid)))
            time.sleep(0.03)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_bytes, table_path.read_bytes()


def print_table(directory: Path, small_file_count: int, large_file_count: int, scheduler: str) -> None:
    model_path = directory / "model.json"
    ps.train(make_pulses(2000), model="charge-comparison", sample_rate="125MHz", adc_bits=14).save(model_path)
    print(
        "| Files | Events | MB of text | Decompression only, s | One process, s | All cores, s | Dask, s "
        f"| All cores: peak MB | All cores: time for 10 x the files |\n{'|---' * 9}|"
    )
    for file_count, event_count in (
        (small_file_count, SMALL_FILE_EVENT_COUNT),
        (large_file_count, LARGE_FILE_EVENT_COUNT),
    ):
        full_archive = write_archive(directory / f"full-{event_count}", file_count, event_count)
        reduced_seconds, _, _ = time_classify(
            model_path, write_archive(directory / f"reduced-{event_count}", file_count // 10, event_count)
        )
        decompression_seconds, text_bytes = time_decompression(full_archive)
        serial_run, parallel_run, dask_run = (
            time_classify(model_path, full_archive, *arguments)
            for arguments in (["-j", "1"], [], ["--scheduler", scheduler])
        )
        assert serial_run[2] == parallel_run[2] == dask_run[2]
        print(
            f"| {file_count:,} | {file_count * event_count:,} | {text_bytes / 1e6:.0f} | {decompression_seconds:.1f} "
            f"| {serial_run[0]:.1f} | {parallel_run[0]:.1f} "
            f"| {dask_run[0]:.1f} | {parallel_run[1] / 1e6:.0f} | {parallel_run[0] / reduced_seconds:.1f} x |",
            flush=True,
        )


def main() -> None:
    from distributed import LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=2000)
    parser.add_argument("--large", type=int, default=20)
    parser.add_argument("--directory")
    arguments = parser.parse_args()
    # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
    loopback_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        tempfile.TemporaryDirectory(dir=arguments.directory) as directory,
        LocalCluster(n_workers=get_cpu_count(), threads_per_worker=1, **loopback_options) as cluster,
    ):
        print_table(Path(directory), arguments.small, arguments.large, cluster.scheduler_address)
    print(f"\nLoad: {os.getloadavg()[0]:.1f} on {get_cpu_count()} cores")


if __name__ == "__main__":
    main()
