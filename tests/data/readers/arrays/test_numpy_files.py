"""Tests of .npy and .npz files, and of the validation of their samples."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from pulsesmith.data import read
from pulsesmith.errors import PulsesmithError
from tests.support import writers
from tests.support.reading import expect_one_line_error

RECORDS = np.array([[400, 120, 300, 390], [401, 250, 350, 399], [399, 30, 200, 380]], dtype=np.int16)
LABELS = np.array(["gamma", "neutron", "gamma"])
TWO_CHANNEL_RECORDS = np.stack([RECORDS, RECORDS + 1], axis=1)


def encode_npz(**arrays):
    return writers.capture_bytes(lambda stream: np.savez(stream, **arrays))


def encode_compressed_npz(**arrays):
    return writers.capture_bytes(lambda stream: np.savez_compressed(stream, **arrays))


def encode_zip(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        (writers.encode_npy(RECORDS), {"label_column": "label", "channel": 0}, None),
        (writers.encode_npy(np.asfortranarray(RECORDS, dtype=">f8")), {}, None),
        (writers.encode_npy(TWO_CHANNEL_RECORDS - 1), {"channel": 1}, None),
        (encode_npz(pulses=RECORDS, energy=[5, 6, 7]), {}, None),
        (encode_npz(pulses=RECORDS, kinds=[b"G ", b"n", b"g"]), {}, ["g", "n", "g"]),
        (encode_compressed_npz(X=RECORDS, y=[1.0, 0.0, 1.0]), {"label_column": "Y"}, ["1", "0", "1"]),
    ],
    ids=["npy", "big-endian floats by column", "channel", "npz", "words", "named labels"],
)
def test_read_numpy_arrays(read_content, content, options, labels):
    recording = read_content(content, **options)
    assert recording.records.tolist() == RECORDS.tolist()
    assert recording.records.dtype == np.int16
    assert recording.records.flags.c_contiguous
    assert (None if recording.labels is None else recording.labels.tolist()) == labels


def test_flat_uint16_array_is_one_unsigned_record(read_content):
    assert read_content(writers.encode_npy(np.array([65535, 0, 7]))).records.tolist() == [[65535, 0, 7]]


ERROR_CASES = [
    (b"", {}, "the file is empty"),
    (bytes(range(256)), {}, "binary file has an unknown format"),
    (writers.encode_npy(RECORDS)[:130], {}, "truncated"),
    (writers.encode_npy(RECORDS)[:20], {}, "header is truncated"),
    (encode_npz(records=RECORDS)[:-30], {}, "archive is truncated"),
    (encode_zip("sheet.xml", "x"), {}, "without NumPy arrays"),
    (writers.encode_npy(np.array([[1], [1, 2]], dtype=object)), {}, "Python objects"),
    (writers.encode_npy(np.empty((0, 4))), {}, "has no records"),
    (writers.encode_npy(np.array([["a", "b"]])), {}, "must be numbers"),
    (writers.encode_npy(np.array([[1, np.nan]])), {}, "sample 1 of event 0 is NaN"),
    (writers.encode_npy(RECORDS / 8), {}, "37.5, not an integer ADC code"),
    (writers.encode_npy(RECORDS), {"adc_bits": 8}, "400, beyond the range"),
    (writers.encode_npy(RECORDS), {"adc_bits": 24}, "8 to 16"),
    (writers.encode_npy(RECORDS), {"channel": 1}, "no channel 1"),
    (writers.encode_npy(RECORDS), {"sample_columns": "1:2"}, "is for tables"),
    (writers.encode_npy(TWO_CHANNEL_RECORDS), {}, "channels 0, 1: choose one with --channel"),
    (writers.encode_npy(TWO_CHANNEL_RECORDS), {"channel": -1}, "no channel -1"),
    (encode_npz(a=RECORDS, b=RECORDS), {}, "which of the arrays (a, b)"),
    (encode_npz(a=RECORDS), {"label_column": "y"}, "--label-column 'y' is not in the file, which has a"),
    (encode_npz(a=RECORDS, labels=[1, 2]), {}, "a label for each of 3 events"),
    (encode_npz(a=RECORDS, labels=[1, np.nan, 2]), {}, "label of event 1 is NaN"),
    (encode_npz(a=RECORDS, sample_rate_hz=1e8), {"sample_rate": "250MHz"}, "100 MS/s, but --sample-rate is 250 MS/s"),
    (encode_npz(a=RECORDS, adc_bits=10), {"adc_bits": 12}, "10 bits, but --adc-bits is 12"),
    (encode_npz(a=RECORDS, pulsesmith_recording=2), {}, "version 2"),
]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    ERROR_CASES,
    ids=[expected_message for *_, expected_message in ERROR_CASES],
)
def test_invalid_file_gives_one_line_error(read_content, tmp_path, content, options, expected_message):
    with expect_one_line_error(tmp_path / "run.dat", expected_message):
        read_content(content, **options)


def test_missing_file_and_empty_directory_are_rejected(tmp_path):
    with pytest.raises(PulsesmithError, match=r"absent\.npy: no such file"):
        read(tmp_path / "absent.npy")
    with pytest.raises(PulsesmithError, match="the directory has no recordings"):
        read(tmp_path)


def test_oversized_header_allocates_no_memory(read_content):
    fields = {"descr": "<i2", "fortran_order": False, "shape": (10**6, 500)}
    header = writers.capture_bytes(lambda stream: np.lib.format.write_array_header_1_0(stream, fields))
    tracemalloc.start()
    try:
        for content in (header, encode_zip("a.npy", header)):
            with pytest.raises(PulsesmithError, match="needs 1,000,000,000 bytes"):
                read_content(content)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "content", [writers.encode_npy(RECORDS), encode_compressed_npz(a=RECORDS, labels=LABELS)], ids=["npy", "npz"]
)
def test_mutated_files_raise_only_pulsesmith_error(read_content, content):
    rng = np.random.default_rng(0)
    for _ in range(400):
        mutated_content = bytearray(content)
        mutated_content[rng.integers(len(mutated_content))] = rng.integers(256)
        try:
            read_content(mutated_content)
        except PulsesmithError as error:
            assert "\n" not in str(error)


def test_read_real_array(data):
    assert read(data / "ej309" / "AmBe.npy", adc_bits=12).records.shape == (14_094, 150)
