"""The test vectors work for a feature stage that they have no specific support for."""

from typing import Literal

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model.stages.feature_stage import FeatureStage
from pulsesmith.testing.vectors import generate_selftest_records
from tests.support.models import make_mlp_model


class RepeatedPoints(FeatureStage):
    """The window's points, repeated or truncated to `feature_count` features."""

    kind: Literal["repeated-points"]
    feature_count: int

    def __call__(self, pulse):
        return pulse.points.take(np.arange(self.feature_count), axis=1, mode="wrap")

    def compute_ranges(self, conditioning, adc):
        return [conditioning.compute_point_range(adc)] * self.feature_count


class ExtendedModel(ps.Model):
    features: RepeatedPoints


@pytest.mark.parametrize("feature_count", [5, 16, 40])
def test_vectors_support_new_feature_stage(feature_count):
    stages = {
        "features": RepeatedPoints(kind="repeated-points", feature_count=feature_count),
        "layers": make_mlp_model(points=feature_count).layers,
    }
    model = ExtendedModel(**dict(make_mlp_model(points=16)) | stages)
    for records in (ps.worst_cases(model), ps.random_records(model, 40), generate_selftest_records(model)):
        assert len(np.unique(model.reference(records)["score"])) > 1
