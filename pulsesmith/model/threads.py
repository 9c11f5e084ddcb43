"""Validation of the `threads` argument of the classification functions."""

from numbers import Integral

from pulsesmith.errors import PulsesmithError


def validate_thread_count(threads: int | None) -> None:
    """Raise `PulsesmithError` unless `threads` is a positive integer, or None for an automatic choice."""
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise PulsesmithError(f"threads is {threads!r}; the number of threads must be an integer of at least 1")
