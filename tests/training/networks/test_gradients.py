"""The NumPy fit against torch's automatic differentiation and optimizer."""

import numpy as np
import pytest
import torch

from pulsesmith.training.networks.adam import Adam, Parameter
from pulsesmith.training.networks.run_loss import LABEL_NOISE, RunLoss
from pulsesmith.training.networks.stacked_networks import StackedNetworks
from pulsesmith.training.preparation.class_roles import ClassRoles

NETWORK_COUNT, SLICE_COUNT, EXAMPLE_COUNT = 3, 4, 50


def compute_torch_loss(tensors, inputs, labels, slices, weights, roles, has_sigmoid):
    *layers, offsets, log_scales, purity_logits = tensors
    outputs = torch.from_numpy(inputs.T).double()
    for index in range(0, len(layers), 2):
        activations = (torch.sigmoid if has_sigmoid else torch.relu)(outputs) if index else outputs
        outputs = layers[index] @ activations + layers[index + 1]
    if roles.gamma is not None:
        outputs = (outputs + offsets[..., slices]) * log_scales[..., slices].exp()
    is_binary = outputs.shape[1] == 1
    odds = list((torch.cat([0 * outputs, outputs], dim=1) if is_binary else outputs).exp().unbind(1))
    for purities, label in zip(purity_logits.sigmoid()[..., slices].unbind(1), roles.mixed, strict=True):
        odds[label] = odds[label] * purities + odds[roles.gamma] * (1 - purities)
    likelihoods = (torch.stack(odds, dim=1) / sum(odds)[:, None])[:, labels, range(EXAMPLE_COUNT)]
    likelihoods = LABEL_NOISE + (1 - 2 * LABEL_NOISE) * likelihoods if is_binary else likelihoods
    return -(likelihoods.log() * torch.from_numpy(weights[:, 0])).sum()


@pytest.mark.parametrize(
    ("widths", "roles", "has_sigmoid"),
    [
        ((5, 1), ClassRoles(None, ()), False),
        ((5, 1), ClassRoles(1, ()), False),
        ((5, 4, 1), ClassRoles(0, (1,)), False),
        ((5, 4, 3, 1), ClassRoles(1, (0,)), True),
        ((5, 3), ClassRoles(None, ()), False),
        ((5, 4, 4), ClassRoles(2, (0, 3)), False),
    ],
)
def test_loss_and_gradients_equal_automatic_differentiation(widths, roles, has_sigmoid):
    rng = np.random.default_rng(0)
    matrices = [np.zeros(shape) for shape in zip(widths[1:], widths, strict=False)]
    networks, loss = StackedNetworks(matrices, NETWORK_COUNT, has_sigmoid), RunLoss(NETWORK_COUNT, SLICE_COUNT, roles)
    parameters = networks.parameters + loss.parameters
    for parameter in networks.parameters if roles.gamma is None else parameters:
        parameter.value[:] = rng.normal(0, 0.5, parameter.value.shape)
    inputs = rng.normal(size=(EXAMPLE_COUNT, widths[0])).astype(np.float32)
    labels, slices = rng.integers(max(widths[-1], 2), size=EXAMPLE_COUNT), rng.integers(SLICE_COUNT, size=EXAMPLE_COUNT)
    weights = rng.random((NETWORK_COUNT, 1, EXAMPLE_COUNT), np.float32)

    total, gradients = loss.backpropagate(networks(inputs), labels, slices, weights)
    networks.backpropagate(gradients)

    tensors = [torch.from_numpy(parameter.value).double().requires_grad_() for parameter in parameters]
    expected_total = compute_torch_loss(tensors, inputs, labels, slices, weights, roles, has_sigmoid)
    expected_gradients = torch.autograd.grad(expected_total, tensors, materialize_grads=True)
    assert total == pytest.approx(expected_total.item(), rel=1e-5)
    for parameter, expected in zip(parameters, expected_gradients, strict=True):
        np.testing.assert_allclose(parameter.gradient, expected, rtol=1e-3, atol=1e-4)


def test_saturated_logits_give_finite_gradients():
    for output_count in (1, 3):
        loss = RunLoss(1, 1, ClassRoles(0, (1,)))
        loss.purity_logits.value[:] = 200
        outputs = np.tile(np.float32([-1e6, 1e6, 1e6, -1e6]), (1, output_count, 1))
        outputs[:, 1:] *= -1
        weights = np.ones((1, 1, 4), np.float32)
        total, gradients = loss.backpropagate(outputs, np.array([0, 1, 0, 1]), np.zeros(4, int), weights)
        assert np.isfinite([total, *gradients.ravel(), *loss.purity_logits.gradient.ravel()]).all()


def test_adam_equals_torch_with_cosine_schedule():
    rng, step_count = np.random.default_rng(0), 30
    parameters = [Parameter(rng.random((2, 3), np.float32), has_weight_decay) for has_weight_decay in (True, False)]
    tensors = [torch.tensor(parameter.value) for parameter in parameters]
    optimizer = Adam(parameters, 0.02, 0.3, step_count)
    torch_optimizer = torch.optim.Adam([{"params": tensors[:1], "weight_decay": 0.3}, {"params": tensors[1:]}], 0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(torch_optimizer, step_count)
    for _ in range(step_count):
        for parameter, tensor in zip(parameters, tensors, strict=True):
            parameter.gradient[:] = rng.normal(size=tensor.shape)
            tensor.grad = torch.tensor(parameter.gradient)
        optimizer.update_parameters()
        torch_optimizer.step()
        scheduler.step()
    np.testing.assert_allclose([parameter.value for parameter in parameters], np.stack(tensors), atol=1e-5)
