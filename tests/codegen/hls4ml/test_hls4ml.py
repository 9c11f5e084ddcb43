"""The hls4ml project, and the core around it."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from matplotlib.image import imread

import pulsesmith as ps
from pulsesmith import errors
from pulsesmith.codegen.hls4ml.network import Network
from tests.support.hls import assert_bit_exact
from tests.support.models import ALIGNED_MODELS, MLP_SHAPES, make_fir_model, make_mlp_model, make_spectrum_model
from tests.support.requirements import require_tools, skip_or_fail
from tests.support.source_edits import edit_source
from tests.support.workloads import read_mute


@pytest.fixture(autouse=True)
def hls4ml_environment(monkeypatch):
    require_tools("g++")
    monkeypatch.delenv("XILINX_HLS", raising=False)
    if not find_spec("hls4ml"):
        skip_or_fail("hls4ml is not installed")


def replace_layer_fields(model, index, **changes):
    layers = [layer.model_dump() for layer in model.layers]
    layers[index] |= changes
    return ps.Model.model_validate(model.model_dump() | {"layers": layers})


SHAPES = {
    "imported": (lambda: make_mlp_model(**MLP_SHAPES["imported"]), None),
    "clipped logits": (
        lambda: replace_layer_fields(make_mlp_model(**MLP_SHAPES["wide"]), -1, shift=14, limits=(-63, 63)),
        5,
    ),
    # The other shapes differ only before the network, which is the code of the target hls.
    **{name: (ALIGNED_MODELS[name], None) for name in ("anchors-peak", "spectrum", "lowest-bins")},
}


@pytest.mark.parametrize(
    "shape", [pytest.param(name, marks=() if name == "imported" else pytest.mark.slow) for name in SHAPES]
)
def test_results_and_logits_are_exact(shape, tmp_path):
    make_model, reuse_factor = SHAPES[shape]
    verification = ps.verify(
        ps.generate(make_model(), "hls4ml", tmp_path, name="result", reuse_factor=reuse_factor), random=200
    )
    assert_bit_exact(verification)
    assert verification.also_compared["sets of logits"] == verification.events


@pytest.mark.slow
def test_verify_detects_common_logit_offset_that_changes_no_result(tmp_path):
    directory = ps.generate(
        replace_layer_fields(make_mlp_model(points=9, hidden=(6,)), -1, biases=(7, 7, 7)), "hls4ml", tmp_path
    )
    edit_source(directory / "psd_hls4ml" / "firmware" / "weights" / "b4.h", r"\{7.*?\}", "{6, 6, 6}")
    verification = ps.verify(directory)
    assert verification.mismatches == verification.events
    assert "logits" in verification.first_mismatch
    assert not verification.selftest_failures
    assert verification.edited_files == ["psd_hls4ml/firmware/weights/b4.h"]


@pytest.mark.slow
def test_hls4ml_bench_reproduces_expected_predictions(tmp_path):
    project = ps.generate(make_mlp_model(points=9, hidden=(6,)), "hls4ml", tmp_path) / "psd_hls4ml"
    sources = ["psd_network_test.cpp", "firmware/psd_network.cpp"]
    subprocess.run(["g++", "-Ifirmware/ap_types", *sources, "-o", "bench"], cwd=project, check=True)
    subprocess.run(["./bench"], cwd=project, check=True, capture_output=True)
    actual, expected = (
        np.loadtxt(project / "tb_data" / name) for name in ("csim_results.log", "tb_output_predictions.dat")
    )
    assert expected.any()
    assert (actual == expected).all()


def test_the_files_are_reproducible_and_need_no_framework(tmp_path):
    model = make_mlp_model()
    model.save(tmp_path / "model.json")
    program = (
        "import sys, pulsesmith as ps; ps.generate('model.json', 'hls4ml', 'b', board='zcu102');"
        "assert not {'torch', 'keras', 'tensorflow'} & set(sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    directory = ps.generate(model, "hls4ml", tmp_path / "a", board="zcu102")
    first_hashes, second_hashes = (
        json.loads((tmp_path / name / "pulsesmith.json").read_text())["sha256"] for name in "ab"
    )
    assert first_hashes == second_hashes
    assert "psd_driver.py" in first_hashes
    assert "xczu9eg" in (directory / "psd_hls4ml" / "project.tcl").read_text()
    network = (directory / "psd_hls4ml" / "firmware" / "psd_network.cpp").read_text()
    assert "softmax" not in network
    assert "#ifndef WITHIN_CORE\n    #pragma HLS INTERFACE" in network
    assert "-DWITHIN_CORE" in (directory / "psd_hls.tcl").read_text()
    assert imread(directory / "psd_ranges.png").std() > 0.1


def test_changing_target_removes_project_but_retains_user_files(tmp_path):
    ps.generate(make_mlp_model(), "hls4ml", tmp_path)
    (tmp_path / "psd_hls4ml" / "tb_data" / "mine.txt").touch()
    ps.generate(make_mlp_model(), "hls", tmp_path)
    assert sorted(path.name for path in (tmp_path / "psd_hls4ml").rglob("*")) == ["mine.txt", "tb_data"]


def test_each_layer_gets_a_reuse_factor_that_hls4ml_accepts():
    large_network, small_network = (
        Network(make_spectrum_model(hidden=(128,)), "psd", 65),
        Network(make_mlp_model(), "psd", 8),
    )
    assert (large_network.strategy, [layer.reuse_factor for layer in large_network.layers]) == ("Resource", [65, 43])
    assert (small_network.strategy, [layer.reuse_factor for layer in small_network.layers]) == ("Latency", [8, 8, 8])


@pytest.mark.parametrize(
    ("model", "reuse_factor", "expected_message"),
    [
        (make_mlp_model(), 7, "choose from 1, 2, 4, 8, 16, 32, 64, 128"),
        (make_mlp_model(), 0, "choose from 1, 2"),
        (make_fir_model(), None, "use the target vhdl"),
        (replace_layer_fields(make_mlp_model(), 0, limits=(0, 200)), None, r"limits of \(0, 200\): use the target hls"),
        (replace_layer_fields(make_spectrum_model(hidden=(4,)), 0, limits=(0, 255)), None, "carries the divisor"),
    ],
    ids=["odd", "zero", "fir", "limits", "divisor"],
)
def test_generate_rejects_models_that_hls4ml_cannot_implement_exactly(model, reuse_factor, expected_message, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.generate(model, "hls4ml", tmp_path, reuse_factor=reuse_factor)
    assert not list(tmp_path.iterdir())


def test_missing_extra_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(ps.PulsesmithError, match=r"pulsesmith\[hls4ml\]"):
        ps.generate(make_mlp_model(), "hls4ml", tmp_path)


CLYC_ARGUMENTS = "clyc/clyc200.csv --label-column label --sample-rate 100MHz --adc-bits 10"
EJ309_ARGUMENTS = "gamma=ej309/Na22.npy neutron=ej309/AmBe.npy --mixed neutron --sample-rate 250MHz --adc-bits 12"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train_arguments", "target", "file_name", "event_count"),
    [
        (CLYC_ARGUMENTS, "hls", "clyc/clyc200.csv", 200),
        (f"{CLYC_ARGUMENTS} --model fdpm-nonlinear", "hls4ml --reuse-factor 65", "clyc/clyc200.csv", 200),
        (f"{EJ309_ARGUMENTS} --model gates", "hls4ml", "ej309/AmBe.npy", 14_094),
    ],
    ids=["auto", "fdpm-nonlinear", "ej309"],
)
def test_trained_models_are_exact_on_real_pulses(train_arguments, target, file_name, event_count, data, cli, tmp_path):
    for run in ("clyc", "ej309"):
        (tmp_path / run).symlink_to(data / run)
    assert cli(f"train {train_arguments} --epochs 3 -o m.json").status == 0
    assert ps.load("m.json").rejection
    assert cli(f"generate m.json --target {target} -o core").status == 0
    verify_run = cli("verify core --json --random 100", file_name)
    verification = json.loads(verify_run.out)
    assert (verify_run.status, verification["mismatches"]) == (0, 0)
    assert "C simulation" in verification["ran_on"]
    assert verification["given_events"] == event_count
    assert not any(verification["cost"].values())


@pytest.mark.slow
def test_the_mlp_is_exact_on_the_real_tank_pulses(data, tmp_path):
    model = ps.train(ps.label(read_mute()), model="mlp", epochs=2)
    for target in ("hls", "hls4ml"):
        verification = ps.verify(ps.generate(model, target, tmp_path / target), read_mute(), random=100)
        assert verification.bit_exact
        assert verification.given_events == 10_000
