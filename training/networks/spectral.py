"""The frequency-domain networks of Ai et al. in torch, trained as in that paper."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.model import Conditioning, Indices
from pulsesmith.training.networks.epochs import shuffle_batches
from pulsesmith.training.networks.training_loop import build_paper_optimizer, run_training_loop, seed_torch
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.spectra import LabelledSpectra


class SpectralNetwork(nn.Module):
    """Dense layers on `spectrum[bin_indices] * input_scale`."""

    def __init__(
        self, training_set: LabelledSpectra, conditioning: Conditioning, settings: TrainingOptions, has_sigmoid: bool
    ) -> None:
        super().__init__()
        fft_size = settings.max_point_count
        # In the paper, the inputs include the mirrored bins, and the pulse's integral equals the window length.
        self.bin_indices = np.minimum(np.arange(fft_size), fft_size - np.arange(fft_size))
        self.input_scale = conditioning.window.points
        # The paper's hidden layer is half as wide as the FFT is long.
        hidden_widths = () if settings.model == "fdpm-linear" else settings.hidden_widths or (fft_size // 2,)
        widths = [len(self.bin_indices), *hidden_widths, int(training_set.labels.max()) + 1]
        self.dense_layers = [nn.Linear(widths[index], widths[index + 1]) for index in range(len(widths) - 1)]
        activation = nn.Sigmoid() if has_sigmoid else nn.ReLU()
        self.stack = nn.Sequential(*[module for layer in self.dense_layers for module in (layer, activation)][:-1])

    def prepare_inputs(self, spectra: NDArray[np.float32]) -> torch.Tensor:
        """Return the first layer's inputs for `spectra`."""
        return torch.from_numpy((spectra * np.float32(self.input_scale)).take(self.bin_indices, axis=1))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return one logit for each class and row of `inputs`."""
        logits: torch.Tensor = self.stack(inputs)
        return logits

    def predict_labels(self, spectra: NDArray[np.float32]) -> Indices:
        """Return the predicted class of each of `spectra`."""
        with torch.no_grad():
            return np.asarray(self(self.prepare_inputs(spectra)).argmax(dim=1), dtype=np.intp)

    def fold_layers(self) -> tuple[Affine, ...]:
        """Return equivalent layers on the unscaled spectrum: merge mirrored bins, and two outputs into a margin."""
        layers = [
            Affine(*(parameter.detach().double().numpy() for parameter in (layer.weight, layer.bias)))
            for layer in self.dense_layers
        ]
        weights = np.zeros((len(layers[0].biases), self.bin_indices.max() + 1))
        np.add.at(weights.T, self.bin_indices, layers[0].weights.T)
        layers[0] = Affine(weights * self.input_scale, layers[0].biases)
        if len(layers[-1].biases) == 2:
            layers[-1] = Affine(np.diff(layers[-1].weights, axis=0), np.diff(layers[-1].biases))
        return tuple(layers)


def train_spectral_network(
    training_set: LabelledSpectra,
    validation_set: LabelledSpectra,
    conditioning: Conditioning,
    settings: TrainingOptions,
    has_sigmoid: bool,
    on_epoch: Callable[[int, str], None],
) -> SpectralNetwork:
    """Train a frequency-domain network.

    Args:
        training_set: The spectra to fit.
        validation_set: The spectra whose errors are reported after each epoch.
        conditioning: Supplies the window length.
        settings: Supplies the layer sizes, the seed and the number of epochs.
        has_sigmoid: Whether the hidden layer uses a sigmoid in place of a ReLU.
        on_epoch: Called with the completed epochs and a status text.

    Returns:
        The trained network.

    Raises:
        PulsesmithError: Training diverged.
    """
    rng = np.random.default_rng(settings.seed)
    variant_count, event_count, _ = training_set.spectra.shape
    with seed_torch(settings.seed):
        network = SpectralNetwork(training_set, conditioning, settings, has_sigmoid)

        def iter_losses(_epoch: int) -> Iterator[torch.Tensor]:
            for batch in shuffle_batches(event_count, rng):
                spectra = training_set.spectra[rng.integers(variant_count, size=len(batch)), batch]
                labels = torch.from_numpy(training_set.labels[batch])
                yield nn.functional.cross_entropy(network(network.prepare_inputs(spectra)), labels)

        def report_epoch(epoch: int, status: str) -> None:
            error_count = np.count_nonzero(network.predict_labels(validation_set.spectra[0]) != validation_set.labels)
            on_epoch(epoch, status + (f", {error_count} validation errors" if len(validation_set.labels) else ""))

        optimizer = build_paper_optimizer(network, is_linear=len(network.dense_layers) == 1)
        run_training_loop(optimizer, settings.epoch_count, iter_losses, report_epoch)
    return network
