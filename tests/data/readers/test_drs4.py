"""Tests of DRS4 files."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_drs4_boards_channels_times_and_damage(read_content):
    content = writers.encode_drs4(RECORDS, boards=(7, 9), channels=(1, 4))
    recording = read_content(content, channel="9:4")
    assert_records_equal(recording, np.tile(RECORDS, 16) + 3)
    assert recording.sample_rate_hz == 2e9
    assert recording.times_ps.tolist() == [n * 10**9 for n in range(40)]
    with pytest.raises(ps.PulsesmithError, match=r"DRS4.*remove --stream"):
        ps.read("run.dat", stream=True)
    with pytest.warns(UserWarning, match="39 complete records"):
        read_content(content[:-100], channel="7:1")
    with pytest.raises(ps.PulsesmithError, match="record 39 has no valid DRS4 header"):
        read_content(content[:-3000] + content[-2900:] + bytes(100), channel="7:1")
