"""The batches of an epoch, and its progress report."""

from collections.abc import Callable

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Indices

type EpochCallback = Callable[[int, str], None]

BATCH_SIZE = 512
# The training set size of Ai et al. A smaller set is repeated up to it; otherwise 20 epochs would be too few steps.
EPOCH_EVENTS = 27_026


def count_steps_per_epoch(event_count: int) -> int:
    """Return the number of batches that `shuffle_batches` makes of `event_count` events."""
    return -(-max(event_count, EPOCH_EVENTS) // BATCH_SIZE)


def shuffle_batches(event_count: int, rng: np.random.Generator) -> list[Indices]:
    """Return one epoch's batches of indices below `event_count`, in an order drawn from `rng`."""
    order = rng.permutation(max(event_count, EPOCH_EVENTS)) % event_count
    return np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))


def report_epoch_loss(epoch: int, mean_loss: float, on_epoch: EpochCallback) -> None:
    """Pass `epoch` and its `mean_loss` to `on_epoch`. Raise `PulsesmithError` if the loss is not finite."""
    if not np.isfinite(mean_loss):
        raise PulsesmithError(
            f"training diverged: the loss in epoch {epoch} is {mean_loss}; check the polarity and the baseline"
        )
    on_epoch(epoch, f"loss {mean_loss:.4f}")
