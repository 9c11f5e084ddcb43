"""The selection among the candidates of `auto`."""

import numpy as np
import pytest

from pulsesmith.training.search.ranking import select_significant_improvement


@pytest.mark.parametrize(
    ("leakages", "gamma_count", "expected"),
    [([0.010, 0.008, 0.012], 1e6, 0), ([0.010, 0.012, 0.006], 1e6, 2), ([0.010, 0.012, 0.006], 1000, 0)],
    ids=["small gain", "clear gain", "insignificant gain"],
)
def test_select_clear_gain_requires_large_significant_gain(leakages, gamma_count, expected):
    assert select_significant_improvement(np.array(leakages), gamma_count) == expected
