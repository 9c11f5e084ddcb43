"""The VHDL core of the simulated board. A beat is a pair of its TDATA and its TLAST."""

import re
import subprocess
from pathlib import Path


class GhdlCore:
    """The VHDL files that a Vivado script adds to its project, running in GHDL."""

    def __init__(self, directory, build):
        sources = [file for *_, file in build.get_calls("add_files")]
        bridge = Path(__file__).with_name("core_bridge.vhd")
        subprocess.run(["ghdl", "-a", "--std=08", *sources, bridge], cwd=directory, check=True)
        top_entity = (directory / sources[-1]).read_text()
        address_bits, self.data_bits = (
            int(re.search(rf"{port} +: in +std_logic_vector\((\d+)", top_entity)[1]) + 1
            for port in ("s_axi_awaddr", "s_axis_tdata")
        )
        generics = [f"-gaddress_bits={address_bits}", f"-gdata_bits={self.data_bits}"]
        command = ["ghdl", "--elab-run", "--std=08", "core_bridge", *generics]
        self.ghdl = subprocess.Popen(
            [*command, "--ieee-asserts=disable"],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _send_command(self, *lines):
        print(*lines, sep="\n", file=self.ghdl.stdin, flush=True)
        output_lines = []
        for line in self.ghdl.stdout:
            if line.startswith("="):
                return int(line[1:], 16), output_lines
            output_lines.append(line)
        raise AssertionError(f"GHDL exited before it answered {lines[0]!r}; its output was {output_lines}")

    def reset(self):
        self._send_command("X")

    def read(self, offset):
        return self._send_command(f"R {offset:08X}")[0]

    def write(self, offset, word):
        self._send_command(f"W {offset:08X} {word:08X}")

    def run(self, cycle_count, beats, max_result_count):
        """Run `cycle_count` cycles. Return the number of accepted `beats`, and at most `max_result_count` results."""
        accepted_count, lines = self._send_command(
            f"S {cycle_count} {max_result_count} {len(beats)}",
            *(f"{tdata:0{self.data_bits // 4}X} {tlast:d}" for tdata, tlast in beats),
        )
        return accepted_count, [(bytes.fromhex(tdata)[::-1], tlast == "1") for tdata, tlast in map(str.split, lines)]

    def close(self):
        self.ghdl.communicate(timeout=60)
