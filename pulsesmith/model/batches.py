"""Splitting events into batches that fit the processor's cache."""

from collections.abc import Iterator

_BATCH_VALUE_COUNT = 2**16


def iter_batches(event_count: int, width: int) -> Iterator[slice]:
    """Return slices that cover `event_count` events of `width` values each, one cache-sized batch at a time."""
    batch_size = max(_BATCH_VALUE_COUNT // width, 1)
    return (slice(start, start + batch_size) for start in range(0, event_count, batch_size))
