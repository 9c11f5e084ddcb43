"""The time-domain networks that Ai et al. compare their models with, in floating point only."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pulsesmith.dsp.traces import Traces
from pulsesmith.evaluation.methods.conventional import TunedIndex
from pulsesmith.model import Indices
from pulsesmith.training.networks.epochs import BATCH_SIZE, shuffle_batches
from pulsesmith.training.networks.training_loop import build_paper_optimizer, run_training_loop, seed_torch

# The numbers of random window starts that Ai et al. use for their slow and their fast scintillator.
_MAX_START_COUNT, _MIN_START_COUNT = 100, 10
_MIN_CNN_POINTS = 77


class _WindowSampler:
    """The preprocessing of Ai et al.: a random start, decimation, and an integral equal to the window length."""

    def __init__(self, traces: Traces, size: int, rng: np.random.Generator) -> None:
        mean_pulse = traces.mean_pulse
        self.traces, self.rng = traces, rng
        self.start_count = max(
            min(_MAX_START_COUNT, mean_pulse.onset * 3 // 4, max(mean_pulse.width, _MIN_START_COUNT)), 1
        )
        covering_stride = -(-(mean_pulse.end - mean_pulse.onset) * 9 // (8 * size))
        self.stride = max(min(covering_stride, round(traces.length / size)), 1)
        self.point_count = min((traces.length - self.start_count) // self.stride + 1, size)
        slack = traces.length - self.start_count - (self.point_count - 1) * self.stride
        first_start = int(np.clip(mean_pulse.onset - self.start_count * 4 // 3, 0, slack))
        self.offsets = first_start + self.stride * np.arange(self.point_count)

    def __call__(self, event_indices: Indices) -> torch.Tensor:
        positions = self.rng.integers(self.start_count, size=(len(event_indices), 1)) + self.offsets
        samples = self.traces.records.ravel().take(event_indices[:, None] * self.traces.length + positions)
        pulses = self.traces.sign * (samples - self.traces.levels[event_indices, None].astype(np.float32))
        return torch.from_numpy(pulses * (self.point_count / np.maximum(pulses.sum(axis=1, keepdims=True), 1))).float()


class _Lstm(nn.Module):
    def __init__(self, point_count: int, step_count: int | None) -> None:
        super().__init__()
        self.points_per_step = -(-point_count // (step_count or point_count))
        self.cell = nn.LSTM(self.points_per_step, 64, batch_first=True)
        self.head = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, pulses: torch.Tensor) -> torch.Tensor:
        padded_pulses = nn.functional.pad(pulses, (-pulses.shape[1] % self.points_per_step, 0))
        _, (hidden_state, _) = self.cell(padded_pulses.reshape(len(pulses), -1, self.points_per_step))
        logits: torch.Tensor = self.head(hidden_state[0])
        return logits


class _Cnn(nn.Module):
    def __init__(self, point_count: int) -> None:
        super().__init__()
        self.padding = max(_MIN_CNN_POINTS - point_count, 0)
        layers: list[nn.Module] = []
        length, input_channels = point_count + self.padding, 1
        # The paper does not specify channel counts. Pooling before the ReLU is equivalent and cheaper, and torch's two-
        # dimensional layers are several times faster with the channels last.
        for output_channels, kernel_size, pool_size in ((8, 6, 4), (16, 4, 3), (16, 4, 2)):
            layers += [
                nn.Conv2d(input_channels, output_channels, (1, kernel_size)),
                nn.MaxPool2d((1, pool_size)),
                nn.ReLU(),
            ]
            length, input_channels = (length - kernel_size + 1) // pool_size, output_channels
        self.stack = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(length * input_channels, 64), nn.ReLU(), nn.Linear(64, 2)
        )

    def forward(self, pulses: torch.Tensor) -> torch.Tensor:
        padded_pulses = nn.functional.pad(pulses, (0, self.padding))
        logits: torch.Tensor = self.stack(padded_pulses[:, None, :, None].permute(0, 3, 1, 2))
        return logits


def _build_network(kind: str, point_count: int, size: int, lstm_steps: int | None) -> tuple[nn.Module, str]:
    if kind == "cnn":
        return _Cnn(point_count), ""
    if kind == "lstm":
        lstm = _Lstm(point_count, lstm_steps)
        return lstm, f", {lstm.points_per_step} a step"
    if kind == "linear-no-fft":
        return nn.Linear(point_count, 2), ""
    return nn.Sequential(nn.Linear(point_count, size // 2), nn.ReLU(), nn.Linear(size // 2, 2)), ""


def fit_paper_baseline(
    kind: str,
    traces: Traces,
    is_signal: NDArray[np.bool_],
    training_indices: Indices,
    test_indices: Indices,
    *,
    size: int,
    epochs: int,
    lstm_steps: int | None,
    seed: int,
    on_epoch: Callable[[float], None],
) -> TunedIndex:
    """Train a time-domain network as Ai et al. do, and score the test events.

    Args:
        kind: `cnn`, `lstm`, `linear-no-fft` or `nonlinear-no-fft`.
        traces: All events.
        is_signal: Marks the events of the signal class.
        training_indices: The events to fit.
        test_indices: The events to score.
        size: The maximum number of points in the window.
        epochs: The number of epochs.
        lstm_steps: The number of LSTM time steps; by default one for each point.
        seed: The seed of the initial weights, the batch order and the window starts.
        on_epoch: Called with the completed fraction of the epochs.

    Returns:
        The log-odds of the test events, and a description of the network's input.

    Raises:
        PulsesmithError: Training diverged.
    """
    rng = np.random.default_rng(seed)
    windows, labels = _WindowSampler(traces, size, rng), torch.from_numpy(is_signal.astype(np.int64))
    with seed_torch(seed):
        network, network_text = _build_network(kind, windows.point_count, size, lstm_steps)

        def iter_losses(_epoch: int) -> Iterator[torch.Tensor]:
            for batch in shuffle_batches(len(training_indices), rng):
                # A small set gets as many steps as a large one, but a batch need not be larger than the set.
                event_indices = training_indices[batch[: len(training_indices)]]
                yield nn.functional.cross_entropy(network(windows(event_indices)), labels[event_indices])

        optimizer = build_paper_optimizer(network, is_linear=kind == "linear-no-fft")
        run_training_loop(optimizer, epochs, iter_losses, lambda epoch, _status: on_epoch(epoch / epochs))
        with torch.no_grad():
            logits = torch.cat(
                [
                    network(windows(event_indices))
                    for event_indices in np.split(test_indices, range(BATCH_SIZE, len(test_indices), BATCH_SIZE))
                ]
            )
    stride_text = f", one sample in {windows.stride}" if windows.stride > 1 else ""
    return TunedIndex(
        (logits[:, 1] - logits[:, 0]).double().numpy(), f"{windows.point_count} points{stride_text}{network_text}"
    )
