"""Tests of MATLAB files before version 7.3."""

import numpy as np
import pytest
from scipy.io import savemat

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*its samples are not ADC codes")


def test_matlab_structure_with_cell_labels(tmp_path):
    savemat(tmp_path / "run.mat", {"run": {"pulses": RECORDS, "label": np.array(["g", "Neutron"] * 20, object)}})
    recording = ps.read(tmp_path / "run.mat")
    assert_records_equal(recording, RECORDS)
    assert recording.labels.tolist() == ["g", "neutron"] * 20


def test_tektronix_mat_capture(read_content):
    recording = read_content(writers.encode_tektronix_mat(RECORDS[:1]), volts_per_code="0.122mV")
    assert_records_equal(recording, RECORDS[:1])
    assert (recording.channel, recording.sample_rate_hz) == (3, 250e6)
