"""Validation of options that several commands share."""

from typing import Annotated

from pydantic import StringConstraints

from pulsesmith.errors import PulsesmithError, require_choice

MAX_SEED = 2**63 - 1

LowercaseString = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)]


def require_within(*rows: tuple[str, float | None, float, float]) -> None:
    """Check that options are within their inclusive limits.

    Args:
        *rows: Tuples `(option_name, value, min_value, max_value)`, such as `("--folds", 5, 2, 20)`. A value of None
            is not checked.

    Raises:
        PulsesmithError: A value is outside its limits.
    """
    for option_name, value, min_value, max_value in rows:
        if value is not None and not min_value <= value <= max_value:
            raise PulsesmithError(f"{option_name} must be from {min_value} to {max_value}, not {value}")


def require_span(option_name: str, span: tuple[int, int] | None) -> None:
    """Raise `PulsesmithError` unless `span` is None or has 0 <= start < stop. `option_name` names the option."""
    if span is not None and not 0 <= span[0] < span[1]:
        raise PulsesmithError(
            f"{option_name} {span[0]}:{span[1]} must start at 0 or later, and before it stops (0 <= START < STOP)"
        )


def parse_polarity(polarity: str | None) -> str | None:
    """Return `polarity` in lower case, or None if it is empty.

    Raises:
        PulsesmithError: It is neither "positive" nor "negative".
    """
    if not polarity:
        return None
    polarity = polarity.strip().lower()
    require_choice("--polarity", polarity, ("positive", "negative"))
    return polarity
