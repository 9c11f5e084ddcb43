"""Tests of LAGO raw files."""

import numpy as np
import pytest

from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_lago_boards_and_times(read_content, chunk_size):
    pulses = RECORDS[:, 20:32] // 4
    content = writers.encode_lago(pulses, column_count=3).replace(
        b"# c 20\n", b"# c 20\n# x h 01:00:01 02/01/2020 1577926801\n"
    )
    recording = read_content(content, channel=0)
    assert_records_equal(recording, pulses)
    assert (recording.sample_rate_hz, recording.adc_bits) == (40e6, 10)
    assert recording.times_ps.tolist() == [*writers.make_times_ps(40) + (3600 + (np.arange(40) >= 20)) * 10**12]
    assert (read_content(content, channel=2).records == 51).all()
    assert (read_content(writers.encode_lago(RECORDS), channel=1).records == -3).all()


def test_lago_skips_only_pulse_with_error_line(read_content, chunk_size):
    lines = writers.encode_lago(RECORDS).split(b"\n")
    lines[5 + 66 * 7 + 30] = b" 38# E @@@\n# E 3 - unknown word from FPGA: 31 1f"
    with pytest.warns(UserWarning, match="marked 1 lines as invalid"):
        assert_records_equal(read_content(b"\n".join(lines), channel=0), np.delete(RECORDS, 7, axis=0))
