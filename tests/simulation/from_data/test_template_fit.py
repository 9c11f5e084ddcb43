"""Estimating a detector from labelled recordings, and the `simulate` command on them."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support import presets
from tests.support.mean_pulses import (
    FAST_PULSE,
    SHAPES,
    SLOW_PULSE,
    extract_pulses,
    format_table,
    simulate_from_templates,
)
from tests.support.paths import DATA
from tests.support.workloads import make_two_classes


@pytest.fixture(scope="module")
def known_run():
    heights = {"fast": (100, 1000), "slow": (300, 5000)}
    return simulate_from_templates(
        heights=heights, noise=2, photoelectron_area=6, polarity="negative", baseline_level=3000
    )


def test_fit_recovers_known_detector(known_run):
    run = ps.simulate({name: known_run.records[known_run.labels == name] for name in SHAPES}, 4000, sample_rate=250e6)
    detector = run.detector
    assert (detector.sign, run.adc_bits, run.records.shape[1]) == (-1, 12, 128)
    assert detector.baseline_level == pytest.approx(3000, abs=0.2)
    assert detector.digitizer.noise == pytest.approx(2, rel=0.03)
    assert detector.photoelectron_area == pytest.approx(6, rel=0.2)
    assert (run.records == 0).any(axis=1).mean() == pytest.approx((known_run.records == 0).any(axis=1).mean(), rel=0.2)
    for name in SHAPES:
        simulated_pulses, source_pulses = extract_pulses(run, name), extract_pulses(known_run, name)
        assert np.percentile(simulated_pulses.max(axis=1), [10, 50, 90]) == pytest.approx(
            np.percentile(source_pulses.max(axis=1), [10, 50, 90]), rel=0.1
        )
        assert simulated_pulses.sum(axis=0) / simulated_pulses.sum() == pytest.approx(
            source_pulses.sum(axis=0) / source_pulses.sum(), abs=0.003
        )


def test_fit_detects_absence_of_photon_noise():
    assert ps.simulate(make_two_classes(1000), 10, sample_rate=250e6).detector.photoelectron_area < 0.05


def test_fit_pools_timing_and_baseline_across_classes(known_run):
    records = known_run.records[known_run.labels == "fast"]
    run = ps.simulate({"a": records, "b": np.roll(records, 6, axis=1) + 200}, 2000, sample_rate=250e6, heights=500)
    assert extract_pulses(run, "a").mean(axis=0) == pytest.approx(extract_pulses(run, "b").mean(axis=0), abs=10)
    assert run.records[run.labels == "a", 0].mean() == pytest.approx(run.records[run.labels == "b", 0].mean(), abs=10)


def test_template_excludes_pile_up_and_padding(known_run):
    records = known_run.records[known_run.labels == "fast"]
    pile_up_records = records.copy()
    pile_up_records[::10] += np.roll(records[::10], 40, axis=1) - 3000
    runs = {"clean": np.pad(records, ((0, 0), (0, 32))), "piled": np.pad(pile_up_records, ((0, 0), (0, 32)))}
    clean_template, pile_up_template = ps.simulate(runs, 10, sample_rate=250e6).detector.templates.values()
    assert pile_up_template.shape[60 * 8 :] == pytest.approx(clean_template.shape[60 * 8 :], abs=0.005)


def test_classes_can_differ_only_in_height():
    source = ps.simulate("ej309", 4000)
    neutrons = source.records[source.labels == "neutron"]
    heights = {"low": 200, "high": 1600}
    run = ps.simulate(dict.fromkeys(heights, neutrons), 4000, sample_rate=250e6, heights=heights)
    low, high = (extract_pulses(run, name).mean(axis=0) / height for name, height in heights.items())
    assert low[110:].sum() == pytest.approx(high[110:].sum(), rel=0.02)
    assert low == pytest.approx(high, abs=0.04)


def test_templates_from_real_pulses_resemble_other_real_pulses(data):
    gammas, mixed_records = (np.load(DATA / "ej309" / name)[::2] for name in ("Na22.npy", "AmBe.npy"))
    run = ps.simulate(
        {"gamma": gammas, "neutron": presets.select_neutron_band(mixed_records)}, 20_000, sample_rate=250e6
    )
    for comparison in presets.compare_with_real_pulses(presets.EJ309, run).values():
        discrepancy = comparison.compute_discrepancy()
        assert discrepancy.shape < 0.01
        assert discrepancy.tail < 0.025
        assert discrepancy.spectrum < 0.05
        assert all(0.8 < ratio < 1.2 for ratio in (*discrepancy.noise, *discrepancy.width))


def test_simulate_command_matches_python_function(cli, known_run):
    known_run.save("known.npz")
    result = cli("simulate known.npz -n 30 --seed 2 --height Fast=50:80 --noise 3 --output-bits 14 -o out.npz")
    assert "fast: heights 50 to 80" in result.out
    assert "noise 3.00 codes" in result.out
    expected = ps.simulate(known_run, 30, seed=2, heights={"fast": (50, 80)}, noise=3, output_bits=14)
    assert np.array_equal(ps.read("out.npz").records, expected.records)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("clyc --noise 2", "clyc is fixed"),
        ("clyc --channel 1", "--channel is only for"),
        ("ej-309", "choose from clyc, ej309"),
        ("a=few.npy b=few.npy --sample-rate 1GHz", "add --templates"),
        ("shapes.csv", "add --templates"),
        ("a=noise.npy b=noise.npy --sample-rate 1GHz", "above the noise"),
        ("a=few.npy --height a=1-2", "--height takes"),
        ("a=few.npy --height 5 --height a=6", "once for all classes"),
    ],
)
def test_simulate_command_rejects_invalid_arguments(cli, known_run, arguments, expected_message):
    Path("shapes.csv").write_text(format_table(FAST_PULSE, SLOW_PULSE))
    np.save("few.npy", known_run.records[:1])
    np.save("noise.npy", np.random.default_rng(0).integers(98, 103, (200, 100)))
    result = cli(f"simulate {arguments} -n 10 -o out.npz")
    assert result.status == 1
    assert expected_message in result.err
    assert not Path("out.npz").exists()
