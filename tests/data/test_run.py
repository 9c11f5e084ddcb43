"""Tests of directories, glob patterns and split runs."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data import run
from tests.support import writers
from tests.support.workloads import make_two_classes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RECORDS = make_two_classes(96)["fast"]


@pytest.fixture(autouse=True)
def run_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


def write_split_run(run_directory, stem, records, channel=0):
    for file_index, rows in enumerate(np.split(records, 12)):
        content = writers.encode_compass(rows, channel=channel, header=not file_index, contents=0xB)
        (run_directory / f"{stem}{f'_{file_index}' if file_index else ''}.BIN").write_bytes(content)


@pytest.mark.parametrize("name", ["run", "run/*.BIN", "run/*", "**/Data*", "r?n"])
def test_split_run_is_read_in_order_without_auxiliary_files(run_directory, name):
    write_split_run(run_directory, "Data", RECORDS)
    for auxiliary_name in ("run_info.txt", "README.md", ".DS_Store", "plot.png"):
        (run_directory / auxiliary_name).write_text("1 2 3\n4 5 6\n")
    (run_directory / "Data_silent.BIN").write_bytes(writers.encode_compass(RECORDS[:0]))
    (run_directory / "results.csv").write_text("event,label,score,charge,reason\n0,a,1,2,\n")
    fractions = []
    recording = ps.read(name, progress=lambda _, fraction: fractions.append(fraction))
    assert np.array_equal(recording.records, RECORDS)
    assert recording.source == name
    assert len(recording.times_ps) == 48
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < 0.1
    assert fractions[-1] > 0.99


def test_list_order_is_preserved_and_file_name_overrides_pattern():
    np.save("b[1].npy", RECORDS[:10])
    np.save("a.npy", RECORDS[10:])
    assert np.array_equal(ps.read(["b[1].npy", "a.npy"]).records, RECORDS)


@pytest.mark.parametrize("names", [("wave0.dat", "wave1.dat"), ("C0Trace1.dat", "C1Trace1.dat"), ("x_ch0", "x_ch1")])
def test_channels_from_file_names_are_not_mixed(run_directory, names):
    for name, records in zip(names, (RECORDS[::-1], RECORDS), strict=True):
        (run_directory / name).write_bytes(writers.encode_wavedump_1(records, header_word_count=0))
    with pytest.raises(ps.PulsesmithError, match="the channels 0, 1: choose"):
        ps.read(run_directory, record_length=256)
    assert np.array_equal(ps.read(run_directory, record_length=256, channel=1).records, RECORDS)
    assert len(ps.read(run_directory / names[1], record_length=256, channel=0)) == 48


def test_large_files_of_several_channels_are_rejected_early(run_directory, monkeypatch):
    monkeypatch.setattr(run, "CHUNK_BYTES", 10)
    write_split_run(run_directory, "a", RECORDS, channel=2)
    write_split_run(run_directory, "b", RECORDS[:, :100], channel=7)
    with pytest.raises(ps.PulsesmithError, match="the channels 2, 7"):
        next(iter(run.Run(run_directory)))
    assert ps.read(run_directory, channel=7).records.shape == (48, 100)


def test_notes_are_skipped_unless_suffix_matches_recordings(run_directory):
    write_split_run(run_directory, "Data", RECORDS)
    (run_directory / "notes.txt").write_text("The source was moved at noon.\n")
    with pytest.warns(UserWarning, match="skipped notes.txt"):
        assert len(ps.read(run_directory)) == 48
    (run_directory / "other.BIN").write_bytes(bytes(range(256)))
    with pytest.raises(ps.PulsesmithError, match=r"other\.BIN: the binary file has an unknown format"):
        ps.read(run_directory)


@pytest.mark.parametrize(
    ("second_recording", "expected_message"),
    [
        (ps.Recording(RECORDS[:, :100]), "record lengths differ: 256 in run/a.npz, 100 in run/b.npz"),
        (ps.Recording(RECORDS, 1e8), "sample rates differ: 250 MS/s in"),
        (ps.Recording(RECORDS, adc_bits=14), "ADC widths differ"),
        (ps.Recording(RECORDS, labels=np.array(["x"] * 48)), "b.npz has labels, but run/a.npz has none"),
        (ps.Recording(RECORDS.astype(np.int16) - 4000), "beyond the range of a signed 12-bit ADC"),
    ],
)
def test_incompatible_files_are_rejected(second_recording, expected_message):
    ps.Recording(RECORDS, 250e6, 12).save("run/a.npz")
    second_recording.save("run/b.npz")
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.read("run")


def test_run_in_two_formats_is_rejected(run_directory):
    (run_directory / "Data.BIN").write_bytes(writers.encode_compass(RECORDS))
    (run_directory / "Data.CSV").write_bytes(writers.encode_compass_csv(RECORDS))
    with pytest.raises(ps.PulsesmithError, match=r"Data\.BIN and Data\.CSV may contain the same events"):
        ps.read(run_directory)


@pytest.mark.parametrize(
    ("name", "expected_message"), [("*.bin", "no recording matches"), (".", "name one of its subdirectories, run")]
)
def test_path_without_recordings_is_rejected(name, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.read(name)


def test_train_accepts_pattern_and_directory(cli, run_directory):
    fast_records, slow_records = make_two_classes(96).values()
    write_split_run(run_directory, "fast", fast_records)
    (run_directory.parent / "slow").mkdir()
    write_split_run(run_directory.parent / "slow", "slow", slow_records)
    assert cli("train fast='run/*.BIN' slow=slow --sample-rate 250MHz --epochs 1 -o m.json").status == 0
    assert ps.load("m.json").training.events == 96


@pytest.mark.parametrize("name", ["C{}cs13700004", "C{}-na22-00000", "runCh{}", "cs137_wave{}", "wave{}_b", "ch-{}"])
def test_channel_is_parsed_from_file_name(run_directory, name):
    for channel in (1, 2):
        np.save(run_directory / name.format(channel), RECORDS + channel)
    with pytest.raises(ps.PulsesmithError, match="the channels 1, 2"):
        ps.read(run_directory)
    assert np.array_equal(ps.read(run_directory, channel=2).records, RECORDS + 2)


@pytest.mark.parametrize("name", ["ch", "Channel #", "ChannelID", "channel_number", "Channel No.", "Kanal", "board"])
def test_tables_and_arrays_accept_the_same_channel_names(name):
    channel_numbers = np.arange(len(RECORDS)) % 2
    header = ",".join([name, *(f"s{index}" for index in range(RECORDS.shape[1]))])
    np.savetxt("t.csv", np.c_[channel_numbers, RECORDS], "%d", ",", header=header, comments="")
    np.savez("t.npz", waveforms=RECORDS, **{name: channel_numbers})
    for file in ("t.csv", "t.npz"):
        with pytest.raises(ps.PulsesmithError, match="choose one with --channel"):
            ps.read(file)
        assert np.array_equal(ps.read(file, channel="1:0" if name == "board" else 1).records, RECORDS[1::2])


def test_several_compass_stages_are_rejected(run_directory):
    for stage, name in ("RAW", "DataR_run.BIN"), ("FILTERED", "DataF_run.BIN"):
        (run_directory / stage).mkdir()
        (run_directory / stage / name).write_bytes(writers.encode_compass(RECORDS))
    with pytest.raises(ps.PulsesmithError, match="the same events: choose one stage"):
        ps.read("run/**/*.BIN")


def test_pattern_supports_home_directory_and_brackets(run_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(run_directory))
    (run_directory / "cs137 [2]").mkdir()
    np.save(run_directory / "cs137 [2]" / "a.npy", RECORDS)
    assert np.array_equal(ps.read("~/cs137 [2]/*.npy").records, RECORDS)


def test_label_output_with_its_input_is_rejected(run_directory):
    np.save(run_directory / "a.npy", RECORDS)
    ps.Recording(RECORDS, labels=np.full(len(RECORDS), "muon"), label_note="by clusters").save(run_directory / "b.npz")
    with pytest.raises(ps.PulsesmithError, match="the contents differ"):
        list(run.Run(run_directory))
