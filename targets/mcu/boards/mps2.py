"""The board `mps2-an386`: the instrument in QEMU, with the host on its UART."""

from collections.abc import Mapping
from typing import Any

from pulsesmith.codegen.c.instrument import InstrumentConfig
from pulsesmith.codegen.rendering import render_template
from pulsesmith.targets.mcu.boards.board import InstrumentBoard
from pulsesmith.targets.target import GenerateRequest


def _render_files(request: GenerateRequest, context: Mapping[str, Any]) -> dict[str, str]:
    name, main_path = request.name, f"board/{request.name}_main.c"
    templates = {main_path: "main.c", f"board/{name}.ld": "link.ld", "Makefile": "Makefile"}
    context = {**context, "sources": [f"{name}.c", *context["instrument_sources"], main_path]}
    return {path: render_template(f"boards/mps2-an386/{template}.j2", context) for path, template in templates.items()}


MPS2_AN386 = InstrumentBoard(
    name="mps2-an386",
    description="QEMU's mps2-an386",
    targets=("cortex-m4",),
    config=InstrumentConfig(
        "mps2-an386",
        adc_block_length=4096,
        event_queue_bytes=2**22,
        record_queue_bytes=2**22,
        max_data_length=4096,
        cycle_counter="an emulated 25 MHz timer, which does not model the processor's cycles",
    ),
    render_files=_render_files,
    instructions=("`make run REPLAY=words.bin` builds it, and runs it in QEMU at socket://127.0.0.1:5025.",),
)
