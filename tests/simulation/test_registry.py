"""`simulate` is reproducible, bounded in memory, and validates its arguments."""

import tracemalloc

import numpy as np
import pytest

from pulsesmith.errors import PulsesmithError
from pulsesmith.simulation.registry import simulate


@pytest.fixture(scope="module")
def clyc_run():
    return simulate("clyc", 1000)


def test_seed_determines_records():
    records, same_seed_records, other_seed_records = (simulate("clyc", 5, seed=seed).records for seed in (3, 3, 4))
    assert np.array_equal(records, same_seed_records)
    assert not np.array_equal(records, other_seed_records)


def test_memory_beyond_the_result_is_bounded(clyc_run):
    tracemalloc.start()
    try:
        size = simulate("clyc", 4000).records.nbytes
        assert tracemalloc.get_traced_memory()[1] < size + 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("detector", "event_count", "seed", "expected_message"),
    [
        ("nai", 10, 0, "choose from clyc"),
        ("clyc", 0, 0, "1 to 500,000"),
        ("clyc", 500_001, 0, "1 to 500,000"),
        ("clyc", 10, -1, "seed must be 0 or more"),
    ],
)
def test_simulate_rejects_invalid_arguments(detector, event_count, seed, expected_message):
    with pytest.raises(PulsesmithError, match=expected_message):
        simulate(detector, event_count, seed=seed)
