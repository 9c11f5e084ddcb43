"""Simulation of a model's VHDL classifier in GHDL, under classifier_bench.vhd."""

from pathlib import Path

import numpy as np

from pulsesmith.codegen.vhdl.block import Budget
from pulsesmith.codegen.vhdl.classifier import pipeline
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.registry import create_feature_emitter
from pulsesmith.model.results import RESULT
from pulsesmith.targets.tools import run_tool

RESET, IDLE, SAMPLE = (1, 0), (0, 0), (0, 1)


def create_layout(model, samples_per_clock=1):
    """Return the classifier layout of `model` for `samples_per_clock`."""
    return ClassifierLayout(model, model.decision, create_feature_emitter(model, samples_per_clock))


class Script:
    """The inputs in each clock, and the records whose results are expected."""

    def __init__(self, model, block, samples_per_clock=1):
        self.model, self.block, self.lane_count, self.rng = model, block, samples_per_clock, np.random.default_rng(0)
        self.rows, self.records, self.last_needed_clocks, self.discarded_clocks = [], [], [], []
        self.last_needed_index = create_layout(model).last_needed_index
        self.wait_clocks(1, RESET)

    def generate_codes(self, shape):
        """Return random codes in an array of `shape`."""
        low, high = self.model.input.adc.range
        return self.rng.integers(low, high + 1, shape)

    def wait_clocks(self, clock_count, control=IDLE):
        """Append `clock_count` clocks with random codes and indices, and with `control` as (reset, valid)."""
        shape = (clock_count, self.lane_count)
        lanes = np.dstack([self.generate_codes(shape), self.rng.integers(self.model.input.record_length, size=shape)])
        self.rows += [(*control, *row) for row in lanes.reshape(clock_count, 2 * self.lane_count).tolist()]

    def send_records(self, records, gap_probability=0.0):
        """Send `records` at the minimum spacing, or one sample more, so that they begin in every lane.

        With `gap_probability`, every second one has gaps, some long.
        """
        length, lane_count = self.model.input.record_length, self.lane_count
        extra_samples = (np.arange(len(records)) % 3 == 2) * (lane_count > 1)
        stops = np.cumsum(max(self.block.interval * lane_count, length) + extra_samples)
        starts = np.append(0, stops[:-1])
        sample_count = stops[-1] + -stops[-1] % lane_count
        codes, indices = self.generate_codes(sample_count), np.full(sample_count, length)
        pauses = np.zeros(sample_count // lane_count, int)
        for index, (start, record) in enumerate(zip(starts, records, strict=True)):
            codes[start : start + length], indices[start : start + length] = record, np.arange(length)
            beats = np.arange(start // lane_count, (start + length - 1) // lane_count + 1)
            pauses[beats] = self.rng.geometric(1 - gap_probability * (index % 2), len(beats)) - 1
            pauses[self.rng.choice(beats)] += self.block.latency * (gap_probability > 0 and index % 4 == 1)
        rows = np.column_stack([codes, indices]).reshape(-1, 2 * lane_count).tolist()
        for pause, row in zip(pauses.tolist(), rows, strict=True):
            if pause:
                self.wait_clocks(pause)
            if self.last_needed_index in row[1::2]:
                self.last_needed_clocks.append(len(self.rows))
            self.rows.append((*(SAMPLE if min(row[1::2]) < length else IDLE), *row))
        self.records += list(records)

    def interrupt_records(self, records, clock_count):
        """Send `records`, and discard them with a reset of one clock, `clock_count` clocks after the first begins."""
        self.wait_clocks(self.block.latency)
        start, record_count = len(self.rows), len(self.records)
        self.send_records(records)
        self.wait_clocks(clock_count)
        del self.rows[start + clock_count :], self.records[record_count:], self.last_needed_clocks[record_count:]
        self.wait_clocks(1, (1, clock_count % 2))
        self.discarded_clocks += range(start, len(self.rows))


def compile_classifier(model, directory, budget=None, samples_per_clock=1):
    """Build the classifier of `model` within `budget`, compile it in `directory`, and return its block."""
    budget = budget or Budget(max(model.input.record_length // samples_per_clock, 1), 80)
    block = pipeline.build_block(create_layout(model, samples_per_clock), "psd", budget)
    files = [directory / f"psd_{unit}.vhd" for unit in block.units]
    for file, text in zip(files, block.units.values(), strict=True):
        file.write_text(text)
    run_tool(
        ["ghdl", "-a", "--std=08", *files, Path(__file__).with_suffix(".vhd")],
        directory,
        "the classifier does not compile",
    )
    return block


def run_script(script, directory):
    """Simulate `script` in `directory`, and return the results and their clocks, without interrupted records."""
    script.wait_clocks(script.block.latency + 9)
    (directory / "script.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in script.rows))
    generic = f"-gLANE_COUNT={script.lane_count}"
    command = ["ghdl", "--elab-run", "--std=08", "classifier_bench", generic, "--ieee-asserts=disable"]
    lines = [line.split() for line in run_tool(command, directory, "the classifier failed", 600).splitlines()]
    discarded_clocks = set(script.discarded_clocks)
    lines = [(clock, word) for clock, word in lines if int(clock) not in discarded_clocks]
    results = np.frombuffer(b"".join(bytes.fromhex(word)[::-1] for _, word in lines), RESULT)
    return results, np.array([int(clock) for clock, _ in lines])


def check_classifier(model, records, directory, budget=None, reset_count=6, samples_per_clock=1):
    """Assert that the classifier of `model` matches the reference on `records`, within its stated latency.

    The records are sent back to back, with gaps, and after `reset_count` resets. Returns the block that was built in
    `directory` within `budget`, and the maximum latency without resets.
    """
    block = compile_classifier(model, directory, budget, samples_per_clock)
    script, last_records = Script(model, block, samples_per_clock), records[-12:]
    script.send_records(records)
    script.send_records(last_records, gap_probability=0.4)
    nominal_count = len(script.records)
    for index, reset_clock in enumerate(
        np.linspace(
            1, script.last_needed_index // samples_per_clock + block.latency - 1, reset_count, dtype=int
        ).tolist()
    ):
        script.interrupt_records(last_records[: reset_clock // block.interval + 1], reset_clock)
        script.send_records(last_records[[index % len(last_records)]])
    results, clocks = run_script(script, directory)
    np.testing.assert_array_equal(results, model.reference(script.records))
    latencies = clocks - script.last_needed_clocks
    assert 0 < latencies.min() <= latencies.max() <= block.latency
    return block, latencies[:nominal_count].max()
