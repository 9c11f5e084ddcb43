"""A simulated Red Pitaya: the station's logic between its ADC pins and its AXI-Lite port."""

import subprocess
import threading
from pathlib import Path

import numpy as np

from pulsesmith.model.streaming.front_end import Coding
from pulsesmith.targets.zynq.station.layout import STATION_REGISTERS, ControlFlag, StationLayout
from pulsesmith.targets.zynq.vhdl import verilator
from tests.support.board.vivado import run_script
from tests.support.requirements import require_tools

_OFFSETS = {register.name: register.offset for register in STATION_REGISTERS}
# From the clock edge at which a write takes effect to the end of the access.
_RESPONSE_CLOCKS = 3


def list_vhdl_sources(directory):
    """Return the VHDL files that the Vivado script in `directory` adds to its project."""
    files = [file for *_, file in run_script(directory, "force").get_calls("add_files")]
    return [directory / file for file in files if file.endswith(".vhd")]


def build_in_ghdl(directory, build_directory):
    """Analyse the station in `directory` with its bench, and return the command that runs it in `build_directory`."""
    require_tools("ghdl")
    sources = [*list_vhdl_sources(directory), Path(__file__).with_name("bench.vhd")]
    subprocess.run(["ghdl", "-a", "--std=08", *sources], cwd=build_directory, check=True)
    return ["ghdl", "--elab-run", "--std=08", "station_bench", "--ieee-asserts=disable"]


def build_in_verilator(verilog_sources, build_directory):
    """Compile the module psd_station in `verilog_sources`, a dict of file names and texts, and return its command."""
    bench = Path(__file__).with_name("bench.cpp").read_text()
    return [verilator.build_program({**verilog_sources, "bench.cpp": bench}, "psd_station", build_directory)]


class StationSimulator:
    """A bench whose inputs each repeat one row of `codes`. The clock runs only during a command."""

    def __init__(self, command, build_directory, model, codes):
        self.model, self.codes, self._lock = model, np.asarray(codes), threading.Lock()
        self.start_clocks = {}
        """For each input, the clock of the first sample of its last acquisition."""
        # The board's amplifier inverts, and its ADC sends offset binary.
        pins = 2**14 - 1 - (self.codes.astype(int) - model.input.adc.range.low)
        np.savetxt(build_directory / "pins.txt", pins.T, "%d")
        self._process = subprocess.Popen(
            command, cwd=build_directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate(timeout=60)

    def send_command(self, line):
        """Return the bench's response to the command `line`. This is thread-safe."""
        opcode, *arguments = line.split()
        with self._lock:
            response = self._exchange_lines(line.strip())
            input_index, offset = divmod(int(arguments[0], 16), StationLayout.input_window_bytes)
            if (opcode, offset) == ("W", _OFFSETS["control"]) and (
                ControlFlag.ACQUIRE | ControlFlag.CLEAR
            ) in ControlFlag(int(arguments[1], 16)):
                self.start_clocks[input_index] = int(self._exchange_lines("C 00000000"), 16) - _RESPONSE_CLOCKS
            return response

    def _exchange_lines(self, line):
        print(line, file=self._process.stdin, flush=True)
        return self._process.stdout.readline()

    def run_clocks(self, count):
        self.send_command(f"C {count:08X}")

    def read(self, input_index, register):
        """Return the value of `register`, which is the name of a station register or the offset of a core's."""
        return int(self.send_command(f"R {_compute_address(input_index, register):08X}"), 16)

    def write(self, input_index, register, value):
        self.send_command(f"W {_compute_address(input_index, register):08X} {value:08X}")

    def get_codes(self, input_index, start_index, count):
        """Return `count` codes of an input, from the sample `start_index` of its last acquisition on."""
        return self.codes[input_index].take(
            self.start_clocks[input_index] + start_index + np.arange(count), mode="wrap"
        )

    def get_words(self, input_index, start_index, count):
        """Return the result of `get_codes` as the model's stream words."""
        codes, front_end = self.get_codes(input_index, start_index, count), self.model.front_end
        return (front_end.coding if front_end else Coding()).encode_codes(codes, self.model.input.adc)


def _compute_address(input_index, register):
    return input_index * StationLayout.input_window_bytes + _OFFSETS.get(register, register)
