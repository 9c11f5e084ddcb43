"""A Zynq board for the real pynq package: memory behind a cache, an AXI DMA, a FIFO and a core.

The logic advances by a burst of cycles whenever the processor reads the DMA's status. The DMA follows AMD's PG021.
"""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import pynq
from pynq.buffer import PynqBuffer
from pynqmetadata.frontends import Metadata
from pynqmetadata.views.runtime import RuntimeMetadataParser

ADDRESSES = {"dma": 0x4040_0000, "core": 0x43C0_0000}
ADDRESS_SPAN = 0x1_0000
IO_PLL_CONTROL, CLOCK_CONTROL = 0xF800_0108, 0xF800_0170
BEATS_PER_POLL = 512
CONTROL, STATUS, ADDRESS, ADDRESS_HIGH, LENGTH = 0x00, 0x04, 0x18, 0x1C, 0x28


def write_hwh(path, build, **dma_settings):
    """Write to `path` the elements of the .hwh file of `build` that pynq reads, with `dma_settings` overridden."""
    root = Element("EDKSYSTEM")
    SubElement(root, "SYSTEMINFO", NAME="system")
    SubElement(root, "EXTERNALPORTS")
    modules = SubElement(root, "MODULES")

    def add_module(cell, vlnv, bus, role, parameters):
        module = SubElement(
            modules, "MODULE", INSTANCE=cell, FULLNAME=f"/{cell}", MODTYPE=vlnv.split(":")[2], VLNV=vlnv
        )
        parameter_list = SubElement(module, "PARAMETERS")
        for name, value in parameters.items():
            SubElement(parameter_list, "PARAMETER", NAME=name, VALUE=str(value))
        buses = SubElement(module, "BUSINTERFACES")
        SubElement(buses, "BUSINTERFACE", NAME=bus, TYPE=role, VLNV="xilinx.com:interface:aximm:1.0")
        return module

    clocks = {"PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ": build.get_settings("zynq")["PCW_FPGA0_PERIPHERAL_FREQMHZ"]}
    for index in range(4):
        clocks[f"PCW_FPGA_FCLK{index}_ENABLE"] = int(index == 0)
        clocks[f"PCW_FCLK{index}_PERIPHERAL_CLKSRC"] = "IO PLL"
        clocks.update({f"PCW_FCLK{index}_PERIPHERAL_DIVISOR0": 4, f"PCW_FCLK{index}_PERIPHERAL_DIVISOR1": 2})
    master = build.get_driver_pin("control_bus/S00_AXI").split("/")[1]
    zynq = add_module("zynq", f"{build.cells['zynq']}:5.5", master, "MASTER", {**build.get_settings("zynq"), **clocks})
    zynq.set("IS_PL", "FALSE")
    memory_map = SubElement(zynq, "MEMORYMAP")

    core = build.cells["core"]
    vlnvs = {"dma": f"{build.cells['dma']}:7.1", "core": core if ":" in core else f"xilinx.com:module_ref:{core}:1.0"}
    parameters = {
        "dma": {"c_include_mm2s": 1, "c_include_s2mm": 1, **build.get_settings("dma"), **dma_settings},
        "core": {},
    }
    for source, sink in build.get_calls("connect_bd_intf_net"):
        if source.startswith("control_bus/"):
            cell, bus = sink.split("/")
            add_module(cell, vlnvs[cell], bus, "SLAVE", parameters[cell])
            address_range = {"BASEVALUE": hex(ADDRESSES[cell]), "HIGHVALUE": hex(ADDRESSES[cell] + ADDRESS_SPAN - 1)}
            buses = {"MASTERBUSINTERFACE": master, "SLAVEBUSINTERFACE": bus}
            SubElement(
                memory_map,
                "MEMRANGE",
                {**address_range, **buses},
                INSTANCE=cell,
                ADDRESSBLOCK="Reg",
                MEMTYPE="REGISTER",
            )
    ElementTree(root).write(path)


def pack_beats(array, beat_bytes):
    """Return the TDATA of each beat of `beat_bytes` in `array`, which must consist of complete beats."""
    return [int.from_bytes(beat.tobytes(), "little") for beat in array.view(np.uint8).reshape(-1, beat_bytes)]


class Channel:
    """One direction of the DMA, in direct register mode."""

    def __init__(self):
        self.registers = defaultdict(int)
        self.is_idle = self.is_busy = False
        self.errors = self.transferred_bytes = 0

    @property
    def status(self):
        is_running = self.registers[CONTROL] & 1
        # A channel that is told to stop first finishes its transfer.
        return int(not is_running and not self.is_busy) | (self.is_idle and is_running) << 1 | self.errors

    @property
    def address(self):
        return self.registers[ADDRESS_HIGH] << 32 | self.registers[ADDRESS]

    def halt_with_error(self, error):
        self.errors, self.is_busy, self.registers[CONTROL] = error, False, 0


class Dma:
    def __init__(self, view_memory, length_bits, beat_bytes):
        self.view_memory, self.length_bits, self.beat_bytes = view_memory, length_bits, beat_bytes
        self.lengths = []
        self.reset()

    def reset(self):
        self.send, self.receive = Channel(), Channel()

    def decode_offset(self, offset):
        return (self.send, self.receive)[offset // 0x30], offset % 0x30

    def read(self, offset):
        channel, register = self.decode_offset(offset)
        return channel.status if register == STATUS else channel.registers[register]

    def write(self, offset, word):
        channel, register = self.decode_offset(offset)
        channel.registers[register] = word
        if register == LENGTH and channel.registers[CONTROL] & 1:
            assert not channel.is_busy
            assert channel.address % (max(self.beat_bytes, 4) if channel is self.send else 16) == 0
            # The register is truncated. A resulting length of zero starts no transfer, so the channel never idles.
            channel.registers[LENGTH] %= 2**self.length_bits
            channel.is_idle, channel.is_busy, channel.transferred_bytes = False, channel.registers[LENGTH] > 0, 0
            if channel is self.send:
                self.lengths.append(word)

    def peek_beats(self, count):
        """Return the next `count` beats from memory. Every transfer ends with TLAST."""
        send = self.send
        if not send.is_busy:
            return []
        remaining_bytes = self.view_memory(
            send.address + send.transferred_bytes, send.registers[LENGTH] - send.transferred_bytes
        )
        last_index = len(remaining_bytes) // self.beat_bytes - 1
        beats = pack_beats(remaining_bytes[: count * self.beat_bytes], self.beat_bytes)
        return [(data, index == last_index) for index, data in enumerate(beats)]

    def advance_send(self, beat_count):
        self.send.transferred_bytes += self.beat_bytes * beat_count
        if beat_count and self.send.transferred_bytes == self.send.registers[LENGTH]:
            self.send.is_idle, self.send.is_busy = True, False

    def store_beat(self, data, tlast):
        receive = self.receive
        if receive.transferred_bytes + len(data) > receive.registers[LENGTH]:
            return receive.halt_with_error(0x10)
        self.view_memory(receive.address + receive.transferred_bytes, len(data))[:] = np.frombuffer(data, np.uint8)
        receive.transferred_bytes += len(data)
        if tlast:
            receive.is_idle, receive.is_busy, receive.registers[LENGTH] = True, False, receive.transferred_bytes


class Buffer(PynqBuffer):
    # pynq asks for NumPy 1, because the arrays of NumPy 2 have a `device` of their own.
    device = None


class SimulatedBoard(pynq.Device):
    arch = "armv7l"

    def __init__(self, build, core):
        super().__init__("simulated")
        self.capabilities = {"REGISTER_RW": True}
        self.core, self.buffers, self.download_count = core, {}, 0
        # A PLL of 1,000 MHz, as the boards' boot images set it.
        self.crystal_mhz = float(build.get_settings("zynq").get("PCW_CRYSTAL_PERIPHERAL_FREQMHZ", 100 / 3))
        self.system_registers = defaultdict(int, {IO_PLL_CONTROL: round(1000 / self.crystal_mhz) << 12})
        # The DMA itself takes four beats before it is given a buffer.
        self.fifo_depth = 4 + int(build.get_settings("fifo").get("FIFO_DEPTH", 0))
        self.is_fifo_reset_by_dma = "fifo" not in build.cells or "dma/s2mm" in build.get_driver_pin(
            "fifo/s_axis_aresetn"
        )
        self.inject_fault = lambda accepted_count, results: (accepted_count, results)

    @property
    def clock_mhz(self):
        pll, control = self.system_registers[IO_PLL_CONTROL] >> 12, self.system_registers[CLOCK_CONTROL]
        return self.crystal_mhz * pll / (control >> 8 & 63) / (control >> 20 & 63)

    def get_bitfile_metadata(self, bitfile_name):
        return RuntimeMetadataParser(Metadata(input=str(Path(bitfile_name).with_suffix(".hwh"))))

    def download(self, bitstream, parser):
        settings = parser.ip_dict["dma"]["parameters"]
        beat_bytes = int(settings["c_m_axis_mm2s_tdata_width"]) // 8
        self.dma = Dma(self.view_memory, int(settings["c_sg_length_width"]), beat_bytes)
        self.fifo = []
        self.core.reset()
        self.download_count += 1
        self.post_download(bitstream, parser)

    def allocate(self, shape, dtype):
        address = 0x1000_0000 + len(self.buffers) * 2**22
        cache = np.full(np.prod(shape) * np.dtype(dtype).itemsize, 0xA5, np.uint8)
        self.buffers[address] = cache, cache.copy()
        return Buffer(shape, dtype, buffer=cache, device=self, device_address=address, bo=address)

    def flush(self, bo, offset, pointer, size):
        cache, memory = self.buffers[bo]
        memory[offset : offset + size] = cache[offset : offset + size]

    def invalidate(self, bo, offset, pointer, size):
        cache, memory = self.buffers[bo]
        cache[offset : offset + size] = memory[offset : offset + size]

    def view_memory(self, address, size):
        offset = address % 2**22
        memory = self.buffers[address - offset][1]
        assert offset + size <= len(memory), f"the DMA accesses {size} bytes at {offset}, in a buffer of {len(memory)}"
        return memory[offset : offset + size]

    def read_registers(self, address, length):
        base, offset = address - address % ADDRESS_SPAN, address % ADDRESS_SPAN
        if base == ADDRESSES["dma"]:
            if offset % 0x30 == STATUS:
                self.dma.advance_send(self.run_core(self.dma.peek_beats(BEATS_PER_POLL)))
            word = self.dma.read(offset)
        else:
            word = self.core.read(offset) if base == ADDRESSES["core"] else self.system_registers[address]
        return word.to_bytes(length, "little")

    def write_registers(self, address, data):
        base, offset, word = address - address % ADDRESS_SPAN, address % ADDRESS_SPAN, int.from_bytes(data, "little")
        if base == ADDRESSES["core"]:
            self.core.write(offset, word)
        elif base != ADDRESSES["dma"]:
            self.system_registers[address] = word
        elif offset % 0x30 == CONTROL and word & 4:
            self.dma.reset()
            self.fifo = [] if self.is_fifo_reset_by_dma else self.fifo[4:]
        else:
            self.dma.write(offset, word)

    def run_core(self, beats):
        """Offer `beats` to the core, forward its results, and return the number of accepted beats."""
        accepted_count, results = self.inject_fault(
            *self.core.run(max(len(beats), 32), beats, self.fifo_depth - len(self.fifo))
        )
        self.fifo += results
        while self.fifo and self.dma.receive.is_busy:
            self.dma.store_beat(*self.fifo.pop(0))
        return accepted_count

    def feed_from_adc(self, samples):
        """Send `samples` from an ADC that replaces the DMA. It has no back pressure, so each must be accepted."""
        beats = [(data, False) for data in pack_beats(samples.astype("<u2"), self.dma.beat_bytes)]
        for start in range(0, len(beats), BEATS_PER_POLL):
            chunk = beats[start : start + BEATS_PER_POLL]
            assert self.run_core(chunk) == len(chunk)
