"""Parsing and formatting the clocks and event rates of `generate`."""

import math
import re
from decimal import ROUND_DOWN, Context

from pulsesmith.errors import PulsesmithError

_PATTERN = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *([kmg]?)(?:hz|cps|/s)?", re.IGNORECASE)
_PREFIX_FACTORS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


def parse_frequency(option: str, value: float | str, example: str) -> float:
    """Return `value` in Hz. It is a number, or text such as "10kHz", in which the prefix m always means mega.

    Raises:
        PulsesmithError: `value` is not a positive frequency. The message names `option` and gives `example`.
    """
    match = _PATTERN.fullmatch(str(value).strip())
    frequency_hz = float(match[1]) * _PREFIX_FACTORS[match[2].lower()] if match else 0
    if not 0 < frequency_hz < math.inf:
        raise PulsesmithError(f"{option} {value!r} is invalid; expected a positive rate, such as {example}")
    return frequency_hz


def parse_event_rate(value: float | str) -> float:
    """Return the `value` of `--event-rate` in Hz. Raise `PulsesmithError` if it is not a positive rate."""
    return parse_frequency("--event-rate", value, "10kHz or 500Hz")


def format_frequency(frequency_hz: float, digit_count: int = 3) -> str:
    """Return `frequency_hz` with up to `digit_count` significant digits, in Hz, kHz, MHz or GHz."""
    rounded_hz = float(f"{frequency_hz:.{digit_count}g}")
    units = ((1e9, "GHz"), (1e6, "MHz"), (1e3, "kHz"), (1, "Hz"))
    return next(f"{rounded_hz / scale:.12g} {unit}" for scale, unit in units if rounded_hz >= scale or scale == 1)


def format_max_frequency(max_frequency_hz: float, digit_count: int = 3) -> str:
    """Return `max_frequency_hz` rounded down to `digit_count` digits, so that the printed rate is within the limit."""
    rounded_hz = Context(prec=digit_count, rounding=ROUND_DOWN).create_decimal(str(max_frequency_hz))
    return format_frequency(float(rounded_hz), digit_count)
