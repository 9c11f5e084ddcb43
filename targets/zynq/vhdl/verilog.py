"""Conversion of VHDL to Verilog with GHDL, with patches for the errors in its output."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pulsesmith.targets.tools import run_tool

VERILOG_SUFFIX = "_core.v"
# Names that VHDL allows, and Verilog or SystemVerilog reserves. No VHDL name ends in an underscore.
_RESERVED_WORDS = """
automatic before bind bins bit break buf byte cell chandle checker class clocking config const constraint continue
coverpoint cross deassign design disable dist do edge enum event eventually expect export extends extern final force
forever fork genvar global iff implements implies import include inside instance int integer interface intersect join
large let local logic longint matches medium null packed parameter primitive priority program pulldown pullup pure rand
real ref repeat scalared shortint small soft solve specify static string strong struct super table tagged task this
throughout time tran tri union unique untyped var vectored virtual void wand weak wildcard within wor
"""
_INITIALISED_SIGNAL = re.compile(r"always @\*\n +(\w+) = (.+); // \(isignal\)\n +initial\n.+")
_PATCHES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # GHDL 2 omits the signedness of products and shifts.
    (r"= (\S+) \* (\S+); // smul", r"= $signed(\1) * $signed(\2);"),
    (r"(= \$signed\(\S+\)) >> ", r"\1 >>> "),
    # It writes wide constants as strings, which Verilog interprets as ASCII.
    (r'"([01X]+)"', lambda match: f"{len(match[1])}'b{match[1]}"),
    (rf"\b({'|'.join(_RESERVED_WORDS.split())})\b(?!\.vhd)", r"\1_"),
]


def convert_core(sources: Sequence[Path], name: str, build_directory: Path) -> str:
    """Return the core in `sources` as the Verilog module `{name}_core`, running GHDL in `build_directory`.

    The last source, the VHDL top level, is omitted: it only adds Vivado's attributes, on which GHDL 2 crashes.

    Raises:
        PulsesmithError: GHDL cannot synthesize the core.
    """
    design = convert_entity(sources[:-1], f"{name}_discriminator", build_directory)
    return re.sub(rf"(?im)^module {name}_discriminator$", f"module {name}_core", design)


def convert_entity(sources: Sequence[Path], top: str, build_directory: Path) -> str:
    """Return the entity `top` in `sources` and its hierarchy as Verilog, running GHDL in `build_directory`.

    Raises:
        PulsesmithError: GHDL cannot synthesize the entity.
    """
    build_directory.mkdir(exist_ok=True)
    command: list[str | Path] = ["ghdl", "--synth", "--std=08", "--no-formal", "--out=verilog", *sources, "-e", top]
    design = run_tool(command, build_directory, f"{top} does not synthesize")
    # GHDL's comments name the source files. Without their directories, equal sources give equal Verilog.
    for directory in {source.parent for source in sources} - {Path()}:
        design = design.replace(f"{directory}{os.sep}", "")
    return _patch_verilog(design)


def _patch_verilog(verilog: str) -> str:
    for pattern, replacement in _PATCHES:
        verilog = re.sub(pattern, replacement, verilog)
    return "endmodule".join(map(_convert_to_wires, verilog.split("endmodule")))


def _convert_to_wires(module: str) -> str:
    """Replace the `always @*` blocks of initialised signals, which never run for a constant input, with wires."""
    signals = {name for name, _ in _INITIALISED_SIGNAL.findall(module)}
    module = re.sub(
        r"(?m)^  reg( \[\S+\])? (\w+);",
        lambda match: f"  wire{match[0][5:]}" if match[2] in signals else match[0],
        module,
    )
    return _INITIALISED_SIGNAL.sub(r"assign \1 = \2;", module)
