"""Simulated continuous recordings."""

import numpy as np

from pulsesmith.model import Adc
from pulsesmith.simulation.stream import build_stream


def test_clipped_pulses_stay_clipped_in_a_simulated_stream():
    records = np.full((2, 40), 100)
    records[0] += 8
    records[:, 20:24] = 4095
    row = build_stream(records, 16, Adc(bits=12, signed=False), 9000, np.random.default_rng(0))
    assert np.count_nonzero(row == 4095) == 8
