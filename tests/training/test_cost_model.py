"""The instruction estimate for feature kinds that have no cost function."""

from pulsesmith.model.cost_model import estimate_instructions
from tests.support.models import make_mlp_model


def test_unregistered_feature_kind_gets_default_estimate():
    model = make_mlp_model()
    assert estimate_instructions(model.conditioning, model.features, [8, 2]) > 6 * model.width
