"""The VHDL core around a classifier: its front end, its registers, its Verilog and its netlist."""

import json

import pytest

import pulsesmith as ps
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import ghdl, testbench
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from tests.support.models import (
    add_front_end,
    make_mlp_model,
)
from tests.support.netlist import simulate_netlist
from tests.support.requirements import require_tools
from tests.support.source_edits import edit_source

TWO_CLASSES = ("a", "b")
SMALL_NETWORK = {"hidden": (3,), "bits": 10}
# Its records can arrive back to back. The front end shifts them to its fixed baseline.
FIXED_BASELINE_MODEL = add_front_end(
    make_mlp_model(points=12, baseline=None, classes=TWO_CLASSES, polarity="negative", **SMALL_NETWORK)
)
SHAPES = {
    "fixed baseline": (FIXED_BASELINE_MODEL, {"verilog": True}),
    "record mode only": (make_mlp_model(points=9, start=3, classes=TWO_CLASSES, **SMALL_NETWORK), {"verilog": True}),
    "two samples": (
        add_front_end(
            make_mlp_model(points=2, baseline=None, **SMALL_NETWORK),
            smoothing=0,
            reacquire_timeout=1,
            coding={"shift": 3, "invert_msb": True},
        ),
        {},
    ),
    "trigger at the end": (
        add_front_end(
            make_mlp_model(points=20, start=9, hidden=(3,), bits=16, signed=False, classes=tuple("abcdefgh")),
            smoothing=8,
            pre_trigger=28,
            saturation=None,
            hold_off=70,
        ),
        {},
    ),
    "interval above record length": (
        add_front_end(make_mlp_model(points=12, hidden=(6,), bits=10)),
        {"event_rate": "100kHz"},
    ),
}


@pytest.fixture(autouse=True)
def required_tools():
    require_tools("ghdl", "yosys", "iverilog")


@pytest.fixture
def short_verification(monkeypatch):
    """Skip synthesis and shorten the simulations, which take most of the time of `verify`."""
    monkeypatch.setattr(ghdl.GhdlRunner, "_resources", Cost())
    monkeypatch.setattr(ghdl, "_VERILOG_CLOCKS", 512)
    monkeypatch.setattr(ghdl, "_STREAM_SAMPLE_COUNT", 1024)
    monkeypatch.setattr(ghdl, "_STRESS_CLOCKS", 512)


def read_architecture(directory):
    return json.loads((directory / "psd_form.json").read_text())


@pytest.mark.parametrize("shape", SHAPES)
def test_core_is_bit_exact_and_meets_stated_timing(shape, short_verification, tmp_path):
    model, options = SHAPES[shape]
    verification = ps.verify(ps.generate(model, "vhdl", tmp_path, **options), random=20)
    architecture, comparison_counts = read_architecture(tmp_path), verification.also_compared
    assert verification.bit_exact, verification
    assert verification.cost.interval_clocks == architecture["interval"]
    assert 0 < verification.cost.latency_clocks <= architecture["latency"]
    assert (
        comparison_counts["pulses in streams"] > 10 if model.front_end else "pulses in streams" not in comparison_counts
    )
    assert (
        ("results of the Verilog" in comparison_counts) == ("Icarus" in verification.ran_on) == ("verilog" in options)
    )
    assert "event_rate" not in options or architecture["interval"] > 2 * model.input.record_length


@pytest.mark.parametrize(
    ("file", "pattern", "replacement"),
    [
        ("comparator.vhd", r"lane \+ 1 \+ SETTLING_SAMPLES", "lane + SETTLING_SAMPLES - 1"),
        ("trigger.vhd", r"exceeds\(hold_off_beats, 2\)", "exceeds(hold_off_beats, 3)"),
        ("record_capture.vhd", r"pile_up_bit = 1", "false"),
        ("postprocessor.vhd", r"in_charge <(?= to_signed)", "in_charge <="),
        ("input_mux.vhd", r" +beat_index +<= 0;\n", ""),
    ],
)
def test_verify_detects_modified_logic(file, pattern, replacement, short_verification, tmp_path):
    edit_source(ps.generate(FIXED_BASELINE_MODEL, "vhdl", tmp_path) / f"psd_{file}", pattern, replacement)
    assert ps.verify(tmp_path, random=0).mismatches


def test_reset_in_any_clock_clears_all_state(tmp_path):
    directory = OutputDirectory.open(ps.generate(FIXED_BASELINE_MODEL, "vhdl", tmp_path / "core"))
    records = ps.random_records(FIXED_BASELINE_MODEL, 4)
    architecture = Architecture.from_directory(directory)
    simulation = testbench.build_in_ghdl(directory, architecture, tmp_path / "ghdl")
    combined_stimulus = Stimulus(FIXED_BASELINE_MODEL, architecture)
    for clock_count in range(architecture.latency + 2):
        stimulus = Stimulus(FIXED_BASELINE_MODEL, architecture)
        stimulus.set_stall_rates(0, 100)
        stimulus.write_registers(mode=1)
        stimulus.send_samples(records[0])
        stimulus.wait_clocks(clock_count)
        stimulus.apply_reset()
        stimulus.write_registers(mode=1)
        stimulus.finish_records(records[1:2])
        combined_stimulus.commands += stimulus.commands
        combined_stimulus.expect_results(stimulus.beats, True)
    assert simulation.run_stimulus(combined_stimulus).beats.tolist() == combined_stimulus.beats.tolist()


def test_verify_detects_modified_verilog(short_verification, tmp_path):
    model = SHAPES["record mode only"][0]
    hash_high_bits = f"{int(model.hash, 16) >> 32:032b}"
    edit_source(ps.generate(model, "vhdl", tmp_path, verilog=True) / "psd_core.v", hash_high_bits, hash_high_bits[::-1])
    assert "register values of the Verilog" in ps.verify(tmp_path, random=0).first_mismatch


@pytest.mark.slow
def test_synthesized_netlist_matches_reference_and_estimates(tmp_path):
    cost, actual, expected = simulate_netlist(
        ps.generate(FIXED_BASELINE_MODEL, "vhdl", tmp_path), ps.random_records(FIXED_BASELINE_MODEL, 8)
    )
    architecture = read_architecture(tmp_path)
    assert actual == expected
    assert len(expected) > 50
    assert 0.6 < cost.lut / architecture["lut"] < 1.3
    assert cost.dsp <= architecture["dsp"]
