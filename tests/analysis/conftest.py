import numpy as np
import pytest

import pulsesmith as ps
from tests.support.rate_trials import create_pulse_pool


@pytest.fixture(scope="session")
def pool():
    return create_pulse_pool()


@pytest.fixture(scope="session")
def stream(pool):
    return pool.simulate_stream(0.3, 0.2, 5000, np.random.default_rng(0))[0]


@pytest.fixture(scope="session")
def analysis(pool, stream):
    """A calibrated analysis with a background run."""
    model = ps.Model(**dict(pool.model) | {"calibration": {"kevee_per_charge": 0.5, "offset_kevee": 4}})
    return ps.analyze(model, stream, background=pool.simulate_stream(0.01, 0.1, 1000, np.random.default_rng(1))[0])
