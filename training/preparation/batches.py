"""Processing of records in batches that fit the processor's cache."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Records
from pulsesmith.model.batches import iter_batches


def iter_record_batches(records: Records) -> Iterator[slice]:
    """Yield the row slice of each batch of `records`."""
    return iter_batches(len(records), max(records.shape[1] // 4, 64))


def map_batches(records: Records, measure: Callable[[Records], NDArray[Any]]) -> NDArray[Any]:
    """Return the concatenated results of `measure` on each batch of `records`."""
    return np.concatenate([measure(records[batch]) for batch in iter_record_batches(records)])
