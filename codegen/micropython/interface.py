"""The public interface of a generated MicroPython module: its constants, array layouts and error messages."""

import numpy as np

from pulsesmith.codegen.c import pipeline, stream
from pulsesmith.codegen.micropython.registry import create_decision_emitter
from pulsesmith.codegen.micropython.tables import format_bytes_lines
from pulsesmith.model import Model
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS

# The value bits of a board's small integers. Reading a wider integer allocates, so an event's time has two words.
SMALL_INT_BITS = 30


def build_module_context(model: Model, name: str, *, is_viper: bool) -> dict[str, object]:
    """Return the template variables that describe the module's interface.

    Args:
        model: The model to implement.
        name: The name of the module.
        is_viper: Whether the module is the viper module. Only the C modules have the FIR's stream and thresholds.
    """
    c_context, decision = pipeline.build_interface_context(model, name), create_decision_emitter(model)
    front_end, thresholds = model.stream_front_end, stream.list_threshold_fields(model, model.thresholds)
    if is_viper and not decision.has_result_thresholds:
        front_end, thresholds, c_context = None, {}, c_context | {"stream": None}
    array_layout = _build_array_layout(model, has_stream=bool(front_end))
    stream_selftest = front_end and stream.build_stream_selftest(model, front_end)
    c_constants = c_context["constants"]
    assert isinstance(c_constants, list)
    constants = {constant.name[len(name) + 1 :]: constant.value for constant in c_constants}
    constants |= array_layout | {field.upper(): index for index, field in enumerate(thresholds)}
    if front_end:
        constants |= {"SAMPLE_RATE_HZ": max(round(model.input.sample_rate_hz), 1), "HISTOGRAM_BINS": HISTOGRAM_BINS}
    schema = model.thresholds.model_json_schema()["properties"]
    return c_context | {
        "model": model,
        "decision": decision,
        "module_constants": constants,
        "long_constants": [constant for constant, value in constants.items() if value >= 2**SMALL_INT_BITS],
        "array_layout": array_layout,
        "typecode": np.dtype(model.input.adc.dtype).char,
        "class_names": ascii(model.classes),
        "max_thresholds": {
            field.upper(): schema[field]["maximum"] for field in thresholds if not schema[field]["minimum"]
        },
        "stream_selftest": stream_selftest if stream_selftest and stream_selftest.events else None,
        "stream_selftest_lines": stream_selftest and format_bytes_lines(stream_selftest.pulse, "H"),
        "time_bits": SMALL_INT_BITS,
        "messages": _build_error_messages(model, array_layout, len(thresholds)),
    }


def _build_array_layout(model: Model, *, has_stream: bool) -> dict[str, int]:
    """Return the index of each field of a result and of an event, and the lengths of both."""
    result_fields = [field.upper() for field in model.result_type.names or ()]
    event_fields = list(dict.fromkeys([*result_fields, *["HEIGHT", "TIME_LOW", "TIME_HIGH"] * has_stream]))
    lengths = {"RESULT_LENGTH": len(result_fields)} | ({"EVENT_LENGTH": len(event_fields)} if has_stream else {})
    return {field: index for index, field in enumerate(event_fields)} | lengths


def _build_error_messages(model: Model, array_layout: dict[str, int], threshold_count: int) -> dict[str, str]:
    """Return the messages that all modules raise. They omit actual values, as formatting one would allocate."""
    record_length, result_length = model.input.record_length, array_layout["RESULT_LENGTH"]
    return {
        "typecode": "typecode must be 'h' or 'H' for samples, 'i' for other arrays",
        "length": f"len(record) must be {record_length}, len(result) at least {result_length}",
        "thresholds": f"len(thresholds) must be {threshold_count}",
        "events": f"len(events) must be a multiple of {array_layout.get('EVENT_LENGTH')}",
        "reentry": "push() is already running on this stream",
    }
