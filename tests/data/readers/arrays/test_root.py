"""Tests of ROOT trees."""

import numpy as np
import pytest
import uproot

import pulsesmith as ps
from tests.support.paths import FIXTURES
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_read_tree_written_by_root():
    """Twenty entries of channels 0 and 1 in turn, with a TArrayS of 40000 + 100 * entry + sample. Entry 6 is fake."""
    path = FIXTURES / "compass-tarrays.root"
    entries = np.array([0, 2, 4, 8, 10, 12, 14, 16, 18])
    recording = ps.read(path, channel=0)
    assert_records_equal(recording, 40_000 + 100 * entries[:, None] + np.arange(32))
    assert recording.times_ps.tolist() == [*(entries + 1) * 10**6]
    assert ps.read(path, channel=1).records.shape == (10, 16)


def test_numbered_branches_are_channels(tmp_path):
    with uproot.recreate(path := tmp_path / "run.root") as file:
        file.mktree("events", {"wave_ch0": RECORDS[::-1].copy(), "wave_ch5": RECORDS})
    assert_records_equal(ps.read(path, channel=5), RECORDS)
    with pytest.raises(ps.PulsesmithError, match="no channel 1, only 0, 5"):
        ps.read(path, channel=1)
