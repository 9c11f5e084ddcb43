"""The example that captures pulses, trains on them, uploads the model and counts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pulsesmith as ps
from tests.support.paths import ROOT
from tests.support.requirements import require_tools


@pytest.mark.slow
def test_the_loop_learns_to_count_neutrons(monkeypatch):
    require_tools("make", "cc")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    process = subprocess.run(["sh", ROOT / "examples/capture_loop/run.sh"], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr

    model, words = ps.load("learned.json"), np.fromfile("field.bin", "<u2")
    assert model.training.self_labelled
    stream = ps.Stream(model)
    events, table = stream.push(words), pd.read_parquet("events.parquet")
    assert table["score"].tolist() == events["score"].tolist()
    analysis = json.loads(Path("rates.json").read_text())
    assert analysis["live_time_s"] == pytest.approx(stream.counts.live / model.input.sample_rate_hz, rel=1e-4)
    assert analysis["rates"]["neutron"]["is_significant"]

    # The model never saw the simulator's labels.
    test_set = ps.simulate("ej309", 4000, seed=2)
    is_counted = np.array(model.label_names)[model.reference(test_set)["label"]] == "neutron"
    assert is_counted[test_set.labels == "neutron"].mean() > 0.6
    assert is_counted[test_set.labels == "gamma"].mean() < 0.01
