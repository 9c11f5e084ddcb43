"""The definitions of the targets `hls` and `hls4ml`."""

from pulsesmith.codegen.hls import core
from pulsesmith.codegen.hls.design import Design
from pulsesmith.codegen.hls4ml.network import Network
from pulsesmith.targets.target import Files, GenerateRequest, Target
from pulsesmith.targets.zynq import overlay
from pulsesmith.targets.zynq.boards import CLOCK_MHZ, Board, find_board
from pulsesmith.targets.zynq.hls.simulation import NetworkSimulation, Simulation
from pulsesmith.targets.zynq.interface import list_registers


def _select_board(request: GenerateRequest) -> Board:
    return find_board(request.board or "zedboard")


def _render_core_files(request: GenerateRequest, design: Design, network: Network | None = None) -> Files:
    target_context = {
        "target": request.target,
        "board": _select_board(request),
        "has_board": bool(request.board),
        "clock_mhz": CLOCK_MHZ,
        "registers": list_registers(request.model),
        "network": network,
    }
    return {**core.render_core_files(design, request.name, target_context), **overlay.render_board_files(request)}


def _render_hls_files(request: GenerateRequest) -> Files:
    return _render_core_files(request, Design(request.model, request.reuse_factor))


def _render_hls4ml_files(request: GenerateRequest) -> Files:
    network = Network(request.model, request.name, 1 if request.reuse_factor is None else request.reuse_factor)
    # These modules import hls4ml and matplotlib, so they load after Network has checked that hls4ml is installed.
    from pulsesmith.codegen.hls4ml import project, range_plot

    return {
        **_render_core_files(request, Design(request.model, network_cycles=network.interval), network),
        **project.generate_project_files(network, _select_board(request).part, CLOCK_MHZ),
        f"{request.name}_ranges.png": range_plot.plot_ranges(network),
    }


HLS_TARGETS = (
    Target(
        name="hls",
        description="Vitis HLS",
        run_environment="in C simulation",
        render_files=_render_hls_files,
        build=Simulation,
        options=("board", "reuse_factor"),
    ),
    Target(
        name="hls4ml",
        description="hls4ml and Vitis HLS",
        run_environment="in C simulation",
        render_files=_render_hls4ml_files,
        build=NetworkSimulation,
        options=("board", "reuse_factor"),
    ),
)
