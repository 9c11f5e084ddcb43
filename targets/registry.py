"""The registry of targets, and `generate`."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from pathlib import Path

from pulsesmith.codegen.literals import validate_prefix
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model, load
from pulsesmith.targets.chip_names import find_chip_options
from pulsesmith.targets.frequency import parse_event_rate
from pulsesmith.targets.host.target import PORTABLE_C
from pulsesmith.targets.mcu.boards.board import InstrumentBoard
from pulsesmith.targets.mcu.boards.registry import INSTRUMENT_BOARDS
from pulsesmith.targets.mcu.budget import COSTS_BY_TARGET, Budget, estimate_budget, parse_clock, summarize_min_clock
from pulsesmith.targets.mcu.cortex_m import CORTEX_M
from pulsesmith.targets.mcu.micropython.target import MICROPYTHON_TARGETS
from pulsesmith.targets.mcu.riscv import RV32IMC
from pulsesmith.targets.output_directory import Manifest, OutputDirectory, write_directory
from pulsesmith.targets.target import GenerateRequest, Target
from pulsesmith.targets.zynq.boards import BOARDS as FPGA_BOARDS
from pulsesmith.targets.zynq.cortex_a import CORTEX_A
from pulsesmith.targets.zynq.hls.target import HLS_TARGETS
from pulsesmith.targets.zynq.vhdl.target import VHDL_TARGETS
from pulsesmith.version import VERSION

TARGETS = {
    target.name: target
    for target in (PORTABLE_C, *CORTEX_M, RV32IMC, *CORTEX_A, *MICROPYTHON_TARGETS, *HLS_TARGETS, *VHDL_TARGETS)
}


def find_target(name: str) -> Target:
    """Return the target called `name`, in any letter case. Raise `PulsesmithError` if there is none."""
    if name.lower() not in TARGETS and (options := find_chip_options(name)):
        raise PulsesmithError(f"unknown target {name!r}: for that hardware, use {options}")
    require_choice("target", name.lower(), TARGETS)
    return TARGETS[name.lower()]


def generate(
    model: Model | PathLike,
    target: str,
    output: PathLike,
    *,
    name: str = "psd",
    board: str | None = None,
    loadable: bool = False,
    clock: float | str | None = None,
    samples_per_clock: int | None = None,
    reuse_factor: int | None = None,
    event_rate: float | str | None = None,
    multipliers: str | None = None,
    verilog: bool = False,
    force: bool = False,
) -> Path:
    """Write a model's firmware into a directory.

    Args:
        model: A model, or the path of a model file.
        target: The name of a target, such as "cortex-m4".
        output: The output directory.
        name: The prefix of every file name and public identifier.
        board: For C: the board, such as "pico" or "linux", for which a complete instrument is added. For an FPGA core:
            the board for which a block design and a PYNQ driver are added.
        loadable: Whether the firmware accepts the parameters of any model that was trained like this one.
        clock: For a microcontroller: its clock, such as "125MHz", against which the stream's load is checked. For a
            Pico it is the upper limit of the selected clock.
        samples_per_clock: For VHDL: 1, 2, 4 or 8. By default it follows from the model's sample rate.
        reuse_factor: For HLS: how many times one record may use each multiplier of a dense layer.
        event_rate: The rate that the firmware must sustain, such as "10kHz". For a microcontroller it is checked
            against the clock. For VHDL a lower rate needs fewer multipliers, and by default the core has the fastest
            architecture that fits its board.
        multipliers: For VHDL: "dsp" or "logic".
        verilog: For VHDL: whether to add the same core in Verilog. This needs GHDL.
        force: Whether to replace files that the user wrote, or edited since they were generated.

    Returns:
        The output directory.

    Raises:
        PulsesmithError: An option is invalid for the target, the target does not support the model or cannot keep
            up with its stream, or a file would be replaced without `force`.
    """
    selected_target = find_target(target)
    validate_prefix(name)
    request = GenerateRequest(
        target=selected_target,
        model=model if isinstance(model, Model) else load(model),
        name=name,
        board=None if board is None else _find_board_name(board, selected_target),
        loadable=loadable,
        clock=clock,
        samples_per_clock=samples_per_clock,
        reuse_factor=reuse_factor,
        event_rate=event_rate,
        multipliers=multipliers,
        verilog=verilog,
    )
    _validate_options(request)
    instrument_board = INSTRUMENT_BOARDS.get(request.board or "")
    clock_hz = _select_checked_clock(request, instrument_board)
    manifest = Manifest(
        target=selected_target.name,
        name=name,
        board=request.board,
        loadable=loadable,
        clock_hz=clock_hz,
        version=VERSION,
        sha256={},
    )
    files = (
        instrument_board.render_project(request, clock_hz)
        if instrument_board
        else selected_target.render_files(request)
    )
    write_directory(Path(output), manifest, request.model, files, force)
    return Path(output)


def summarize_directory(path: PathLike) -> Sequence[str]:
    """Return sentences that describe what `generate` selected for the directory at `path`.

    Raises:
        PulsesmithError: `path` is not a generated directory.
    """
    directory = OutputDirectory.open(path)
    manifest = directory.manifest
    board = INSTRUMENT_BOARDS.get(manifest.board or "")
    sentences = list(find_target(manifest.target).summarize(directory))
    if manifest.clock_hz:
        budget = _estimate_firmware_budget(
            directory.model, manifest.target, manifest.clock_hz, manifest.loadable, board
        )
        sentences.append(budget.summarize())
    elif manifest.target in COSTS_BY_TARGET and directory.model.stream_front_end and not board:
        sentences.append(summarize_min_clock(directory.model, manifest.target))
    return sentences + (board.format_instructions(manifest.name, directory.model, manifest.clock_hz) if board else [])


def _estimate_firmware_budget(
    model: Model, target_name: str, clock_hz: float, loadable: bool, board: InstrumentBoard | None
) -> Budget:
    if not board:
        return estimate_budget(model, target_name, clock_hz, loadable=loadable)
    return estimate_budget(
        model, target_name, clock_hz, loadable=loadable, has_instrument=True, max_link_rate_hz=board.max_link_rate_hz
    )


def _select_checked_clock(request: GenerateRequest, board: InstrumentBoard | None) -> float | None:
    """Return a microcontroller's clock, if it is known. Raise `PulsesmithError` if it cannot keep up."""
    model, target_name = request.model, request.target.name
    if target_name not in COSTS_BY_TARGET:
        return None
    clock_hz = None if request.clock is None else parse_clock(request.clock)
    if board and model.stream_front_end:
        clock_hz = board.select_clock(model, clock_hz)
    event_rate_hz = None if request.event_rate is None else parse_event_rate(request.event_rate)
    if clock_hz:
        budget = _estimate_firmware_budget(model, target_name, clock_hz, request.loadable, board)
        budget.validate(target_name, event_rate_hz)
    elif event_rate_hz:
        raise PulsesmithError(f"--event-rate needs --clock for --target {target_name}")
    return clock_hz


def _find_board_name(name: str, target: Target) -> str:
    """Return the registered name of the board `name`. Raise `PulsesmithError` unless it can run `target`."""
    fpga_targets = tuple(
        fpga_target.name for fpga_target in (*VHDL_TARGETS, *HLS_TARGETS) if "board" in fpga_target.options
    )
    targets_by_board = {board.name: board.targets for board in INSTRUMENT_BOARDS.values()}
    targets_by_board |= dict.fromkeys(FPGA_BOARDS, fpga_targets)
    if name.lower() not in targets_by_board:
        if "--board" in (options := find_chip_options(name) or ""):
            raise PulsesmithError(f"unknown board {name!r}: for that hardware, use {options}")
        suitable_names = [board for board, target_names in targets_by_board.items() if target.name in target_names]
        require_choice("board", name.lower(), suitable_names or targets_by_board)
    if target.name not in (target_names := targets_by_board[name.lower()]):
        raise PulsesmithError(
            f"--board {name} does not apply to --target {target.name}, only to {', '.join(target_names)}"
        )
    return name.lower()


def _list_options(target: Target) -> tuple[str, ...]:
    return target.options + (("clock", "event_rate") if target.name in COSTS_BY_TARGET else ())


def _validate_options(request: GenerateRequest) -> None:
    target = request.target
    for field in fields(request):
        option, value = field.name, getattr(request, field.name)
        if field.default is not MISSING and value is not field.default and option not in _list_options(target):
            supporting_names = [candidate.name for candidate in TARGETS.values() if option in _list_options(candidate)]
            argument = f"--{option.replace('_', '-')}" + ("" if value is True else f" {value}")
            raise PulsesmithError(
                f"{argument} does not apply to --target {target.name}, only to {', '.join(supporting_names)}"
            )
