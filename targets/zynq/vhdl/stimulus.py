"""Scripts for the VHDL test bench, each with the responses that the reference expects."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.vhdl.core import QUEUE_DEPTH
from pulsesmith.model import EVENT, Model, Records, Results, Thresholds
from pulsesmith.model.results import PILED_UP
from pulsesmith.targets.zynq.interface import RECORD_MODE, list_registers
from pulsesmith.targets.zynq.vhdl.architectures import Architecture

# A result with its TLAST.
BEAT_DTYPE = np.dtype([*EVENT.descr, ("last", "u1")])
_SAMPLES_PER_LINE = 256
_RECORDS_PER_PACKET = 7
# More than the latency of the front end, without the pre-trigger.
_FRONT_END_CLOCKS = 24
# More clocks than a full queue needs to drain when every second clock is stalled.
_DRAIN_CLOCKS = 8 * QUEUE_DEPTH


@dataclass
class Stimulus:
    """A script that starts with a reset and ends by reading the registers, with its expected `beats` and `words`."""

    model: Model
    architecture: Architecture
    commands: list[str] = field(default_factory=lambda: ["X"])
    beats: Results = field(default_factory=lambda: np.empty(0, dtype=BEAT_DTYPE))
    words: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        registers = list_registers(self.model, self.architecture.spacing, self.architecture.loadable)
        self.registers = {register.name: register for register in registers}
        self._written_values: dict[str, int] = {}

    def apply_reset(self) -> None:
        """Reset the core, including its registers."""
        self.commands.append("X")
        self._written_values = {}

    def set_stall_rates(self, gap_percent: int, stall_percent: int) -> None:
        """Set the percentages of clocks without input (`gap_percent`) and with a stalled output (`stall_percent`)."""
        self.commands.append(f"G {gap_percent} {stall_percent}")

    def wait_clocks(self, clock_count: int) -> None:
        """Wait for `clock_count` clocks."""
        self.commands.append(f"I {clock_count}")

    def wait_for_results(self) -> None:
        """Wait until all results are in the queue."""
        front_end = self.model.front_end
        self.wait_clocks(self.architecture.latency + _FRONT_END_CLOCKS + (front_end.pre_trigger if front_end else 0))

    def write_registers(self, **values: int) -> None:
        """Write `values` to the registers with those names. Names that the core does not have are ignored."""
        values = {name: value for name, value in values.items() if name in self.registers}
        self.commands += [f"W {self.registers[name].offset} {value}" for name, value in values.items()]
        self._written_values |= values

    def send_samples(self, samples: NDArray[Any], has_last: bool = False) -> None:
        """Send one row of `samples`, which fills whole beats, with TLAST on the last one if `has_last`."""
        codes = samples.tolist()
        for start in range(0, len(codes), _SAMPLES_PER_LINE):
            chunk = codes[start : start + _SAMPLES_PER_LINE]
            has_tlast = has_last and start + len(chunk) == len(codes)
            self.commands.append(f"S {has_tlast:d} {len(chunk)} {' '.join(map(str, chunk))}")

    def send_records(self, records: NDArray[Any], has_last: bool = False) -> None:
        """Send each row of `records` from a new beat, with TLAST on the last beat if `has_last`.

        The rest of a row's last beat holds the inverse of its last sample, which the core must ignore.
        """
        if padding_length := -records.shape[1] % self.architecture.samples_per_clock:
            records = np.hstack([records, np.repeat(~records[:, -1:], padding_length, axis=1)])
        self.send_samples(records.ravel(), has_last)

    def expect_results(self, results: Results, last: NDArray[np.bool_] | bool) -> None:
        """Append `results` to the expected beats, with `last` as their TLAST."""
        beats = np.zeros(len(results), dtype=BEAT_DTYPE)
        names = list(results.dtype.names or ())
        beats[names], beats["last"] = results, last
        self.beats = np.concatenate([self.beats, beats])

    def read_registers(self, **expected_registers: int) -> Stimulus:
        """Drain the queue, read every register, and return this stimulus.

        Each register must equal its entry in `expected_registers`, or else its written value, or else its reset value.
        """
        self.wait_for_results()
        self.set_stall_rates(0, 0)
        self.wait_clocks(_DRAIN_CLOCKS)
        self.write_registers(snapshot=0)
        for name, register in self.registers.items():
            self.commands.append(f"R {register.offset}")
            self.words.append((self._written_values | expected_registers).get(name, register.reset_value) % 2**32)
        return self

    def finish_stream(self, events: Results, capacity: int | None = None, **expected_registers: int) -> Stimulus:
        """Expect the first `capacity` of `events` and drops for the others, then check `expected_registers`."""
        stored_events = events[:capacity]
        self.expect_results(
            stored_events, np.arange(1, len(stored_events) + 1) % self._written_values.get("packet", 1) == 0
        )
        counts = count_results(events) | {"dropped": len(events) - len(stored_events)}
        return self.read_registers(**counts | expected_registers)

    def finish_records(self, records: Records, thresholds: Thresholds | None = None) -> Stimulus:
        """Send `records` back to back in packets, expect their results under `thresholds`, and read the registers."""
        for start in range(0, len(records), _RECORDS_PER_PACKET):
            self.send_records(records[start : start + _RECORDS_PER_PACKET], has_last=True)
        results, record_numbers = self.model.reference(records), np.arange(1, len(records) + 1)
        if thresholds:
            results = thresholds.applied(results, len(self.model.classes))
        self.expect_results(results, (record_numbers % _RECORDS_PER_PACKET == 0) | (record_numbers == len(records)))
        return self.read_registers(**count_results(results))

    def format_expected_responses(self) -> list[str]:
        """Return the lines that the test bench must log."""
        beats = (f"{beat.tobytes()[15::-1].hex().upper()} {beat['last']}" for beat in self.beats)
        return [*beats, *(f"R {word:08X}" for word in self.words)]


def build_record_stimulus(
    model: Model, architecture: Architecture, records: Records, gap_percent: int = 2, stall_percent: int = 50
) -> Stimulus:
    """Return a stimulus that sends `records` back to back to the core `architecture` of `model`.

    `gap_percent` and `stall_percent` are the percentages of clocks without input and with a stalled output.
    """
    stimulus = Stimulus(model, architecture)
    stimulus.write_registers(mode=RECORD_MODE)
    stimulus.set_stall_rates(gap_percent, stall_percent)
    return stimulus.finish_records(records)


def build_stress_record_stimuli(model: Model, architecture: Architecture, records: Records) -> list[Stimulus]:
    """Return stimuli that send `records` to the core `architecture` of `model` under stress.

    The first has resets and restarts with a record in each stage, and then many gaps. For a classifier, the second has
    modified thresholds and a very slow reader.
    """
    record_length, reset_stimulus = model.input.record_length, Stimulus(model, architecture)
    reset_stimulus.set_stall_rates(0, 100)
    for record_index, (sample_count, clock_count) in enumerate(
        [(record_length // 2, 0), (record_length, architecture.latency // 2), (record_length + 1, 0)]
    ):
        reset_stimulus.write_registers(mode=RECORD_MODE)
        reset_stimulus.send_records(np.resize(records[record_index % len(records)], (1, sample_count)))
        reset_stimulus.wait_clocks(clock_count)
        reset_stimulus.apply_reset()
        reset_stimulus.write_registers(mode=RECORD_MODE)
        reset_stimulus.send_records(records[-1:, : record_length - 1 - record_index * record_length // 3])
    reset_stimulus.write_registers(mode=RECORD_MODE)
    reset_stimulus.set_stall_rates(40, 30)
    stimuli = [reset_stimulus.finish_records(records[:3])]
    if model.fir:
        return stimuli

    # Each threshold equals a value that occurs, so that it splits the records and tests a tie.
    results, threshold_stimulus = model.reference(records), Stimulus(model, architecture)
    cut, min_charge = (
        int(np.sort(results[name])[len(results) // divisor]) for name, divisor in (("score", 2), ("charge", 4))
    )
    threshold_stimulus.write_registers(mode=RECORD_MODE, cut=cut, smallest_charge=min_charge)
    threshold_stimulus.set_stall_rates(0, 99)
    return [*stimuli, threshold_stimulus.finish_records(records, Thresholds(cut=cut, smallest_charge=min_charge))]


def count_results(results: Results) -> dict[str, int]:
    """Return the values that the counter registers have after `results`."""
    labels = {f"label_{label}": int(count) for label, count in enumerate(np.bincount(results["label"]))}
    return labels | {"piled_up": int((results["reason"] == PILED_UP).sum())}
