"""The program that serves one input of a station from the board's Linux."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pulsesmith.codegen.c import instrument, pipeline
from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl.parameters import UploadStatus
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.targets.host.target import PORTABLE_C
from pulsesmith.targets.mcu.boards import linux
from pulsesmith.targets.target import GenerateRequest
from pulsesmith.targets.zynq.interface import RECORD_MODE, STREAM_MODE

SOFTWARE_DIRECTORY = "linux"
# The board has 512 MB for two programs with two queues each.
_QUEUE_BYTES = 2**24


def render_software_files(request: GenerateRequest, station_context: Mapping[str, object]) -> dict[str, str]:
    """Return the instrument's sources and its Makefile, by their paths in the generated directory.

    The engine leaves every event to the FPGA core. The portable C library supplies the types, and checks uploads.

    Args:
        request: The model, the name, and whether the cores are loadable.
        station_context: The template variables of the station's hardware.
    """
    model, name = request.model, request.name
    config = replace(
        linux.CONFIG, board=request.board or "", event_queue_bytes=_QUEUE_BYTES, record_queue_bytes=_QUEUE_BYTES
    )
    context = {
        **station_context,
        **instrument.build_context(model, name, request.target, config, request.loadable, has_test_stream=False),
        "stream_mode": STREAM_MODE,
        "record_mode": RECORD_MODE,
        "upload_status": UploadStatus,
        "parameter_words": np.frombuffer(encode_block(model), "<u4").tolist() if request.loadable else [],
    }
    library_files = pipeline.render_files(model, name, PORTABLE_C, request.loadable)
    bus_path = f"board/{name}_bus.c"
    files = {
        **{path: library_files[path] for path in (f"{name}.h", f"{name}.c")},
        **instrument.render_files(context, "station/engine.c.j2"),
        **linux.render_port_files(context, "station/source.c.j2", [f"{name}.c", bus_path]),
        f"board/{name}_station.h": render_template("station/station.h.j2", context),
        bus_path: render_template("station/bus.c.j2", context),
    }
    return {f"{SOFTWARE_DIRECTORY}/{path}": text for path, text in files.items()}
