"""The arithmetic of net rates, and the coverage of their intervals."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.analysis.estimates import Estimate
from pulsesmith.analysis.leakage import LeakageModel
from pulsesmith.analysis.rates import Exposure, estimate_net_rate

EXACT_LEAKAGE = {1: LeakageModel(Estimate(0.01, 0.01, 0.01), Estimate(0, 0, 0))}


def test_a_count_without_corrections_has_the_exact_poisson_interval():
    assert estimate_net_rate(0, Exposure([10, 0], 10, 0, 2), None, None, {}, {}) == pytest.approx(
        (5, 2.398, 9.195), abs=1e-3
    )
    assert estimate_net_rate(1, Exposure([10, 0], 10, 0, 2), None, None, {}, {}) == pytest.approx(
        (0, 0, 1.844), abs=1e-3
    )


def test_rates_are_corrected_for_pile_up_leakage_and_background():
    run, background = Exposure([990, 110], 1375, 275, 5), Exposure([198, 6], 204, 0, 2)
    gamma_rate, neutron_rate = (
        estimate_net_rate(label, run, background, 0, EXACT_LEAKAGE, {}).value for label in (0, 1)
    )
    assert gamma_rate == pytest.approx(1000 * 1.25 / 5 - 200 / 2)
    assert neutron_rate == pytest.approx(100 * 1.25 / 5 - 4 / 2)


def test_the_leakage_uncertainty_cancels_against_a_background_with_the_same_gamma_rate():
    leakage, run = (
        {1: LeakageModel(Estimate(0.001, 0, 0.01), Estimate(0, 0, 0))},
        Exposure([10**6, 1000], 1001000, 0, 1),
    )
    assert estimate_net_rate(1, run, None, 0, leakage, {}).low < -9000
    assert estimate_net_rate(1, run, run, 0, leakage, {}).low > -100


@pytest.mark.parametrize("neutron_ratio", [1, 0.01, 0])
def test_intervals_cover_true_rate_at_20_percent_dead_time(pool, neutron_ratio):
    covered_count = detection_count = 0
    for seed in range(10):
        stream, true_hz = pool.simulate_stream(neutron_ratio, 0.2, 4000, np.random.default_rng(seed))
        rate = ps.analyze(pool.model, stream).rates["neutron"]
        covered_count += rate.interval_hz[0] <= true_hz <= rate.interval_hz[1]
        detection_count += rate.is_significant
    assert covered_count >= 9
    if neutron_ratio in (0, 1):
        assert detection_count == 10 * neutron_ratio
