"""The interface of every core to the block design and the driver: its streams and its registers.

A core takes one raw ADC code in each 16-bit beat of `s_axis`, and sends each result as one 128-bit beat of `m_axis`,
laid out as `model.EVENT`. A record's result has TLAST if the record's last sample had it.
"""

from pulsesmith.codegen.vhdl.core import Register
from pulsesmith.codegen.vhdl.parameters import UploadStatus
from pulsesmith.model import Fir, Model
from pulsesmith.model.arithmetic import INT32, Range
from pulsesmith.model.stages.fir import MAX_DEAD_TIME
from pulsesmith.model.streaming.front_end import DURATION_RANGE, HEIGHT_RANGE

STREAM_MODE, RECORD_MODE = 0, 1
# The name, description, initial value and limits of a register. One without limits is read-only.
type _RegisterRow = tuple[str, str, int, Range | None]

_RESTART_NOTE = "Any write restarts the core, and clears its result queue."
_STREAM_ROWS: list[_RegisterRow] = [
    ("mode", f"0 for a stream, 1 for records. {_RESTART_NOTE}", STREAM_MODE, Range(STREAM_MODE, RECORD_MODE)),
    ("packet", "The number of results in a packet of a stream. The last has TLAST.", 1, Range(1, 2**16 - 1)),
    ("dropped", "Results lost to a full queue since the restart.", 0, None),
]
_STATUS_NAMES = ", ".join(f"{status.value} {status.name.lower().replace('_', ' ')}" for status in UploadStatus)
_UPLOAD_ROWS: list[_RegisterRow] = [
    ("upload_start", "Any write begins a new parameter block.", 0, Range(0, 0)),
    ("upload_data", "A write appends a little-endian word to the block.", 0, Range(0, 0)),
    ("upload_commit", "Any write checks the block, and applies it from the next record on.", 0, Range(0, 0)),
    ("upload_status", f"{_STATUS_NAMES}.", UploadStatus.APPLIED, None),
    ("upload_event", "Events since the restart that were classified before the last upload applied.", 0, None),
]


def list_registers(model: Model, interval: int | None = None, is_loadable: bool = False) -> list[Register]:
    """Return the registers of the core of `model`, in address order.

    `interval` is the minimum number of samples between two records of a VHDL core, and None for an HLS core, which has
    only the hash registers. If `is_loadable`, the registers for uploading parameters follow all others.
    """
    model_hash = int(model.hash, 16)
    # Vitis HLS puts the upper word of a 64-bit output directly after the lower one.
    high_offset = 0x14 if interval is None and not model.fir else 0x18
    hash_registers = [
        Register("hash_low", 0x10, "The lower half of the model's hash.", model_hash % 2**32, None),
        Register("hash_high", high_offset, "The upper half of the model's hash.", model_hash >> 32, None),
    ]
    if model.fir:
        rows = _list_fir_rows(model, model.fir)
    else:
        rows = [] if interval is None else [*_list_front_end_rows(model, interval), *_list_result_rows(model)]
    if is_loadable:
        rows += _UPLOAD_ROWS
    return hash_registers + [Register(row[0], 0x20 + 4 * index, *row[1:]) for index, row in enumerate(rows)]


def compute_min_dead_time(model: Model, interval: int) -> int:
    """Return the dead time in samples that a classifier of `model` with `interval` cycles per record needs.

    It is 0 if the classifier keeps up with back-to-back records.
    """
    return interval if interval > model.input.record_length else 0


def _list_fir_rows(model: Model, fir: Fir) -> list[_RegisterRow]:
    code_range, baseline_code = model.input.adc.range, model.conditioning.fixed_baseline
    baseline_description = "The raw code of the baseline, unless it is measured in each record."
    restorer_rows: list[_RegisterRow] = []
    if fir.restorer:
        baseline_description = (
            "The nominal baseline's raw code. In a stream, a pulse saturates at the height of `saturation` above it."
        )
        restorer_rows = [_describe_stream_baseline(model, "stream_baseline")]
    return [
        *_STREAM_ROWS,
        ("vetoed", "Pulses that started in a dead time since the restart.", 0, None),
        ("baseline", baseline_description, baseline_code, code_range),
        ("threshold", "A pulse starts with the first sample that is higher than this.", fir.threshold, HEIGHT_RANGE),
        (
            "release",
            "A pulse ends before the first sample above neither this nor the threshold.",
            fir.release,
            HEIGHT_RANGE,
        ),
        ("base_reference", "Both correlations must exceed this.", fir.base_reference, INT32),
        ("tie_height", "From this height on, a tie selects the high-amplitude class.", fir.tie_height, HEIGHT_RANGE),
        ("saturation", "A pulse that reaches this raw code is saturated.", fir.saturation, code_range),
        (
            "dead_time",
            "Samples to ignore after a discharge or a clipped pulse.",
            fir.dead_time,
            Range(0, MAX_DEAD_TIME),
        ),
        *restorer_rows,
    ]


def _describe_stream_baseline(model: Model, name: str) -> _RegisterRow:
    initial_code = model.input.adc.range[model.conditioning.sign > 0]
    return (
        name,
        "The current raw code of a stream's baseline. It stays at the rail for the first 64 samples.",
        initial_code,
        None,
    )


def _list_front_end_rows(model: Model, interval: int) -> list[_RegisterRow]:
    if not (front_end := model.front_end):
        return [("mode", f"Always 1, for records. {_RESTART_NOTE}", RECORD_MODE, Range(RECORD_MODE, RECORD_MODE))]
    min_dead_time = compute_min_dead_time(model, interval)
    return [
        *_STREAM_ROWS,
        ("missed", "Pulses that did not trigger, as of the snapshot.", 0, None),
        _describe_stream_baseline(model, "baseline"),
        ("threshold", "The trigger goes high at the first sample above this.", front_end.threshold, HEIGHT_RANGE),
        (
            "release",
            "It goes low at the first sample above neither this nor the threshold.",
            front_end.release,
            HEIGHT_RANGE,
        ),
        (
            "hold_off",
            "The minimum samples after a pulse before a rising edge is a new pulse.",
            front_end.hold_off,
            DURATION_RANGE,
        ),
        (
            "dead_time",
            "The minimum samples after a pulse before another pulse triggers.",
            min_dead_time,
            Range(min_dead_time, DURATION_RANGE.high),
        ),
    ]


def _list_result_rows(model: Model) -> list[_RegisterRow]:
    cut_rows: list[_RegisterRow] = [
        ("cut", "Subtracted from the score. A higher cut gives the second class fewer events.", 0, INT32)
    ]
    time_rows: list[_RegisterRow] = [
        ("samples_low", "Bits 31:0 of the stream's sample count, as of the snapshot.", 0, None),
        ("samples_high", "The upper bits of the sample count.", 0, None),
        ("live_low", "Bits 31:0 of the count of live samples, at which a pulse would have triggered.", 0, None),
        ("live_high", "The upper bits of the live sample count.", 0, None),
    ]
    return [
        *(cut_rows if len(model.classes) == 2 else []),
        ("smallest_charge", "An event with less charge is rejected as too small.", INT32.low, INT32),
        ("snapshot", "Any write copies all the counts since the restart to their registers.", 0, Range(0, 0)),
        *(time_rows if model.front_end else []),
        ("piled_up", "Events that were rejected as piled up, as of the snapshot.", 0, None),
        *[(f"label_{label}", f"Events with the label {label}.", 0, None) for label in range(len(model.label_names))],
    ]
