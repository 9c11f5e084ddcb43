"""The selection of a Pico's ADC and system clock, from a model's sample rate and ADC."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.targets.frequency import format_frequency

_CRYSTAL_HZ = 12_000_000
_MIN_VCO_HZ, _MAX_VCO_HZ = 750_000_000, 1_600_000_000
_POST_DIVIDERS = range(1, 8)
# USB needs a system clock that is faster than its own 48 MHz.
MIN_CLOCK_HZ = 54_000_000
# The largest relative difference between the model's sample rate and the board's. The crystal's tolerance is 30 ppm.
_RATE_TOLERANCE = 1e-4
# A suggested sample rate leaves the stream this many cycles for each sample.
_MIN_SUGGESTED_PERIOD = 20

_ADC_CLOCK_HZ = 48_000_000
_ON_CHIP_BITS = 12
# The ADC converts back to back in 96 cycles. A divided period must be longer, or the ADC ignores some triggers.
_BACK_TO_BACK_PERIOD = 96 * 256
_MIN_DIVIDED_PERIOD = 97 * 256
_MAX_DIVIDER = 2**16 - 1
# The lengths of the PIO program, longest first: two instructions of up to 16 cycles, with a duty cycle of 40% to 60%.
_PIO_PERIODS = (*range(32, 3, -1), 2)


class PllSettings(NamedTuple):
    """The system PLL's oscillator frequency, and its two post dividers."""

    vco_hz: int
    first_divider: int
    second_divider: int

    @property
    def output_hz(self) -> int:
        """The system clock."""
        return self.vco_hz // (self.first_divider * self.second_divider)


class OnChipSampler(NamedTuple):
    """The settings of the on-chip ADC."""

    period: int
    """In 1/256 cycles of the ADC's clock."""
    drops_low_bits: bool
    """Whether the FIFO holds only the upper 8 bits of each code."""


class ParallelSampler(NamedTuple):
    """The PIO's timing for an external ADC. Its dividers are integers, so the sample clock has no jitter."""

    clock_divider: int
    high_cycles: int
    low_cycles: int


def select_sampling(model: Model, max_clock_hz: float) -> tuple[PllSettings, OnChipSampler | ParallelSampler]:
    """Return the fastest system clock up to `max_clock_hz` that gives the sample rate of `model`, and the ADC's timing.

    The on-chip ADC is selected if it can deliver the model's words.

    Raises:
        PulsesmithError: No system clock is a multiple of the sample rate.
    """
    rate_hz = model.input.sample_rate_hz
    candidates = sorted(_iter_pll_settings(max_clock_hz), key=lambda pll: (pll.output_hz, pll), reverse=True)
    if on_chip_sampler := _build_on_chip_sampler(model):
        return candidates[0], on_chip_sampler
    for pll in candidates:
        if parallel_sampler := _build_parallel_sampler(pll.output_hz, rate_hz):
            return pll, parallel_sampler
    clock_hz = candidates[0].output_hz
    nearest_rate_hz = clock_hz / (2 * max(round(clock_hz / rate_hz / 2), _MIN_SUGGESTED_PERIOD // 2))
    raise PulsesmithError(
        f"the model's sample rate is {format_frequency(rate_hz, 6)}, but the board's sample clock is a system clock of "
        f"up to {format_frequency(max_clock_hz, 6)} divided by an integer of at least 2: "
        f"train with another --target-rate, such as {format_frequency(nearest_rate_hz, 6).replace(' ', '')}"
    )


def _iter_pll_settings(max_clock_hz: float) -> Iterator[PllSettings]:
    vco_frequencies = range(_MAX_VCO_HZ // _CRYSTAL_HZ * _CRYSTAL_HZ, _MIN_VCO_HZ - 1, -_CRYSTAL_HZ)
    for vco_hz, first_divider, second_divider in product(vco_frequencies, _POST_DIVIDERS, _POST_DIVIDERS):
        output_hz, remainder = divmod(vco_hz, first_divider * second_divider)
        if first_divider >= second_divider and not remainder and MIN_CLOCK_HZ <= output_hz <= max_clock_hz:
            yield PllSettings(vco_hz, first_divider, second_divider)


def _build_on_chip_sampler(model: Model) -> OnChipSampler | None:
    assert model.stream_front_end
    adc, coding, rate_hz = model.input.adc, model.stream_front_end.coding, model.input.sample_rate_hz
    period = round(256 * _ADC_CLOCK_HZ / rate_hz)
    is_offset_binary = coding.invert_msb == adc.signed
    has_word_format = is_offset_binary and adc.bits + coding.shift in (8, _ON_CHIP_BITS)
    if has_word_format and (period == _BACK_TO_BACK_PERIOD or _MIN_DIVIDED_PERIOD <= period <= 256 * _MAX_DIVIDER):
        return OnChipSampler(period, drops_low_bits=adc.bits + coding.shift == 8)
    return None


def _build_parallel_sampler(clock_hz: int, rate_hz: float) -> ParallelSampler | None:
    period = round(clock_hz / rate_hz)
    if not math.isclose(period * rate_hz, clock_hz, rel_tol=_RATE_TOLERANCE):
        return None
    for cycle_count in _PIO_PERIODS:
        if period % cycle_count == 0 and period // cycle_count <= _MAX_DIVIDER:
            return ParallelSampler(period // cycle_count, cycle_count // 2, cycle_count - cycle_count // 2)
    return None
