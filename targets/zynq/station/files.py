"""The files of a station: its VHDL, its constraints, its Vivado script and its instrument."""

from collections.abc import Mapping, Sequence

from pulsesmith.codegen.rendering import render_template
from pulsesmith.codegen.vhdl.core import Port, Register, compute_address_bits, list_ports
from pulsesmith.targets.target import Files, GenerateRequest
from pulsesmith.targets.zynq.boards import STATION_INPUT_COUNT
from pulsesmith.targets.zynq.station import adc
from pulsesmith.targets.zynq.station.layout import STATION_REGISTERS, ControlFlag, StationLayout
from pulsesmith.targets.zynq.station.software import SOFTWARE_DIRECTORY, render_software_files
from pulsesmith.targets.zynq.vhdl.architectures import Architecture

# The template of each design unit, in compile order.
_UNIT_TEMPLATES = {
    "station_pkg": "pkg",
    "station_fifo": "fifo",
    "station_recorder": "recorder",
    "station_input": "input",
    "station": "station",
    "station_top": "top",
}


def list_sources(name: str, architecture: Architecture) -> list[str]:
    """Return the VHDL files of the station with the prefix `name` and the core `architecture`, in compile order.

    The last is the top level for Vivado. The core's own top level is not needed.
    """
    return [*architecture.list_sources(name)[:-1], *(f"{name}_{unit}.vhd" for unit in _UNIT_TEMPLATES)]


def render_station_files(
    request: GenerateRequest,
    architecture: Architecture,
    core_registers: Sequence[Register],
    board_context: Mapping[str, object],
) -> Files:
    """Return the files that a station adds to its core, by their relative paths.

    Args:
        request: The model, the name, and whether the cores are loadable.
        architecture: The architecture of each core.
        core_registers: The registers of each core.
        board_context: The template variables that all board files share.

    Raises:
        PulsesmithError: The model's records are too long for the station's memory.
    """
    name, station = request.name, StationLayout(request.model, core_registers, architecture.latency, request.loadable)
    context = {
        **board_context,
        "station": station,
        "station_registers": STATION_REGISTERS,
        "control_flags": list(ControlFlag),
        "core_address_bits": compute_address_bits(core_registers),
        "input_count": STATION_INPUT_COUNT,
        "software_directory": SOFTWARE_DIRECTORY,
        "data_pins": adc.DATA_PINS,
        "ports": _list_station_ports(station),
        "vhdl_sources": list_sources(name, architecture),
    }
    templates = {
        **{f"{name}_{unit}.vhd": f"vhdl/station/{template}.vhd" for unit, template in _UNIT_TEMPLATES.items()},
        f"{name}_station.xdc": "vivado/station.xdc",
        f"{name}_vivado.tcl": "vivado/station.tcl",
        "BOARD.md": "station/BOARD.md",
    }
    files = {file_name: render_template(f"{template}.j2", context) for file_name, template in templates.items()}
    return files | render_software_files(request, context)


def _list_station_ports(station: StationLayout) -> list[Port]:
    address_bits = (STATION_INPUT_COUNT * station.input_window_bytes - 1).bit_length()
    return [
        *(port for port in list_ports(address_bits) if "_axis_" not in port.name),
        *(Port(f"adc_{index + 1}", "in", adc.ADC_BITS) for index in range(STATION_INPUT_COUNT)),
        Port("adc_dcs", "out", 1),
    ]
