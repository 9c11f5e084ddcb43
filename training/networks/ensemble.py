"""The fit of the default recipe: for each candidate, one network on all examples and one without each fold.

All networks are trained on the same batches in one pass, because the overhead of each call dominates such small steps.
The fit uses NumPy, because importing torch takes longer than the entire fit.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.model import Indices
from pulsesmith.model.batches import iter_batches
from pulsesmith.training.networks.adam import Adam, Singles
from pulsesmith.training.networks.epochs import BATCH_SIZE, EpochCallback, count_steps_per_epoch, report_epoch_loss
from pulsesmith.training.networks.run_loss import RunLoss
from pulsesmith.training.networks.stacked_networks import StackedNetworks
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.class_roles import ClassRoles
from pulsesmith.training.preparation.matching import FOLD_COUNT, Examples
from pulsesmith.training.search.candidates import Candidate, CandidateFit, compute_feature_tables

_NETWORK_COUNT = FOLD_COUNT + 1
_LEARNING_RATE = 2e-2
_WEIGHT_DECAY = 5e-4
_INFERENCE_BATCH_SIZE = 4096


def fit_ensembles(
    candidates: Sequence[Candidate],
    examples: Examples,
    folds: Indices,
    roles: ClassRoles,
    settings: TrainingOptions,
    on_epoch: EpochCallback,
    has_sigmoid: bool = False,
) -> list[CandidateFit]:
    """Fit all candidates, each independently of the others.

    Args:
        candidates: The models to fit.
        examples: The training examples.
        folds: The fold of each example.
        roles: The gamma class and the mixed classes.
        settings: Supplies the seed and the number of epochs.
        on_epoch: Called with the completed epochs and a status text.
        has_sigmoid: Whether hidden layers use a sigmoid in place of a ReLU.

    Returns:
        The fit of each candidate.

    Raises:
        PulsesmithError: Training diverged.
    """
    rng, probabilities = np.random.default_rng(settings.seed), examples.weights / examples.weights.sum()
    sample_indices = rng.choice(len(probabilities), 20_000, p=probabilities)
    step_count = count_steps_per_epoch(len(probabilities))
    is_training_example = folds != np.arange(_NETWORK_COUNT)[:, None]
    slices = np.unique(examples.slices, return_inverse=True)[1]
    ensembles = [
        _Ensemble(candidate, values, examples, sample_indices, settings.seed, has_sigmoid)
        for candidate, values in zip(candidates, compute_feature_tables(candidates, examples.records), strict=True)
    ]
    example_weights = np.stack([ensemble.example_weights for ensemble in ensembles])[:, None] / BATCH_SIZE
    loss = RunLoss(len(ensembles) * _NETWORK_COUNT, int(slices.max()) + 1, roles)
    parameters = [parameter for ensemble in ensembles for parameter in ensemble.networks.parameters] + loss.parameters
    # Small weights overfit less and propagate less rounding noise. Fewer events need more decay.
    weight_decay = _WEIGHT_DECAY + 0.1 / len(np.unique(examples.sources))
    optimizer = Adam(parameters, _LEARNING_RATE, weight_decay, settings.epoch_count * step_count)

    def train_on_batch(batch: Indices) -> float:
        outputs = np.concatenate([ensemble.networks(ensemble.inputs.take(batch, axis=0)) for ensemble in ensembles])
        weights = is_training_example.take(batch, axis=1) * example_weights.take(batch, axis=2)
        total, gradients = loss.backpropagate(
            outputs, examples.labels[batch], slices[batch], weights.reshape(len(outputs), 1, -1)
        )
        for index, ensemble in enumerate(ensembles):
            ensemble.networks.backpropagate(gradients[index * _NETWORK_COUNT : (index + 1) * _NETWORK_COUNT])
        optimizer.update_parameters()
        # Each example contributes to the loss of FOLD_COUNT networks of each candidate.
        return total / (FOLD_COUNT * len(ensembles))

    # Sums depend on the thread count. A diverged fit is reported by its loss, not by NumPy's warnings.
    with threadpool_limits(1, user_api="blas"), np.errstate(all="ignore"):
        for epoch in range(1, settings.epoch_count + 1):
            batches = rng.choice(len(probabilities), (step_count, BATCH_SIZE), p=probabilities)
            report_epoch_loss(epoch, sum(map(train_on_batch, batches)) / step_count, on_epoch)
        return [ensemble.extract_fit() for ensemble in ensembles]


class _Ensemble:
    """A candidate's networks and their inputs. It standardises `values` in place."""

    def __init__(
        self,
        candidate: Candidate,
        values: Singles,
        examples: Examples,
        sample_indices: Indices,
        seed: int,
        has_sigmoid: bool,
    ) -> None:
        self._fixed_weights = candidate.fixed_weights
        values = values if self._fixed_weights is None else values @ self._fixed_weights.astype(np.float32)
        low, self._centre, high = np.quantile(values[sample_indices], [0.16, 0.5, 0.84], axis=0)
        self._inverse_spread = 1 / np.maximum((high - low) / 2, candidate.min_spread)
        for batch in iter_batches(*values.shape):
            values[batch] = (values[batch] - self._centre) * self._inverse_spread
        self.inputs = values
        # A record with almost no charge has very large features, and must not dominate its batch.
        self.example_weights = 16 / np.maximum(np.vecdot(values, values) / values.shape[1], 16)

        class_count, rng = int(examples.labels.max()) + 1, np.random.default_rng([seed, 1])
        widths = [values.shape[1], *candidate.hidden_widths, 1 if class_count == 2 else class_count]
        weights = [rng.normal(0, 1 / math.sqrt(2 * shape[0]), shape).T for shape in pairwise(widths)]
        if self._fixed_weights is not None:
            # A ratio has one weight, whose sign a short fit might not reverse.
            weights = [np.copysign(weights[0], compute_auc(values[:, 0], examples.labels == 1, examples.weights) - 0.5)]
        elif not candidate.hidden_widths:
            # A linear model has no symmetry to break, and random weights would only have to decay.
            weights = [np.zeros_like(weights[0])]
        # All networks have the same initial weights, so that the folds predict the last network's performance.
        self.networks = StackedNetworks(weights, _NETWORK_COUNT, has_sigmoid)

    def extract_fit(self) -> CandidateFit:
        batches = np.split(self.inputs, range(_INFERENCE_BATCH_SIZE, len(self.inputs), _INFERENCE_BATCH_SIZE))
        outputs = np.concatenate([self.networks(batch).transpose(0, 2, 1) for batch in batches], axis=1)
        layers = [
            Affine(weights.value[-1].astype(np.float64), biases.value[-1, :, 0].astype(np.float64))
            for weights, biases in self.networks.layers
        ]
        first_weights = layers[0].weights * self._inverse_spread
        weights = first_weights if self._fixed_weights is None else first_weights @ self._fixed_weights.T
        return CandidateFit((Affine(weights, layers[0].biases - first_weights @ self._centre), *layers[1:]), outputs)
