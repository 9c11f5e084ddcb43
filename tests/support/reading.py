"""Pulses and assertions for the tests of the readers."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.typing import ArrayLike

from pulsesmith.data import Recording
from pulsesmith.errors import PulsesmithError
from tests.support.workloads import make_two_classes

RECORDS = make_two_classes(80)["fast"][:, :64]
"""40 records of 64 samples."""


def assert_records_equal(recording: Recording, expected: ArrayLike) -> None:
    """Assert that the records of `recording` have the shape and the values of `expected`."""
    np.testing.assert_array_equal(recording.records, expected)


@contextmanager
def expect_one_line_error(path, expected_message):
    """Assert that the block raises a one-line error that starts with `path` and contains `expected_message`."""
    with pytest.raises(PulsesmithError) as error_info:
        yield
    message = str(error_info.value)
    assert message.startswith(f"{path}: ")
    assert expected_message in message
    assert "\n" not in message
