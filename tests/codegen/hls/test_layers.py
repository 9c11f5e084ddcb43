"""Folding of dense layers."""

import numpy as np

from pulsesmith.codegen.hls.design import Design
from pulsesmith.codegen.hls.layers import Folding
from tests.support.models import make_spectrum_model


def test_default_folding_minimizes_multipliers():
    layers = Design(make_spectrum_model(hidden=(128,))).layers
    assert [tuple(layer.folding) for layer in layers] == [(130, 128, 66, 1), (128, 1, 1, 1)]


def test_folding_meets_cycle_limit_with_complete_groups():
    cases = np.random.default_rng(0).integers(1, [300, 200, 200, 5], (500, 4)).tolist()
    for max_cycles, input_count, output_count, group_size in cases:
        folding = Folding.from_cycle_limit(max_cycles, input_count, output_count, group_size)
        assert folding.cycle_count <= max_cycles
        assert folding.lane_count % group_size == 0 or folding.lane_count == input_count
