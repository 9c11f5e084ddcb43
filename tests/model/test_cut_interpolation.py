"""The piecewise-linear logarithm of the charge, and the cut that is indexed by it."""

import numpy as np

from pulsesmith.model.stages.energy import Cut, compute_log_charge


def test_log_charge_and_cut_interpolate_linearly():
    charges = np.array([-5, 1, 2, 3, 1024, 1536, 2**31 - 1])
    assert compute_log_charge(charges).tolist() == [0, 0, 256, 384, 2560, 2688, 7935]
    assert Cut(first=2560, knots=(0, 101, -50))(np.array([7, 1024, 1280, 1536, 9999])).tolist() == [0, 0, 51, 101, -50]
