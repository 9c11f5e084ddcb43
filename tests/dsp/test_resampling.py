"""Conversion of records to another ADC."""

import numpy as np
import pytest

from pulsesmith.dsp.resampling import compute_target_length, convert_records
from pulsesmith.model import Adc, Input
from pulsesmith.model.provenance import SourceAdc


def convert_to_target(records, ratio, bits=12, seed=0, **source_fields):
    source_input = Input(record_length=records.shape[1], sample_rate_hz=1e8, adc=Adc(bits=12, signed=False))
    defaults = {"sample_count": records.shape[1], "polarity": "positive", "saturation": 4095}
    source = SourceAdc(input=source_input, **defaults | source_fields)
    length = compute_target_length(source.sample_count, ratio)
    target = Input(record_length=length, sample_rate_hz=1e8 / ratio, adc=Adc(bits=bits, signed=False))
    return convert_records(records, source, target, seed)


def make_noise_records(event_count=200):
    return np.random.default_rng(0).integers(990, 1010, (event_count, 400))


@pytest.mark.parametrize("ratio", [1, 1.25, 10])
@pytest.mark.parametrize(("bits", "expected_code"), [(8, 63), (12, 1001), (16, 16016)])
def test_constant_level_keeps_its_voltage(ratio, bits, expected_code):
    assert (convert_to_target(np.full((1, 400), 1001), ratio, bits) == expected_code).all()


@pytest.mark.parametrize(("frequency", "min_gain", "max_gain"), [(0.05, 0.98, 1), (1 / 3, 0.68, 0.73), (1.3, 0, 0.03)])
def test_filter_gain_at_fraction_of_target_rate(frequency, min_gain, max_gain):
    tone = np.rint(2000 + 1000 * np.sin(2 * np.pi * frequency / 10 * np.arange(6400)))
    assert min_gain <= convert_to_target(tone[None], 10)[0, 20:620].std() / tone.std() <= max_gain


def test_sampling_phase_is_uniform_over_one_target_sample():
    ramps = 8 * np.arange(400) + np.zeros((400, 1), int)
    ramps[:, 0] = np.arange(400)
    phases = convert_to_target(ramps, 10)[:, 20] / 80 - 20
    assert np.quantile(phases, [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.1)


def test_result_depends_only_on_record_and_seed():
    records = make_noise_records()
    expected = convert_to_target(records, 2.5)
    assert np.array_equal(convert_to_target(records[::-3].astype(np.uint16), 2.5), expected[::-3])
    assert not np.array_equal(convert_to_target(records, 2.5, seed=1), expected)


@pytest.mark.parametrize(
    ("polarity", "saturation", "expected_code"),
    [("positive", 4095, 16383), ("negative", 0, 0), ("positive", 3000, 12000)],
)
def test_single_clipped_sample_stays_clipped(polarity, saturation, expected_code):
    records = make_noise_records()
    records[:100, 200] = saturation
    converted_records = convert_to_target(records, 10, 14, polarity=polarity, saturation=saturation)
    assert (converted_records == expected_code).any(axis=1).tolist() == [True] * 100 + [False] * 100


def test_zero_padding_is_removed():
    records = np.pad(np.full((1, 300), 1000), [(0, 0), (0, 100)])
    assert convert_to_target(records, 10, sample_count=300).tolist() == [[1000] * 29]
