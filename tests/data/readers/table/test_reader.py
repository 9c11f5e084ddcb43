"""Tests of text tables: each dialect gives the records of the canonical table, or a one-line error."""

import re

import numpy as np
import pytest

from pulsesmith.data import read
from pulsesmith.data.readers.table import reader
from pulsesmith.errors import PulsesmithError
from tests.support.reading import expect_one_line_error
from tests.support.workloads import make_two_classes

RECORDS = [
    [1010, 1011, 1009, 700, 820, 930, 990, 1005],
    [1012, 1010, 1011, 850, 910, 970, 1000, 1009],
    [1009, 1010, 1010, 640, 790, 905, 985, 1003],
    [1011, 1009, 1012, 900, 955, 990, 1004, 1010],
]
LABELS = ["gamma", "fast neutrón", "gamma", "fast neutrón"]
NAMES = [f"s{index}" for index in range(8)]


def format_table(
    header=("label", *NAMES),
    leading_columns=(LABELS,),
    trailing_columns=(),
    separator=",",
    format_sample="{}".format,
    format_cell=str,
):
    rows = [
        [
            *(column[row] for column in leading_columns),
            *map(format_sample, record),
            *(column[row] for column in trailing_columns),
        ]
        for row, record in enumerate(RECORDS)
    ]
    return "".join(separator.join(map(format_cell, row)) + "\n" for row in ([header] if header else []) + rows)


CANONICAL_TABLE, HEADERLESS_TABLE, SAMPLES_ONLY_TABLE = (
    format_table(),
    format_table(header=None),
    format_table(header=None, leading_columns=()),
)
HEADER = CANONICAL_TABLE.splitlines(keepends=True)[0]
LABELLED_TABLES = {
    "canonical": CANONICAL_TABLE,
    "semicolons": format_table(separator=";"),
    "tabs": format_table(separator="\t"),
    "bars": format_table(separator=" | "),
    "comma and space": format_table(separator=", "),
    "spaces": format_table(separator="  ", leading_columns=[[f'"{label}"' for label in LABELS]]),
    "floats": format_table(format_sample="{:.3f}".format),
    "exponents": format_table(format_sample="{:.18e}".format),
    "decimal commas": format_table(separator=";", format_sample="{},0".format),
    "quoted decimal commas": format_table(format_sample='"{},00"'.format),
    "digit groups": format_table(separator=";", format_sample=lambda value: f"{value:,}".replace(",", "\u202f")),
    "quotes": format_table(format_cell='"{}"'.format),
    "quotes after spaces": format_table(separator=", ", format_cell='"{}"'.format),
    **{encoding: CANONICAL_TABLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": CANONICAL_TABLE.replace("\n", "\r\n"),
    "cr": CANONICAL_TABLE.replace("\n", "\r"),
    "no last newline": CANONICAL_TABLE.rstrip(),
    "titles": 'sep=,\n2" CLYC at 20 °C,,\nRate,100,Bits,10\nChannel,0\n\n' + CANONICAL_TABLE,
    "titles without a header": "Run 7\nRate,100\n" + HEADERLESS_TABLE,
    "comments": "# run 7\n" + CANONICAL_TABLE.replace("\ngamma,1009", "\n# gamma,1,2,3,4,5,6,7,8\ngamma,1009"),
    "commented header": "# " + CANONICAL_TABLE,
    "empty rows": CANONICAL_TABLE.replace("\n", '\n\n,,,\n"",""\n'),
    "trailing separators": CANONICAL_TABLE.replace("\n", ",,\n"),
    "one trailing separator": CANONICAL_TABLE.replace("1003\n", "1003,\n"),
    "units": CANONICAL_TABLE.replace("s7\n", "s7\n-" + ",(ADC)" * 8 + "\n"),
    "total": CANONICAL_TABLE + "Total" + ",4000" * 8,
    "repeated header": CANONICAL_TABLE.replace("\ngamma,1009", f"\n{HEADER}gamma,1009"),
    "no header": HEADERLESS_TABLE,
    "no header, label last": format_table(header=None, leading_columns=(), trailing_columns=[LABELS]),
    "no header, index": format_table(header=None, leading_columns=[range(4), LABELS]),
    "no header, row names": format_table(header=None, leading_columns=[[f"event_{row}" for row in range(4)], LABELS]),
    "names in any case": format_table(header=[" CLASS ", *(f" Sample_{index}" for index in range(1, 9))]),
    "pandas": format_table(
        header=["", *range(8), "Energy", "label"], leading_columns=[range(4)], trailing_columns=[[5, 6, 7, 8], LABELS]
    ),
    "pandas, numbers only": format_table(header=range(9)),
    "no cell above the index": format_table(leading_columns=[range(1, 5), LABELS]),
    "other columns": format_table(
        header=["e1", "e2", "label", "fci_ref_100msps", *NAMES], leading_columns=[[1] * 4] * 2 + [LABELS, "1234"]
    ),
    "notes": format_table(header=["label", *NAMES, "note"], trailing_columns=[['"a, b"', "", '"two\nlines"', "#3"]]),
    "label variants": format_table(leading_columns=[["Gamma ", "FAST  NEUTRÓN", " GAMMA", "fast neutro\u0301n"]]),
}
UNLABELLED_TABLES = {
    "samples only": SAMPLES_ONLY_TABLE,
    "savetxt": "# s0 s1 s2 s3 s4 s5 s6 s7\n"
    + format_table(header=None, leading_columns=(), separator=" ", format_sample="{:.18e}".format),
    "decimal commas between spaces": format_table(
        header=None, leading_columns=(), separator=" ", format_sample="{},0".format
    ),
    "numbers from 0": format_table(header=range(8), leading_columns=()),
    "numbers from 1": format_table(header=range(1, 9), leading_columns=()),
    "index": format_table(header=None, leading_columns=[range(4)]),
    "index and time": format_table(header=None, leading_columns=[range(7, 11), [0.5, 800.25, 1700, 2e9]]),
    "unnamed index last": format_table(header=[*NAMES, ""], leading_columns=(), trailing_columns=[range(4)]),
    "time last": format_table(header=None, leading_columns=(), trailing_columns=[[5000, 6200, 9000, 9100]]),
    "empty first column": format_table(header=None, leading_columns=[[""] * 4]),
}


@pytest.mark.parametrize("dialect", LABELLED_TABLES | UNLABELLED_TABLES)
def test_dialects_give_identical_records(read_content, dialect):
    recording = read_content((LABELLED_TABLES | UNLABELLED_TABLES)[dialect])
    assert recording.records.tolist() == RECORDS
    assert recording.records.dtype == np.int16
    assert recording.labels.tolist() == LABELS if dialect in LABELLED_TABLES else recording.labels is None


@pytest.mark.parametrize(
    "dialect", ["canonical", "bars", "spaces", "floats", "decimal commas", "quoted decimal commas", "quotes", "notes"]
)
def test_regular_tables_use_vectorized_parser(read_content, dialect, monkeypatch):
    monkeypatch.delattr(reader._TableParser, "_parse_cells")
    assert read_content(LABELLED_TABLES[dialect]).records.tolist() == RECORDS


@pytest.mark.parametrize("label", ["中子", "нейтрон", "\u03b1", "cs-137, 1.5 m"])
def test_labels_preserve_unicode_characters(read_content, label):
    assert (
        read_content(
            format_table(leading_columns=[[label] * 4], separator=";", format_sample="{},0".format)
        ).labels.tolist()
        == [label] * 4
    )


def test_numeric_labels_are_normalized(read_content):
    content = format_table(header=None, leading_columns=(), trailing_columns=[["1", "1.0", "0", "1,0"]], separator=";")
    recording = read_content(content, label_column="9")
    assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS, ["1", "1", "0", "1"])


def test_options_select_columns(read_content):
    content = format_table(header=["Particle", *"abcdefgh"])
    for column_range in ("B:d", "3:5"):
        recording = read_content(content, sample_columns=column_range, label_column="PARTICLE")
        assert recording.records.tolist() == [record[1:4] for record in RECORDS]
        assert recording.labels.tolist() == LABELS


def test_samples_are_ordered_by_column_number(read_content):
    assert read_content(format_table(header=["label", *NAMES[::-1]])).records.tolist() == [
        record[::-1] for record in RECORDS
    ]


def test_numeric_first_row_is_not_a_header(read_content):
    assert read_content("1,2,3\n4,5,6\n7,8,9\n").records.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


TWO_CHANNEL_TABLE = format_table(header=["Channel", "label", *NAMES], leading_columns=[[2, 5, 5, 2], LABELS])


def test_channel_selection_includes_labels(read_content):
    recording = read_content(TWO_CHANNEL_TABLE, channel=5)
    assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS[1:3], LABELS[1:3])
    assert len(read_content(CANONICAL_TABLE, channel=0)) == 4


ERROR_CASES = [
    (" \n,,\n", {}, "the file is empty"),
    (HEADER, {}, "a header but no rows"),
    ("0,1,2,3\n", {}, "a header but no rows"),
    ("1\n2\n3\n", {}, "one pulse per row"),
    (CANONICAL_TABLE.replace(",905", ""), {}, "ragged: line 4 has 8 cells, but the header has 9"),
    (CANONICAL_TABLE.replace(",905", ",905,905"), {}, "ragged: line 4 has 10 cells"),
    (CANONICAL_TABLE.replace("s7", "s7,s8"), {}, "ragged: line 2 has 9 cells, but the header has 10"),
    ("400,401\n" + SAMPLES_ONLY_TABLE, {}, "ragged: line 1 has 2 cells, but the other rows have 8"),
    (CANONICAL_TABLE.replace("905", "NaN"), {}, "line 4, column 7 (s5) is NaN"),
    (CANONICAL_TABLE.replace("905", "-inf"), {}, "line 4, column 7 (s5) is infinite"),
    (CANONICAL_TABLE.replace("905", ""), {}, "line 4, column 7 (s5) is empty"),
    (CANONICAL_TABLE.replace("905", "n/a"), {}, "line 4, column 7 (s5) is 'n/a', not a number"),
    (CANONICAL_TABLE.replace("905", "905.5"), {}, "line 4, column 7 (s5) is 905.5, not an integer ADC code"),
    (
        CANONICAL_TABLE.replace("1000", "1.000"),
        {},
        "line 3, column 8 (s6) is 1.000, a fraction or a number with a thousands",
    ),
    (SAMPLES_ONLY_TABLE.replace("1010", "#N/A", 1), {}, "line 1, column 1 is '#N/A'"),
    (CANONICAL_TABLE, {"adc_bits": 8}, "sample 0 of event 0 is 1010, beyond the range of an unsigned 8-bit ADC"),
    (CANONICAL_TABLE.replace("905", "4294968201"), {}, "sample 5 of event 2 is 4294968201, beyond"),
    (CANONICAL_TABLE.replace("gamma,1009", " ,1009"), {}, "the label in line 4 is empty"),
    (CANONICAL_TABLE, {"label_column": "kind"}, "no column 'kind' for --label-column; the columns are label, s0, s1"),
    (SAMPLES_ONLY_TABLE, {"label_column": "9"}, "the table has no header: use 1 to 8"),
    (format_table(header=None, leading_columns=[LABELS, "abab"]), {}, "column 1, column 2: choose with --label-column"),
    (format_table(header=None, leading_columns=[[662, 31.5, 480, 90]]), {}, "column 1 may not be a sample"),
    (
        format_table(header=None, leading_columns=(), trailing_columns=[[662, 31, 480, 90]]),
        {},
        "column 9 may not be a sample",
    ),
    (format_table(header=["label", *"abcdefgh"]), {}, "--sample-columns FIRST:LAST"),
    (format_table(header=[f"s{n}" for n in (0, 1, 2, 3, 5, 6, 7, 8)], leading_columns=()), {}, "go from s3 to s5"),
    (CANONICAL_TABLE.replace("s3", "s9"), {}, "go from s2 to s4"),
    ("a0,a1,b0,b1\n5,3,4,4\n", {}, "could start at a0 or b0"),
    (CANONICAL_TABLE, {"sample_columns": "s3"}, "must be FIRST:LAST"),
    (CANONICAL_TABLE, {"sample_columns": "s3:s1"}, "must come before"),
    (CANONICAL_TABLE, {"sample_columns": "1:9"}, "includes the labels"),
    (TWO_CHANNEL_TABLE, {}, "the channels 2, 5: choose one with --channel"),
    (TWO_CHANNEL_TABLE, {"channel": 0}, "no channel 0, only 2, 5"),
    (TWO_CHANNEL_TABLE.replace("\n5,g", "\nx,g"), {}, "the channel in line 4 is 'x'"),
    (
        "board,channel,adc\n" + format_table(header=None, leading_columns=["0000", "0101"]),
        {"sample_columns": "2:3"},
        "ragged",
    ),
]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    ERROR_CASES,
    ids=[expected_message for *_, expected_message in ERROR_CASES],
)
def test_invalid_table_gives_one_line_error(read_content, tmp_path, content, options, expected_message):
    with expect_one_line_error(tmp_path / "run.dat", expected_message):
        read_content(content, **options)


def test_blocks_preserve_order_and_line_numbers(read_content, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CELLS", 30)
    content = HEADER + HEADERLESS_TABLE * 9 + format_table(header=None, format_sample="{}.0".format)
    recording = read_content(content)
    assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS * 10, LABELS * 10)
    with pytest.raises(PulsesmithError, match="line 42 has 3 cells"):
        read_content(content + "gamma,1,2\n")


def test_mutated_tables_raise_only_pulsesmith_error(read_content):
    rng, dialects = (
        np.random.default_rng(0),
        [dialect for dialect in LABELLED_TABLES.values() if isinstance(dialect, str)],
    )
    for _ in range(400):
        content = list(dialects[rng.integers(len(dialects))])
        for index in rng.integers(len(content), size=3):
            content[index] = rng.choice(list(',;\t "\n#.-e0x'))
        try:
            read_content("".join(content[: rng.integers(1, 2 * len(content))]))
        except PulsesmithError as error:
            assert "\n" not in str(error)


def test_read_real_clyc_table(data):
    path = data / "clyc" / "clyc200.csv"
    recording = read(path, sample_rate="100MHz", adc_bits=10, label_column="label")
    assert np.array_equal(recording.records, np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(2, 2050)))
    assert recording.labels.tolist() == ["gamma"] * 100 + ["neutron"] * 100


@pytest.mark.parametrize(
    "name", ["clyc/clyc200.csv", "ej309/AmBe.npy", "muon-decay/traces.npy", "water-cherenkov/mute.npy"]
)
@pytest.mark.parametrize("has_index", [False, True])
def test_real_headerless_table_retains_all_samples(data, tmp_path, name, has_index):
    records = read(data / name).records[:60]
    np.savetxt(tmp_path / "t.txt", np.column_stack([np.arange(60), records]) if has_index else records, "%d")
    assert np.array_equal(read(tmp_path / "t.txt").records, records)


@pytest.mark.parametrize(("separator", "group_separator"), [(";", "."), (";", ","), (",", ",")])
def test_thousands_separators_are_parsed_with_warning(read_content, separator, group_separator):
    content = format_table(
        separator=separator, format_sample=lambda value: f'"{value:,}"'.replace(",", group_separator)
    )
    with pytest.warns(UserWarning, match="1.000 are interpreted as having a thousands separator"):
        assert read_content(content).records.tolist() == RECORDS


@pytest.mark.parametrize(
    "header",
    [
        "-2,-1,0,1,2,3,4,5",
        "t-2,t-1,t0,t1,t2,t3,t4,t5",
        "s,s.1,s.2,s.3,s.4,s.5,s.6,s.7",
        "0,3,7,10,13,17,20,23",
        "0,10,20,30,40,50,60,70",
        "0.0,1.0,2.0,3.0,4.0,5.0,6.0,7.0",
        "0E+00,1.0E+00,2E+00,3E+00,4E+00,5E+00,6E+00,7E+00",
        "-4e-09,0,4e-09,8e-09,1.2e-08,1.6e-08,2e-08,2.4e-08",
    ],
)
def test_numbered_headers_include_all_samples(header, tmp_path):
    (tmp_path / "t.csv").write_text(f"{header}\n50,51,90,70,60,55,52,50\n50,50,80,66,58,54,51,50\n")
    assert read(tmp_path / "t.csv").records.tolist() == [
        [50, 51, 90, 70, 60, 55, 52, 50],
        [50, 50, 80, 66, 58, 54, 51, 50],
    ]


@pytest.mark.parametrize("row", ["[50, 51, 90, 70, 60, 55]", "gamma,50 51 90 70 60 55", "0;1;50 51 90 70 60 55"])
def test_sample_joined_to_text_is_rejected(row, tmp_path):
    (tmp_path / "t.csv").write_text(f"{row}\n" * 3)
    with pytest.raises(PulsesmithError, match="one separator throughout"):
        read(tmp_path / "t.csv")


def test_class_named_sum_is_not_a_total_row(tmp_path):
    (tmp_path / "t.csv").write_text("label,s0,s1\nsum,1,2\nsingle,3,4\nsum,5,6\n")
    assert read(tmp_path / "t.csv").labels.tolist() == ["sum", "single", "sum"]


def test_unnamed_last_column_of_digits_is_labels(read_content):
    recording = read_content(format_table(header=None, leading_columns=(), trailing_columns=["0120"]))
    assert (recording.records.tolist(), recording.labels.tolist()) == (RECORDS, [*"0120"])


@pytest.mark.filterwarnings("ignore:.*its samples are not ADC codes")
@pytest.mark.parametrize("has_header", [True, False])
def test_columns_after_index_column_are_not_samples(read_content, has_header):
    codes = make_two_classes(60)["fast"][:, :64].astype(int) - 3850
    rows = [[*(f"{code * 0.122:.4f}" for code in record), n, record.min(), 0.2, "n"] for n, record in enumerate(codes)]
    content = "".join(",".join(map(str, row)) + "\n" for row in [[*range(67), "label"]] * has_header + rows)
    assert read_content(content).records.tolist() == codes.tolist()


def test_numbered_energy_column_is_rejected(read_content):
    with pytest.raises(PulsesmithError, match=r"column 9 .* may not be a sample"):
        read_content(
            format_table(header=[*range(9), "label"], leading_columns=(), trailing_columns=[[662, 31, 480, 90], LABELS])
        )


@pytest.mark.parametrize(("name", "unit_ps"), [("time_ns", 10**3), ("Timestamp (µs)", 10**6), ("time", None)])
def test_time_column_requires_unit(read_content, name, unit_ps):
    times = read_content(format_table(header=[name, *NAMES], leading_columns=[[5, 7, 8, 20]])).times_ps
    assert times is None if unit_ps is None else times.tolist() == [n * unit_ps for n in (5, 7, 8, 20)]


@pytest.mark.parametrize(
    "content",
    [CANONICAL_TABLE[:-2], CANONICAL_TABLE[:-5], CANONICAL_TABLE[:-12], LABELLED_TABLES["no header, label last"][:-4]],
)
def test_truncated_last_row_is_skipped(read_content, content):
    with pytest.warns(UserWarning, match="truncated"):
        assert read_content(content).records.tolist() == RECORDS[:3]


@pytest.mark.parametrize(
    "dialect",
    [*(dialect for dialect in LABELLED_TABLES if "index" not in dialect and "row names" not in dialect), "savetxt"],
)
def test_chunked_reading_gives_identical_records(read_content, dialect, monkeypatch):
    content = (LABELLED_TABLES | UNLABELLED_TABLES)[dialect]
    content = (
        content.decode("utf-8-sig" if dialect == "utf-8-sig" else dialect) if isinstance(content, bytes) else content
    )
    # The second and third rows are repeated, since the first and last may be special.
    row_offsets = [re.search(rf"[^\r\n]*({sample}\b|{sample / 100}0+e)", content).start() for sample in (850, 955)]
    content = content[: row_offsets[0]] + content[row_offsets[0] : row_offsets[1]] * 300 + content[row_offsets[1] :]
    monkeypatch.setattr(reader.text, "CHUNK_BYTES", 9000)
    recording = read_content(content.encode(dialect if isinstance(LABELLED_TABLES.get(dialect), bytes) else "utf-8"))
    assert recording.records.tolist() == RECORDS[:1] + RECORDS[1:3] * 300 + RECORDS[3:]
    assert dialect not in LABELLED_TABLES or recording.labels.tolist() == LABELS[:1] + LABELS[1:3] * 300 + LABELS[3:]


def test_pulses_sorted_by_height_retain_all_samples(read_content):
    records = np.rint(50 + np.linspace(500, 3000, 20)[:, None] * np.r_[[0] * 8, np.exp(-np.arange(56) / 40)]).astype(
        int
    )
    assert read_content("".join(",".join(map(str, row)) + "\n" for row in records)).records.tolist() == records.tolist()


ZERO_BASELINE_RECORDS = make_two_classes(240)["fast"].astype(int)
ZERO_BASELINE_RECORDS -= int(np.median(ZERO_BASELINE_RECORDS[:, :8]))
CLASSES = np.arange(len(ZERO_BASELINE_RECORDS)) % 3


def format_rows(values, header=None, separator=",", format_cell=str):
    return "".join(separator.join(row) + "\n" for row in [header or [], *(map(format_cell, row) for row in values)])


@pytest.mark.parametrize("name", ["V{}", "Column{}", "Var{}", "column_{}", "Spalte {}"])
def test_default_column_names_are_ignored(read_content, name):
    values = np.c_[np.arange(len(ZERO_BASELINE_RECORDS)), ZERO_BASELINE_RECORDS + 3000, CLASSES]
    recording = read_content(format_rows(values, [name.format(index + 1) for index in range(values.shape[1])]))
    assert np.array_equal(recording.records, ZERO_BASELINE_RECORDS + 3000)
    assert recording.labels.tolist() == list(map(str, CLASSES))


@pytest.mark.parametrize("classes", [CLASSES, np.sort(CLASSES), CLASSES * 0 + 1])
def test_label_column_is_detected_with_zero_baseline(read_content, classes):
    recording = read_content(format_rows(np.c_[ZERO_BASELINE_RECORDS, classes]))
    assert np.array_equal(recording.records, ZERO_BASELINE_RECORDS)
    assert recording.labels.tolist() == list(map(str, classes))


def test_label_column_is_detected_in_long_sorted_table(read_content, monkeypatch):
    monkeypatch.setattr(reader.text, "CHUNK_BYTES", 2**14)
    assert set(read_content(format_rows(np.c_[ZERO_BASELINE_RECORDS + 3000, np.sort(CLASSES)])).labels) == {
        "0",
        "1",
        "2",
    }


@pytest.mark.parametrize("column", [CLASSES % 2, np.arange(len(ZERO_BASELINE_RECORDS)) % 20])
def test_leading_small_integers_are_rejected_with_zero_baseline(read_content, column):
    with pytest.raises(PulsesmithError, match="column 1 may not be a sample"):
        read_content(format_rows(np.c_[column, ZERO_BASELINE_RECORDS]))


def test_subtracted_first_sample_is_retained(read_content):
    assert np.array_equal(
        read_content(format_rows(ZERO_BASELINE_RECORDS - ZERO_BASELINE_RECORDS[:, :1])).records,
        ZERO_BASELINE_RECORDS - ZERO_BASELINE_RECORDS[:, :1],
    )


def test_last_header_name_covers_all_samples(read_content):
    recording = read_content(
        format_rows(np.c_[CLASSES, CLASSES + 7, ZERO_BASELINE_RECORDS], ["ch", "Energy (keV)", "samples"]), channel=1
    )
    assert np.array_equal(recording.records, ZERO_BASELINE_RECORDS[1::3])
    assert np.array_equal(
        read_content(format_rows(ZERO_BASELINE_RECORDS, ["Run five", "samples"])).records, ZERO_BASELINE_RECORDS
    )


@pytest.mark.parametrize("baseline", [0, 3000])
def test_array_with_index_and_label_columns(tmp_path, baseline):
    values = np.c_[np.arange(len(ZERO_BASELINE_RECORDS)), ZERO_BASELINE_RECORDS + baseline, np.sort(CLASSES)]
    np.save(tmp_path / "t.npy", values)
    with pytest.warns(UserWarning, match="only columns 2 to 257"):
        recording = read(tmp_path / "t.npy")
    assert np.array_equal(recording.records, ZERO_BASELINE_RECORDS + baseline)
    assert recording.labels.tolist() == list(map(str, np.sort(CLASSES)))
    assert np.array_equal(read(tmp_path / "t.npy", record_length=258).records, values)


@pytest.mark.parametrize("decimal_count", [0, 2])
@pytest.mark.parametrize(
    ("number_separators", "separator"), [(",.", "\t"), (".,", ";"), (" ,", ";"), (" ,", "\t"), ("'.", ";")]
)
@pytest.mark.filterwarnings("ignore:.*thousands separator")
def test_thousands_separators_in_volts(read_content, number_separators, separator, decimal_count):
    step, translation = 0.25 if decimal_count else 1, str.maketrans(",.", number_separators)
    codes = ZERO_BASELINE_RECORDS + round(1000 / step)
    content = format_rows(
        codes * step, None, separator, lambda value: f"{value:,.{decimal_count}f}".translate(translation)
    )
    assert np.array_equal(read_content(content, volts_per_code=step).records, codes)


def test_time_axis_column_is_rejected(read_content):
    with pytest.raises(PulsesmithError, match="transpose"):
        read_content(
            format_rows(
                np.c_[np.arange(256) * 4e-9, ZERO_BASELINE_RECORDS[:20].T], ["Time", *(f"pulse{n}" for n in range(20))]
            )
        )
