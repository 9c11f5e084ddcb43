"""Tests of the conversion of volts to ADC codes."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import writers
from tests.support.reading import RECORDS, assert_records_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*its samples are not ADC codes")


@pytest.mark.parametrize("step", ["0.244mV", "244 uV", 0.000244, "0,244 mV"])
def test_volts_per_code_converts_to_adc_codes(read_content, step):
    recording = read_content(writers.encode_lecroy_csv(RECORDS & ~np.uint16(1)), volts_per_code=step, zero_code=-100)
    assert_records_equal(recording, RECORDS // 2 - 100)


@pytest.mark.parametrize(
    ("values", "options", "expected_message"),
    [
        (np.random.default_rng(0).normal(size=(40, 64)), {}, "not an integer ADC code.*--volts-per-code"),
        (RECORDS + 0.5 * (np.arange(64) == 3) * (np.arange(40) == 3)[:, None], {}, "sample 3 of event 3"),
        (RECORDS * 1e-4, {"volts_per_code": "1.2mV"}, "write --volts-per-code in the unit that the file uses"),
        (RECORDS * 0.1, {"volts_per_code": 1e-4}, "beyond 16 bits"),
        (RECORDS * 0.1, {"volts_per_code": "much"}, "expected a positive voltage"),
        (np.resize(RECORDS, (40_000, 64)) * np.repeat([0.1, 0.17], 20_000)[:, None], {}, "--volts-per-code"),
    ],
)
def test_unconvertible_floats_are_rejected(read_content, values, options, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        read_content(writers.encode_npy(values), **options)


def test_real_millivolts_convert_to_instrument_codes(data):
    path = data / "scope" / "tektronix_rows_mV.csv"
    millivolts = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(2, 2502))
    assert np.allclose(ps.read(path).records * 1.2, millivolts)
    assert_records_equal(ps.read(path), ps.read(path, volts_per_code="1.2mV").records)


CODES = (RECORDS[:2].astype(int) - 3800) // 8
TIMES = (np.arange(64) - 10) * 2e-9


@pytest.mark.parametrize(("step", "max_error"), [(0.008, 1), (0.02, 0), (0.08, 1), (0.0125, 0)])
def test_volts_with_three_digits_are_converted(read_content, step, max_error):
    codes = np.rint(220 * np.exp(-np.arange(600) / 100)).astype(int)
    rows = (f"{index},{code * step:.2e}," for index, code in enumerate(codes))
    recording = read_content("\n".join(["X,CH1,Start,Increment,", "Sequence,Volt,0,2e-09", *rows, ""]))
    assert recording.volts_per_code == pytest.approx(step, rel=1e-3)
    assert np.abs(recording.records[0] - codes).max() == max_error


@pytest.mark.parametrize("codes", [[46, 47], [14, 45, 46, 47], [1, 3, 6]])
def test_channel_with_few_levels_is_converted(read_content, codes):
    expected = np.resize(codes, 64)
    recording = read_content(
        "\n".join(
            ["Time,CH1", *(f"{time_s:g},{code * 0.2:.2f}" for time_s, code in zip(TIMES, expected, strict=True)), ""]
        )
    )
    assert_records_equal(recording, [expected])


def test_offset_beyond_16_bits_is_common_to_all_files():
    Path("run").mkdir()
    for index, codes in enumerate(CODES):
        rows = (f"{time_s:g},{(code - 90_000) * 1e-4:.4f}" for time_s, code in zip(TIMES, codes, strict=True))
        Path(f"run/capture_{index}.csv").write_text("\n".join(["TIME,CH1", *rows, ""]))
    assert np.ptp(ps.read("run").records - CODES) == 0
    assert_records_equal(ps.read("run", zero_code=90_000), CODES)
