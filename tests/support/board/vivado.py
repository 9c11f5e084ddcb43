"""Runs a generated Vivado script in tclsh, and returns the commands that it ran."""

import os
import re
import subprocess
from pathlib import Path

import pulsesmith as ps
from tests.support.board.vivado_build import Build
from tests.support.requirements import require_tools

DEFAULT_RUN_PROPERTIES = {
    "BOARD_PARTS": "xilinx.com:zcu102:part0:3.4",
    "PROGRESS": "100%",
    "STATS.WNS": "0.412",
    "STATS.WHS": "0.019",
    "STATS.TPWS": "0.000",
}


def run_script(directory, *arguments, name="psd", run_properties=None):
    """Run the script in `directory` with `arguments`, and return its Build. `run_properties` overrides the defaults."""
    require_tools("tclsh")
    command = ["tclsh", Path(__file__).with_name("vivado_stubs.tcl"), directory / f"{name}_vivado.tcl", *arguments]
    environment = os.environ | DEFAULT_RUN_PROPERTIES | (run_properties or {})
    process = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=directory.parent, timeout=60)
    calls = [line.split("\t")[1:] for line in process.stdout.splitlines() if line.startswith("CALL\t")]
    return Build(process.returncode, process.stderr, calls)


def generate_vhdl_core(model, directory, board="pynq-z2", name="psd", **options):
    """Generate the VHDL core of `model` with the files for `board`, and return `directory`."""
    return ps.generate(model, "vhdl", directory, name=name, board=board, **options)


def generate_hls_core(model, directory, board="pynq-z2", name="psd", target="hls"):
    """Generate an HLS core with an empty IP where its Vitis HLS script would export it, and return `directory`."""
    ps.generate(model, target, directory, name=name, board=board)
    script = (directory / f"{name}_hls.tcl").read_text()
    project, solution = (re.search(rf"^open_{kind} .* (\w+)$", script, re.M)[1] for kind in ("project", "solution"))
    ip_directory = directory / project / solution / "impl/ip"
    ip_directory.mkdir(parents=True)
    (ip_directory / "component.xml").touch()
    return directory
