"""The default recipe's loss: the negative log-likelihood of each example's run, and its gradients.

Outputs are indexed by network, output and example. A mixed run contains gammas beside its own particle, so its odds are
a mixture of both, with a fitted purity in each energy slice.
"""

import numpy as np

from pulsesmith.model import Indices
from pulsesmith.training.networks.adam import Parameter, Singles
from pulsesmith.training.preparation.class_roles import ClassRoles

# Even a pure run contains a few other particles. Allowing for this fraction of wrong labels limits their effect.
LABEL_NOISE = 2e-3
# The exponential of this logit, and its square, are normal float32 values.
_MAX_LOGIT = 40


class RunLoss:
    """The loss of `network_count` networks, with its own parameters for each of `slice_count` energy slices."""

    def __init__(self, network_count: int, slice_count: int, roles: ClassRoles) -> None:
        self._roles, self._slice_indicators = roles, np.eye(slice_count, dtype=np.float32)
        # The cut supplies an offset at each energy, so the weights need not. The scale only serves this fit.
        # Among more than two outputs, a common offset has no effect.
        self.offsets, self.log_scales = (
            Parameter(np.zeros((network_count, 1, slice_count), np.float32), has_weight_decay=True) for _ in range(2)
        )
        self.purity_logits = Parameter(np.zeros((network_count, len(roles.mixed), slice_count), np.float32))
        self.parameters = [self.offsets, self.log_scales, self.purity_logits]

    def backpropagate(
        self, outputs: Singles, labels: Indices, slices: Indices, weights: Singles
    ) -> tuple[float, Singles]:
        """Return the weighted sum of the losses and its gradient by `outputs`, and set the parameters' gradients.

        Args:
            outputs: The logits of the particles. Two classes have one output.
            labels: The run of each example.
            slices: The energy slice of each example.
            weights: The weight of each example, by network, with a middle axis of length 1.
        """
        scales = np.exp(self.log_scales.value).take(slices, axis=2)
        logits = (outputs + self.offsets.value.take(slices, axis=2)) * scales
        purities = compute_sigmoid(self.purity_logits.value).take(slices, axis=2)
        compute_terms = self._compute_binary_terms if outputs.shape[1] == 1 else self._compute_multiclass_terms
        likelihoods, gradients, purity_gradients = compute_terms(logits, labels, purities, weights)
        output_gradients = gradients * scales
        if self._roles.gamma is not None:
            example_gradients = (output_gradients.sum(axis=1), (gradients * logits).sum(axis=1), purity_gradients)
            indicators = self._slice_indicators.take(slices, axis=0)
            for parameter, values in zip(self.parameters, example_gradients, strict=True):
                np.matmul(
                    values.reshape(-1, len(slices)), indicators, out=parameter.gradient.reshape(-1, len(indicators.T))
                )
        return -float(np.vdot(np.log(likelihoods), weights)), output_gradients

    def _compute_binary_terms(
        self, logits: Singles, labels: Indices, purities: Singles, weights: Singles
    ) -> tuple[Singles, Singles, Singles]:
        """Return the likelihoods, and the weighted gradients of the loss by the logits and by the purity logits."""
        # The odds are those of the class that is not the gammas.
        sign = -1 if self._roles.gamma == 1 else 1
        odds = np.exp((sign * logits).clip(-_MAX_LOGIT, _MAX_LOGIT))
        if self._roles.mixed:
            odds, particle_fractions = _mix_odds(odds, np.ones(1, np.float32), purities)
        complements = 1 / (1 + odds)
        probabilities = odds * complements
        directions = (sign * (1 - 2 * LABEL_NOISE) * (2 * labels - 1)).astype(np.float32)
        likelihoods = 0.5 + directions * (probabilities - 0.5)
        gradients = -directions * weights * probabilities * complements / likelihoods
        if not self._roles.mixed:
            return likelihoods, sign * gradients, purities
        return likelihoods, sign * gradients * particle_fractions, gradients * (particle_fractions - purities)

    def _compute_multiclass_terms(
        self, logits: Singles, labels: Indices, purities: Singles, weights: Singles
    ) -> tuple[Singles, Singles, Singles]:
        """Return what `_compute_binary_terms` does, for one output in each class."""
        mixed_labels, gamma_labels = list(self._roles.mixed), [self._roles.gamma or 0]
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -_MAX_LOGIT))
        odds[:, mixed_labels], particle_fractions = _mix_odds(odds[:, mixed_labels], odds[:, gamma_labels], purities)
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        is_label = labels == np.arange(logits.shape[1])[:, None]
        gradients = (probabilities - is_label) * weights
        run_gradients = gradients[:, mixed_labels]
        gradients[:, mixed_labels] *= particle_fractions
        gradients[:, gamma_labels] += (run_gradients * (1 - particle_fractions)).sum(axis=1, keepdims=True)
        likelihoods = (probabilities * is_label).sum(axis=1, keepdims=True)
        return likelihoods, gradients, run_gradients * (particle_fractions - purities)


def compute_sigmoid(logits: Singles) -> Singles:
    """Return the logistic function of `logits`. It is never exactly 0 or 1."""
    probabilities: Singles = 1 / (1 + np.exp(-logits.clip(-_MAX_LOGIT, 15)))
    return probabilities


def _mix_odds(particle_odds: Singles, gamma_odds: Singles, purities: Singles) -> tuple[Singles, Singles]:
    """Return the odds of a mixed run, and the fraction of them that its own particle contributes."""
    particle_terms = particle_odds * purities
    run_odds = particle_terms + gamma_odds * (1 - purities)
    return run_odds, particle_terms / run_odds
