"""Tests of ABCD files."""

import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_abcd_channels_of_different_lengths(read_content):
    event_pairs = [(writers.encode_abcd(row[None], 2, 0), writers.encode_abcd(row[None, :40], 5, 3)) for row in RECORDS]
    assert_records_equal(read_content(b"".join(map(b"".join, event_pairs)), channel=5), RECORDS[:, :40])
    assert_records_equal(ps.read("run.dat", channel=2), RECORDS)
