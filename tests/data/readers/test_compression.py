"""Tests of compressed files."""

import bz2
import gzip

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_truncated_bzip2_stream_gives_complete_blocks(read_content):
    records = np.resize(RECORDS, (600, 64))
    with pytest.warns(UserWarning, match="truncated"):
        recording = read_content(bz2.compress(writers.encode_lago(records), 1)[:-200], channel=0)
    assert len(recording) > 400
    assert_records_equal(recording, records[: len(recording)])


@pytest.mark.parametrize(
    ("content", "options"), [(bytes(2**22), {}), (b"1.000000\n" * 2**19, {"stream": True})], ids=["binary", "text"]
)
def test_compression_bomb_is_rejected(read_content, content, options):
    with pytest.raises(ps.PulsesmithError, match=r"decompresses to over .* the maximum is 32 MiB"):
        read_content(gzip.compress(content) * 250, **options)
