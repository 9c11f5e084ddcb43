"""Verification of a built front end: a command script for its harness, and the reference's expected responses."""

from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.c.stream import list_threshold_fields
from pulsesmith.model import FrontEnd, Model, Records, Results, Stream, Thresholds
from pulsesmith.model.results import STREAM_EVENT
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH
from pulsesmith.targets.target import Comparison
from pulsesmith.testing.streams import (
    build_modified_thresholds,
    generate_saturation_streams,
    generate_stress_stream,
    get_pulse_spacing,
)

MAX_PUSH_LENGTH = 512
_PUSH_LENGTHS = [0, 1, RESTORER_BLOCK_LENGTH - 1, RESTORER_BLOCK_LENGTH, 77, 256, MAX_PUSH_LENGTH - 1, MAX_PUSH_LENGTH]
_SAMPLES_PER_SEQUENCE = 2**17
# A command is an opcode and its arguments, as 32-bit integers.
_COMMAND_LENGTH = 8
# The harness writes a counter as an event with this label, which no class has.
COUNTER_LABEL = 0x55


class Opcode(IntEnum):
    """The operation of a script's command."""

    INIT = 0
    SET_THRESHOLDS = 1
    PUSH = 2
    READ_COUNTERS = 3


class _StreamSequence(NamedTuple):
    """One stream from its initialization."""

    words: NDArray[np.uint16]
    second_half_thresholds: Thresholds
    event_capacity: int | None = None
    """The maximum number of events that each push may return."""


class StreamTestCase:
    """The stream test of one run of a harness, which reads the file "script" and writes the file "answers"."""

    def __init__(self, model: Model, records: Records, build_directory: Path) -> None:
        """Write the script for `model` into `build_directory`. One of its streams is the concatenated `records`."""
        self._model, self.response_path = model, build_directory / "answers"
        self._expected_events: list[Results] = []
        self._expected_counters: list[int] = []
        sequences = _build_sequences(model, model.stream_front_end, records) if model.stream_front_end else []
        self._commands = [command for sequence in sequences for command in self._generate_commands(sequence)]
        (build_directory / "script").write_bytes(b"".join(self._commands))

    def iter_commands(self) -> Iterator[tuple[Opcode, list[int], bytes]]:
        """Yield the opcode, the arguments and the pushed words of each command, for a runner without a harness."""
        for command in self._commands:
            opcode, *arguments = np.frombuffer(command, "<i4", _COMMAND_LENGTH).tolist()
            yield Opcode(opcode), arguments, command[4 * _COMMAND_LENGTH :]

    def build_comparisons(self) -> list[Comparison]:
        """Return the comparisons of the harness's events and counters with the reference's."""
        if not self._model.stream_front_end:
            return []
        responses = np.fromfile(self.response_path, dtype=STREAM_EVENT)
        is_counter = responses["label"] == COUNTER_LABEL
        expected_counters = np.array(self._expected_counters, dtype=np.uint64)
        return [
            Comparison("events of streams", responses[~is_counter], np.concatenate(self._expected_events)),
            Comparison("counters of streams", responses["time"][is_counter], expected_counters),
        ]

    def _generate_commands(self, sequence: _StreamSequence) -> Iterator[bytes]:
        """Yield the commands of `sequence`, and record the responses that the reference expects."""
        stream, rng, dropped_count = Stream(self._model), np.random.default_rng(len(sequence.words)), 0
        capacity_argument = -1 if sequence.event_capacity is None else sequence.event_capacity
        yield _encode_command(Opcode.INIT)
        for half_words in np.array_split(sequence.words, 2):
            # The reference takes each half in one push, so equal responses show that the push lengths do not matter.
            events = stream.push(half_words)
            self._expected_events.append(events[: sequence.event_capacity])
            dropped_count += len(events) - len(self._expected_events[-1])
            split_indices = np.cumsum(rng.choice(_PUSH_LENGTHS, len(half_words) // 64 + 8))
            for words in np.split(half_words, split_indices[split_indices < len(half_words)]):
                for start in range(0, max(len(words), 1), MAX_PUSH_LENGTH):
                    block = words[start : start + MAX_PUSH_LENGTH].astype("<u2")
                    yield _encode_command(Opcode.PUSH, len(block), capacity_argument) + block.tobytes()
            stream.thresholds = sequence.second_half_thresholds
            threshold_fields = list_threshold_fields(self._model, sequence.second_half_thresholds)
            yield _encode_command(Opcode.SET_THRESHOLDS, *threshold_fields.values())
        counts = stream.counts
        self._expected_counters += [counts.samples, counts.live, counts.missed, counts.piled_up, dropped_count]
        self._expected_counters += [*counts.labels, *np.ravel(counts.histograms).tolist()]
        yield _encode_command(Opcode.READ_COUNTERS)


def _build_sequences(model: Model, front_end: FrontEnd, records: Records) -> list[_StreamSequence]:
    """Return a stress stream, the concatenated `records`, a stream without an event buffer, and saturating streams."""
    pulse_count = min(max(_SAMPLES_PER_SEQUENCE // (2 * get_pulse_spacing(model)), 4), 400)
    stress_words = generate_stress_stream(model, pulse_count, seed=len(records))
    record_count = max(_SAMPLES_PER_SEQUENCE // model.input.record_length, 2)
    record_words = front_end.coding.encode_codes(records[:record_count].ravel(), model.input.adc)
    return [
        _StreamSequence(stress_words, build_modified_thresholds(model)),
        _StreamSequence(record_words, model.thresholds),
        _StreamSequence(stress_words[: _SAMPLES_PER_SEQUENCE // 8], model.thresholds, event_capacity=0),
        *(_StreamSequence(words, model.thresholds) for words in generate_saturation_streams(model)),
    ]


def _encode_command(*fields: int) -> bytes:
    return np.pad(np.array(fields, dtype="<i4"), (0, _COMMAND_LENGTH - len(fields))).tobytes()
