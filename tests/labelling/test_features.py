"""The pulse measurements of `label`."""

import numpy as np
import pytest

from pulsesmith.labelling.features import PulseRun
from pulsesmith.model import Adc, Baseline, Input


def test_rise_time_is_interpolated():
    ramp = np.interp(np.arange(32), [10.0, 15, 16, 30], [0, 1000, 1000, 0])
    model_input = Input(record_length=32, sample_rate_hz=125e6, adc=Adc(bits=12, signed=False))
    features = PulseRun(
        np.rint([2000 - ramp]).astype(np.int16), model_input, -1, Baseline(start=0, length=8)
    ).measure_features()
    assert (features.heights[0], features.rise_times_ns[0], features.is_regular[0]) == (1000, pytest.approx(32), True)
