"""Coverage-guided fuzzing of the generated instrument, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import re
import subprocess
from enum import IntEnum
from pathlib import Path

import pulsesmith as ps
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.protocol import messages
from pulsesmith.protocol.alarm_settings import AlarmSettings
from pulsesmith.protocol.framing import encode_frame
from pulsesmith.protocol.messages import Command
from pulsesmith.testing.parameters import generate_variant
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.compilers import run_command
from tests.support.instrument import C_DIRECTORY, change_sample_rate

# Small queues fill and wrap within one input.
_SIZES = {"ADC_BLOCK_LENGTH": 1024, "EVENT_QUEUE_BYTES": 160, "RECORD_QUEUE_BYTES": 512, "MAX_DATA_LENGTH": 512}


class _Operation(IntEnum):
    LINE_BYTES, PAYLOAD, REQUEST, ADC_BLOCK, CLASSIFY, UPLOAD = range(6)


def _encode_step(operation, content):
    return bytes([operation]) + len(content).to_bytes(2, "little") + content


def _encode_request(command, data=b"", **fields):
    return _encode_step(_Operation.REQUEST, bytes([command.code]) + command.request.pack(**fields) + data)


def _build_corpus(model):
    word_bytes = generate_stress_stream(model, 12).tobytes()
    adc_blocks = [_encode_step(_Operation.ADC_BLOCK, word_bytes[start:][:400]) for start in range(0, 2400, 400)]
    short_blocks = [_encode_step(_Operation.ADC_BLOCK, word_bytes[start:][:64]) for start in range(0, 2400, 64)]
    header = messages.HEADER.pack(version=messages.PROTOCOL_VERSION, code=Command.GET_STATUS.code, sequence=1)
    alarm_fields = AlarmSettings.from_model(model).to_wire(model.classes) | {"window_ms": 10}
    classification = _encode_step(_Operation.CLASSIFY, ps.random_records(model, 2).tobytes())
    queue_reads = [
        _encode_request(command, position=position, acquisition=7, max_length=64)
        for command in (Command.READ_EVENTS, Command.READ_RECORDS)
        for position in (0, 64)
    ]
    return [
        *([_encode_request(command)] for command in Command),
        [_encode_step(_Operation.LINE_BYTES, encode_frame(header)), _encode_step(_Operation.PAYLOAD, header)],
        [_encode_request(Command.START, acquisition=7, has_records=1), *adc_blocks, *queue_reads],
        [_encode_request(Command.SET_ALARM, **alarm_fields), *short_blocks, _encode_request(Command.GET_STATUS)],
        [_encode_request(Command.SET_THRESHOLDS, mask=3, threshold=9, release=2), *adc_blocks],
        [
            _encode_step(_Operation.UPLOAD, encode_block(generate_variant(model, 1)) + b"{}"),
            classification,
            *adc_blocks,
        ],
        [
            _encode_request(Command.RESET_TEST),
            _encode_request(Command.PUSH_TEST_WORDS, word_bytes[:64], has_events=1),
            _encode_request(Command.READ_TEST_COUNTERS, max_length=512),
        ],
    ]


def build_fuzzer(model, directory):
    """Build a fuzzer of the loadable instrument of `model` in `directory`, with a corpus of valid exchanges."""
    # At this rate, each ADC block can complete one of the alarm's intervals.
    model = change_sample_rate(model, 1000)
    ps.generate(model, "c", directory, board="linux", loadable=True)
    flags = ["-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-iquote", directory]
    flags += [f"-DPSD_{name}={value}u" for name, value in _SIZES.items()]
    sources = [directory / "psd.c", *directory.glob("instrument/*.c"), C_DIRECTORY / "fuzz_port.c"]
    run_command("clang", *flags, *sources, "-o", directory / "fuzzer")
    (directory / "corpus").mkdir()
    for index, steps in enumerate(_build_corpus(model)):
        Path(directory, "corpus", str(index)).write_bytes(b"".join(steps))


def run_fuzzer(directory, *options):
    """Run the fuzzer in `directory`, assert that it finds no error, and return its run count and covered edges."""
    command = ["./fuzzer", "-seed=1", "-max_len=6000", "-detect_leaks=0", *options, "corpus"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stderr[-4000:]
    run_count, edge_count = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", process.stderr).groups()
    return int(run_count), int(edge_count)
