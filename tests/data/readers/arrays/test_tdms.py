"""Tests of TDMS files."""

import io

import numpy as np
import pytest
from nptdms import ChannelObject, GroupObject, TdmsWriter

import pulsesmith as ps
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*its samples are not ADC codes")

CODES = (RECORDS[:2].astype(int) - 3800) // 8


def test_red_pitaya_tdms():
    with TdmsWriter("run.tdms") as writer:
        for codes in CODES.astype(np.int16):
            writer.write_segment([GroupObject("Group", {"osc_rate": 15_625_000}), ChannelObject("Group", "ch2", codes)])
    recording = ps.read("run.tdms", stream=True)
    assert_records_equal(recording, [CODES.ravel()])
    assert (recording.channel, recording.sample_rate_hz) == (2, 15.625e6)


def test_tdms_groups_are_records_and_names_give_channels(read_content):
    stream = io.BytesIO()
    with TdmsWriter(stream) as writer:
        for index, record in enumerate(RECORDS):
            properties = {"wf_increment": 4e-9, "unit_string": "Volts"}
            traces = {"Time": np.arange(64) * 4e-9, "ai1": record * 0.0, "ai5": record * 1e-3}
            writer.write_segment([ChannelObject(f"r{index}", *trace, properties) for trace in traces.items()])
    recording = read_content(stream.getvalue(), channel=5, volts_per_code="1mV")
    assert_records_equal(recording, RECORDS)
    assert recording.sample_rate_hz == 250e6
    assert_records_equal(ps.read("run.dat", array="r7/ai5"), RECORDS[7:8])
