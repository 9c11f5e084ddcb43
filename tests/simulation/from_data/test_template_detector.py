"""Simulating a detector from mean pulses."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.mean_pulses import (
    FAST_PULSE,
    SHAPES,
    SLOW_PULSE,
    extract_pulses,
    simulate_from_templates,
)


def test_each_class_matches_its_template_and_height():
    run = simulate_from_templates(heights={"fast": 500, "SLOW": 2000})
    assert (run.records.shape, run.sample_rate_hz, run.adc_bits, run.simulated) == ((2000, 128), 250e6, 12, True)
    for name, height in (("fast", 500), ("slow", 2000)):
        expected = height * SHAPES[name] / SHAPES[name].max()
        assert extract_pulses(run, name).mean(axis=0) == pytest.approx(
            expected, abs=0.06 * height
        )  # The phase blurs the onset.
        assert extract_pulses(run, name).sum(axis=1).mean() == pytest.approx(expected.sum(), rel=0.005)
    records, same_seed_records, other_seed_records = (
        simulate_from_templates(5, seed=seed).records for seed in (3, 3, 4)
    )
    assert np.array_equal(records, same_seed_records)
    assert not np.array_equal(records, other_seed_records)


@pytest.mark.parametrize(("height", "area"), [(100, 5), (1600, 5), (1600, 20), (1600, 0)])
def test_charge_variance_follows_photoelectron_statistics(height, area):
    run = simulate_from_templates(heights=height, photoelectron_area=area, noise=0.5)
    charges = extract_pulses(run, "fast").sum(axis=1)
    electronic_variance = (0.25 + 1 / 12) * (96 + 96**2 / 32)
    assert charges.var() == pytest.approx(area * charges.mean() + electronic_variance, rel=0.15, abs=2500)


def test_options_configure_digitizer():
    run = simulate_from_templates(
        heights=(100, 9000), noise=4, polarity="negative", baseline_level=-100, output_bits=14
    )
    assert run.adc_bits == 14
    assert run.records.min() == -8192
    assert (run.records[:, :32].mean(), run.records[:, :32].std()) == pytest.approx((-100, 4), rel=0.02)
    assert np.median(extract_pulses(run, "slow").max(axis=1)) == pytest.approx(950, rel=0.2)


def test_output_rate_preserves_duration_and_photoelectron_count():
    runs = [simulate_from_templates(heights=1000, output_rate=rate) for rate in ("250MHz", "500MHz")]
    assert runs[1].records.shape[1] == 256
    assert runs[1].sample_rate_hz == 500e6
    low_rate_charges, high_rate_charges = (extract_pulses(run, "slow").sum(axis=1) for run in runs)
    assert (high_rate_charges.mean(), high_rate_charges.std()) == pytest.approx(
        (2 * low_rate_charges.mean(), 2 * low_rate_charges.std()), rel=0.1
    )


def test_pulses_are_independent_of_template_unit_offset_and_polarity():
    raw_shapes = {name: 3800 - 700 * shape for name, shape in SHAPES.items()}
    assert np.array_equal(
        simulate_from_templates(50, raw_shapes).records, simulate_from_templates(50, polarity="negative").records
    )


def test_template_without_baseline_is_padded():
    run = simulate_from_templates(shapes={name: shape[40:] for name, shape in SHAPES.items()})
    assert run.records.shape[1] == 104
    assert run.records[:, :16].std() < 1.2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"sample_rate": None}, "add --sample-rate"),
        ({"shapes": {"a": FAST_PULSE, "b": SLOW_PULSE[:100]}}, "lengths differ"),
        ({"shapes": {"a": FAST_PULSE, "b": [FAST_PULSE, SLOW_PULSE]}}, "class 'b': expected one mean pulse"),
        ({"shapes": "nowhere.csv"}, "nowhere.csv: cannot read"),
        ({"heights": {"medium": 5}}, "choose from fast, slow"),
        ({"heights": (200, 100)}, "a minimum and then a maximum"),
        ({"heights": 0}, "--height must be"),
        ({"noise": float("nan")}, "noise must be"),
        ({"photoelectron_area": -1}, "--photoelectron-area must be"),
        ({"baseline_level": 5000}, "not inside the range"),
        ({"polarity": "up"}, "polarity 'up'"),
        ({"output_bits": 24}, "8 to 16"),
        ({"output_rate": "1MHz"}, "8 to 65,536 samples"),
        ({"events": 10**9}, "--events is 1,000,000,000; the valid range is 1 to"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        simulate_from_templates(**options)
