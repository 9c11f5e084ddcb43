"""Clock-by-clock simulation of one VHDL block, or of its netlist."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from pulsesmith.codegen.vhdl.block import Block
from pulsesmith.targets import Cost
from pulsesmith.targets.tools import run_tool
from pulsesmith.targets.zynq.vhdl import verilog, yosys
from tests.support.block_ram import write_cell_models

ClockInputs = Mapping[str, int]
"""The inputs in one clock. Omitted ports are 0."""
Outputs = list[tuple[int, ...]]
"""For each clock with `out_valid`: its index, and the bits of each output."""

_VHDL_BENCH = """
library ieee;
  use ieee.std_logic_1164.all;
  use ieee.numeric_std.all;
  use std.textio.all;

entity bench is
end entity bench;

architecture simulation of bench is
  signal clk, reset, in_valid, out_valid : std_logic := '0';
{% for port in inputs + outputs %}
  signal {{ port.name }} : {{ port.vector_type }}({{ port.bits - 1 }} downto 0) := (others => '0');
{% endfor %}
begin
  block_under_test : entity work.{{ top }} port map (
    {% for port in inputs + outputs %}{{ port.name }} => {{ port.name }}, {% endfor %}
    clk => clk, reset => reset, in_valid => in_valid, out_valid => out_valid
  );

  drive_inputs : process is
    file     clocks : text open read_mode is "clocks.txt";
    variable row    : line;
    variable bits   : std_logic_vector({{ bits - 1 }} downto 0);
    variable clock  : natural := 0;
  begin
    while not endfile(clocks) loop
      readline(clocks, row);
      read(row, bits);
      (in_valid, reset) <= bits(1 downto 0);
{% for port in inputs %}
      {{ port.name }} <= {{ port.vector_type }}(
        bits({{ low_bits[loop.index] - 1 }} downto {{ low_bits[loop.index0] }}));
{% endfor %}
      clk <= '0';
      wait for 4 ns;
      if out_valid /= '0' and reset = '0' then
        write(output, to_string(clock){% for port in outputs %} & " " & to_string({{ port.name }}){% endfor %} & LF);
      end if;
      clk   <= '1';
      clock := clock + 1;
      wait for 4 ns;
    end loop;
    wait;
  end process drive_inputs;
end architecture simulation;
"""

_VERILOG_BENCH = """
module bench;
  reg clk = 0, reset, in_valid;
  wire out_valid;
{% for port in inputs + outputs %}
  {{ "reg" if port in inputs else "wire" }} [{{ port.bits - 1 }}:0] {{ port.name }};
{% endfor %}
  reg [{{ bits - 1 }}:0] clocks [0:{{ clock_count - 1 }}];
  {{ top }} block_under_test (.*);
  initial begin
    $readmemb("clocks.txt", clocks);
    for (integer clock = 0; clock < {{ clock_count }}; clock++) begin
      { {% for port in inputs | reverse %}{{ port.name }}, {% endfor %}in_valid, reset } = clocks[clock];
      #4 if (out_valid !== 0 && !reset)
        $display("%0d{{ " %b" * outputs | length }}", clock{% for port in outputs %}, {{ port.name }}{% endfor %});
      clk = 1;
      #4 clk = 0;
    end
  end
endmodule
"""


class Port(NamedTuple):
    """A vector port. Every block also has `clk`, `reset`, `in_valid` and `out_valid`."""

    name: str
    vector_type: str
    bits: int


class BlockBench(NamedTuple):
    """A test bench for the entity `top`, with its files in `directory`."""

    top: str
    inputs: list[Port]
    outputs: list[Port]
    directory: Path

    def write_sources(self, block: Block) -> list[Path]:
        """Write the design units of `block`, and return their paths."""
        self.directory.mkdir(parents=True, exist_ok=True)
        for unit, text in block.units.items():
            (self.directory / f"{unit}.vhd").write_text(text)
        return [self.directory / f"{unit}.vhd" for unit in block.units]

    def simulate(self, block: Block, clocks: Sequence[ClockInputs]) -> Outputs:
        """Simulate `block` in GHDL with the inputs `clocks`, and return its outputs."""
        files = self.write_sources(block)
        self._write_bench("bench.vhd", _VHDL_BENCH, clocks)
        command = ["ghdl", "-c", "--std=08", *map(str, files), "bench.vhd", "-r", "bench", "--assert-level=warning"]
        return _parse_outputs(
            run_tool([*command, "--ieee-asserts=disable-at-0"], self.directory, f"{self.top} failed in GHDL")
        )

    def simulate_netlist(self, block: Block, clocks: Sequence[ClockInputs]) -> tuple[Cost, Outputs]:
        """Synthesize `block` for the 7 series, and return its size and its netlist's outputs for `clocks`."""
        cost = yosys.count_resources(
            verilog.convert_entity(self.write_sources(block), self.top, self.directory), self.top, self.directory
        )
        return cost, self.simulate_existing_netlist(clocks)

    def simulate_existing_netlist(self, clocks: Sequence[ClockInputs]) -> Outputs:
        """Return the outputs for `clocks` of the netlist that Yosys has written to the directory, in Icarus."""
        self._write_bench("bench.sv", _VERILOG_BENCH, clocks)
        # Split the vectors, because Icarus wakes every reader of a vector for each bit that changes.
        split_script = f"read_verilog {yosys.NETLIST_FILE}; splitnets; write_verilog -noattr split.v"
        run_tool(["yosys", "-q", "-p", split_script], self.directory, f"yosys cannot read {yosys.NETLIST_FILE}")
        sources = ["bench.sv", "split.v", str(write_cell_models(self.directory))]
        run_tool(
            ["iverilog", "-g2012", "-s", "bench", *sources],
            self.directory,
            f"the netlist of {self.top} does not compile",
        )
        return _parse_outputs(
            run_tool(["vvp", "-n", "a.out"], self.directory, f"the netlist of {self.top} failed in Icarus")
        )

    def _write_bench(self, file_name: str, template: str, clocks: Sequence[ClockInputs]) -> None:
        ports = [Port("reset", "", 1), Port("in_valid", "", 1), *self.inputs]
        low_bits = [sum(port.bits for port in ports[:port_count]) for port_count in range(2, len(ports) + 1)]
        rows = (
            "".join(f"{pack_lanes([clock.get(port.name, 0)], port.bits):0{port.bits}b}" for port in ports[::-1])
            for clock in clocks
        )
        (self.directory / "clocks.txt").write_text("\n".join(rows) + "\n")
        text = jinja2.Template(template).render(
            self._asdict(), low_bits=low_bits, bits=low_bits[-1], clock_count=len(clocks)
        )
        (self.directory / file_name).write_text(text)


def pack_lanes(values: Iterable[float], bits: int) -> int:
    """Return `values` as two's-complement lanes of width `bits`, with the first in the lowest bits."""
    return sum(int(value) % 2**bits << lane * bits for lane, value in enumerate(values))


def _parse_outputs(output: str) -> Outputs:
    return [(int(clock), *(int(bits, 2) for bits in words)) for clock, *words in map(str.split, output.splitlines())]
