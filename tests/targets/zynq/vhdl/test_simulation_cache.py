"""The cache of the simulators' outputs."""

from dataclasses import replace

import pytest

import pulsesmith as ps
from pulsesmith.targets import Cost
from pulsesmith.targets.zynq.vhdl import ghdl, testbench
from tests.support.models import make_mlp_model
from tests.support.requirements import require_tools
from tests.support.source_edits import edit_source


@pytest.mark.slow
def test_repeated_verify_simulates_only_edited_files_and_new_inputs(monkeypatch, tmp_path):
    require_tools("ghdl")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(ghdl.GhdlRunner, "_resources", Cost())
    monkeypatch.setattr(ghdl, "_STRESS_CLOCKS", 32)
    runs, run_simulator = [], testbench.Simulation.run_simulator
    monkeypatch.setattr(testbench.Simulation, "run_simulator", lambda *args: runs.append(1) or run_simulator(*args))
    model = make_mlp_model(points=3, baseline=None, hidden=(), classes=("a", "b"), bits=8)
    directory = ps.generate(model, "vhdl", tmp_path / "core", samples_per_clock=2)
    first, run_count = ps.verify(directory, random=4), len(runs)
    second = ps.verify(directory, random=4)
    assert first.bit_exact
    assert len(runs) == run_count
    assert replace(second, ran_on=first.ran_on) == first
    assert ("reused" in first.ran_on, "reused" in second.ran_on) == (False, True)

    assert ps.verify(directory, random=4, seed=1).bit_exact
    assert len(runs) > run_count
    edit_source(directory / "psd_record_queue.vhd", r"data_lane = lane", "data_lane /= lane")
    edited = ps.verify(directory, random=4)
    assert edited.mismatches
    assert edited.selftest_failures
