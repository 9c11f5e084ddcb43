"""`classify` writes the format that the output's suffix names, regardless of the input's labels and file boundaries."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

import pulsesmith as ps
from pulsesmith.inference import event_table_containers
from tests.support import writers
from tests.support.workloads import make_two_classes

RECORDS = make_two_classes(80)["fast"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(reference_model):
    return reference_model


def read_table(file_name):
    if file_name.endswith(".root"):
        with uproot.open(file_name) as file:
            return {key: values.tolist() for key, values in file["events"].arrays(library="np").items()}
    with h5py.File(file_name) as file:
        return {
            key: (data.asstr() if data.dtype == object else data)[:].tolist() for key, data in file["events"].items()
        }


@pytest.mark.parametrize("file_name", ["run.h5", "run.root"])
def test_hdf5_and_root_contain_the_csv_columns(model, file_name, monkeypatch):
    monkeypatch.setattr(event_table_containers, "BATCH_ROWS", 32)
    Path("run.BIN").write_bytes(writers.encode_compass(RECORDS))
    np.save("zweiter_läuf.npy", RECORDS[:30])
    for output in ("events.csv", file_name, file_name):  # The second call replaces the first table.
        ps.classify(model, "run.BIN", "zweiter_läuf.npy", output=output)
    expected = pd.read_csv("events.csv", dtype={"reason": str}).fillna({"reason": "", "time_ps": -1, "flags": -1})
    assert list(read_table(file_name).items()) == list(expected.to_dict("list").items())
    assert len(ps.read("run*")) == len(RECORDS)


def test_table_with_user_data_is_not_replaced(model):
    for file_name in ("events.h5", "events.root"):
        ps.classify(model, RECORDS, output=file_name)
    with h5py.File("events.h5", "a") as hdf5_file, uproot.update("events.root") as root_file:
        hdf5_file["events/cut"], root_file["note"] = [1], "user note"
    for file_name in ("events.h5", "events.root"):
        with pytest.raises(ps.PulsesmithError, match="--force"):
            ps.classify(model, RECORDS, output=file_name)


@pytest.mark.parametrize("file_name", ["events.xlsx", "events.JSON", "events.csv.gz", "events.npz", "events.tsv"])
def test_unsupported_suffix_is_rejected(model, file_name):
    with pytest.raises(ps.PulsesmithError, match=r"cannot be written as .*\.parquet, \.h5 or \.root"):
        ps.classify(model, RECORDS, output=file_name, force=True)
    assert not list(Path().iterdir())


def test_missing_extra_is_reported(model, monkeypatch):
    monkeypatch.setattr("pulsesmith.errors.find_spec", lambda module: None)
    with pytest.raises(ps.PulsesmithError, match=r"pulsesmith\[root\]"):
        ps.classify(model, RECORDS, output="events.root")


@pytest.mark.parametrize("labels", [[""] * 40, ["gamma", ""] * 20])
def test_empty_labels_do_not_stop_classification(model, labels):
    table = pd.DataFrame(RECORDS).add_prefix("s").assign(label=labels)
    Path("run.csv").write_text(table.to_csv(index=False).rstrip("\n"))
    table.to_parquet("other.parquet")
    for file_name in ("run.csv", "other.parquet"):
        np.testing.assert_array_equal(ps.classify(model, file_name), ps.classify(model, RECORDS))
        if any(labels):
            with pytest.raises(ps.PulsesmithError, match=r"label .*empty"):
                ps.read(file_name)
        else:
            assert ps.read(file_name).labels is None


def test_times_continue_across_the_files_of_a_wavedump_run(model):
    ticks = np.arange(40) * (2**29 + 1)
    for index, event_indices in enumerate(np.split(np.arange(40), [10, 11, 25])):
        Path(f"run_{index}.dat").write_bytes(
            writers.encode_wavedump_1(RECORDS[event_indices], tags=ticks[event_indices] % 2**31)
        )
    ps.classify(model, "run_*.dat", output="events.csv")
    expected_times_ps = (ticks * 8000).tolist()
    assert ps.read("run_*.dat").times_ps.tolist() == expected_times_ps
    assert pd.read_csv("events.csv")["time_ps"].tolist() == expected_times_ps
