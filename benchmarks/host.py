"""The throughput of the Python API on one core, compared with pyFFTW, with dspeed, and with only reading the array."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyfftw
from numpy.typing import NDArray

import pulsesmith as ps
from benchmarks.cortex_m import BENCHMARK_DIRECTORY, BUILD_DIRECTORY, load_models
from pulsesmith.model import Records, Results

FFTW_CHUNK_SIZES = (64, 128, 256)
FFTW_PLANNING_S = 10
# Calls take the slices in turn, so that each reads from memory even if the last cache level has 300 MB.
SLICE_BYTES = 128 * 2**20
SLICE_COUNT = 5
REPEAT_COUNT = 10
DSPEED_REQUIREMENT = "dspeed==2.4.3"
# The start and stop indices of a charge comparison for the EJ-309 records.
DSPEED_GATES = {"baseline": (0, 64), "total": (94, 145), "tail": (104, 145)}

type Classifier = Callable[[Records], Any]


class FftwPipeline:
    """The reference model in float32, in chunks, with preallocated buffers and an exhaustive FFTW plan."""

    def __init__(self, model: ps.Model, chunk_size: int) -> None:
        self._chunk_size = chunk_size
        self._points = pyfftw.empty_aligned((chunk_size, 256), dtype="float32")
        self._bins = pyfftw.empty_aligned((chunk_size, 129), dtype="complex64")
        self._plan = pyfftw.FFTW(
            self._points,
            self._bins,
            flags=["FFTW_EXHAUSTIVE", "FFTW_DESTROY_INPUT"],
            planning_timelimit=FFTW_PLANNING_S,
        )
        # Each weight is repeated, so that one dot product weights |Re| + |Im|.
        self._weights = np.repeat(model.layers[0].matrix[0], 2).astype(np.float32)
        self._bias, self._mean = np.float32(model.layers[0].biases[0]), np.full(16, 1 / 16, dtype=np.float32)

    def __call__(self, records: Records) -> NDArray[np.float32]:
        """Return the margin of each of `records`."""
        margins, components = np.empty(len(records), dtype=np.float32), self._bins.view(np.float32)
        for start in range(0, len(records), self._chunk_size):
            self._points[:] = records[start : start + self._chunk_size]
            levels = self._points[:, :16] @ self._mean
            self._plan.execute()
            # The baseline and the polarity affect only bin 0, which saves a pass over the points.
            charges = components[:, 0] = 256 * levels - components[:, 0]
            np.abs(components, out=components)
            margins[start : start + self._chunk_size] = components @ self._weights / np.maximum(charges, 1) + self._bias
        return margins


def measure_min_seconds(classifiers: Mapping[str, Classifier], arrays: Sequence[Records]) -> dict[str, float]:
    """Return the minimum CPU time of each of `classifiers` in interleaved calls, which take `arrays` in turn.

    Each classifier must run in the calling thread, so that all rows have the same clock and the same thread count.
    """
    min_seconds, next_arrays = dict.fromkeys(classifiers, np.inf), cycle(arrays)
    for _ in range(REPEAT_COUNT):
        for (name, classify), records in zip(classifiers.items(), next_arrays, strict=False):
            start = time.thread_time()
            classify(records)
            min_seconds[name] = min(min_seconds[name], time.thread_time() - start)
    return min_seconds


def build_slices(pulses: Records) -> list[Records]:
    """Return equal slices of one large array that repeats `pulses`."""
    record_count = SLICE_BYTES // pulses[0].nbytes // max(FFTW_CHUNK_SIZES) * max(FFTW_CHUNK_SIZES)
    return np.split(np.resize(pulses, (SLICE_COUNT * record_count, pulses.shape[1])), SLICE_COUNT)


def compile_model(model: ps.Model, flags: str = "") -> Callable[[Records], Results]:
    """Return the C of `model`, compiled with `flags`, as a single-threaded function."""
    with tempfile.TemporaryDirectory() as directory:
        return partial(ps.compile(ps.generate(model, "c", directory), flags=flags.split()), threads=1)


def build_classifiers(model: ps.Model, flags: Sequence[str], pulses: Records) -> dict[str, Classifier]:
    """Return the API's single-threaded calls of `model`, and a build for each of `flags`, all checked on `pulses`."""
    classifiers: dict[str, Classifier] = {
        "ps.compile": compile_model(model),
        "ps.classify": partial(ps.classify, model, jobs=1),
    }
    classifiers |= {f"ps.compile {flag}": compile_model(model, flag) for flag in flags}
    expected = model.reference(pulses)
    for name, classify in classifiers.items():
        if not np.array_equal(classify(pulses), expected):
            sys.exit(f"the timings are invalid: {name} differs from the reference")
    return classifiers


def print_throughputs(title: str, seconds: Mapping[str, float], record_count: int, peer: str) -> None:
    """Print the table `title` from the `seconds` for `record_count` records, with speeds relative to `peer`."""
    print(f"\n| {title} | Million pulses a second of CPU time | Times {peer} |\n|---|---|---|")
    for name, duration in seconds.items():
        print(f"| {name} | {record_count / duration / 1e6:.2f} | {seconds[peer] / duration:.2f} |", flush=True)


def compare_with_fftw(model: ps.Model, pulses: Records, flags: Sequence[str]) -> None:
    """Print the throughput of the reference `model` on `pulses`, relative to pyFFTW's best chunk size."""
    pipelines = {f"pyFFTW, chunks of {size}": FftwPipeline(model, size) for size in FFTW_CHUNK_SIZES}
    slices = build_slices(pulses)
    test_records = slices[0][: 8 * max(FFTW_CHUNK_SIZES)]
    for name, pipeline in pipelines.items():
        if (agreement := np.mean((pipeline(test_records) > 0) == model.reference(test_records)["label"])) < 0.99:
            sys.exit(f"the timings are invalid: {name} agrees on {agreement:.1%} of the labels")
    # Short calls select the chunk size.
    chunk_seconds = measure_min_seconds(pipelines, np.split(slices[0], 32))
    peer = min(chunk_seconds, key=chunk_seconds.__getitem__)
    classifiers: dict[str, Classifier] = {
        peer: pipelines[peer],
        "numpy.max": np.max,
        **build_classifiers(model, flags, pulses),
    }
    print_throughputs("Reference workload", measure_min_seconds(classifiers, slices), len(slices[0]), peer)


def measure_dspeed_seconds(records: Records) -> dict[str, float]:
    """Return the minimum CPU time of each variant of dspeed's charge comparison for `records`.

    dspeed needs a newer h5py than TensorFlow accepts, so the first call installs it into a separate environment.
    """
    python = BUILD_DIRECTORY / "dspeed" / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1])
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", DSPEED_REQUIREMENT], check=True)
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "records.npy"), records)
        Path(directory, "gates.json").write_text(json.dumps(DSPEED_GATES))
        output = subprocess.check_output([python, BENCHMARK_DIRECTORY / "dspeed_peer.py", directory])
        fractions = np.load(Path(directory, "fractions.npy"))[:, :5000]
    baseline, total, tail = (records[:5000, start:stop] for start, stop in DSPEED_GATES.values())
    level = baseline.mean(axis=1, keepdims=True)
    expected = (tail - level).sum(axis=1) / (total - level).sum(axis=1)
    if (agreement := np.isclose(fractions, expected, atol=1e-3).mean(axis=1).min()) < 0.99:
        sys.exit(f"the timings are invalid: dspeed agrees on {agreement:.1%} of the tail fractions")
    return {f"dspeed, {name}": duration for name, duration in json.loads(output).items()}


def compare_with_reading(model: ps.Model, pulses: Records, flags: Sequence[str], has_dspeed: bool) -> None:
    """Print the throughput of the default `model` on `pulses`, and dspeed's if `has_dspeed`, relative to reading."""
    slices = build_slices(pulses)
    seconds = measure_min_seconds({"numpy.max": np.max, **build_classifiers(model, flags, pulses)}, slices)
    seconds |= measure_dspeed_seconds(slices[0]) if has_dspeed else {}
    print_throughputs("EJ-309, default model", seconds, len(slices[0]), "numpy.max")


def print_times_by_array_size(trained_models: Mapping[str, tuple[ps.Model, Records]]) -> None:
    """Print the time per pulse of each of `trained_models` for several array sizes."""
    counts = (1, 100, 10_000, 200_000)
    sizes = " | ".join(f"{count:,}" for count in counts)
    print(f"\n| Nanoseconds a pulse, in arrays of | {sizes} | Reference |\n{'|---' * 6}|")
    for name, (model, pulses) in trained_models.items():
        firmware, records = compile_model(model), np.resize(pulses, (counts[-1], pulses.shape[1]))
        cells = []
        for function, count in (*((firmware, count) for count in counts), (model.reference, 2000)):
            seconds = measure_min_seconds({name: function}, [records[:count]])
            cells.append(f"{1e9 * seconds[name] / count:,.0f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Print the throughput tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--march", nargs="*", default=[], help="also time builds for these, such as haswell (AVX2)")
    parser.add_argument("--dspeed", action="store_true", help="also time dspeed; the first run installs it in build/")
    parser.add_argument("--sizes", action="store_true", help="also time six models on arrays of several sizes")
    options = parser.parse_args()
    flags = [f"-march={architecture}" for architecture in options.march]
    models = load_models() if options.sizes else load_models(["fdpm-linear", "ej309-default"])
    compare_with_fftw(*models["fdpm-linear"], flags)
    compare_with_reading(*models["ej309-default"], flags, options.dspeed)
    if options.sizes:
        print_times_by_array_size(models)


if __name__ == "__main__":
    main()
