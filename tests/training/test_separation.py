"""The default recipe on measured pulses at equal energy."""

import pytest

from tests.support.separation import measure_clyc_separation, measure_ej309_separation

pytestmark = pytest.mark.slow


def test_default_model_separates_clyc_by_shape_better_than_paper_model(data):
    default_result = measure_clyc_separation(seed=2)
    paper_result = measure_clyc_separation(model="fdpm-nonlinear", recipe="paper")
    assert default_result.misordered_pair_fraction <= min(0.02, paper_result.misordered_pair_fraction / 2)
    assert default_result.error_count <= 4
    assert default_result.efficiency_at_100 >= 0.5
    assert default_result.leakage_at_50 <= 0.05


def test_ej309_leakage_is_half_that_of_standard_charge_comparison(data):
    first_slice, second_slice, *upper_slices = measure_ej309_separation()["standard"]
    assert (
        first_slice.leaked_count + second_slice.leaked_count
        <= (first_slice.baseline_leaked_count + second_slice.baseline_leaked_count) / 2
    )
    assert sum(row.leaked_count for row in upper_slices) <= sum(row.baseline_leaked_count for row in upper_slices)
