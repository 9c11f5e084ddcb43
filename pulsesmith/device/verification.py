"""Verification of a connected instrument."""

import tempfile
from pathlib import Path

import numpy as np

from pulsesmith.codegen.c.stream import compute_max_events, list_threshold_fields
from pulsesmith.device.client import Instrument
from pulsesmith.device.errors import RequestError
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Records, Results
from pulsesmith.model.results import EVENT, STREAM_EVENT
from pulsesmith.protocol.messages import Command, StatusCode, build_threshold_fields
from pulsesmith.targets.stream_verification import COUNTER_LABEL, MAX_PUSH_LENGTH, Opcode, StreamTestCase
from pulsesmith.targets.target import Comparison, Cost, RunResult
from pulsesmith.targets.verification import Verification, VerificationInputs, compare_with_reference

# A serial line carries about 100 kB a second, which limits the test vectors of long records.
_MAX_SAMPLES = 2**20
_MAX_COUNTER_BYTES = 2**20


def verify_instrument(instrument: Instrument, model: Model, inputs: VerificationInputs) -> Verification:
    """Run `inputs`, the worst cases and the stream tests on `instrument`, and compare them with `model`'s reference.

    Raises:
        PulsesmithError: The instrument runs another model, or the connection fails.
    """
    description, url = instrument.description, instrument.connection.url
    if description.model_hash != model.hash:
        raise PulsesmithError(
            f"{url} runs model {description.model_hash}, but the expected model is {model.hash}: "
            "pass the directory or the model file of the running firmware, or flash or upload this model"
        )
    runner = _InstrumentRunner(instrument, model)
    return compare_with_reference(model, runner, description.target, inputs, _MAX_SAMPLES, _MAX_SAMPLES)


class _InstrumentRunner:
    """A `Runner` for firmware that is already running."""

    def __init__(self, instrument: Instrument, model: Model) -> None:
        self._instrument, self._connection, self._model = instrument, instrument.connection, model
        self.ran_on = f"the {instrument.description.board} instrument at {self._connection.url}"
        self._word_count, self._push_length = 0, min(MAX_PUSH_LENGTH, self._connection.max_chunk_length // 2)
        while compute_max_events(model, self._push_length) * EVENT.itemsize > self._connection.max_chunk_length:
            self._push_length //= 2

    def __call__(self, records: Records) -> RunResult:
        try:
            results, cycles = self._instrument.classify(records)
        except RequestError as error:
            if error.status != StatusCode.BUSY:
                raise
            self._instrument.stop()
            results, cycles = self._instrument.classify(records)
        max_cycles, cycle_counter = int(cycles.max(initial=0)), self._instrument.description.cycle_counter
        if max_cycles and cycle_counter not in self.ran_on:
            self.ran_on += f", with cycles from {cycle_counter}"
        return RunResult(results, cost=Cost(cycles=max_cycles or None), extra_comparisons=self._test_stream(records))

    def _test_stream(self, records: Records) -> list[Comparison]:
        """Return the comparisons of the stream tests, or none if the instrument's stream is in hardware."""
        try:
            self._connection.send_request(Command.RESET_TEST)
        except RequestError as error:
            if error.status != StatusCode.UNSUPPORTED:
                raise
            return []
        with tempfile.TemporaryDirectory(prefix="pulsesmith-") as directory:
            test_case = StreamTestCase(self._model, records, Path(directory))
            with test_case.response_path.open("wb") as response_file:
                for opcode, arguments, words in test_case.iter_commands():
                    response_file.write(self._run_command(opcode, arguments, words).astype(STREAM_EVENT).tobytes())
            return test_case.build_comparisons()

    def _run_command(self, opcode: Opcode, arguments: list[int], word_bytes: bytes) -> Results:
        """Run one command of a harness's script, and return what a harness would respond."""
        responses = np.zeros(0, STREAM_EVENT)
        match opcode:
            case Opcode.INIT:
                self._connection.send_request(Command.RESET_TEST)
                self._word_count = 0
            case Opcode.SET_THRESHOLDS:
                values = dict(zip(list_threshold_fields(self._model, self._model.thresholds), arguments, strict=False))
                self._connection.send_request(Command.SET_TEST_THRESHOLDS, **build_threshold_fields(values))
            case Opcode.PUSH:
                return self._push_words(word_bytes, has_events=arguments[1] != 0)
            case Opcode.READ_COUNTERS:
                counters = np.frombuffer(
                    self._instrument.read_range(Command.READ_TEST_COUNTERS, _MAX_COUNTER_BYTES), "<u8"
                )
                responses = np.zeros(len(counters), STREAM_EVENT)
                responses["label"], responses["time"] = COUNTER_LABEL, counters
        return responses

    def _push_words(self, word_bytes: bytes, has_events: bool) -> Results:
        event_bytes = b""
        for start in range(0, len(word_bytes), 2 * self._push_length):
            chunk = word_bytes[start : start + 2 * self._push_length]
            event_bytes += self._connection.send_request(
                Command.PUSH_TEST_WORDS, chunk, position=self._word_count, has_events=has_events
            ).data
            self._word_count += len(chunk) // 2
        return np.frombuffer(event_bytes, EVENT)
