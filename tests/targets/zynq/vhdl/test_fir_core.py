"""The VHDL core of the FIR, in GHDL and through Yosys."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import pulsesmith as ps
from pulsesmith.targets import Cost
from pulsesmith.targets.zynq.vhdl import ghdl
from tests.support.models import FIR_SHAPES, add_restorer, make_fir_model
from tests.support.netlist import simulate_netlist
from tests.support.requirements import require_tools
from tests.support.source_edits import edit_source, increment_match
from tests.support.workloads import read_clyc, read_mute

SMALL_FIR = {
    "taps": 12,
    "peak_tap_index": 2,
    "points": 16,
    "bits": 10,
    "height_weight": 2,
    "discharge_slope": 40,
    "dead_time": 9,
}


@pytest.fixture(autouse=True)
def required_tools():
    require_tools("ghdl", "yosys")


@pytest.fixture
def no_synthesis(monkeypatch):
    """Skip synthesis, which takes most of the time of `verify`."""
    monkeypatch.setattr(ghdl.GhdlRunner, "_resources", Cost())


@pytest.mark.parametrize(
    "shape", [pytest.param(shape, marks=[pytest.mark.slow] * (shape == "plain")) for shape in FIR_SHAPES]
)
def test_core_is_bit_exact_with_latency_of_8_clocks(shape, no_synthesis, tmp_path):
    verification = ps.verify(ps.generate(make_fir_model(**FIR_SHAPES[shape]), "vhdl", tmp_path), random=40)
    assert verification.bit_exact, verification
    assert verification.also_compared["pulses in streams"] > 100
    assert verification.cost.latency_clocks == 8


@pytest.mark.parametrize("adc", [{}, {"bits": 16, "signed": False, "polarity": "negative", "baseline": None}], ids=str)
def test_restorer_is_bit_exact_and_adds_no_latency(adc, no_synthesis, tmp_path):
    model = add_restorer(make_fir_model(**SMALL_FIR | {"taps": 4} | adc))
    verification = ps.verify(ps.generate(model, "vhdl", tmp_path), random=40)
    assert verification.bit_exact, verification
    assert verification.also_compared["pulses in streams"] > 100
    assert verification.cost.latency_clocks == 8


def test_verify_detects_modified_settling_time(no_synthesis, tmp_path):
    directory = ps.generate(add_restorer(make_fir_model(**SMALL_FIR | {"taps": 4})), "vhdl", tmp_path)
    edit_source(directory / "psd_pkg.vhd", r"(SETTLING_SAMPLES +: positive := )(\d+)", increment_match)
    assert ps.verify(directory, random=100).mismatches


@pytest.mark.slow
def test_logic_multipliers_are_bit_exact_and_use_no_dsp(tmp_path):
    model = make_fir_model(**SMALL_FIR | {"taps": 4, "height_weight": 3})
    verification = ps.verify(ps.generate(model, "vhdl", tmp_path, multipliers="logic"), random=40)
    assert verification.bit_exact, verification
    assert verification.cost.dsp == 0


@pytest.mark.parametrize(
    "layout",
    [
        {"taps": 2, "peak_tap_index": 0, "points": 2, "start": 0, "baseline": None},
        {"taps": 4, "peak_tap_index": 1, "points": 9, "start": 4, "baseline": (2, 2), "shift": 0},
        {"taps": 30, "peak_tap_index": 28, "points": 6, "start": 1, "baseline": (0, 1), "polarity": "negative"},
    ],
)
def test_records_with_minimal_padding_are_bit_exact(layout, no_synthesis, tmp_path):
    assert ps.verify(ps.generate(make_fir_model(bits=8, **layout), "vhdl", tmp_path), random=200)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["clyc", "mute"])
def test_recorded_pulses_are_bit_exact(source, data, no_synthesis, tmp_path):
    pulses = read_clyc() if source == "clyc" else read_mute()
    model = ps.train(pulses if source == "clyc" else ps.label(pulses), model="fir")
    verification = ps.verify(ps.generate(model, "vhdl", tmp_path), pulses[:: 10 if source == "clyc" else 1], random=4)
    assert verification.bit_exact, verification
    assert len(set(model.reference(pulses)["label"])) >= len(model.classes)


EDITS = {
    "first coefficient": ("correlators_pkg", r"(TEMPLATES : templates_t := [(\s]*)(-?\d+)", increment_match),
    "last coefficient": (
        "correlators_pkg",
        r"(TEMPLATES : templates_t := \(.*?\s)(-?\d+)(?=\s*\)\s*\);)",
        increment_match,
    ),
    "threshold": ("pkg", r"(threshold +=> )(\d+)", increment_match),
    "dead time": ("pkg", r"(dead_time +=> )(\d+)", increment_match),
    "hash": ("pkg", r'x"[0-9a-f]{16}"', 'x"0123456789abcdef"'),
    "reset of the filters": ("tap", r"if reset = '1' then", "if false then"),
    "count of drops": ("result_queue", r"dropped_count \+ 1", "dropped_count + 2"),
    "TLAST": ("selector", r"margin_control\.last", "true"),
    "bench's expected responses": ("bench_expected", r"^0", "1"),
}


@pytest.mark.parametrize("edit_name", EDITS)
def test_verify_detects_single_edit(edit_name, no_synthesis, tmp_path):
    unit, pattern, replacement = EDITS[edit_name]
    [file] = ps.generate(make_fir_model(**SMALL_FIR), "vhdl", tmp_path).glob(f"psd_{unit}.*")
    edit_source(file, pattern, replacement)
    verification = ps.verify(tmp_path, random=100)
    assert not verification
    assert verification.edited_files == [file.name]
    assert verification.selftest_failures if "bench" in edit_name else verification.mismatches


@pytest.mark.parametrize(
    ("unit", "pattern", "replacement", "expected_message"),
    [
        ("input_stage", "<= is_streaming or", "<=", "s_axis_tready is 0 in stream mode"),
        ("input_stage", "queue_ready and reset = '0'", "false", "timeout: no handshake"),
        ("result_queue", "end process", "nonsense", "does not build.*psd_result_queue"),
    ],
)
def test_verify_raises_on_protocol_or_compile_error(
    unit, pattern, replacement, expected_message, no_synthesis, tmp_path
):
    edit_source(ps.generate(make_fir_model(**SMALL_FIR), "vhdl", tmp_path) / f"psd_{unit}.vhd", pattern, replacement)
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.verify(tmp_path, random=40)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("board", "taps", "expected_fits_board"), [("red-pitaya-pynq", 44, False), ("zcu102", 4, True)]
)
def test_verify_reports_whether_core_fits_board(board, taps, expected_fits_board, cli):
    make_fir_model(taps=taps, peak_tap_index=1, points=8, bits=10).save("m.json")
    assert cli("generate m.json --target vhdl --board zcu102 -o 'my core'").status == 0
    # `generate` rejects a core that is too large, so change the board afterwards.
    if not expected_fits_board:
        edit_source(Path("my core/pulsesmith.json"), "zcu102", board)
    status, output, _ = cli("verify 'my core' --json --random 4")
    verification = json.loads(output)
    assert (status, verification["fits_board"], verification["cost"]["dsp"]) == (0, expected_fits_board, 2 * taps)
    assert verification["too_large"] == ([] if expected_fits_board else ["88 DSP of 80"])
    assert 500 < verification["cost"]["lut"] < 2000
    assert 500 < verification["cost"]["ff"] < 2000


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["tuned", "wide"])
def test_synthesized_netlist_matches_reference(shape, tmp_path):
    require_tools("iverilog")
    model = make_fir_model(**FIR_SHAPES[shape])
    cost, actual, expected = simulate_netlist(ps.generate(model, "vhdl", tmp_path), ps.random_records(model, 8))
    assert actual == expected
    assert len(expected) > 12
    assert cost.dsp >= 2 * model.decision.taps


def test_readme_commands_run_with_special_characters_in_names(tmp_path):
    model = make_fir_model(**SMALL_FIR, classes=('"; end; --', "\N{GREEK SMALL LETTER MU}", "a_ _b"))
    readme = (ps.generate(model, "vhdl", tmp_path, name="Signal") / "README.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL))
    process = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0
    assert "passed" in process.stdout + process.stderr
    assert "warning" not in process.stdout + process.stderr


@pytest.mark.parametrize("loadable", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_core_without_discharge_slope_converts_to_verilog(loadable, tmp_path):
    model = make_fir_model(taps=2, peak_tap_index=0, points=4, bits=8, classes=("a", "b"))
    [verilog_file] = ps.generate(model, "vhdl", tmp_path, verilog=True, loadable=loadable).glob("*.v")
    assert "module psd_selector" in verilog_file.read_text()


def test_top_level_is_vhdl_93(tmp_path):
    top = ps.generate(make_fir_model(**SMALL_FIR), "vhdl", tmp_path) / "psd_core.vhd"
    ports = re.search(r"entity psd_core is\n(.*?\n  \);)", top.read_text(), re.DOTALL)[1]
    stub = f"library ieee; use ieee.std_logic_1164.all; entity psd_discriminator is {ports} end;"
    (tmp_path / "inner.vhd").write_text(stub)
    subprocess.run(["ghdl", "-a", "--std=93", "inner.vhd", top], cwd=tmp_path, check=True)


def test_unsupported_options_are_rejected(tmp_path):
    for model, target, options, expected_message in [
        (make_fir_model(), "vhdl", {"name": "a__b"}, "VHDL identifier"),
        (make_fir_model(), "vhdl", {"board": "arty"}, "unknown board"),
        (make_fir_model(), "vhdl", {"reuse_factor": 2}, "--reuse-factor 2 does not apply to --target vhdl"),
        (make_fir_model(), "c", {"verilog": True}, "--verilog does not apply to --target c, only to vhdl"),
        (make_fir_model(), "c", {"board": "zedboard"}, "--board zedboard does not apply to --target c"),
    ]:
        with pytest.raises(ps.PulsesmithError, match=expected_message):
            ps.generate(model, target, tmp_path, **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ps.PulsesmithError, match="contains no C"):
        ps.compile(ps.generate(make_fir_model(), "vhdl", tmp_path))
