"""`classify` on one source: its results, its back ends, and its output after a failure."""

import csv
import re
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import pulsesmith as ps
from pulsesmith.inference import backend
from tests.support import writers
from tests.support.models import make_spectrum_model
from tests.support.processes import snapshot_directory, wait_until
from tests.support.requirements import require_tools
from tests.support.workloads import make_two_classes

pytestmark = pytest.mark.filterwarnings("ignore:.*not ADC codes")

MODEL = make_spectrum_model()
RECORDS = make_two_classes(80)["fast"]
EXPECTED_RESULTS = MODEL.reference(RECORDS)
WRITERS = writers.list_binary_formats(256) | writers.list_text_formats(256)


@pytest.fixture(autouse=True)
def input_files(cli):
    MODEL.save("m.json")
    Path("run.BIN").write_bytes(writers.encode_compass(RECORDS, channel=3))


def read_csv_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_long_run(repeat_count):
    content = writers.encode_compass(np.resize(RECORDS, (8000, 256)), header=False)
    Path("long.BIN").write_bytes(content * repeat_count)


@pytest.mark.parametrize("format_name", WRITERS)
def test_every_format_gives_the_same_scores(cli, format_name):
    writer, sample_rate_hz = WRITERS[format_name], 125e6 if "LAGO" in format_name else 250e6
    MODEL.model_copy(update={"input": MODEL.input.model_copy(update={"sample_rate_hz": sample_rate_hz})}).save("m.json")
    Path("run.dat").write_bytes(writer.write(RECORDS))
    options = [f"--{option.replace('_', '-')}={value}" for option, value in writer.options.items()]
    assert cli("classify m.json run.dat -o events.csv", *options).status == 0
    assert [int(row["score"]) for row in read_csv_rows("events.csv")] == EXPECTED_RESULTS["score"].tolist()


def test_rows_contain_file_channel_time_and_flags():
    special_name = '=50%, "b"\n.npy'
    np.save(special_name, RECORDS[:2])
    for output in ("events.csv", "events.parquet"):
        with pytest.warns(UserWarning, match="the channels 0, 3"):
            results = ps.classify(MODEL, "run.BIN", special_name, RECORDS[:1], output=output)
        assert np.array_equal(results, EXPECTED_RESULTS[[*range(40), 0, 1, 0]])

    parquet_rows = parquet.read_table("events.parquet").to_pylist()
    score, charge, label, _ = EXPECTED_RESULTS[39].tolist()
    expected_row = {"event": 39, "label": MODEL.classes[label], "score": score, "charge": charge, "reason": ""}
    expected_row |= {"file": "run.BIN", "channel": 3, "time_ps": 40 * 10**6, "flags": 0x4000}
    assert [*parquet_rows[39].items()] == [*expected_row.items()]
    origins = [(row["file"], row["channel"], row["time_ps"]) for row in parquet_rows[41:]]
    assert origins == [(special_name, 0, None), ("", None, None)]

    for row in parquet_rows[40:42]:
        row["file"] = f"'{special_name}"
    assert read_csv_rows("events.csv") == [
        {name: "" if value is None else str(value) for name, value in row.items()} for row in parquet_rows
    ]


@pytest.mark.parametrize(
    ("class_names", "expected_cells"), [(('a,"b"', "=1+1"), {'a,"b"', "'=1+1"}), (("-1", "+1"), {"-1", "+1"})]
)
def test_csv_escapes_class_names(class_names, expected_cells):
    model = make_spectrum_model(classes=class_names)
    ps.classify(model, ps.worst_cases(model), output="events.csv")
    assert {row["label"] for row in read_csv_rows("events.csv")} == expected_cells


def test_fir_table_contains_heights_and_rejections(cli):
    model = ps.train(make_two_classes(400), model="fir", sample_rate="250MHz", adc_bits=12)
    model.save("m.json")
    records = np.concatenate([RECORDS, np.full((3, 256), 3850)])
    np.save("run.npy", records)
    expected = model.reference(records)
    rejected_count = int((expected["label"] == len(model.classes)).sum())
    assert rejected_count >= 3
    for output in ("events.csv", "events.csv", "events.parquet", "events.parquet"):
        assert cli("classify m.json run.npy -o", output).out.endswith(f", {rejected_count} rejected\n")
    csv_rows = read_csv_rows("events.csv")
    assert csv_rows[-1]["label"] == "rejected"
    assert csv_rows[-1]["reason"]
    assert [int(row["height"]) for row in csv_rows] == expected["height"].tolist()
    assert parquet.read_table("events.parquet")["height"].to_pylist() == expected["height"].tolist()


def test_table_with_added_column_is_replaced_only_with_force(cli):
    Path("old.csv").write_text("event,label,score,charge,reason\n")
    for output in ("old.csv", "a.csv", "a.csv", "a.parquet", "a.parquet"):
        assert cli("classify m.json run.BIN -o", output).status == 0
    Path("a.csv").write_text(Path("a.csv").read_text().replace("flags\n", "flags,notes\n"))
    table = parquet.read_table("a.parquet")
    parquet.write_table(table.append_column("notes", pa.array(["x"] * 40)), "a.parquet")
    for output in ("a.csv", "a.parquet"):
        assert "--force" in cli("classify m.json run.BIN -o", output).err
        assert cli("classify m.json run.BIN --force -o", output).status == 0


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_large_input_uses_compiled_c_if_a_compiler_exists(monkeypatch, compiler):
    require_tools("cc")
    write_long_run(3)
    backend._get_build_state.cache_clear()
    batch_sizes, original_call = [], ps.Firmware.__call__

    def record_call(firmware, records):
        batch_sizes.append(len(records))
        return original_call(firmware, records)

    monkeypatch.setattr(ps.Firmware, "__call__", record_call)
    monkeypatch.setattr(backend, "COMPILE_FROM_BYTES", 10**7)
    monkeypatch.setenv("CC", compiler)
    ps.classify(MODEL, "run.BIN")
    assert not batch_sizes
    assert np.array_equal(ps.classify(MODEL, "long.BIN"), np.tile(EXPECTED_RESULTS, 600))
    assert bool(batch_sizes) == (compiler == "cc")


def test_memory_does_not_grow_with_file_size(cli, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    write_long_run(28)
    tracemalloc.start()
    try:
        assert "224,000 events" in cli("classify m.json long.BIN -o events.parquet").out
        assert tracemalloc.get_traced_memory()[1] < Path("long.BIN").stat().st_size * 0.6
    finally:
        tracemalloc.stop()
    assert parquet.read_table("events.parquet")["event"].to_pylist() == [*range(224_000)]


@pytest.mark.parametrize("output", ["events.csv", "events.parquet"])
def test_error_in_later_chunk_gives_absolute_event_index_and_preserves_output(cli, output):
    assert cli("classify m.json run.BIN -o", output).status == 0
    records = np.resize(RECORDS, (20_000, 256))
    records[19_000, 5] = 5000
    np.save("run.npy", records)
    snapshot = snapshot_directory()
    assert re.search("sample 5 of event 19000 .*5,?000", cli("classify m.json run.npy -o", output).err)
    assert snapshot_directory() == snapshot


@pytest.mark.parametrize("output", ["events.csv", "events.parquet"])
def test_killed_process_preserves_previous_output(cli, output):
    assert cli("classify m.json run.BIN -o", output).status == 0
    previous_content = Path(output).read_bytes()
    write_long_run(24)
    command = [sys.executable, "-m", "pulsesmith", "classify", "m.json", "long.BIN", "-o", output]
    with subprocess.Popen(command) as process:
        wait_until(lambda: process.poll() is not None or list(Path().glob(".*.part")))
        time.sleep(0.1)
        process.kill()
    assert process.returncode < 0
    assert Path(output).read_bytes() == previous_content
