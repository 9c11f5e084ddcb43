"""The Vivado script, run in tclsh against stubs. This shows that it is consistent, not that Vivado accepts it."""

import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

import pulsesmith as ps
from pulsesmith.targets.zynq.boards import BOARDS, CLOCK_MHZ
from tests.support.board.ip_catalog import load_ip_catalog, parse_vhdl_pins
from tests.support.board.vivado import generate_hls_core, generate_vhdl_core, run_script
from tests.support.models import make_fir_model, make_mlp_model
from tests.support.requirements import skip_or_fail

FIR, MLP = make_fir_model(taps=8, peak_tap_index=2), make_mlp_model()


def parse_hls_pins(path):
    """Return the pins that Vitis HLS derives from the top function's pragmas."""
    text = path.read_text()
    bundles = {f"s_axi_{bundle}" for bundle in re.findall(r"mode=s_axilite .*bundle=(\w+)", text)}
    return {"ap_clk", "ap_rst_n", *re.findall(r"mode=axis port=(\w+)", text), *bundles}


@pytest.mark.parametrize("board", [name for name, board in BOARDS.items() if not board.is_station])
@pytest.mark.parametrize("kind", ["vhdl", "hls"])
def test_design_uses_existing_pins_and_connects_every_core_pin(kind, board, tmp_path):
    generate_core, model = (generate_vhdl_core, FIR) if kind == "vhdl" else (generate_hls_core, MLP)
    directory = generate_core(model, tmp_path / "my [own] $directory", board, "tank")
    build = run_script(directory, name="tank")
    assert (build.status, build.errors) == (0, "")
    assert build.get_calls("create_project") == [["tank", "tank_vivado", BOARDS[board].part]]

    ips = {
        cell: load_ip_catalog()[ip.removeprefix("xilinx.com:ip:")] for cell, ip in build.cells.items() if cell != "core"
    }
    for cell, (_, settings) in ips.items():
        assert set(build.get_settings(cell)) - {"preset"} <= settings
    pins = {cell: pins for cell, (pins, _) in ips.items()}
    if kind == "vhdl":
        sources = [file for *_, file in build.get_calls("add_files")]
        assert build.cells["core"] == "tank_core"
        assert all((directory / file).is_file() for file in sources)
        types = [build.get_settings(Path(file).name).get("file_type") for file in sources]
        assert types == ["VHDL 2008"] * (len(sources) - 1) + [None]
        pins["core"] = parse_vhdl_pins(directory / sources[-1])
    else:
        assert build.cells["core"] == "xilinx.com:hls:tank_core:1.0"
        pins["core"] = parse_hls_pins(directory / "tank_core.cpp")

    buses, signals = build.get_calls("connect_bd_intf_net"), build.get_calls("connect_bd_net")
    connected_pins = {pin for pair in buses + signals for pin in pair}
    assert connected_pins <= {f"{cell}/{pin}" for cell in pins for pin in pins[cell]}
    assert set(Counter([pin for pair in buses for pin in pair] + [sink for _, sink in signals]).values()) == {1}
    assert {f"{cell}/{pin}" for cell in {"core", "fifo"} & set(pins) for pin in pins[cell]} <= connected_pins
    for cell in ("control_bus", "memory_bus"):
        counts = {side: int(build.get_settings(cell)[f"NUM_{side}I"]) for side in "SM"}
        ports = {f"{side}{index:02}_AXI" for side, count in counts.items() for index in range(count)}
        assert {pin.split("/")[1] for pin in connected_pins if pin.startswith(cell)} == ports | {"aclk", "aresetn"}

    clocked_pins = {sink for source, sink in signals if source in ("zynq/FCLK_CLK0", "zynq/pl_clk0")}
    assert {pin.split("/")[0] for pin in clocked_pins} == set(build.cells)
    assert {f"dma/{pin}" for pin in pins["dma"] if pin.endswith("aclk")} <= clocked_pins
    assert [value for key, value in build.get_settings("zynq").items() if re.search("(PL0|FPGA0).*FREQ", key)] == [
        str(CLOCK_MHZ)
    ]
    assert [name for name, *_ in build.calls[-3:]] == ["report_utilization", "report_timing_summary", "report_power"]
    assert (directory / "tank.bit").is_file()
    assert (directory / "tank.hwh").is_file()


@pytest.mark.parametrize("statistic", ["STATS.WNS", "STATS.WHS", "STATS.TPWS"])
def test_timing_failure_writes_reports_but_no_bitstream(statistic, tmp_path):
    directory = generate_hls_core(MLP, tmp_path / "out")
    build = run_script(directory, run_properties={statistic: "-0.031"})
    assert build.status == 1
    assert "TIMING IS NOT MET at 125 MHz" in build.errors
    assert (directory / "psd_vivado/timing.rpt").exists()
    assert not (directory / "psd.bit").exists()


@pytest.mark.parametrize(
    ("run_properties", "message"),
    [({"PROGRESS": "40%"}, "the build failed"), ({"BOARD_PARTS": ""}, "lacks the board files")],
)
def test_failed_build_reports_the_error(run_properties, message, tmp_path):
    build = run_script(generate_hls_core(MLP, tmp_path / "out", "zcu102"), run_properties=run_properties)
    assert build.status == 1
    assert message in build.errors
    assert not (tmp_path / "out/psd.bit").exists()


def test_script_requires_the_exported_hls_ip(tmp_path):
    directory = generate_hls_core(MLP, tmp_path / "out")
    (directory / "psd_hls/solution/impl/ip/component.xml").unlink()
    build = run_script(directory)
    assert build.status == 1
    assert "first run vitis-run --mode hls --tcl psd_hls.tcl" in build.errors
    assert build.calls == []


@pytest.mark.parametrize("file", ["psd_vivado/psd.xpr", "psd.bit", "psd.hwh"])
def test_existing_build_is_replaced_only_with_force(file, tmp_path):
    directory = generate_hls_core(MLP, tmp_path / "out")
    (directory / file).parent.mkdir(exist_ok=True)
    (directory / file).write_text("mine")
    build = run_script(directory)
    assert build.status == 1
    assert "-tclargs force" in build.errors
    assert (directory / file).read_text() == "mine"
    assert run_script(directory, "force").status == 0
    assert (directory / "psd.bit").read_text() == "built\n"


def test_board_option_adds_script_driver_and_readme(cli):
    FIR.save("model.json")
    assert cli("generate model.json --target vhdl -o bare").status == 0
    assert cli("generate model.json --target vhdl --board PYNQ-Z2 -o board").status == 0
    added_files = {file.name for file in Path("board").iterdir()} - {file.name for file in Path("bare").iterdir()}
    assert added_files == {"psd_vivado.tcl", "psd_driver.py", "BOARD.md"}
    with pytest.raises(ps.PulsesmithError, match="choose from zedboard, zcu102, pynq-z2, red-pitaya, red-pitaya-pynq"):
        ps.generate(FIR, "vhdl", "other", board="arty")


@pytest.mark.slow
def test_hls4ml_core_has_the_same_block_design_as_hls(tmp_path):
    if not find_spec("hls4ml"):
        skip_or_fail("hls4ml is not installed")
    hls_build, hls4ml_build = (
        run_script(generate_hls_core(MLP, tmp_path / target, target=target)) for target in ("hls", "hls4ml")
    )
    assert hls4ml_build.status == 0
    assert hls4ml_build.cells == hls_build.cells
    assert parse_hls_pins(tmp_path / "hls4ml/psd_core.cpp") == parse_hls_pins(tmp_path / "hls/psd_core.cpp")
