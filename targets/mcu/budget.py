"""The real-time budget: whether a microcontroller keeps up with a model's stream, estimated without any tool.

The coefficients bound the instruction counts of QEMU and the cycle counts of the RP2040 emulator. Memory is assumed
to have no wait states.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from pulsesmith.codegen.c.kernel import PORTABLE_KERNEL
from pulsesmith.codegen.c.registry import create_feature_emitter, create_pipeline_emitter
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.model.cost_model import estimate_instructions
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH
from pulsesmith.targets.emulation import IDLE_BLOCK_LENGTH
from pulsesmith.targets.frequency import format_frequency, format_max_frequency, parse_frequency

# Events arrive at random times, so a backlog clears only if some cycles stay free.
MAX_LOAD = 0.9
# A lower value indicates a missing unit.
_MIN_CLOCK_HZ = 100_000
_LOADABLE_FACTOR = 1.15
# Instructions for each sample of a block in which the trigger runs and a record is copied.
_BUSY_INSTRUCTIONS = 25
_FIR_BUSY_INSTRUCTIONS = 150
# What the instrument adds to the stream, in instructions.
_INSTRUMENT_SAMPLE_INSTRUCTIONS = 0.5
_INSTRUMENT_EVENT_INSTRUCTIONS = 500


class CoreCosts(NamedTuple):
    """Upper bounds on the costs of the generated C on one family of cores."""

    idle_instructions: float
    """For each idle sample of an unsigned ADC with up to 12 bits."""
    classifier_factor: float
    """The ratio of a classification's instructions to the estimate for the Cortex-M4."""
    product_instructions: float
    """What each multiplication of a layer or of the FIR adds to that."""
    wide_product_instructions: float
    """The same, if an operand exceeds 16 bits, or a sum of the FIR exceeds 32."""
    cycles_per_instruction: float


_PACKED_COSTS = CoreCosts(2.8, 1.25, 0.25, 5, 1.5)
_SCALAR_COSTS = CoreCosts(4.4, 3.5, 5, 12, 1.5)
COSTS_BY_TARGET = {
    "cortex-m0": _SCALAR_COSTS._replace(wide_product_instructions=40, cycles_per_instruction=1.35),
    "cortex-m3": _SCALAR_COSTS,
    "rv32imc": _SCALAR_COSTS,
    **dict.fromkeys(("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55"), _PACKED_COSTS),
}


@dataclass(frozen=True)
class Budget:
    """The estimated cycles of a model on one core."""

    clock_hz: float
    sample_rate_hz: float
    """0 for a model that takes no stream."""
    sample_cycles: float
    """For each sample between pulses."""
    event_cycles: float
    """What each event adds to those."""
    event_rate_limit_hz: float
    """The limit at any clock: the link's, or the rate at which records follow each other without a gap."""

    def compute_load(self, event_rate_hz: float = 0) -> float:
        """Return the fraction of the core's cycles that the stream takes with `event_rate_hz` events a second."""
        return (self.sample_rate_hz * self.sample_cycles + event_rate_hz * self.event_cycles) / self.clock_hz

    @property
    def max_event_rate_hz(self) -> float:
        """The event rate at which the load reaches `MAX_LOAD`, or `event_rate_limit_hz` if that is lower."""
        return min((MAX_LOAD - self.compute_load()) * self.clock_hz / self.event_cycles, self.event_rate_limit_hz)

    def validate(self, target_name: str, event_rate_hz: float | None = None) -> None:
        """Raise `PulsesmithError` if `target_name` cannot sustain `event_rate_hz`, or by default one event a second."""
        core = f"{target_name} at {format_frequency(self.clock_hz, 6)}"
        if self.compute_load(1) > MAX_LOAD:
            max_sample_rate_hz = max(MAX_LOAD * self.clock_hz - self.event_cycles, 0) / max(self.sample_cycles, 1)
            raise PulsesmithError(
                f"the model's sample rate is {format_frequency(self.sample_rate_hz, 6)}, but {core} keeps up with at "
                f"most {format_max_frequency(max_sample_rate_hz)} (estimated load {self.compute_load(1):.0%}; the "
                f"maximum is {MAX_LOAD:.0%}): train with a lower --target-rate, or choose a faster target"
            )
        if event_rate_hz and event_rate_hz > self.max_event_rate_hz:
            raise PulsesmithError(
                f"--event-rate is {format_frequency(event_rate_hz, 6)}; the estimated maximum for {core} is "
                f"{format_max_frequency(self.max_event_rate_hz)}"
            )

    def summarize(self) -> str:
        """Return a sentence with the load and the highest event rate."""
        load = f"the load between pulses is {self.compute_load():.0%}, and " if self.sample_rate_hz else ""
        return (
            f"Estimated at {format_frequency(self.clock_hz, 6)}, with no memory wait states: "
            f"{load}the highest event rate is {format_max_frequency(self.max_event_rate_hz, 2)}."
        )


def parse_clock(clock: float | str) -> float:
    """Return the value of `--clock` in Hz. Raise `PulsesmithError` if it is not a processor's clock."""
    clock_hz = parse_frequency("--clock", clock, "125MHz")
    if clock_hz < _MIN_CLOCK_HZ:
        raise PulsesmithError(
            f"--clock is {format_frequency(clock_hz)}; the minimum is {format_frequency(_MIN_CLOCK_HZ)}: "
            "give its unit, as in 125MHz"
        )
    return clock_hz


def summarize_min_clock(model: Model, target_name: str) -> str:
    """Return a sentence with the clock that the idle stream of `model` needs on the target `target_name`."""
    sample_rate_hz = model.input.sample_rate_hz
    min_clock_hz = sample_rate_hz * estimate_budget(model, target_name, _MIN_CLOCK_HZ).sample_cycles / MAX_LOAD
    return (
        f"A live stream at {format_frequency(sample_rate_hz, 6)} needs an estimated clock of over "
        f"{format_frequency(min_clock_hz, 2)}: check yours with --clock."
    )


def estimate_budget(
    model: Model,
    target_name: str,
    clock_hz: float,
    *,
    loadable: bool = False,
    has_instrument: bool = False,
    max_link_rate_hz: float = math.inf,
) -> Budget:
    """Return the budget of `model`.

    Args:
        model: The model.
        target_name: A key of `COSTS_BY_TARGET`.
        clock_hz: The core's clock.
        loadable: Whether the parameters are read from RAM.
        has_instrument: Whether the core also runs the acquisition of a board's instrument.
        max_link_rate_hz: The highest event rate that the instrument's link carries to the host.
    """
    costs, front_end = COSTS_BY_TARGET[target_name], model.stream_front_end
    event_instructions = estimate_classifier_instructions(model, costs, loadable)
    if not front_end:
        return Budget(clock_hz, 0, 0, event_instructions * costs.cycles_per_instruction, math.inf)

    sample_rate_hz, sample_instructions = model.input.sample_rate_hz, estimate_idle_instructions(model, costs)
    if model.fir:
        min_spacing, event_instructions = 2, event_instructions + _FIR_BUSY_INSTRUCTIONS * model.fir.taps
    else:
        min_spacing = max(model.input.record_length, front_end.hold_off)
        # A pulse's first and last blocks are partly idle, and the settling time follows a pulse that fills its record.
        event_instructions += _BUSY_INSTRUCTIONS * (min_spacing + RESTORER_BLOCK_LENGTH)
    if has_instrument:
        sample_instructions += _INSTRUMENT_SAMPLE_INSTRUCTIONS
        event_instructions += _INSTRUMENT_EVENT_INSTRUCTIONS
    return Budget(
        clock_hz=clock_hz,
        sample_rate_hz=sample_rate_hz,
        sample_cycles=sample_instructions * costs.cycles_per_instruction,
        event_cycles=event_instructions * costs.cycles_per_instruction,
        event_rate_limit_hz=min(sample_rate_hz / min_spacing, max_link_rate_hz),
    )


def estimate_classifier_instructions(model: Model, costs: CoreCosts, loadable: bool = False) -> float:
    """Return an upper estimate of the instructions of `psd_classify` for `model`, with `costs` and `loadable`."""
    features = create_feature_emitter(model, PORTABLE_KERNEL)
    context: dict[str, Any] = create_pipeline_emitter(model).build_context(features, PORTABLE_KERNEL, (), loadable)
    if model.fir:
        # Two templates are correlated at each point of the window, or at each sample of a pulse that is as long.
        product_count = 2 * model.fir.taps * max(model.fir.taps, model.width)
        base_instructions = 500 * costs.classifier_factor + 0.75 * product_count
        products = [(product_count, context["correlator"].is_packed)]
    else:
        unit_counts = [len(layer.biases) for layer in model.layers]
        base_instructions = estimate_instructions(model.conditioning, model.features, unit_counts)
        base_instructions *= costs.classifier_factor
        products = [(layer.dense.matrix.size, layer.is_packed) for layer in context["layers"]]
    product_instructions = sum(
        count * (costs.product_instructions if is_packed else costs.wide_product_instructions)
        for count, is_packed in products
    )
    return (base_instructions + product_instructions) * (_LOADABLE_FACTOR if loadable else 1)


def estimate_idle_instructions(model: Model, costs: CoreCosts) -> float:
    """Return an upper estimate of the instructions for each idle sample of the stream of `model`, with `costs`."""
    front_end = model.stream_front_end
    assert front_end
    adc, coding = model.input.adc, front_end.coding
    # Each of these steps takes one instruction for two samples, and on a core with few registers also a move.
    extra_step_count = (coding.invert_msb != adc.signed) + (coding.shift > 0) + (adc.bits > 12) + 2 * (adc.bits == 16)
    # The halves of a partial sum are added whenever they could overflow.
    folding_instructions = 2 / 2 ** (16 - adc.bits) if adc.bits > 12 else 0
    history_instructions = 0.6 * min(front_end.pre_trigger / IDLE_BLOCK_LENGTH, 1)
    block_instructions = 3 if model.fir else history_instructions
    return costs.idle_instructions * (1 + extra_step_count / 5) + folding_instructions + block_instructions
