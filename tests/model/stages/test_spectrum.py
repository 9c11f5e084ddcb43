"""The precision of the `spectrum` features."""

import pytest

from tests.support.precision import compute_min_snr


@pytest.mark.parametrize("decay", [3, 10, 30, 60])
@pytest.mark.parametrize("noise", [0, 2])
def test_spectrum_snr_is_at_least_50_db(reference_model, decay, noise):
    assert compute_min_snr(reference_model, decay, noise) >= 50
