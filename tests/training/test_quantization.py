"""The conversion of a float network to integer layers."""

import numpy as np

import pulsesmith as ps
from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.training.quantization import quantize_network
from tests.support.models import make_gates_model


def test_dead_hidden_units_are_removed():
    template, rng = make_gates_model(), np.random.default_rng(0)
    hidden_layer = Affine(rng.normal(0, 1e-4, (4, len(template.features.ranges))), rng.normal(size=4))
    output_layer, live_indices = Affine(np.array([[1.0, 0.0, -2.0, 0.0]]), np.array([0.5])), [0, 2]
    live_layers = [
        Affine(hidden_layer.weights[live_indices], hidden_layer.biases[live_indices]),
        Affine(output_layer.weights[:, live_indices], output_layer.biases),
    ]
    model, expected_model = (
        quantize_network(layers, ("a", "b"), template.input, template.conditioning, template.features)
        for layers in ([hidden_layer, output_layer], live_layers)
    )
    assert len(model.layers[0].biases) == 2
    records = ps.random_records(model, 100)
    scores, expected_scores = (
        item.reference(records)["score"] / item.decision.unit for item in (model, expected_model)
    )
    assert np.ptp(scores) > 0.1
    np.testing.assert_allclose(scores, expected_scores, atol=0.01)
