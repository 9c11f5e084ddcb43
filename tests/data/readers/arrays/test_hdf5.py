"""Tests of HDF5, LH5 and MATLAB 7.3 files."""

import h5py
import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_hdf5_with_several_arrays_channels_and_labels(tmp_path):
    with h5py.File(path := tmp_path / "run.h5", "w") as file:
        file["a/adc"], file["a/channel"], file["a/kind"] = RECORDS, np.arange(40) % 2, ["Gamma"] * 20 + ["n"] * 20
        file["b/adc"] = RECORDS[::-1]
        file.create_dataset("incomplete", (10**12, 64), "u2", chunks=(1, 64))
    with pytest.raises(ps.PulsesmithError, match=r"a/adc, b/adc, incomplete.*--array"):
        ps.read(path)
    with pytest.raises(ps.PulsesmithError, match="the channels 0, 1"):
        ps.read(path, array="a/adc")
    with pytest.raises(ps.PulsesmithError, match="incomplete or corrupt"):
        ps.read(path, array="incomplete")
    recording = ps.read(path, array="A/adc", channel=1)
    assert_records_equal(recording, RECORDS[1::2])
    assert recording.labels.tolist() == ["gamma"] * 10 + ["n"] * 10
    assert_records_equal(ps.read(path, array="b/adc"), RECORDS[::-1])


def test_lh5_channels_ragged_rows_and_compound_tables(tmp_path):
    with h5py.File(path := tmp_path / "run.lh5", "w") as file:
        for channel, records in ((1027200, RECORDS[::-1]), (1027201, RECORDS)):
            raw = file.create_group(f"ch{channel}/raw")
            raw["waveform/values"], raw["waveform/dt"], raw["timestamp"] = (
                records,
                [16] * 40,
                86_400 * 2e4 + np.arange(40),
            )
            raw["waveform/dt"].attrs["units"], raw["timestamp"].attrs["units"] = "ns", "s"
        file.create_dataset("rows", (40,), h5py.vlen_dtype("u2"))[:] = RECORDS
        file["table"] = np.array(
            [(n % 2, row) for n, row in enumerate(RECORDS)], [("channel", "i4"), ("rwf", "f4", 64)]
        )
    recording = ps.read(path, channel=1027201)
    assert_records_equal(recording, RECORDS)
    assert (recording.sample_rate_hz, recording.times_ps[3]) == (62.5e6, 3 * 10**12)
    assert_records_equal(ps.read(path, array="rows"), RECORDS)
    assert_records_equal(ps.read(path, array="rwf", channel=1), RECORDS[1::2])


@pytest.mark.parametrize("matlab_class", ["char", "cell"])
def test_labels_in_matlab_7_3(tmp_path, matlab_class):
    (path := tmp_path / "run.mat").write_bytes(writers.encode_hdf5(RECORDS, "matlab"))
    label_codes = np.array([[*b"gamma"], [*b"n    "]] * 20, np.uint16)
    with h5py.File(path, "r+") as file:
        cells = [file.create_dataset(f"#refs#/{n}", data=codes[:, None]).ref for n, codes in enumerate(label_codes)]
        file["kinds"] = label_codes.T if matlab_class == "char" else np.array([cells], h5py.ref_dtype)
        file["kinds"].attrs["MATLAB_class"] = np.bytes_(matlab_class)
    assert ps.read(path).labels.tolist() == ["gamma", "n"] * 20
