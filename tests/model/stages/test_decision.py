"""The `margin` decision."""

from fractions import Fraction
from math import floor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pulsesmith.model import Decision
from pulsesmith.model.arithmetic import INT32


@given(st.integers(-(2**48), 2**48) | st.integers(-99, 99), st.integers(1, 32_767), st.integers(0, 14))
def test_score_equals_exact_quotient_rounded_half_up(margin, divisor, shift):
    _, score = Decision(kind="margin", shift=shift, unit=1)(
        np.array([[float(margin)]]), np.array([float(divisor)]), None
    )
    assert score[0] == min(max(floor(Fraction(margin << shift, divisor) + Fraction(1, 2)), INT32.low), INT32.high)
