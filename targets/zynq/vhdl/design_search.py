"""The search for a core that fits a board: how far its multipliers are shared, and whether they use DSP slices."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pulsesmith.codegen.vhdl.block import Budget
from pulsesmith.codegen.vhdl.decision_emitter import CoreDesign, DecisionEmitter
from pulsesmith.codegen.vhdl.registry import create_decision_emitter
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.model.streaming.front_end import DURATION_RANGE
from pulsesmith.targets.frequency import format_frequency, format_max_frequency, parse_event_rate
from pulsesmith.targets.target import GenerateRequest
from pulsesmith.targets.zynq.boards import BOARDS, CLOCK_MHZ, Board, find_board
from pulsesmith.targets.zynq.vhdl.architectures import (
    SAMPLES_PER_CLOCK_OPTIONS,
    is_rate_supported,
    validate_samples_per_clock,
)

MULTIPLIER_OPTIONS = ("dsp", "logic")
# The remaining LUTs are reserved for routing, and for the DMA or the station. The remaining DSP slices are
# reserved for the user's logic, unless an option releases them.
_MAX_UTILIZATION = 0.7
# Logic replaces any further DSP slices, as long as it fits.
_PREFERRED_MAX_DSP = 16
# Pulses arrive at random times, so a core whose throughput only equals their mean rate would miss most of them.
_TARGET_DEAD_TIME_FRACTION = 0.1


def select_samples_per_clock(request: GenerateRequest) -> int:
    """Return the requested samples per clock, or else the fewest that keep up with the model's ADC.

    A core without stream mode has no ADC to keep up with, so its default is 1.

    Raises:
        PulsesmithError: The requested number is not 1, 2, 4 or 8.
    """
    model = request.model
    if request.samples_per_clock is not None:
        return validate_samples_per_clock(request.samples_per_clock)
    if not (model.fir or model.front_end):
        return 1
    sufficient_counts = (
        count for count in SAMPLES_PER_CLOCK_OPTIONS if is_rate_supported(model.input.sample_rate_hz, count)
    )
    return next(sufficient_counts, SAMPLES_PER_CLOCK_OPTIONS[-1])


def create_core_emitter(request: GenerateRequest) -> DecisionEmitter[Any]:
    """Return the emitter of the core that `request` describes, or raise `PulsesmithError` if there is none."""
    return create_decision_emitter(request.model, select_samples_per_clock(request), request.loadable)


def select_design(request: GenerateRequest) -> CoreDesign:
    """Return the first design that fits the board of `request` or, without a board, the smallest Zynq that holds one.

    Raises:
        PulsesmithError: An option is invalid, no design fits, or none sustains the event rate.
    """
    if request.multipliers is not None:
        require_choice("--multipliers value", request.multipliers, MULTIPLIER_OPTIONS)
    event_rate_hz = None if request.event_rate is None else parse_event_rate(request.event_rate)
    if request.board:
        return _fit_to_board(request, find_board(request.board).core_budget, event_rate_hz)
    if request.model.fir:
        return next(_iter_fir_designs(request))
    boards_by_size = {board.lut: board for board in BOARDS.values()}
    *smaller_boards, largest_board = (boards_by_size[luts] for luts in sorted(boards_by_size))
    for board in smaller_boards:
        with suppress(PulsesmithError):
            return _fit_to_board(request, board, event_rate_hz)
    return _fit_to_board(request, largest_board, event_rate_hz)


def _fit_to_board(request: GenerateRequest, board: Board, event_rate_hz: float | None) -> CoreDesign:
    is_fir, oversized_designs = bool(request.model.fir), []
    for design in _iter_fir_designs(request) if is_fir else _iter_classifier_designs(request, board, event_rate_hz):
        if not _list_exceeded_resources(design, board):
            return design
        oversized_designs.append(design)
    closest_design = min(
        oversized_designs,
        key=lambda design: max(design.lut / (_MAX_UTILIZATION * board.lut), design.datapath.dsp / board.dsp),
    )
    suggestions = {
        "lower --event-rate": event_rate_hz and not is_fir,
        "omit --multipliers": request.multipliers,
        "omit --loadable, which needs a DSP slice for each coefficient": is_fir and request.loadable,
        "lower --samples-per-clock": select_samples_per_clock(request) > 1,
        "train with fewer --taps" if is_fir else "train a smaller model": True,
        "choose a larger --board": board.lut < max(other_board.lut for other_board in BOARDS.values()),
    }
    exceeded_resources = _list_exceeded_resources(closest_design, board)
    raise PulsesmithError(
        f"the core does not fit the {board.title}: it needs {', and '.join(exceeded_resources)}. "
        f"To fit it, {', or '.join(suggestion for suggestion, is_applicable in suggestions.items() if is_applicable)}"
    )


def _list_exceeded_resources(design: CoreDesign, board: Board) -> list[str]:
    max_luts = int(_MAX_UTILIZATION * board.lut)
    resources = {
        f"about {design.lut:,} LUT (the maximum for a core is {max_luts:,})": design.lut > max_luts,
        f"{design.datapath.dsp} DSP slices (the maximum is {board.dsp})": design.datapath.dsp > board.dsp,
    }
    return [description for description, is_exceeded in resources.items() if is_exceeded]


def _iter_fir_designs(request: GenerateRequest) -> Iterator[CoreDesign]:
    """Yield the design with one DSP slice per tap and then the one with none, as far as the request allows."""
    emitter = create_core_emitter(request)
    default_options = ("dsp",) if request.loadable else MULTIPLIER_OPTIONS
    for option in [request.multipliers] if request.multipliers else default_options:
        max_dsp = max(board.dsp for board in BOARDS.values()) if option == "dsp" else 0
        yield emitter.design_core(request.name, Budget(interval=1, dsp=max_dsp))


def _iter_classifier_designs(
    request: GenerateRequest, board: Board, event_rate_hz: float | None
) -> Iterator[CoreDesign]:
    """Yield designs with increasing intervals, starting from the one for the event rate or from the record length."""
    model = request.model
    emitter = create_core_emitter(request)
    lane_count = emitter.samples_per_clock
    # The dead time of a stream is counted in samples, whose rate may be below the clock's.
    step_rate_hz = min(CLOCK_MHZ * 1e6, model.input.sample_rate_hz / lane_count) if model.front_end else CLOCK_MHZ * 1e6
    min_interval = max(model.input.record_length // emitter.features.sample_lane_count, 1)
    max_interval, interval = DURATION_RANGE.high // lane_count, min_interval
    if event_rate_hz:
        max_interval = int(min(step_rate_hz / event_rate_hz, max_interval))
        interval = max(int(min(_TARGET_DEAD_TIME_FRACTION * step_rate_hz / event_rate_hz, max_interval)), min_interval)
    if max_interval < min_interval:
        raise PulsesmithError(
            f"{_describe_rate_limit(min_interval, max_interval, step_rate_hz, event_rate_hz)}: "
            "lower --event-rate, or train on shorter records"
        )
    default_limits = [_PREFERRED_MAX_DSP, int(_MAX_UTILIZATION * board.dsp), *([board.dsp] if event_rate_hz else [])]
    dsp_limits = {"dsp": [board.dsp], "logic": [0], None: default_limits}[request.multipliers]
    achieved_intervals = []
    while True:
        designs = []
        for max_dsp in dsp_limits:
            design = emitter.design_core(request.name, Budget(interval, max_dsp))
            designs.append(design)
            if request.multipliers == "logic" and design.datapath.dsp:
                raise PulsesmithError(
                    f"--multipliers logic allows no DSP slices, but this model needs at least {design.datapath.dsp}: "
                    "omit --multipliers, and set --event-rate to minimize their number"
                )
            if design.interval <= min(interval, max_interval) or design.accepts_adjacent_records:
                yield design
        # A design meets its DSP limit before its interval. If all are too slow, the fastest one is still a candidate.
        fastest_design = min(designs, key=lambda design: design.interval)
        if interval < fastest_design.interval <= max_interval:
            yield fastest_design
        achieved_intervals.append(fastest_design.interval)
        # A design that uses less than half of its interval has no more multipliers to share.
        if interval >= max_interval or 2 * fastest_design.interval < interval:
            break
        interval = min(2 * interval, max_interval)
    if min(achieved_intervals) > max_interval:
        rate_limit = _describe_rate_limit(min(achieved_intervals), max_interval, step_rate_hz, event_rate_hz)
        raise PulsesmithError(
            f"on the {board.title}, {rate_limit}: "
            f"{'lower --event-rate, ' if event_rate_hz else ''}train a smaller model, or choose a larger --board"
        )


def _describe_rate_limit(interval: int, max_interval: int, step_rate_hz: float, event_rate_hz: float | None) -> str:
    requirement = f"the core needs {interval:,} clocks per record"
    if not event_rate_hz:
        return f"{requirement}; the maximum is {max_interval:,}"
    return (
        f"--event-rate is {format_frequency(event_rate_hz)}, but {requirement}, "
        f"so the maximum is {format_max_frequency(step_rate_hz / interval)}"
    )
