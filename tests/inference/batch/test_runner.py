"""Batch classification: bad files, and the checks that involve several files."""

import gzip
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.errors import BadFilesError
from tests.support import writers
from tests.support.archives import (
    CHECKPOINT_DIRECTORY,
    CLASSIFY_COMMAND,
    MODEL,
    RECORDS,
    STATION_MODEL,
    encode_archive_file,
    write_archive_file,
)
from tests.support.models import add_front_end, make_fir_model, make_mlp_model
from tests.support.processes import snapshot_directory


def test_bad_files_are_reported_and_only_they_are_reprocessed(cli, opened_files):
    assert cli(CLASSIFY_COMMAND).status == 0
    expected_table = Path("e.csv").read_bytes()
    content = encode_archive_file(0)
    write_archive_file(0, content[:100] + bytes(50) + content[150:])
    write_archive_file(5, encode_archive_file(5, RECORDS[:4, :100]))

    result = cli(CLASSIFY_COMMAND)
    assert result.status == 1
    assert result.out.startswith("Wrote 40 events")
    first_error, second_error, _ = result.err.splitlines()
    assert re.search(r"h0\.dat\.bz2: .*compressed.*corrupt", first_error)
    assert re.search(r"h5\.dat\.bz2: .*\b100\b", second_error)

    with pytest.raises(BadFilesError, match="2 bad files") as error_info:
        ps.classify(STATION_MODEL, "lago", channel=0, jobs=2)
    assert [*error_info.value.failures] == ["lago/h0.dat.bz2", "lago/h5.dat.bz2"]
    assert np.array_equal(error_info.value.results, MODEL.reference(np.delete(RECORDS, np.r_[0:4, 20:24], axis=0)))

    write_archive_file(0)
    write_archive_file(5)
    opened_files.clear()
    assert cli(CLASSIFY_COMMAND).status == 0
    assert opened_files == ["h0.dat.bz2", "h5.dat.bz2"]
    assert Path("e.csv").read_bytes() == expected_table
    assert not CHECKPOINT_DIRECTORY.exists()


def test_file_with_error_in_later_chunk_contributes_no_rows():
    records = np.resize(RECORDS, (9000, 256))
    records[8900, 5] = 5000
    np.save("invalid.npy", records)
    np.save("valid.npy", RECORDS)
    with pytest.raises(BadFilesError) as error_info:
        ps.classify(MODEL, "invalid.npy", "absent.npy", "valid.npy", output="e.csv")
    _, first_error, second_error = str(error_info.value).splitlines()
    assert re.match(r"invalid\.npy: .*sample 5 of event 8900", first_error)
    assert re.match(r"absent\.npy: .*no such", second_error)
    assert len(error_info.value.results) == 48
    assert Path("e.csv").read_text().count("\n") == 1 + 48


@pytest.mark.parametrize(
    "inputs", ["lago", " ".join(f"lago/h{index}.dat.bz2" for index in range(12))], ids=["directory", "wildcard"]
)
@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        ("m.json --channel 0", "125 MS/s.*250 MS/s"),
        ("station.json", "channels 0, 1.*--channel"),
        ("station.json --channel 5", r"channel 5\b.* 0, 1"),
        ("station.json --channel 0 --jobs 0", "--jobs must be at least 1, not 0"),
    ],
)
def test_error_common_to_all_files_is_reported_once_and_writes_nothing(cli, inputs, arguments, expected_pattern):
    snapshot = snapshot_directory()
    result = cli(f"classify {arguments} {inputs} -o e.csv")
    assert result.status == 1
    assert re.fullmatch(f"error: .*{expected_pattern}.*\n", result.err), result.err
    assert snapshot_directory() == snapshot


def test_wrong_model_is_rejected_without_reading_every_file(cli, opened_files):
    content = encode_archive_file(0, RECORDS[:1])
    for file_index in range(12, 300):
        write_archive_file(file_index, content)
    assert "250 MS/s" in cli("classify m.json lago --channel 0 -j 1 -o e.csv").err
    assert len(opened_files) < 70


def test_leading_bad_files_do_not_abort_the_batch(cli):
    for file_index in range(11):
        write_archive_file(file_index, encode_archive_file(0, RECORDS[:4, :100]))
    result = cli(CLASSIFY_COMMAND)
    assert result.out.startswith("Wrote 4 events")
    assert "e.csv omits 11 bad files" in result.err


def test_directory_must_contain_one_channel_of_compatible_files(cli):
    Path("run").mkdir()
    for channel in range(3):
        np.save(f"run/a_ch{channel}.npy", RECORDS[channel::3])
    assert re.search("run: .*channels 0, 1, 2.*--channel", cli("classify m.json run -o e.csv").err)
    assert not list(Path().glob("e.csv*"))

    Path("run/notes.txt").write_text("The source was moved at noon.\n")
    Path("run/b_ch1.npy").touch()
    with pytest.warns(UserWarning, match=r"run: .*notes\.txt"):
        assert np.array_equal(ps.classify(MODEL, "run", channel=1), MODEL.reference(RECORDS[1::3]))

    for adc_bits in (12, 14):
        ps.Recording(RECORDS, adc_bits=adc_bits).save(f"{adc_bits}.npz")
    with pytest.raises(BadFilesError, match=r"12 bits in 12\.npz, 14 bits in 14\.npz"):
        ps.classify(MODEL, "*.npz")


@pytest.mark.parametrize("process_count", [1, 2])
def test_captures_use_one_voltage_scale_and_warnings_are_forwarded(process_count):
    Path("scope").mkdir()
    # Estimated from capture 5 alone, the voltage step would be twice as large.
    for index, record in enumerate([*RECORDS[:5], RECORDS[5] // 2 * 2, RECORDS[6]]):
        Path(f"scope/{index}.csv").write_bytes(writers.encode_picoscope(record))
    Path("scope/6.csv").write_bytes(gzip.compress(Path("scope/6.csv").read_bytes())[:-4])
    with warnings.catch_warnings(record=True, action="always") as expected_warnings:
        records = ps.read("scope").records
    with warnings.catch_warnings(record=True, action="always") as actual_warnings:
        assert np.array_equal(ps.classify(MODEL, "scope", jobs=process_count), MODEL.reference(records))
    actual_messages = sorted(str(warning.message) for warning in actual_warnings)
    assert actual_messages == sorted(str(warning.message) for warning in expected_warnings)
    assert len(actual_messages) == 2


def test_time_stamp_overflow_gives_a_warning():
    write_archive_file(12, encode_archive_file(8 * 110))
    with pytest.warns(UserWarning, match="106 days"):
        ps.classify(STATION_MODEL, "lago", channel=0)


def test_continuous_recordings_match_the_reference_stream(cli):
    model = add_front_end(make_mlp_model())
    model.save("m.json")
    Path("streams").mkdir()
    streams = [ps.random_records(model, 100, seed=seed).ravel() for seed in range(3)]
    for index, samples in enumerate(streams):
        np.save(f"streams/{index}.npy", samples)
    serial_result, parallel_result = (cli(f"classify m.json streams --stream -o e.csv -j {count}") for count in (1, 2))
    assert serial_result == parallel_result
    assert "corrected for dead time" in serial_result.out
    expected = np.concatenate([model.stream(samples) for samples in streams])
    assert len(expected) > 0
    assert ps.classify(model, "streams", stream=True).tolist() == expected.tolist()


def test_fir_results_include_heights():
    model = make_fir_model()
    records = ps.random_records(model, 50)
    np.save("a.npy", records)
    assert np.array_equal(ps.classify(model, "a.npy", records, "a.npy"), np.tile(model.reference(records), 3))


def test_inputs_may_include_the_output_and_its_checkpoint_directory(cli):
    write_archive_file(1, b"")
    for expected_status in (1, 0):
        result = cli("classify station.json --channel 0 -o lago/e.csv", *sorted(Path("lago").iterdir()))
        assert result.status == expected_status
        write_archive_file(1)
