"""Reading binary formats from gzip, bzip2 and xz files."""

import bz2
import gzip
import lzma

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.workloads import make_two_classes

RECORDS = make_two_classes(96)["fast"]
BINARY_FORMATS = writers.list_binary_formats(256)


@pytest.mark.parametrize("format_name", ["CoMPASS v2", "WaveDump 1", "npy", "npz", "LH5", "MATLAB 7", "CoMPASS ROOT"])
def test_compressed_file_gives_the_same_records(tmp_path, format_name):
    writer, path = BINARY_FORMATS[format_name], tmp_path / "run"
    content = writer.write(RECORDS)
    for compress in (gzip.compress, bz2.compress, lzma.compress):
        path.write_bytes(compress(content))
        assert np.array_equal(ps.read(path, **writer.options).records, RECORDS)


def test_compressed_split_run_is_read_up_to_its_truncation(tmp_path):
    (tmp_path / "run.BIN.gz").write_bytes(gzip.compress(writers.encode_compass(RECORDS[:8])))
    (tmp_path / "run_2.BIN.gz").write_bytes(gzip.compress(writers.encode_compass(RECORDS[8:], header=False))[:-300])
    with pytest.warns(UserWarning, match=r"run_2\.BIN\.gz: .*(cut off|truncated)"):
        records = ps.read(tmp_path / "run*").records
    assert 40 < len(records) < 48
    assert np.array_equal(records, RECORDS[: len(records)])
