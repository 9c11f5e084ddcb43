"""The metrics that `HeldOutResults` derives from a confusion matrix."""

import numpy as np
import pytest

from pulsesmith.model.provenance import HeldOutResults


def test_class_metrics_follow_from_confusion_matrix():
    errors = {"unquantized_errors": 0, "changed_decisions": 0, "median_score_error": 0, "largest_score_error": 0}
    results = HeldOutResults(confusion=[[20, 5], [10, 15]], **errors)
    assert results.compute_class_metrics(0) == pytest.approx((20 / 25, 15 / 25, 20 / 30, 15 / 20))
    assert results.kappa == pytest.approx(0.4)
    results_with_rejections = HeldOutResults(confusion=[[8, 0, 2], [0, 0, 10]], **errors)
    assert results_with_rejections.errors == 12
    assert results_with_rejections.compute_class_metrics(0)[:3] == (0.8, 1, 1)
    assert np.isnan(results_with_rejections.compute_class_metrics(1).ppv)
