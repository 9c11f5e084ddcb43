"""What `generate --board red-pitaya` writes and refuses. The script runs against stubs, not in Vivado."""

import re
import subprocess
from dataclasses import replace

import pytest

import pulsesmith as ps
from pulsesmith.cli.output.verification import format_verification_report
from pulsesmith.targets import verification
from pulsesmith.targets.target import Cost
from pulsesmith.targets.zynq.interface import list_registers
from pulsesmith.targets.zynq.station.layout import StationLayout
from pulsesmith.testing.parameters import generate_variant
from tests.support.board.ip_catalog import load_ip_catalog, parse_vhdl_pins
from tests.support.board.vivado import run_script
from tests.support.models import add_front_end, add_restorer, make_fir_model, make_mlp_model
from tests.support.station.models import set_sample_rate

FIR = set_sample_rate(add_restorer(make_fir_model(taps=4, peak_tap_index=1)))
# Prints each call of a constraint file, in which a query stands for its argument.
CONSTRAINT_STUBS = """
proc get_ports {name} { return $name }
proc get_clocks {option port} { return $port }
proc set_property {option properties port} { puts "$port [dict get $properties PACKAGE_PIN]" }
proc set_input_delay {option clock delay ports} { puts "delay:$ports $clock" }
source tank_station.xdc
"""


def make_small_model(**options):
    return make_mlp_model(**{"points": 12, "hidden": (3,), "classes": ("a", "b"), **options})


def test_block_design_connects_and_constrains_every_pin(tmp_path):
    directory = ps.generate(FIR, "vhdl", tmp_path / "my [own] $directory", name="tank", board="red-pitaya")
    build = run_script(directory, name="tank")
    assert (build.status, build.errors) == (0, "")
    assert build.get_calls("create_project") == [["tank", "tank_vivado", "xc7z010clg400-1"]]
    assert all((directory / file).is_file() for *_, file in build.get_calls("add_files"))

    pins = {f"station/{pin}" for pin in parse_vhdl_pins(directory / "tank_station_top.vhd")}
    connections = build.get_calls("connect_bd_net") + build.get_calls("connect_bd_intf_net")
    connected_pins = {pin for pair in connections for pin in pair}
    assert pins <= connected_pins
    for cell, ip in build.cells.items():
        if cell != "station":
            ip_pins, ip_settings = load_ip_catalog()[ip.removeprefix("xilinx.com:ip:")]
            assert set(build.get_settings(cell)) <= ip_settings
            pins |= {f"{cell}/{pin}" for pin in ip_pins}
    ports = {arguments[-1]: arguments for arguments in build.get_calls("create_bd_port")}
    assert connected_pins - pins == set(ports)
    for pin in ("station/aclk", "control_bus/aclk", "zynq/M_AXI_GP0_ACLK", "resets/slowest_sync_clk"):
        assert build.get_driver_pin(pin) == "pll/clk_out1"
    [address] = build.get_calls("assign_bd_address")
    assert (int(address[1], 16), address[3:]) == (StationLayout.base_address, ["8K", "station/s_axi"])

    output = subprocess.run(["tclsh"], input=CONSTRAINT_STUBS, cwd=directory, capture_output=True, text=True)
    constraints = dict(line.split() for line in output.stdout.splitlines())
    data_bits = {f"adc_{number}[{bit}]" for number in (1, 2) for bit in range(14)}
    assert output.stderr == ""
    assert [constraints.pop(f"delay:adc_{number}[*]") for number in (1, 2)] == ["adc_clk_p"] * 2
    assert set(constraints) == data_bits | {port for port, arguments in ports.items() if "-from" not in arguments}
    assert len(set(constraints.values())) == len(constraints)

    assert (directory / "tank.bit.bin").is_file()
    assert "tank.bit }" in (directory / "tank_vivado/tank.bif").read_text()
    assert "-tclargs force" in run_script(directory, name="tank").errors


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (
            set_sample_rate(add_front_end(make_small_model(bits=12)), 250e6),
            {},
            "for 12 bits at 250 MS/s, but the Red Pitaya's inputs have 14 bits at 125 MS/s: "
            "train it with --target-rate 125MHz --target-bits 14. For records from memory",
        ),
        (set_sample_rate(add_front_end(make_small_model(bits=16))), {}, "or with --adc-bits 14 if the board recorded"),
        (set_sample_rate(make_small_model(bits=14)), {}, "train it with --front-end"),
        (FIR, {"samples_per_clock": 2}, "--samples-per-clock is 2, but the Red Pitaya's inputs deliver 1"),
        (
            set_sample_rate(add_restorer(make_fir_model(taps=4, peak_tap_index=1, start=16_400))),
            {},
            "exceed the station's pulse memory",
        ),
        (
            set_sample_rate(add_restorer(make_fir_model(taps=24, peak_tap_index=1))),
            {"multipliers": "dsp"},
            "does not fit the Red Pitaya station, which has 2 cores (--board red-pitaya-pynq has 1)",
        ),
    ],
    ids=["rate", "bits", "no front end", "samples per clock", "record length", "size"],
)
def test_model_that_the_inputs_cannot_feed_is_refused(model, options, message, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=re.escape(message)):
        ps.generate(model, "vhdl", tmp_path / "core", board="red-pitaya", **options)
    assert not (tmp_path / "core").exists()


@pytest.mark.parametrize(
    ("board", "expected_text"),
    [
        ("red-pitaya", "one input's core, in its half of the device, does NOT fit: it needs 9,000 LUT of 8,800"),
        ("red-pitaya-pynq", "the core without its DMA fits"),
    ],
)
def test_verify_compares_a_core_with_the_resources_of_one_input(board, expected_text, tmp_path, monkeypatch):
    directory = ps.generate(FIR, "vhdl", tmp_path / "core", board=board)
    # Simulation and synthesis are replaced by a result of a known size.
    result = ps.Verification(True, 0, 0, 0, None, 0, [], "vhdl", FIR.hash, "", Cost(lut=9000, ff=0, dsp=0, bram=0))
    target = replace(verification.find_target("vhdl"), build=lambda *_: None)
    monkeypatch.setattr(verification, "find_target", lambda _: target)
    monkeypatch.setattr(verification, "compare_with_reference", lambda *_: result)
    assert expected_text in format_verification_report(ps.verify(directory))


def test_design_id_depends_on_the_parameters_unless_they_are_loadable():
    def compute_design_id(model, is_loadable):
        return StationLayout(model, list_registers(model, 1, is_loadable), 100, is_loadable).design_id

    model, other_structure = (add_front_end(make_small_model(bits=14, hidden=(count,))) for count in (3, 4))
    variant = generate_variant(model, seed=1)
    assert (
        compute_design_id(model, True) == compute_design_id(variant, True) != compute_design_id(other_structure, True)
    )
    assert compute_design_id(model, False) != compute_design_id(variant, False)


def test_pynq_design_remains_available_for_any_adc(tmp_path):
    model = make_small_model(bits=12)
    for target, board in [("vhdl", "red-pitaya-pynq"), ("hls", "red-pitaya")]:
        directory = ps.generate(model, target, tmp_path / target, board=board)
        assert (directory / "psd_driver.py").is_file()
        assert "axi_dma" in (directory / "psd_vivado.tcl").read_text()
