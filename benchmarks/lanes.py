"""Compare the EJ-309 core at 1, 2, 4 and 8 samples per clock with the reference, in Verilator.

Each core classifies all real EJ-309 pulses as records, and then as a stream. It also gets ten million simulated samples
in segments. Every segment follows a reset within a pulse, and has its own gaps, stalls and thresholds.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pulsesmith as ps
from benchmarks.fpga import load_or_train
from pulsesmith.model import Records
from pulsesmith.simulation.stream import build_stream
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import verilator
from pulsesmith.targets.zynq.vhdl.architectures import SAMPLES_PER_CLOCK_OPTIONS, Architecture
from pulsesmith.targets.zynq.vhdl.front_end_stimulus import send_stream
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from pulsesmith.targets.zynq.vhdl.testbench import Responses
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.workloads import read_ej309

SEGMENT_COUNT, SEGMENT_LENGTH = 20, 500_000
# The percentages of clocks without input and with a stalled output.
STALL_RATES = ((0, 0), (0, 50), (5, 20), (30, 50))
# It is odd, so the pulses of the real stream visit all lanes.
REAL_PULSE_SPACING = 301
_INTERRUPTED_SAMPLE_COUNT = 2048


def build_real_stream(model: ps.Model, records: Records) -> Records:
    """Return the codes of a stream with each of `records` in turn, shifted to a common baseline."""
    baselines = np.rint(model.conditioning.compute_baseline(records))
    heights = np.pad(records - baselines, [(1, 0), (0, REAL_PULSE_SPACING - records.shape[1])])
    return model.input.adc.validate_codes(np.clip(np.median(baselines) + heights.ravel(), *model.input.adc.range))


def iter_simulated_segments(model: ps.Model) -> Iterator[tuple[dict[str, int], Records]]:
    """Yield the thresholds and the codes of each segment: EJ-309 pulses up to 1 MHz, or a stress stream."""
    rng, adc = np.random.default_rng(0), model.input.adc
    for index in range(SEGMENT_COUNT):
        codes: Records
        if index % 2:
            codes = generate_stress_stream(model, SEGMENT_LENGTH // 100, seed=index)[:SEGMENT_LENGTH]
        else:
            records = ps.simulate("ej309", 200 * (index // 2 + 1), seed=index).records
            codes = build_stream(records, 32, adc, SEGMENT_LENGTH, rng)
        thresholds = {"hold_off": int(rng.integers(40)), "dead_time": int(rng.integers(300))} if index % 3 == 2 else {}
        yield thresholds, codes


def count_mismatches(responses: Responses, stimulus: Stimulus) -> int:
    """Return the number of results and register values in `responses` that differ from those in `stimulus`."""
    if len(responses.beats) != len(stimulus.beats):
        return max(len(responses.beats), len(stimulus.beats))
    return int((responses.beats != stimulus.beats).sum() + (responses.words != stimulus.words).sum())


def measure_core(model: ps.Model, samples_per_clock: int, records: Records, build_directory: Path) -> bool:
    """Print the mismatches of the core of `model` with `samples_per_clock`, and return whether there are none."""
    core_path = ps.generate(model, "vhdl", build_directory / "core", samples_per_clock=samples_per_clock)
    directory = OutputDirectory.open(core_path)
    architecture = Architecture.from_directory(directory)
    simulation = verilator.build_in_verilator(directory, architecture, build_directory / "verilator")
    mismatch_count = count_mismatches(*verilator.run_records(simulation, model, architecture, records))
    print(f"{samples_per_clock} per clock: {mismatch_count} mismatches in {len(records):,} real records", flush=True)
    has_passed = not mismatch_count

    streams = {"real": [({}, build_real_stream(model, records))], "simulated": iter_simulated_segments(model)}
    for name, segments in streams.items():
        mismatch_count, sample_count, lane_counts = 0, 0, np.zeros(samples_per_clock, int)
        for index, (thresholds, codes) in enumerate(segments):
            stimulus = Stimulus(model, architecture)
            stimulus.set_stall_rates(0, 100)
            stimulus.send_samples(codes[: _INTERRUPTED_SAMPLE_COUNT + 8 * index])
            stimulus.apply_reset()
            stimulus.set_stall_rates(*STALL_RATES[(index // 2 + 2) % len(STALL_RATES)])
            send_stream(stimulus, [(thresholds, codes)])
            mismatch_count += count_mismatches(simulation.run_stimulus(stimulus), stimulus)
            sample_count += len(codes)
            lane_counts += np.bincount(stimulus.beats["time"] % samples_per_clock, minlength=samples_per_clock)
        print(
            f"  {name} stream: {mismatch_count} mismatches in {lane_counts.sum():,} events of {sample_count:,} samples;"
            f" at least {lane_counts.min():,} triggers in each lane",
            flush=True,
        )
        has_passed &= not mismatch_count and bool(lane_counts.all())
    return has_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples_per_clock", nargs="*", type=int, default=SAMPLES_PER_CLOCK_OPTIONS)
    arguments = parser.parse_args()
    model = load_or_train("ej309-default")
    records = np.concatenate([recording.records for recording in read_ej309().values()])
    failed_counts = []
    for samples_per_clock in arguments.samples_per_clock:
        with tempfile.TemporaryDirectory() as build_directory:
            if not measure_core(model, samples_per_clock, records, Path(build_directory)):
                failed_counts.append(samples_per_clock)
    sys.exit(f"FAILED at {failed_counts} samples per clock" if failed_counts else 0)


if __name__ == "__main__":
    main()
