"""Headerless samples are read correctly or rejected, and two's complement is never read as unsigned."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.workloads import make_two_classes

RECORDS = make_two_classes(200)["fast"].astype(int)
HEIGHTS = int(np.median(RECORDS[:, 0])) - RECORDS
BYTE_HEIGHTS = HEIGHTS * 100 // HEIGHTS.max() + np.random.default_rng(0).integers(-1, 2, HEIGHTS.shape)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.dat"


@pytest.mark.parametrize(
    ("dtype", "records"),
    [
        *((dtype, RECORDS) for dtype in ("<u2", ">u2", "<i4", ">i4", "<i8", "<f4", ">f4", "<f8")),
        *((dtype, -HEIGHTS) for dtype in ("<i2", ">i2", "<i4", ">i4", "<f4")),
        ("<u2", BYTE_HEIGHTS + 20),
        ("i1", -BYTE_HEIGHTS),
        *(("u1", BYTE_HEIGHTS + baseline) for baseline in (20, 50, 100)),
        ("u1", 200 - BYTE_HEIGHTS),
    ],
)
def test_sample_type_is_inferred_or_specified(path, dtype, records):
    records.astype(dtype).tofile(path)
    for sample_type in (None, dtype):
        np.testing.assert_array_equal(ps.read(path, record_length=256, sample_type=sample_type).records, records)


def test_float_volts_are_converted(path):
    (RECORDS / 4096).astype("<f4").tofile(path)
    np.testing.assert_array_equal(ps.read(path, record_length=256, volts_per_code=1 / 4096).records, RECORDS)


@pytest.mark.parametrize(
    ("sample_type", "dtype", "records"),
    [
        ("uint16", "<u2", RECORDS >> 4 << 8),
        ("uint16be", ">u2", BYTE_HEIGHTS + 20),
        ("int16", "<i2", -HEIGHTS - 3000),
        ("uint8", "u1", 250 - BYTE_HEIGHTS),
        ("int8", "i1", -6 - BYTE_HEIGHTS),
    ],
)
def test_ambiguous_bytes_require_sample_type(path, sample_type, dtype, records):
    records.astype(dtype).tofile(path)
    with pytest.raises(ps.PulsesmithError, match="give --sample-type"):
        ps.read(path, record_length=256)
    np.testing.assert_array_equal(ps.read(path, record_length=256, sample_type=sample_type).records, records)


@pytest.mark.parametrize("record_length", [64, 128, 200, 255, 257, 512, 1000])
@pytest.mark.parametrize("is_text", [False, True])
def test_misaligned_record_length_is_rejected(path, record_length, is_text):
    path.write_bytes(
        writers.encode_wavedump_text(RECORDS, has_headers=False) if is_text else RECORDS.astype("<u2").tobytes()
    )
    with pytest.raises(ps.PulsesmithError, match=r"are misaligned.*every 256 samples"):
        ps.read(path, record_length=record_length)


@pytest.mark.parametrize("length_error", [-1, 1])
def test_record_length_off_by_one_is_rejected_with_jitter(path, length_error):
    rng = np.random.default_rng(0)
    delays = (np.arange(1024) - rng.integers(100, 140, (40, 1))).clip(0)
    pulses = rng.uniform(50, 400, (40, 1)) * (1 - np.exp(-delays / 30)) * np.exp(-delays / 500)
    records = np.rint(500 + pulses + rng.normal(0, 1, pulses.shape)).astype("<u2")
    records.tofile(path)
    np.testing.assert_array_equal(ps.read(path, record_length=1024).records, records)
    with pytest.raises(ps.PulsesmithError, match=r"are misaligned.*every 1,024 samples"):
        ps.read(path, record_length=1024 + length_error)


@pytest.mark.parametrize("repeat_count", [2, 4, 8])
def test_repeated_samples_are_not_record_boundaries(path, repeat_count):
    records = np.repeat(np.random.default_rng(0).integers(900, 1100, (300, 128)), repeat_count, axis=1)[:, :101]
    records.astype("<u2").tofile(path)
    np.testing.assert_array_equal(ps.read(path, record_length=101, sample_type="uint16").records, records)


def test_random_pulse_positions_accept_any_record_length(path):
    rng = np.random.default_rng(0)
    records = np.array([np.roll(record, rng.integers(256)) for record in RECORDS])
    records.astype("<u2").tofile(path)
    assert [len(ps.read(path, record_length=length)) for length in (128, 256, 512)] == [200, 100, 50]


@pytest.mark.parametrize(
    "name",
    ["ej309/AmBe.npy", "ej309/Na22_2023.npy", "clyc/clyc200.csv", "muon-decay/traces.npy"],
)
def test_read_real_headerless_pulses(data, path, name):
    records = ps.read(data / name).records
    records.tofile(path)
    np.testing.assert_array_equal(ps.read(path, record_length=records.shape[1]).records, records)
    with pytest.raises(ps.PulsesmithError, match="are misaligned"):
        ps.read(path, record_length=records.shape[1] + 1)


@pytest.mark.parametrize("bits", [13, 14, 16])
@pytest.mark.parametrize("baseline", [0, -300])
@pytest.mark.parametrize("write", [writers.encode_wavedump_1, writers.encode_table])
def test_twos_complement_stored_as_unsigned(path, bits, baseline, write):
    path.write_bytes(write((HEIGHTS + baseline) % 2**bits))
    with pytest.raises(ps.PulsesmithError, match=f"--sample-type int{bits},"):
        ps.read(path)
    np.testing.assert_array_equal(ps.read(path, sample_type=f"int{bits}").records, HEIGHTS + baseline)
    assert ps.read(path, sample_type=f"uint{bits}").records.min() >= 0


def test_unsigned_full_range_is_not_twos_complement(path):
    clipped_records, square_wave = np.clip(4090 - 20 * HEIGHTS, 0, 4095), np.resize([0, 0, 4095], RECORDS.shape)
    for records in clipped_records, square_wave, np.random.default_rng(0).integers(0, 4096, RECORDS.shape):
        path.write_bytes(writers.encode_compass(records))
        np.testing.assert_array_equal(ps.read(path).records, records)


def test_saved_recording_is_read_unchanged(tmp_path):
    ps.Recording(records := (HEIGHTS % 2**14).astype(np.int16)).save(tmp_path / "run.npz")
    np.testing.assert_array_equal(ps.read(tmp_path / "run.npz").records, records)


@pytest.mark.parametrize(("sample_type", "message"), [("int7", "is unknown"), ("int10", "does not fit")])
def test_invalid_sample_type_is_rejected(path, sample_type, message):
    path.write_bytes(writers.encode_compass(RECORDS))
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.read(path, sample_type=sample_type)
