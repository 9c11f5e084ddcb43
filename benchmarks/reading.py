"""The speed and the memory use of reading and classifying files. Linux only.

python -m benchmarks.reading [text] [binary] [scaling] [classify] [--gigabytes 5] [--directory DIR]

The files are written to a temporary directory under DIR, which needs --gigabytes of free space.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pulsesmith as ps
from benchmarks.mutations import measure_peak_memory
from pulsesmith.model import Records
from tests.support import writers
from tests.support.workloads import make_two_classes, train_reference_model

SAMPLE_COUNT = 20_000_000


def make_records(event_count: int, length: int = 256) -> Records:
    """Return `event_count` simulated records of `length` samples."""
    base_records = np.concatenate(list(make_two_classes(min(event_count, 8192)).values()))
    return np.resize(base_records[:, 20 : 20 + length] if length < 256 else base_records, (event_count, length))


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the minimum duration of 3 calls of `function`, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=3))


def measure_read_seconds(path: Path, write: Callable[[Records], bytes], records: Records, options: Any) -> float:
    """Return the seconds that `read` takes with `options` for `records`, which `write` encodes into `path`."""
    path.write_bytes(write(records))
    assert np.array_equal(ps.read(path, **options).records, records)
    return measure_min_seconds(partial(ps.read, path, **options))


def measure_text_formats(directory: Path) -> None:
    """Print the read time of each text format and that of pandas. The files are written to `directory`."""
    import pandas as pd

    def make_replacing_encoder(old_bytes: bytes, new_bytes: bytes) -> Callable[[Records], bytes]:
        return lambda records: writers.encode_table(records).replace(old_bytes, new_bytes)

    def encode_decimal_commas(records: Records) -> bytes:
        return writers.encode_table(records.astype(float)).replace(b",", b";").replace(b".", b",")

    formats, encode_headerless = (
        writers.list_text_formats(256),
        partial(writers.encode_wavedump_text, has_headers=False),
    )
    # The writer, the record length, and the options of pandas. If pandas cannot read a format, it reads the samples
    # only.
    cases: dict[str, tuple[writers.Writer, int, dict[str, Any]]] = {
        "table, 256 samples": (formats["table"], 256, {}),
        "table, 12 samples": (formats["table"], 12, {}),
        "table, 2,048 samples": (formats["table"], 2048, {}),
        "table, CRLF": (writers.Writer(make_replacing_encoder(b"\n", b"\r\n")), 256, {}),
        "table, decimal commas": (writers.Writer(encode_decimal_commas), 256, {"sep": ";", "decimal": ","}),
        "CoMPASS CSV": (formats["CoMPASS CSV"], 256, {"sep": ";", "header": None, "skiprows": 1}),
        "WaveDump ASCII": (formats["WaveDump 1 ASCII"], 256, {"header": None}),
        "WaveDump ASCII, no headers": (formats["WaveDump 1 ASCII, no headers"], 256, {"header": None}),
        "LAGO": (formats["LAGO"], 32, {"sep": r"\s+", "comment": "#", "header": None}),
        "LeCroy": (formats["LeCroy"], 256, {}),
    }
    print(f"| {SAMPLE_COUNT:,} samples | MB | read, s | pandas, s | pandas / read | Time for 10 x the input |")
    print("|---" * 6 + "|")
    path = directory / "run.txt"
    for name, (writer, length, pandas_options) in cases.items():
        records = make_records(SAMPLE_COUNT // length, length)
        small_file_seconds = measure_read_seconds(path, writer.write, records[: len(records) // 10], writer.options)
        read_seconds, size = measure_read_seconds(path, writer.write, records, writer.options), path.stat().st_size
        if name == "WaveDump ASCII":
            path.write_bytes(encode_headerless(records))
        pandas_options = {"skiprows": len(records) + 3} if name == "LeCroy" else pandas_options
        pandas_seconds = measure_min_seconds(partial(pd.read_csv, path, **pandas_options))
        print(
            f"| {name} | {size / 1e6:.0f} | {read_seconds:.2f} | {pandas_seconds:.2f} "
            f"| {pandas_seconds / read_seconds:.1f} | {read_seconds / small_file_seconds:.1f} x |"
        )


def measure_binary_formats(directory: Path) -> None:
    """Print the event rate of reading each binary format. The files are written to `directory`."""
    records, formats = make_records(200_000), writers.list_binary_formats(256)
    print(f"| {len(records):,} events of 256 samples | Million events a second |\n|---|---|")
    for name in ("CoMPASS v2", "WaveDump 1", "WaveDump 2", "npy", "npz", "LH5", "MATLAB 7", "CoMPASS ROOT"):
        seconds = measure_read_seconds(directory / "run.dat", formats[name].write, records, formats[name].options)
        print(f"| {name} | {len(records) / seconds / 1e6:.1f} |")


def measure_scaling(directory: Path) -> None:
    """Print the time and the peak memory of `read` at 5 and 50 million samples.

    The files are written to `directory`.
    """
    formats = writers.list_binary_formats(256) | writers.list_reshaping_formats()
    names = ["LeCroy .trc", "Tektronix .wfm", "Tektronix .isf", "Tektronix .mat", "Keysight .bin", "DRS4", "ABCD"]
    print(f"| Format | MB | read, s | Time for 10 x the input | Peak MB, 1 x | Peak MB, 10 x |\n{'|---' * 6}|")
    for name in [*names, "WAV", "TDMS", "Parquet, lists", "Parquet, columns"]:
        writer, path, seconds, peaks = formats[name], directory / "run.dat", [], []
        length = 1024 if name == "DRS4" else 256
        for sample_count in (5_000_000, 50_000_000):
            records = make_records(sample_count // 1024 * 4).reshape(-1, length)
            path.write_bytes(writer.write(records))
            assert np.array_equal(ps.read(path, **writer.options).records.ravel(), records.ravel())
            seconds.append(measure_min_seconds(partial(ps.read, path, **writer.options)))
            script = (
                f"import os, pulsesmith as ps; ps.read({str(path)!r}, **{writer.options!r}); "
                "from benchmarks.mutations import measure_peak_memory; "
                "print(sum(measure_peak_memory(os.getpid())))"
            )
            peaks.append(int(subprocess.check_output([sys.executable, "-W", "ignore", "-c", script])) / 1e6)
        print(
            f"| {name} | {path.stat().st_size / 1e6:.0f} | {seconds[1]:.2f} | {seconds[1] / seconds[0]:.1f} x "
            f"| {peaks[0]:.0f} | {peaks[1]:.0f} |",
            flush=True,
        )


def _evict_from_page_cache(path: Path) -> None:
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _measure_raw_read(path: Path) -> float:
    buffer, start_time = bytearray(2**22), time.perf_counter()
    with path.open("rb", buffering=0) as stream:
        while stream.readinto(buffer):
            pass
    return time.perf_counter() - start_time


def _measure_command(*arguments: str | Path) -> tuple[float, int]:
    """Return the duration in seconds of a command, including its startup, and the peak memory of its process tree."""
    start_time, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "pulsesmith", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, sum(measure_peak_memory(process.pid)))
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start_time, peak_bytes


def measure_classification(directory: Path, gigabytes: float) -> None:
    """Print the throughput of `classify` for CoMPASS files of up to `gigabytes`, which are written to `directory`."""
    from pyarrow import parquet

    model, path, records = train_reference_model(), directory / "run.BIN", make_records(8192)
    model.save(directory / "model.json")
    chunk, expected_scores = writers.encode_compass(records, header=False), model.reference(records)["score"]
    print("| CoMPASS file | Cache | Output | s | Million events a second | Peak MB | Raw read, s | Ratio | Load |")
    print("|---" * 9 + "|")
    for size in (gigabytes / 10, gigabytes):
        chunk_count = round(size * 1e9 / len(chunk))
        with path.open("wb") as stream:
            stream.writelines([writers.encode_compass(records[:0]), *[chunk] * chunk_count])
        for cache, output in (("cold", "parquet"), ("warm", "parquet"), ("warm", "csv")):
            prepare_cache = _evict_from_page_cache if cache == "cold" else _measure_raw_read
            prepare_cache(path)
            raw_read_seconds = _measure_raw_read(path)
            prepare_cache(path)
            load_average, table = os.getloadavg()[0], directory / f"events.{output}"
            seconds, peak_bytes = _measure_command("classify", directory / "model.json", path, "-o", table)
            if output == "parquet":
                scores = parquet.read_table(table, columns=["score"])["score"].to_numpy()
                assert np.array_equal(scores, np.tile(expected_scores, chunk_count))
            rate = chunk_count * len(records) / seconds / 1e6
            print(
                f"| {size:g} GB | {cache} | {output} | {seconds:.1f} | {rate:.2f} | {peak_bytes / 1e6:.0f} "
                f"| {raw_read_seconds:.2f} | {seconds / raw_read_seconds:.1f} | {load_average:.1f} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["text", "binary", "scaling", "classify"])
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--directory")
    arguments = parser.parse_args()
    sections: dict[str, Callable[[Path], None]] = {
        "text": measure_text_formats,
        "binary": measure_binary_formats,
        "scaling": measure_scaling,
    }
    sections["classify"] = partial(measure_classification, gigabytes=arguments.gigabytes)
    warnings.filterwarnings("ignore", ".*not ADC codes")
    for section in arguments.sections:
        with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
            sections[section](Path(directory))
        print(f"\nLoad: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores\n", flush=True)


if __name__ == "__main__":
    main()
