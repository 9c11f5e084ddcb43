"""The pins and settings of the blocks that a generated Vivado script may use."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from tests.support.requirements import skip_or_fail

# The pins and settings of the IPs that pynq's sample designs lack, from AMD's PG247 and PG085, and from published
# Red Pitaya designs.
DOCUMENTED_IPS = {
    "smartconnect": ({"aclk", "aresetn", "S00_AXI", "S01_AXI", "M00_AXI", "M01_AXI"}, {"NUM_SI", "NUM_MI"}),
    "axis_data_fifo": ({"s_axis_aclk", "s_axis_aresetn", "S_AXIS", "M_AXIS"}, {"FIFO_DEPTH"}),
    "clk_wiz": (
        {"clk_in1_p", "clk_in1_n", "clk_out1", "locked"},
        {
            "PRIMITIVE",
            "PRIM_SOURCE",
            "PRIM_IN_FREQ",
            "PRIM_IN_FREQ.VALUE_SRC",
            "CLKOUT1_REQUESTED_OUT_FREQ",
            "USE_RESET",
        },
    ),
}


@cache
def load_ip_catalog():
    """Return each IP's pins and settings, from files that Vivado wrote and that come with pynq."""
    if not (package := find_spec("pynqmetadata")):
        skip_or_fail("pynq is not installed")
    catalog = {ip: (set(pins), set(settings)) for ip, (pins, settings) in DOCUMENTED_IPS.items()}
    for file in Path(package.origin).parent.glob("tests/hwhs/*.hwh"):
        for module in ElementTree.parse(file).iter("MODULE"):
            pins, settings = catalog.setdefault(module.get("MODTYPE"), (set(), set()))
            pins.update(item.get("NAME") for tag in ("PORT", "BUSINTERFACE") for item in module.iter(tag))
            settings.update(item.get("NAME") for item in module.findall("PARAMETERS/PARAMETER"))
    return catalog


def parse_vhdl_pins(path):
    """Return the top entity's clock and reset, and the buses into which its attributes group the other ports."""
    text = re.sub(r"--.*", "", path.read_text())
    declarations = re.findall(r"([\w, ]+):\s*(?:in|out)\s+std_logic", text[: re.search(r"\bend\b", text).start()])
    ports = {port.strip() for names in declarations for port in names.split(",")}
    buses = dict(re.findall(r'(?i)x_interface_info of (\w+)\s*:\s*signal is\s*"xilinx.com:interface:\S+ (\w+) ', text))
    return {buses.get(port, port) for port in ports}
