"""The examples run in an empty directory, and give the expected results."""

import json
import os
import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.board.ghdl_core import GhdlCore
from tests.support.board.vivado import run_script
from tests.support.paths import ROOT
from tests.support.requirements import require_tools, skip_or_fail

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run_example(script, *arguments):
    process = subprocess.run(["sh", EXAMPLES / script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def parse_last_numbers(pattern, text):
    return [int(number.replace(",", "")) for number in re.findall(pattern.replace("#", r"([\d,]+)"), text)[-1]]


@pytest.mark.slow
def test_the_cherenkov_core_fits_and_counts_on_a_board(monkeypatch, capsys):
    require_tools("ghdl", "yosys")
    try:
        import pynq

        from tests.support.board.simulated_board import SimulatedBoard, write_hwh
    except ImportError:
        skip_or_fail("pynq is not installed")
    stdout = run_example("cherenkov_core/run.sh")
    assert "vhdl: bit-exact" in stdout
    assert "On the red-pitaya-pynq, the core without its DMA fits" in stdout

    # The model never saw the simulator's own labels.
    model, test_set = ps.load("model.json"), ps.simulate("water-cherenkov", 3000, seed=2)
    predicted_labels = np.array(model.label_names)[model.reference(test_set)["label"]]
    assert np.mean(predicted_labels == test_set.labels) > 0.9

    directory = Path("core").resolve()
    build = run_script(directory)
    assert build.status == 0
    assert "xc7z010clg400-1" in build.get_calls("create_project")[0]
    write_hwh(directory / "psd.hwh", build, c_sg_length_width=12)
    np.save("run.npy", test_set[:60])
    core = GhdlCore(directory, build)
    monkeypatch.setattr(pynq.Device, "_active_device", SimulatedBoard(build, core), raising=False)
    monkeypatch.delattr(pynq.Clocks, "_real_instance", raising=False)
    monkeypatch.setattr(sys, "argv", ["count.py", "run.npy"])
    # The simulation is far slower than a board: the driver gets more time, and smaller transfers for its self-test.
    driver = runpy.run_path(str(directory / "psd_driver.py"))
    driver["Classifier"] = partial(driver["Classifier"], timeout=120)
    monkeypatch.setitem(sys.modules, "psd_driver", SimpleNamespace(**driver))
    try:
        runpy.run_path(str(directory / "count.py"), run_name="__main__")
    finally:
        core.close()
    assert capsys.readouterr().out == "".join(
        f"{name}: {sum(predicted_labels[:60] == name)}\n" for name in model.label_names
    )


@pytest.mark.slow
def test_the_firmware_tests_pass_and_detect_changes():
    def list_failed_tests():
        process = subprocess.run([sys.executable, "-m", "pytest", "--tb=no"], capture_output=True, text=True)
        return set(re.findall(r"^(?:FAILED|ERROR) \S+::test_(\S+)", process.stdout, re.MULTILINE))

    assert " 6 passed" in run_example("firmware_tests/run.sh")
    bit_exactness_tests = {f"results_match_reference[{kind}]" for kind in ("recorded", "worst", "random")}

    source = Path("firmware/psd.c")
    original_source = source.read_text()
    source.write_text(original_source.replace("result->charge = ", "result->charge = 1 + "))
    assert list_failed_tests() == {"sources_match_regenerated_code", "selftest_passes", *bit_exactness_tests}

    source.write_text(original_source)
    modified_model = json.loads(Path("model.json").read_text())
    modified_model["layers"][-1]["biases"][0] += 2**20
    Path("model.json").write_text(json.dumps(modified_model))
    assert list_failed_tests() == {"hash_matches_model", "sources_match_regenerated_code", *bit_exactness_tests}


def test_the_generated_examples_are_up_to_date(tmp_path):
    def read_sources(directory):
        return {str(file.relative_to(directory)): file.read_text("utf-8") for file in directory.glob("*/psd*")}

    run_example("generated/refresh.sh", tmp_path)
    generated_sources, committed_sources = read_sources(tmp_path), read_sources(EXAMPLES / "generated")
    assert generated_sources
    assert sorted(generated_sources) == sorted(committed_sources)
    for name in generated_sources:
        assert generated_sources[name] == committed_sources[name], (
            f"{name} has changed: run `sh examples/generated/refresh.sh`, and review it"
        )
