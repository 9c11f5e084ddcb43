"""Resource counts of a Verilog design, from Yosys."""

import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from pulsesmith.targets.artifact_cache import load_or_build_artifact
from pulsesmith.targets.target import Cost
from pulsesmith.targets.tools import run_tool

NETLIST_FILE = "netlist.v"
SYNTHESIS_TIMEOUT_SECONDS = 3600
# The number of LUTs in each type of cell, including distributed RAM and shift registers.
_LUTS_PER_CELL = {
    r"LUT[1-6]|INV|SRL16E|SRLC32E|RAM(32|64)X1S": 1,
    r"RAM(32|64)X1D|RAM128X1S": 2,
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": 8,
}


def count_resources(verilog: str, top: str, build_directory: Path, family: str = "xc7") -> Cost:
    """Synthesize a design, or load its netlist from the cache, and return its LUT, FF, DSP and block RAM counts.

    Args:
        verilog: The design's source text.
        top: The name of its top module.
        build_directory: Receives `NETLIST_FILE`.
        family: The Xilinx family.

    Raises:
        PulsesmithError: Synthesis failed.
    """
    build_directory.mkdir(exist_ok=True)
    steps = [
        *list_synthesis_steps(top, family),
        "tee -o cells.json stat -json",
        f"write_verilog -noattr {NETLIST_FILE}",
    ]

    def synthesize_design() -> bytes:
        run_steps(verilog, top, steps, build_directory)
        # Some releases of Yosys write a trailing comma elsewhere in this report, which makes it invalid JSON.
        listings = re.findall(
            r'"num_cells_by_type": (\{.*?\})', (build_directory / "cells.json").read_text(), re.DOTALL
        )
        outputs = [json.loads(listings[-1]), (build_directory / NETLIST_FILE).read_text()]
        return zlib.compress(json.dumps(outputs).encode())

    version = run_tool(["yosys", "-V"], build_directory, "yosys does not run")
    cell_counts: dict[str, int]
    cell_counts, netlist = json.loads(
        zlib.decompress(load_or_build_artifact((version, steps, verilog), synthesize_design))
    )
    (build_directory / NETLIST_FILE).write_text(netlist)

    def count_cells(pattern: str) -> int:
        return sum(cell_count for cell_type, cell_count in cell_counts.items() if re.fullmatch(pattern, cell_type))

    return Cost(
        lut=sum(luts * count_cells(pattern) for pattern, luts in _LUTS_PER_CELL.items()),
        ff=count_cells(r"FD[RSCP]E|LD[CP]E"),
        dsp=count_cells(r"DSP48E[12]"),
        bram=count_cells(r"RAMB36E[12]") + count_cells(r"RAMB18E[12]") / 2,
    )


def list_synthesis_steps(top: str, family: str = "xc7", has_pads: bool = False) -> list[str]:
    """Return the Yosys commands that map the module `top` to the Xilinx `family`, with I/O buffers if `has_pads`."""
    synthesis_command = f"synth_xilinx -family {family} -top {top}" + ("" if has_pads else " -noiopad -noclkbuf")
    return [
        # If flattened earlier, Yosys 0.23 moves an adder into one DSP slice although other cells need its result.
        f"{synthesis_command} -run :coarse",
        "flatten",
        f"{synthesis_command} -run coarse:map_luts",
        # It also drops the enable of a shift register that it packs into LUTs, so that step runs separately, with a
        # fix.
        f"{synthesis_command} -nosrl -run map_luts:finalize",
        "xilinx_srl -fixed -minlen 3",
        "setparam -set ENPOL 1 t:$__XILINX_SHREG_",
        "techmap -map +/xilinx/cells_map.v",
        # Yosys gives each register with an active-low reset a separate inverter.
        "opt_merge -share_all t:INV",
        f"{synthesis_command} -run finalize:",
    ]


def run_steps(verilog: str, top: str, steps: Sequence[str], build_directory: Path) -> None:
    """Read the source text `verilog`, whose top module is `top`, and run the Yosys commands `steps` on it.

    Raises:
        PulsesmithError: Yosys failed. It runs in `build_directory`.
    """
    (build_directory / "core.v").write_text(verilog)
    command = ["yosys", "-q", "-p", "; ".join(["read_verilog core.v", *steps])]
    run_tool(command, build_directory, f"{top} does not synthesize", SYNTHESIS_TIMEOUT_SECONDS)
