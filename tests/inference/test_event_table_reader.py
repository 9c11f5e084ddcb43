"""An event table reads back as the results that it was written from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pulsesmith as ps
from pulsesmith.inference import event_table_reader
from pulsesmith.inference.event_table_reader import list_event_tables, read_event_table
from tests.support.paths import FIXTURES

MODEL = ps.load(FIXTURES / "format1-front-end.json")
TIMES_PS = np.arange(300) * 10**9 + 5


@pytest.fixture(scope="module")
def pulses():
    simulated_recording = ps.simulate("ej309", 300)
    simulated_recording.records[::50] = 3840
    return replace(simulated_recording, times_ps=TIMES_PS)


def read_table(path):
    assert list_event_tables(path) == [path]
    origins, results = zip(*read_event_table(MODEL, path), strict=True)
    return np.concatenate(results).tolist(), np.concatenate([origin.times_ps for origin in origins]).tolist()


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".h5", ".root"])
def test_every_format_reads_back_in_chunks(pulses, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(event_table_reader, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(event_table_reader, "_CHUNK_ROWS", 70)
    results = ps.classify(MODEL, pulses, output=(path := tmp_path / f"events{suffix}"))
    assert results["reason"].any()
    assert read_table(path) == (results.tolist(), TIMES_PS.tolist())


@pytest.mark.parametrize(
    "convert_text",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: f"Messung für Station 3\n\n{text.upper()},,,,,,,,\n \n".encode("cp1252"),
        lambda text: text.replace("\n", "\r").rstrip().encode(),
        lambda text: text.replace(",", ", ").encode(),
    ],
    ids=["semicolons", "utf-16", "title, capitals and empty rows", "carriage returns", "spaces"],
)
def test_a_csv_table_that_a_spreadsheet_saved_gives_the_same_events(pulses, tmp_path, convert_text):
    results = ps.classify(MODEL, pulses, output=(path := tmp_path / "events.csv"))
    path.write_bytes(convert_text(path.read_text()))
    assert read_table(path) == (results.tolist(), TIMES_PS.tolist())


def test_a_table_that_pandas_filtered_reads_back(pulses, tmp_path):
    results = ps.classify(MODEL, pulses, output=tmp_path / "events.csv")
    pd.read_csv(tmp_path / "events.csv")[100:].to_parquet(tmp_path / "selection.parquet")
    assert read_table(tmp_path / "selection.parquet")[0] == results[100:].tolist()


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("0,muon,5,100,", "label has the value 'muon'"),
        ("0,gamma,5,100,noisy", "reason has the value 'noisy'"),
        ("0,gamma,5,100,clipped", "label 'gamma' and the reason 'clipped'"),
        ("0,gamma,,100,", "score has the value nan"),
        ("0,gamma,five,100,", "cannot read the event table"),
        ("0,gamma,5", "cannot read the event table"),
    ],
)
def test_an_invalid_row_is_an_error_that_names_the_file(tmp_path, row, expected_message):
    (path := tmp_path / "events.csv").write_text(f"event,label,score,charge,reason\n{row}\n")
    with pytest.raises(ps.PulsesmithError, match=f"events.csv: .*{expected_message}"):
        list(read_event_table(MODEL, path))


@pytest.mark.parametrize("suffix", [".parquet", ".h5", ".root"])
def test_a_table_of_another_model_is_rejected_but_a_later_calibration_is_accepted(pulses, tmp_path, suffix):
    model = MODEL.model_copy(update={"calibration": None})
    ps.classify(model, pulses, output=(path := tmp_path / f"events{suffix}"))
    assert list(
        read_event_table(ps.Model(**dict(model) | {"calibration": {"kevee_per_charge": 2, "offset_kevee": 0}}), path)
    )
    with pytest.raises(ps.PulsesmithError, match=f"from the model {model.hash}"):
        list(read_event_table(model.model_copy(update={"front_end": None}), path))


def test_analyze_checks_the_hash_of_a_table_without_a_run_signature(pulses, tmp_path):
    ps.classify(MODEL, pulses, output=(path := tmp_path / "events.parquet"))
    other_model = MODEL.model_copy(update={"front_end": None, "training": None})
    with pytest.raises(ps.PulsesmithError, match=f"from the model {MODEL.hash}, not {other_model.hash}"):
        ps.analyze(other_model, path)
    assert ps.analyze(other_model, path, skip_run_check=True).events == len(pulses)


def test_a_score_beyond_32_bits_is_rejected(tmp_path):
    (path := tmp_path / "events.csv").write_text(f"time_ps,score,charge,label,reason\n5,{-(2**31)},100,0,0\n")
    assert read_table(path) == ([(-(2**31), 100, 0, 0)], [5])
    path.write_text(path.read_text().replace("-", ""))
    with pytest.raises(ps.PulsesmithError, match="the column score has the value 2147483648"):
        read_table(path)


def test_labels_and_reasons_may_be_the_codes_of_the_firmware(tmp_path):
    (path := tmp_path / "events.csv").write_text("time_ps,score,charge,label,reason\n5,-3,100,0,0\n9,4,50,2,3\n")
    assert read_table(path) == ([(-3, 100, 0, 0), (4, 50, 2, 3)], [5, 9])
