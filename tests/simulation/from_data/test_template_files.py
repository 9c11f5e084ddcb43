"""Reading mean pulses from files."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.mean_pulses import (
    FAST_PULSE,
    SHAPES,
    SLOW_PULSE,
    TIMES,
    format_table,
    simulate_from_templates,
)

NAMED_TABLE = format_table(FAST_PULSE, SLOW_PULSE, header=["fast", "slow"])
INDEX = range(128)
NAMED_TABLES = {
    "columns": NAMED_TABLE,
    "times": format_table(TIMES, FAST_PULSE, SLOW_PULSE, header=["Time (ns)", "fast (mV)", "slow [mV]"]),
    "seconds": format_table(TIMES * 1e-9, FAST_PULSE, SLOW_PULSE, header=["t_s", "fast", "slow"], separator="\t"),
    "pandas": format_table(INDEX, FAST_PULSE, SLOW_PULSE, header=["", "fast", "slow"]),
    "r": '"fast" "slow"\n' + format_table([f'"{i + 1}"' for i in INDEX], FAST_PULSE, SLOW_PULSE, separator=" "),
    "rows": format_table(FAST_PULSE, SLOW_PULSE, header=["fast", "slow"], is_transposed=True),
    "rows with a header": format_table(
        [f"s{i}" for i in INDEX], FAST_PULSE, SLOW_PULSE, header=["label", "fast", "slow"], is_transposed=True
    ),
    "groupby": format_table(INDEX, FAST_PULSE, SLOW_PULSE, header=["label", "fast", "slow"], is_transposed=True),
    "labels last": format_table([*FAST_PULSE, "fast"], [*SLOW_PULSE, "slow"], is_transposed=True),
    "savetxt": "# made today\n# fast slow\n" + format_table(FAST_PULSE, SLOW_PULSE, separator=" "),
    "title and units": "Mean pulses\n\nfast,slow\nmV,mV\n" + format_table(FAST_PULSE, SLOW_PULSE),
    "excel": ("\ufeff" + NAMED_TABLE.replace(",", ";").replace(".", ",").replace("\n", ";\r\n")).encode(),
    "utf-16": NAMED_TABLE.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(NAMED_TABLE.encode()),
}
UNNAMED_TABLES = {
    "headerless": format_table(FAST_PULSE, SLOW_PULSE),
    "headerless rows": format_table(FAST_PULSE, SLOW_PULSE, is_transposed=True),
    "headerless with an index": format_table(INDEX, FAST_PULSE, SLOW_PULSE),
    "pandas": format_table(INDEX, FAST_PULSE, SLOW_PULSE, header=["", 0, 1]),
    "pandas without an index": format_table(FAST_PULSE, SLOW_PULSE, header=[0, 1]),
    "pandas rows": format_table(INDEX, FAST_PULSE, SLOW_PULSE, header=["", 0, 1], is_transposed=True),
}


def write_table(directory, content):
    (path := directory / "shapes.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_matches_array_templates(source, names=("fast", "slow"), **options):
    run, expected = (
        simulate_from_templates(20, source, **options),
        simulate_from_templates(20, dict(zip(names, (FAST_PULSE, SLOW_PULSE), strict=True))),
    )
    assert np.array_equal(run.records, expected.records)
    assert np.array_equal(run.labels, expected.labels)
    assert run.sample_rate_hz == 250e6


@pytest.mark.parametrize("dialect", NAMED_TABLES)
def test_named_tables_are_read_in_each_dialect(tmp_path, dialect):
    rate = None if dialect in ("times", "seconds") else 250e6
    assert_matches_array_templates(write_table(tmp_path, NAMED_TABLES[dialect]), sample_rate=rate)


@pytest.mark.parametrize("dialect", UNNAMED_TABLES)
def test_unnamed_templates_are_numbered(tmp_path, dialect):
    assert_matches_array_templates(write_table(tmp_path, UNNAMED_TABLES[dialect]), ("0", "1"))


def test_numpy_files_and_per_class_files_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("named.npz", time_ns=TIMES, **SHAPES)
    np.savez("table.npz", pulses=[FAST_PULSE, SLOW_PULSE], classes=list(SHAPES), sample_rate_hz=250e6)
    np.save("columns.npy", np.column_stack([FAST_PULSE, SLOW_PULSE]))
    np.save("fast.npy", FAST_PULSE)
    np.savetxt("slow.txt", SLOW_PULSE)
    Path("fast.csv").write_text(format_table(TIMES, FAST_PULSE, header=["time", "amplitude"]))
    for name in ("named.npz", "table.npz"):
        assert_matches_array_templates(name, sample_rate=None)
    assert_matches_array_templates("columns.npy", ("0", "1"))
    for name in ("fast.npy", "fast.csv"):
        assert_matches_array_templates({"fast": name, "slow": "slow.txt"})


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no numbers"),
        ("fast,slow\n", "no numbers"),
        (b"\x00\x01\x02" * 50, "not a text table"),
        (NAMED_TABLE + "0.1\n", "same length"),
        (NAMED_TABLE + "0.1,oops\n", "'oops', not a number"),
        (NAMED_TABLE + "0.1,nan\n", "NaN"),
        (NAMED_TABLE + "1,2,3\n", "line 130 has 3 cells"),
        (format_table(FAST_PULSE, header=["fast"]), "single class"),
        (format_table(FAST_PULSE, SLOW_PULSE, header=["a", "a"]), "two templates of the class 'a'"),
        (format_table(FAST_PULSE, -SLOW_PULSE), "'0' is positive, but that of '1' is negative"),
        (format_table(FAST_PULSE, 0 * SLOW_PULSE), "template of '1': the template is constant"),
        (format_table(FAST_PULSE, np.exp(-TIMES / 50)), "must start at its baseline"),
        (format_table(TIMES**2, FAST_PULSE, SLOW_PULSE), "not evenly spaced"),
        (format_table(TIMES / 2, FAST_PULSE, SLOW_PULSE, header=["time_ns", "a", "b"]), "250 MS/s and 500 MS/s"),
        (format_table(*[FAST_PULSE] * 100), "omit --templates"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_invalid_template_files_are_rejected(tmp_path, content, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        simulate_from_templates(10, write_table(tmp_path, content))
