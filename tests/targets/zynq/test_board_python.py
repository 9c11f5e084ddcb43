"""The generated driver under the oldest Python and NumPy that it supports, with the real pynq package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pulsesmith.model import Stream
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.testing.parameters import generate_variant
from pulsesmith.testing.streams import generate_stress_stream
from pulsesmith.testing.vectors import random_records
from tests.support.board.vivado import generate_vhdl_core, run_script
from tests.support.models import add_front_end, make_mlp_model
from tests.support.paths import ROOT
from tests.support.requirements import require_tools, skip_or_fail

BOARD_PYTHON = Path(sys.prefix) / "board/bin/python"


def test_the_driver_matches_the_reference_under_python_3_8_and_numpy_1(tmp_path):
    require_tools("ghdl")
    if not BOARD_PYTHON.exists():
        skip_or_fail(f"{BOARD_PYTHON} is not installed: `make tools` installs it")
    model = add_front_end(make_mlp_model(points=12, hidden=(3,), bits=10, classes=("a", "b")))
    directory = generate_vhdl_core(model, tmp_path / "core", loadable=True)
    new_model = generate_variant(model, seed=1)
    (directory / "new.bin").write_bytes(encode_block(new_model))
    (directory / "calls.json").write_text(json.dumps(run_script(directory).calls))
    records, words, stream = random_records(model, 30), generate_stress_stream(model, 40, seed=1), Stream(model)
    stream.set(threshold=(threshold := model.front_end.threshold + 1))
    events = stream.push(words)
    assert len(events) > 5
    np.savez(directory / "inputs.npz", records=records, words=words, threshold=threshold, event_count=len(events))

    command = [BOARD_PYTHON, "-m", "tests.support.board.board_session"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr

    outputs = np.load(directory / "outputs.npz")
    assert outputs["python_version"].tolist() == [3, 8]
    assert outputs["numpy_version"].item().startswith("1.")
    assert outputs["selftest_failures"] == 0
    assert outputs["results"].tolist() == model.reference(records).tolist()
    assert outputs["new_results"].tolist() == new_model.reference(records).tolist()
    assert outputs["kevee"] == pytest.approx(new_model.calibration.kevee(outputs["new_results"]["charge"]))
    assert outputs["events"].tolist() == events.tolist()
    assert outputs["rates_hz"] == pytest.approx(stream.counts.rates_hz)
    np.testing.assert_array_equal(outputs["histograms"], stream.counts.histograms)
