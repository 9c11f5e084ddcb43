"""A large floating-point network, whose accuracy is the upper bound on the simulated water Cherenkov detector."""

import numpy as np
import torch

import pulsesmith as ps

_BATCH_SIZE = 500
TRAINING_EVENT_COUNT = 200_000


def measure_float_accuracy(width: int, epochs: int, event_count: int = TRAINING_EVENT_COUNT) -> float:
    """Return the test accuracy of a network with hidden layers of `width` and `width` / 2 units.

    It trains for `epochs` on the baseline-free samples of `event_count` events, and is tested on 90,000 others.
    """
    (samples, labels), (test_samples, test_labels) = (
        _simulate_examples(event_count, seed=1),
        _simulate_examples(90_000, seed=2),
    )
    torch.manual_seed(0)
    dense, relu = torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(dense(64, width), relu(), dense(width, width // 2), relu(), dense(width // 2, 3))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=epochs * event_count // _BATCH_SIZE)
    for _ in range(epochs):
        for batch in torch.randperm(event_count).view(-1, _BATCH_SIZE):
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(network(samples[batch]), labels[batch]))
            optimizer.step()
            schedule.step()
    return float((network(test_samples).argmax(1) == test_labels).float().mean())


def _simulate_examples(event_count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    run = ps.simulate("water-cherenkov", event_count, seed=seed)
    pulses = run.records - run.records[:, :12].mean(axis=1, keepdims=True)
    labels = np.unique(np.asarray(run.labels), return_inverse=True)[1]
    return torch.tensor(pulses / 1000, dtype=torch.float32), torch.tensor(labels)
