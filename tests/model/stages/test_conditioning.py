"""The conditioning stage."""

import numpy as np

from tests.support.models import make_spectrum_model


def test_charge_includes_baseline_fraction():
    record = np.full(256, 1000)
    record[:4], record[100] = 1001, 500
    # The baseline is 1000.25: the pulse gives 500, the fraction 256 / 4, and the four high samples take 4.
    assert make_spectrum_model().reference(record)["charge"][0] == 560
