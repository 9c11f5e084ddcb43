"""Units of sample rate, time and voltage: their factors, parsing and formatting."""

import math
import re

from pulsesmith.errors import PulsesmithError

# No pulse digitizer is slower, so a lower value indicates a missing unit.
MIN_SAMPLE_RATE_HZ = 10_000
_PREFIX_EXPONENTS = {"G": 9, "M": 6, "k": 3, "": 0}
_RATE_PATTERN = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(?:e([+-]?\d{1,3}))? *([kmg]?)(?:hz|sps|s/s|sa/s)?", re.IGNORECASE)


def parse_rate(value: float | str) -> float:
    """Convert a sample rate to Hz.

    Args:
        value: A number in Hz, or text such as "100MHz", "250 MS/s" or "1e8". The prefix m always means mega.

    Returns:
        The rate in Hz.

    Raises:
        PulsesmithError: If `value` is not a rate, or is below 10 kS/s.
    """
    if not isinstance(value, str):
        rate_hz = float(value)
    elif match := _RATE_PATTERN.fullmatch(value.strip()):
        digits, exponent, prefix = match.groups()
        # Scaling the exponent in the text rounds once, so that every notation of a rate gives the same float.
        rate_hz = float(f"{digits}e{int(exponent or 0) + _PREFIX_EXPONENTS[prefix.upper().replace('K', 'k')]}")
    else:
        rate_hz = math.nan
    if not 0 < rate_hz < math.inf:
        raise PulsesmithError(f"{value!r} is not a sample rate; expected a positive value, such as 100MHz or 62.5MS/s")
    if rate_hz < MIN_SAMPLE_RATE_HZ:
        raise PulsesmithError(
            f"the sample rate {format_rate(rate_hz)} is below the minimum of 10 kS/s: give its unit, as in "
            f"{rate_hz:g}MHz"
        )
    return rate_hz


def format_rate(rate_hz: float) -> str:
    """Return `rate_hz` as text with an SI prefix, such as "100 MS/s"."""
    prefix = next((prefix for prefix, exponent in _PREFIX_EXPONENTS.items() if rate_hz >= 10**exponent), "")
    return f"{rate_hz / 10 ** _PREFIX_EXPONENTS[prefix]:.10g} {prefix}S/s"


def is_same_rate(first_hz: float, second_hz: float) -> bool:
    """Return whether `first_hz` and `second_hz` differ by at most 0.1%, the rounding of a typed value."""
    return math.isclose(first_hz, second_hz, rel_tol=1e-3)


PICOSECONDS = {"ps": 1, "ns": 10**3, "us": 10**6, "µs": 10**6, "μs": 10**6, "ms": 10**9, "s": 10**12}
TIME_NAME = re.compile(
    r"(?:trigger|trig|event)?[ _]?time(?:s|[ _]?stamps?|[ _]?tag)?[ _]*[(\[/]?([pnuµμm]?s|epoch)?[)\]]?"
)


def parse_time_unit(name: str, default_unit: str | None = None) -> int | None:
    """Return the picoseconds in the unit of the column `name`, such as `time_ns` or `Timestamp (s)`.

    `default_unit` applies if the name has no unit. The result is None if the column is not a time or has no unit.
    """
    if not (match := TIME_NAME.fullmatch(name.lower())):
        return None
    return PICOSECONDS.get("s" if match[1] == "epoch" else match[1] or default_unit or "")


VOLTS_PER_UNIT = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "µv": 1e-6, "μv": 1e-6, "nv": 1e-9}
