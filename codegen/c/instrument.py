"""The template variables and the files of the instrument, which do not depend on the board."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pulsesmith.codegen.c import pipeline
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.c.pipeline import Constant
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.model.loadable.layout import build_layout
from pulsesmith.model.loadable.structure import compute_structure_hash
from pulsesmith.model.results import PILED_UP
from pulsesmith.model.streaming.front_end import HEIGHT_RANGE, MAX_HISTOGRAM_SHIFT, RESTORER_BLOCK_LENGTH
from pulsesmith.protocol import messages
from pulsesmith.protocol.alarm_settings import MIN_BACKGROUND_WINDOWS, WIRE_RANGES, AlarmSettings
from pulsesmith.protocol.description import Description, describe_model
from pulsesmith.protocol.messages import Command
from pulsesmith.version import VERSION

_HEADERS = ("instrument", "port", "engine", "protocol", "commands", "queue", "framing", "alarm")
_SOURCES = ("acquisition", "alarm", "framing", "server", "transfers")
# An uploaded model's description may add a calibration, and longer numbers.
_DESCRIPTION_SLACK = 256
# With less, a request could not push one block of words into the FIR's test stream.
_MIN_DATA_LENGTH = 512
_ALARM_MEANINGS = {
    "window_ms": "The alarm's short window, which is also that of the rates.",
    "background_s": "The time constant of the learned background.",
    "false_alarm_interval_s": "The minimum mean time between false alarms.",
    "min_leakage_ppm": "The alarm expects at least this leakage from gammas above the background.",
    "max_leakage_ppm": "The limit of the leakage that the alarm infers from the background.",
    "pile_up_samples": "Pile-up adds this number, times the gammas per sample, to the leakage.",
    "signal_label": "The class whose excess raises the alarm.",
    "gamma_label": "The class that leaks into it.",
}


@dataclass(frozen=True)
class InstrumentConfig:
    """The sizes and the cycle counter of a board."""

    board: str
    adc_block_length: int = 1024
    event_queue_bytes: int = 16384
    record_queue_bytes: int = 16384
    max_data_length: int = 1024
    cycle_counter: str = ""
    """What the port's cycle counter is. It is empty if there is none."""
    cycle_counter_bits: int = 32


class Handlers(NamedTuple):
    """The suffixes of the C functions that handle a command: first in the server, then in the acquisition."""

    server: str = ""
    acquisition: str = ""


class ThresholdField(NamedTuple):
    """A field of the C's thresholds, and its bit in a message's mask."""

    name: str
    mask: int
    c_type: str
    max_value: int | None
    """The maximum of an unsigned field."""


_HANDLERS = {
    Command.READ_EVENTS: Handlers(server="events"),
    Command.READ_RECORDS: Handlers(server="records"),
    Command.IDENTIFY: Handlers("identity", "hash"),
    Command.READ_DESCRIPTION: Handlers(server="description"),
    Command.START: Handlers(acquisition="start"),
    Command.STOP: Handlers(acquisition="stop"),
    Command.GET_STATUS: Handlers("status", "status"),
    Command.READ_HISTOGRAMS: Handlers(acquisition="histograms"),
    Command.SET_THRESHOLDS: Handlers(acquisition="threshold_values"),
    Command.GET_ALARM: Handlers(acquisition="alarm_query"),
    Command.SET_ALARM: Handlers(acquisition="alarm_settings"),
    Command.WRITE_BUFFER: Handlers(server="buffer_write"),
    Command.CLASSIFY: Handlers("classification", "hash"),
}
_UPLOAD_HANDLERS = {Command.LOAD_PARAMETERS: Handlers("upload", "upload")}
_TEST_STREAM_HANDLERS = {
    Command.RESET_TEST: Handlers(server="test_reset"),
    Command.SET_TEST_THRESHOLDS: Handlers(server="test_thresholds"),
    Command.PUSH_TEST_WORDS: Handlers(server="test_push"),
    Command.READ_TEST_COUNTERS: Handlers(server="test_counters"),
}


def build_context(
    model: Model, name: str, target: Any, config: InstrumentConfig, loadable: bool, has_test_stream: bool = True
) -> dict[str, Any]:
    """Return the template variables of the instrument and of a board's port.

    Args:
        model: The model to generate code for.
        name: The prefix of the file names and public identifiers.
        target: A `Target`. Its type is not named here, because `targets` imports this package.
        config: The board's sizes.
        loadable: Whether the instrument accepts parameter blocks.
        has_test_stream: Whether the build contains the C stream, so that `verify --port` can test it.

    Raises:
        PulsesmithError: `model` takes no stream.
    """
    if not model.stream_front_end:
        raise PulsesmithError(
            f"--board {config.board} needs a model that takes a stream, but model {model.hash} has no "
            + ("baseline restorer (key decision.restorer)" if model.fir else "front end (key front_end)")
            + ": train it again with --front-end"
        )
    context: dict[str, Any] = pipeline.build_interface_context(model, name, loadable=loadable)
    description = Description(
        **describe_model(model),
        threshold_names=tuple(context["thresholds"]),
        board=config.board,
        target=target.name,
        version=VERSION,
        structure_hash=compute_structure_hash(model) if loadable else None,
        cycle_counter=config.cycle_counter,
    )
    description_json, record_length = description.encode_json(), model.input.record_length
    handlers = _HANDLERS | (_UPLOAD_HANDLERS if loadable else {}) | (_TEST_STREAM_HANDLERS if has_test_stream else {})
    layouts = {layout.name: layout for command in Command for layout in (command.request, command.response)}
    source_names = (*_SOURCES, "engine", *["stream_test"] * has_test_stream)
    return context | {
        "model": model,
        "target": target,
        "config": config,
        "configuration_macros": _list_configuration_macros(model, name.upper(), config),
        "has_test_stream": has_test_stream,
        "instrument_sources": [f"instrument/{name}_{source_name}.c" for source_name in source_names],
        "protocol": messages,
        "body_layouts": [layout for layout in layouts.values() if layout.fields],
        "handlers": handlers,
        "min_data_length": _compute_min_data_length(model),
        "crc_table": [f"0x{zlib.crc32(bytes([byte]), 2**32 - 1) ^ 2**32 - 1:08X}u" for byte in range(256)],
        "description": description,
        "description_json": description_json,
        "description_crc": zlib.crc32(description_json),
        "description_capacity": round_up(len(description_json) + _DESCRIPTION_SLACK, 8),
        "parameter_byte_count": build_layout(model).byte_count if loadable else 0,
        "threshold_fields": [_describe_threshold(key, context["stream"].max_duration) for key in context["thresholds"]],
        "piled_up_reason": PILED_UP,
        "padded_record_length": messages.compute_record_dtype(record_length)["words"].shape[0],
        "history_length": record_length
        + 2 * RESTORER_BLOCK_LENGTH
        + (model.fir.taps + description.pre_trigger if model.fir else 0),
        "alarm_ranges": WIRE_RANGES,
        "min_background_windows": MIN_BACKGROUND_WINDOWS,
    }


def render_files(context: Mapping[str, Any], engine_template: str = "instrument/stream_engine.c.j2") -> dict[str, str]:
    """Return the text of each file of the instrument by its path, for a `context` from `build_context`."""
    suffixes = [f"{header}.h" for header in _HEADERS] + [f"{source}.c" for source in _SOURCES]
    suffixes += ["stream_test.c"] * context["has_test_stream"]
    templates = {suffix: f"instrument/{suffix}.j2" for suffix in suffixes} | {"engine.c": engine_template}
    return {
        f"instrument/{context['name']}_{suffix}": render_template(template, context)
        for suffix, template in templates.items()
    }


def _compute_min_data_length(model: Model) -> int:
    """Return the least `max_data_length` for `model`. The status has a count and a rate for each label."""
    return max(_MIN_DATA_LENGTH, 16 * len(model.label_names))


def _list_configuration_macros(model: Model, prefix: str, config: InstrumentConfig) -> list[Constant]:
    max_data_length = max(config.max_data_length, _compute_min_data_length(model))
    alarm_fields = AlarmSettings.from_model(model).to_wire(model.classes)
    return [
        Constant(f"{prefix}_ADC_BLOCK_LENGTH", config.adc_block_length, "The maximum number of words in an ADC block."),
        Constant(f"{prefix}_EVENT_QUEUE_BYTES", config.event_queue_bytes, "An event that awaits the host takes 16."),
        Constant(f"{prefix}_RECORD_QUEUE_BYTES", config.record_queue_bytes, "A raw pulse takes its words, plus 32."),
        Constant(f"{prefix}_MAX_DATA_LENGTH", max_data_length, "The data of one message. Four buffers have this size."),
        Constant(f"{prefix}_CYCLE_MASK", 2**config.cycle_counter_bits - 1, "The maximum of the port's cycle counter."),
        *(
            Constant(f"{prefix}_DEFAULT_{key.upper()}", value, _ALARM_MEANINGS[key])
            for key, value in alarm_fields.items()
        ),
    ]


def _describe_threshold(name: str, max_duration: int) -> ThresholdField:
    height, duration = ("uint16_t", HEIGHT_RANGE.high), ("uint32_t", max_duration)
    unsigned_types = {
        "threshold": height,
        "release": height,
        "hold_off": duration,
        "dead_time": duration,
        "histogram_shift": ("uint8_t", MAX_HISTOGRAM_SHIFT),
    }
    c_type, max_value = unsigned_types.get(name, ("int32_t", None))
    return ThresholdField(name, 1 << messages.THRESHOLD_NAMES.index(name), c_type, max_value)
