import numpy as np
import pytest

from pulsesmith.evaluation.figure_of_merit import compute_figure_of_merit


@pytest.mark.parametrize(
    ("distance", "sigma", "signal_fraction"), [(5.65, 1, 0.5), (8.5, 2, 0.5), (5.65, 1, 0.1), (60, 1, 0.3)]
)
def test_figure_of_merit_of_two_gaussians_ignores_outliers(distance, sigma, signal_fraction):
    rng = np.random.default_rng(1)
    is_signal = rng.random(20_000) < signal_fraction
    scores = np.where(is_signal, rng.normal(distance, sigma, 20_000), rng.normal(0, 1, 20_000))
    scores[:40] = rng.normal(0, 1000, 40)
    assert compute_figure_of_merit(scores) == pytest.approx(distance / (2.355 * (1 + sigma)), rel=0.04)


@pytest.mark.parametrize("event_count", [0, 5, 300, 30_000])
def test_other_distributions_have_no_figure_of_merit(event_count):
    rng = np.random.default_rng(2)
    distributions = {
        "normal": rng.normal(size=event_count),
        "exponential": rng.exponential(size=event_count),
        "lognormal": rng.lognormal(size=event_count),
        "uniform": rng.random(event_count),
        "constant": np.zeros(event_count),
        "binary": rng.integers(2, size=event_count),
        "four peaks": rng.normal(10 * rng.integers(4, size=event_count)),
    }
    results = {name: compute_figure_of_merit(scores) for name, scores in distributions.items()}
    assert results == dict.fromkeys(distributions)
