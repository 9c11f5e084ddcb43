import pytest

import pulsesmith as ps
from tests.support.evaluation import FAST_TRAINING_OPTIONS, make_gamma_neutron_runs


@pytest.fixture(scope="session")
def model():
    return ps.train(make_gamma_neutron_runs(1000, seed=0), **FAST_TRAINING_OPTIONS)


@pytest.fixture(scope="session")
def runs():
    """300 events of each class that `model` was not trained on."""
    return make_gamma_neutron_runs(600, seed=100)


@pytest.fixture(scope="session")
def report(model, runs):
    return ps.evaluate(model, runs)
