"""The value ranges of a complete model."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.models import make_spectrum_model


@pytest.mark.parametrize("size", [32, 256, 1024])
def test_values_stay_in_their_stated_ranges(size):
    model = make_spectrum_model(size=size, bits=16, hidden=(5,))
    pulse = model.conditioning(np.concatenate([ps.worst_cases(model), ps.random_records(model, 400)]))
    assert np.abs(pulse.points).sum(axis=1).max() <= model.conditioning.scaled_area
    assert 32_767 - 2 * size < np.abs(model.features.compute_bins(pulse)).max() <= 32_767
    values = [model.features(pulse)]
    for layer in model.layers:
        values.append(layer(values[-1], pulse.divisor))
    for activations, ranges in zip(values, model.compute_layer_ranges(), strict=True):
        lows, highs = np.array(ranges).T
        assert (activations >= lows).all()
        assert (activations <= highs).all()
