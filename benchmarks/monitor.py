"""The event rate that `monitor` records from the board `linux`, its memory, and what SIGKILL loses."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil  # type: ignore[import-untyped]

import pulsesmith as ps
from pulsesmith.device.recording.tables import TABLE_OPENERS
from pulsesmith.inference.event_table import Origin, TableLayout
from pulsesmith.model.results import FIR_RESULT
from tests.support.instrument import build_linux_instrument, change_sample_rate, run_linux_instrument
from tests.support.monitoring import generate_words
from tests.support.stream_inputs import make_stream_model

SAMPLE_RATE_HZ = 50_000_000
MEAN_SPACING = 100
DURATION_S = 10
KILL_TIME_S = 3
COMMIT_ROW_COUNT, COMMIT_COUNT = 60_000, 400


def start_monitor(url: str, *options: object) -> subprocess.Popen[str]:
    """Start `monitor` on `url` with `options`, and return its process once the acquisition runs."""
    command = [sys.executable, "-m", "pulsesmith", "monitor", url, "--json", *map(str, options)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stderr and "Acquiring" in process.stderr.readline()
    return process


def format_peaks(values: list[float]) -> str:
    """Return the maximum of each quarter of `values`."""
    return ", ".join(f"{quarter.max():.0f}" for quarter in np.array_split(values, 4))


def measure_recording(url: str, path: Path) -> None:
    """Print a table row for the recording of the whole replay at `url` into `path`."""
    process, start_time = start_monitor(url, "-o", path), time.monotonic()
    probe, memory_sizes = psutil.Process(process.pid), []
    start_cpu_s = cpu_s = sum(probe.cpu_times()[:2])
    while process.poll() is None:
        memory_sizes.append(probe.memory_info().rss / 1e6)
        cpu_s = sum(probe.cpu_times()[:2])
        time.sleep(0.05)
    elapsed_s, report = time.monotonic() - start_time, json.loads(process.communicate()[0])
    print(
        f"| {path.suffix} | {report['events']:,} | {report['dropped_events']:,} | {report['events'] / elapsed_s:,.0f} "
        f"| {report['events'] / (cpu_s - start_cpu_s):,.0f} | {format_peaks(memory_sizes)} |"
    )


def measure_long_table(path: Path) -> None:
    """Print the memory of the Parquet writer over a long run. Its allocator grows during the first row groups."""
    rows, memory_sizes = np.zeros(COMMIT_ROW_COUNT, FIR_RESULT), []
    rows["score"] = np.random.default_rng(0).integers(0, 10**6, len(rows))
    with TABLE_OPENERS["parquet"](path, TableLayout("0" * 16, ("a", "b", "rejected"), FIR_RESULT, False)) as append:
        for _ in range(COMMIT_COUNT):
            append([(Origin("", None, np.arange(len(rows)), None), rows)])
            memory_sizes.append(psutil.Process().memory_info().rss / 1e6)
    print(f"Parquet writer, {COMMIT_COUNT * len(rows):,} rows: peak MB in each quarter {format_peaks(memory_sizes)}")


def main() -> None:
    """Print the measurements."""
    model = change_sample_rate(make_stream_model(), SAMPLE_RATE_HZ)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        executable = build_linux_instrument(model, directory / "instrument", "-O2")
        words = generate_words(SAMPLE_RATE_HZ // 10 // MEAN_SPACING, MEAN_SPACING)
        with (directory / "words.bin").open("wb") as stream:
            for _ in range(10 * DURATION_S):
                stream.write(words)
        print("| Format | Events | Dropped | Events a second | For each CPU second | Peak MB in each quarter |")
        print("|---" * 6 + "|")
        with run_linux_instrument(executable, directory / "words.bin") as url:
            for suffix in (".csv", ".parquet"):
                measure_recording(url, directory / f"events{suffix}")

        model = change_sample_rate(model, SAMPLE_RATE_HZ // 50)
        executable = build_linux_instrument(model, directory / "slow_instrument", "-O2")
        with run_linux_instrument(executable, directory / "words.bin") as url:
            for suffix in (".csv", ".parquet"):
                table_path, records_path = directory / f"killed{suffix}", directory / f"killed{suffix}.npz"
                with start_monitor(url, "-o", table_path, "--records", records_path) as process:
                    time.sleep(KILL_TIME_S)
                    process.kill()
                times_s = [ps.analyze(model, path).real_time_s or 0 for path in (table_path, records_path)]
                print(f"SIGKILL after {KILL_TIME_S} s: {suffix} has {times_s[0]:.2f} s, .npz has {times_s[1]:.2f} s")
        measure_long_table(directory / "long.parquet")


if __name__ == "__main__":
    main()
