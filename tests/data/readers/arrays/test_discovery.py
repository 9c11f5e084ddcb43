"""Tests of the array layouts that all formats of named arrays support."""

import numpy as np
import pytest

from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_fortran_transposed_and_flat_arrays(read_content, chunk_size):
    assert_records_equal(
        read_content(writers.encode_npy(np.asfortranarray(np.tile(RECORDS, (3, 1))))), np.tile(RECORDS, (3, 1))
    )
    assert_records_equal(read_content(writers.encode_npy(RECORDS.T), record_length=64), RECORDS)
    assert_records_equal(read_content(writers.encode_npy(RECORDS.ravel()), record_length=64), RECORDS)
