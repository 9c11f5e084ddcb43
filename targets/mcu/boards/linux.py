"""The board `linux`: the instrument as a program that serves TCP, on a host or on a Zynq's processor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pulsesmith.codegen.c.instrument import InstrumentConfig
from pulsesmith.codegen.rendering import render_template
from pulsesmith.targets.mcu.boards.board import InstrumentBoard
from pulsesmith.targets.zynq.cortex_a import CORTEX_A

# Linux allocates a queue's pages only when they are first used.
CONFIG = InstrumentConfig(
    "linux", adc_block_length=2**14, event_queue_bytes=2**26, record_queue_bytes=2**26, max_data_length=2**16
)


def render_port_files(
    context: Mapping[str, Any],
    source_template: str = "boards/linux/adc.c.j2",
    extra_sources: Sequence[str] = (),
    compiler_flags: Sequence[str] = (),
) -> dict[str, str]:
    """Return the text of the Makefile and of the port's files, by path.

    Args:
        context: The instrument's template variables.
        source_template: The template that implements `boards/linux/source.h.j2`.
        extra_sources: The other C files to link, relative to the directory.
        compiler_flags: The flags that select the target's instructions.
    """
    name = context["name"]
    port_sources = {f"board/{name}_main.c": "boards/linux/main.c.j2", f"board/{name}_adc.c": source_template}
    templates = port_sources | {
        f"board/{name}_source.h": "boards/linux/source.h.j2",
        "Makefile": "boards/linux/Makefile.j2",
    }
    sources = [*extra_sources, *context["instrument_sources"], *port_sources]
    context = {**context, "sources": sources, "compiler_flags": compiler_flags}
    return {path: render_template(template, context) for path, template in templates.items()}


LINUX = InstrumentBoard(
    name="linux",
    description="Linux",
    targets=("c", *(target.name for target in CORTEX_A)),
    config=replace(CONFIG, cycle_counter="the time-stamp counter of x86"),
    render_files=lambda request, context: render_port_files(
        context, extra_sources=[f"{request.name}.c"], compiler_flags=context["target"].compile_command[1:]
    ),
    instructions=(
        "`make` builds it, and `./{name}_instrument --replay words.bin` serves it at socket://127.0.0.1:5025.",
    ),
)
