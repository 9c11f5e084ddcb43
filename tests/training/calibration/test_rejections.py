"""The estimate of the saturation code."""

import numpy as np
import pytest

from pulsesmith.model import Adc
from pulsesmith.training.calibration.rejections import estimate_saturation_code


@pytest.mark.parametrize(
    ("sign", "peak", "expected_code"),
    [(-1, 0, 0), (-1, -2048, -2048), (1, 1023, 1023), (-1, 1024, -32768), (1, -1025, 32767), (1, 0, 32767)],
)
def test_power_of_two_peak_is_saturation_only_at_possible_rail(sign, peak, expected_code):
    assert (
        estimate_saturation_code(sign * peak - np.arange(100.0), Adc(bits=16, signed=True).range, sign) == expected_code
    )
