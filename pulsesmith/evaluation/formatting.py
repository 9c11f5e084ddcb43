"""Number formats of the reports."""

import math

_MISSING_VALUE = "\N{EN DASH}"


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage, or a dash for None and NaN.

    Its distance from 0% or 100%, whichever is nearer, has two significant digits: 0.031%, 4.2%, 57%, 99.930%.
    """
    if fraction is None or math.isnan(fraction):
        return _MISSING_VALUE
    distance = float(f"{100 * min(abs(fraction), abs(1 - fraction)):.2g}")
    decimal_count = max(1 - math.floor(math.log10(distance)), 0) if distance > 1e-9 else 0
    return f"{fraction:.{decimal_count}%}"


def format_number(value: float | None, format_spec: str = ",") -> str:
    """Return `value` formatted with `format_spec`, or a dash for None and NaN."""
    return _MISSING_VALUE if value is None or math.isnan(value) else format(value, format_spec)


def format_energy(value: float) -> str:
    """Return the energy or charge `value` as an integer, or with three significant digits if it is below 100."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
