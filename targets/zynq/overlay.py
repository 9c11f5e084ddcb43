"""The files that `--board` adds to a core: the block design and the PYNQ driver, or those of a station."""

from collections.abc import Sequence
from typing import Any

from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl.core import Register
from pulsesmith.codegen.vhdl.parameters import UploadStatus
from pulsesmith.model import Model
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.model.loadable.layout import build_layout
from pulsesmith.model.results import EVENT, REASONS, STREAM_EVENT
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.target import Files, GenerateRequest
from pulsesmith.targets.zynq.boards import CLOCK_MHZ, find_board
from pulsesmith.targets.zynq.interface import list_registers
from pulsesmith.targets.zynq.station import adc
from pulsesmith.targets.zynq.station.files import render_station_files
from pulsesmith.targets.zynq.vhdl import testbench
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.testing.vectors import generate_selftest_records

_WORD_BYTES = 4


def validate_board_request(request: GenerateRequest) -> None:
    """Raise `PulsesmithError` if the board of `request` is unknown, or its inputs cannot feed the VHDL core."""
    if request.board and find_board(request.board).is_station:
        adc.validate_request(request)


def summarize_board(directory: OutputDirectory) -> list[str]:
    """Return a sentence on the station in the VHDL `directory`, or none if it has no station."""
    board = directory.manifest.board
    if not (board and find_board(board).is_station):
        return []
    return ["Each of the board's two ADC inputs has such a core. BOARD.md has the steps from Vivado to `monitor`."]


def render_board_files(request: GenerateRequest, architecture: Architecture | None = None) -> Files:
    """Return the Vivado script, the software and their README by file name, or no files if `request` has no board.

    Args:
        request: The model, name and board.
        architecture: The architecture of a VHDL core. None means that the core is an IP from Vitis HLS.

    Raises:
        PulsesmithError: The board is unknown, or a station cannot hold the core.
    """
    if request.board is None:
        return {}
    model, name, board = request.model, request.name, find_board(request.board)
    core_context: dict[str, Any] = testbench.build_template_context(model, name, architecture) if architecture else {}
    registers: Sequence[Register] = core_context.get("registers") or list_registers(model)
    context = {
        "name": name,
        "model": model,
        "target": request.target,
        "board": board,
        "clock_mhz": CLOCK_MHZ,
        "loadable": request.loadable,
        "vhdl_sources": architecture.list_sources(name) if architecture else (),
        "registers": {register.name: register for register in registers},
    }
    if architecture and board.is_station:
        return render_station_files(request, architecture, registers, context)

    records, front_end = generate_selftest_records(model), architecture and model.front_end
    samples_per_clock = architecture.samples_per_clock if architecture else 1
    context |= {
        "is_fir": bool(model.fir),
        "front_end": front_end,
        "has_stream": bool(model.fir or front_end),
        "samples_per_clock": samples_per_clock,
        "padded_length": -(-model.input.record_length // samples_per_clock) * samples_per_clock,
        "histogram_bins": HISTOGRAM_BINS,
        "event_type": STREAM_EVENT,
        "word_type": EVENT,
        "reasons": REASONS,
        "test_vectors": list(zip(records.tolist(), model.reference(records).tolist(), strict=True)),
        "format_literal": ascii,
        **(_build_upload_context(model) if request.loadable else {}),
    }
    templates = {
        f"{name}_vivado.tcl": "vivado/overlay.tcl",
        f"{name}_driver.py": "pynq/driver.py",
        "BOARD.md": "pynq/BOARD.md",
    }
    return {file_name: render_template(f"{template}.j2", context) for file_name, template in templates.items()}


def _build_upload_context(model: Model) -> dict[str, object]:
    layout = build_layout(model)
    return {
        "parameter_block": encode_block(model),
        "upload_statuses": {status.value: status.name.lower().replace("_", " ") for status in UploadStatus},
        "calibration_offset": _WORD_BYTES * layout["has_calibration"].offset,
        "trigger_offsets": {
            name: layout[name].offset for name in ("threshold", "release", "hold_off") if model.front_end
        },
    }
