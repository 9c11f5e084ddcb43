import pytest

from tests.support.workloads import make_two_classes


@pytest.fixture(scope="session")
def runs():
    """300 events of each of the classes "fast" and "slow"."""
    return make_two_classes(600)
