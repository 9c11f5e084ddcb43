"""Tests of Parquet tables."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import pulsesmith as ps
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_parquet_labels_channels_and_sample_columns():
    columns = {f"s{index}": column for index, column in enumerate(RECORDS.T)}
    labels = pa.array(["Gamma", "neutron"] * 20).dictionary_encode()
    table = pa.table({"energy": np.arange(40) * 1.5, **columns, "label": labels, "channel": np.arange(40) // 20})
    parquet.write_table(table, "run.parquet", row_group_size=7)
    recording = ps.read("run.parquet", channel=1)
    assert_records_equal(recording, RECORDS[20:])
    assert recording.labels.tolist() == ["gamma", "neutron"] * 10
    assert_records_equal(ps.read(".", channel=0, sample_columns="s4:s19"), RECORDS[:20, 4:20])
