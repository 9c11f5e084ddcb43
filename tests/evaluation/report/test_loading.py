"""How `evaluate` matches its input data to a model."""

import json

import numpy as np
import pytest

import pulsesmith as ps


def test_class_order_and_letter_case_are_ignored(model, runs, report):
    reordered_report = ps.evaluate(model, {"NEUTRON": runs["neutron"], "Gamma": runs["gamma"]})
    assert reordered_report.classes == report.classes
    assert reordered_report.separations[0].auc == report.separations[0].auc


def test_tof_windows_assign_classes(cli, model, runs, report):
    ps.Recording(np.concatenate(list(runs.values())), labels=np.repeat(["3.5", "41"], 300)).save("tof.npz")
    model.save("model.json")
    result = cli("evaluate model.json tof.npz --tof-window neutron=20:90 --tof-window gamma=0:8 --json")
    document = json.loads(result.out)
    assert document["classes"] == report.to_dict()["classes"]
    assert document["sources"] == ["tof.npz"]
    # Event indices count from the start of the file, in which the neutrons follow 300 gammas.
    expected_indices = [pulse.event + 300 * (pulse.true == "neutron") for pulse in report.worst_pulses]
    assert [pulse["event"] for pulse in document["worst_pulses"]] == expected_indices
    assert max(expected_indices) >= 300


@pytest.mark.parametrize("command", ["evaluate model.json", "compare", "label -o labelled.npz"])
def test_continuous_recording_is_rejected_with_hint_to_trigger(cli, model, runs, command):
    model.save("model.json")
    np.save("row", runs["gamma"].ravel())
    np.save("rows", runs["gamma"])
    for arguments in ("row.npy", "rows.npy --stream"):
        result = cli(f"{command} {arguments} --sample-rate 250MHz")
        assert result.status == 1
        assert "`pulsesmith trigger`" in result.err
        assert result.err.count("\n") == 1
