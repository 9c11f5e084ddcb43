"""The command `classify`."""

import csv
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps


@pytest.mark.usefixtures("input_files")
def test_event_table_contains_the_reference_results(cli):
    assert cli("classify m.json fast.npy slow.npy -o events.csv").status == 0
    assert cli("classify m.json slow.npy fast.npy -o events.csv").status == 0
    model = ps.load("m.json")
    expected = model.reference(np.concatenate([np.load("slow.npy"), np.load("fast.npy")]))
    rows = csv.DictReader(Path("events.csv").read_text().splitlines())
    assert [dict(list(row.items())[:5]) for row in rows] == [
        {"event": str(index), "label": model.classes[label], "score": str(score), "charge": str(charge), "reason": ""}
        for index, (score, charge, label, _) in enumerate(expected.tolist())
    ]
    assert ((expected["score"] > 0) == expected["label"]).all()
    assert 0 < expected["label"].sum() < 40
