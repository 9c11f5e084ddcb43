"""`calibrate` on the real EJ-309 runs of 2023."""

import json
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps


@pytest.fixture(scope="module")
def model(data):
    runs = {"gamma": data / "ej309/Na22_2023.npy", "neutron": data / "ej309/AmBe_2023.npy"}
    return ps.train(runs, model="charge-comparison", sample_rate="250MHz", adc_bits=12)


def test_the_na22_calibration_puts_the_cs137_edge_at_477_kevee(model, data):
    calibrated = ps.calibrate(model, {"na22": data / "ej309/Na22_2023.npy"})
    [edge] = ps.calibrate(model, {"cs137": data / "ej309/Cs137_2023.adaq.root"}).fit.points
    assert calibrated.calibration.kevee(edge.charge) == pytest.approx(477, rel=0.05)


def test_the_command_writes_a_model_with_the_same_scores_and_a_plot(cli, model, data):
    model.save("model.json")
    run = data / "ej309/Na22_2023.npy"
    result = cli("calibrate model.json -o calibrated.json --plot fit.png --json", f"Na-22={run}")
    fit, calibrated = json.loads(result.out), ps.load("calibrated.json")
    assert [round(point["energy_kevee"]) for point in fit["points"]] == [341, 1062]
    assert calibrated.calibration.kevee_per_charge == pytest.approx(fit["kevee_per_charge"], rel=1e-5)
    assert calibrated.reference(ps.read(run)).tolist() == model.reference(ps.read(run)).tolist()
    assert calibrated.training == model.training
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_an_event_table_gives_the_same_calibration_as_its_pulses(model, data, tmp_path):
    run, table = data / "ej309/Na22_2023.npy", tmp_path / "events.csv"
    ps.classify(model, run, output=table)
    assert ps.calibrate(model, {"na22": table}).calibration == ps.calibrate(model, {"na22": run}).calibration


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ("cs137={}/Na22_2023.npy", "cannot calibrate with Cs-137"),
        ("co60={}/AmBe_2023.npy", "are not labelled gamma"),
        ("na23={}/Na22_2023.npy", "unknown source 'na23'"),
        ("{}/Na22_2023.npy", "SOURCE=FILE"),
    ],
)
def test_invalid_fit_writes_no_output(cli, model, data, argument, expected_message):
    model.save("model.json")
    result = cli("calibrate model.json -o calibrated.json", argument.format(data / "ej309"))
    assert result.status == 1
    assert expected_message in result.err
    assert not Path("calibrated.json").exists()


def test_the_clipping_limit_is_not_taken_for_an_edge(model, data):
    results = model.reference(ps.read(data / "ej309/Cs137_2023.adaq.root"))
    is_clipped = results["charge"] * np.random.default_rng(0).normal(1, 0.06, len(results)) > 950
    results["reason"][is_clipped], results["label"][is_clipped] = 3, 2
    with pytest.raises(ps.PulsesmithError, match="are clipped"):
        ps.calibrate(model, {"cs137": results})
