"""The training loop and the seeding that all torch networks use."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from pulsesmith.model import Indices
from pulsesmith.training.networks.epochs import EpochCallback, report_epoch_loss

_PAPER_LEARNING_RATE = 1e-3


def run_training_loop(
    optimizer: Optimizer,
    epoch_count: int,
    iter_losses: Callable[[int], Iterable[torch.Tensor]],
    on_epoch: EpochCallback,
    scheduler: LRScheduler | None = None,
) -> None:
    """Take one optimizer step for each batch of each epoch.

    Args:
        optimizer: Updates the parameters.
        epoch_count: The number of epochs.
        iter_losses: Takes the epoch, counted from 1, and lazily yields the loss of each batch.
        on_epoch: Called with the completed epochs and a status text.
        scheduler: Updates the learning rate after each step.

    Raises:
        PulsesmithError: The mean loss of an epoch is not finite.
    """
    for epoch in range(1, epoch_count + 1):
        losses = []
        for loss in iter_losses(epoch):
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            if scheduler:
                scheduler.step()
            losses.append(loss.item())
        report_epoch_loss(epoch, float(np.mean(losses)), on_epoch)


def build_paper_optimizer(network: torch.nn.Module, is_linear: bool) -> Optimizer:
    """Return the optimizer of Ai et al. for `network`: SGD with momentum if `is_linear`, otherwise Adam."""
    if is_linear:
        return torch.optim.SGD(network.parameters(), _PAPER_LEARNING_RATE, momentum=0.9)
    return torch.optim.Adam(network.parameters(), _PAPER_LEARNING_RATE)


def compute_class_weights(labels: Indices) -> torch.Tensor:
    """Return a loss weight for each class that gives all classes in `labels` the same total."""
    counts = np.bincount(labels)
    return torch.from_numpy(counts.mean() / counts).float()


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch with `seed` and use one thread, since sums depend on the thread count. Restore both on exit."""
    thread_count = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)
