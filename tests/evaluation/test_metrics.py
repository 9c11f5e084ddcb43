import numpy as np
import pytest
from scipy import stats

from pulsesmith.evaluation.metrics import compute_auc, compute_binomial_interval, compute_roc_curve, find_best_cut

SCORES, IS_SIGNAL = [1, 2, 2, 3, 5], [False, False, True, False, True]


def test_auc_equals_weighted_pair_count_with_ties_as_half():
    rng = np.random.default_rng(0)
    is_signal, weights = rng.random(300) < 0.3, rng.random(300)
    scores = rng.integers(10, size=300) + 2 * is_signal
    pair_scores = (np.sign(scores[is_signal][:, None] - scores[~is_signal]) + 1) / 2
    assert compute_auc(scores, is_signal) == pytest.approx(pair_scores.mean())
    pair_weights = np.outer(weights[is_signal], weights[~is_signal])
    assert compute_auc(scores, is_signal, weights) == pytest.approx(np.average(pair_scores, weights=pair_weights))


def test_auc_of_one_class_is_nan():
    assert np.isnan(compute_auc([1, 2], [True, True]))


def test_roc_curve_has_point_for_each_distinct_score():
    efficiency, rejection = compute_roc_curve(SCORES, IS_SIGNAL)
    assert efficiency.tolist() == [0, 0.5, 0.5, 1, 1]
    assert rejection == pytest.approx([1, 1, 2 / 3, 1 / 3, 0])


def test_best_cut_minimizes_errors():
    assert find_best_cut(SCORES, IS_SIGNAL) == 4
    assert find_best_cut([1, 2, 3], [True, True, True]) < 1


@pytest.mark.parametrize(("count", "total"), [(0, 100), (7, 1700), (20, 20)])
def test_binomial_interval_is_clopper_pearson(count, total):
    expected_interval = tuple(stats.binomtest(count, total).proportion_ci())
    assert compute_binomial_interval(count, total) == pytest.approx(expected_interval)
