"""The address map and the memory sizes of a station, which its VHDL and its instrument share."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import ClassVar

from pulsesmith.codegen.vhdl.core import BEAT_COUNT_BITS, Register
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.model.loadable.structure import compute_structure_hash
from pulsesmith.model.streaming.front_end import Coding
from pulsesmith.protocol.description import describe_model
from pulsesmith.version import VERSION

# Beyond this, the block RAM of the XC7Z010 would not hold both inputs with their cores.
_MAX_HISTORY_DEPTH = 2**14
_MIN_PULSE_FIFO_DEPTH = 2**12
# The clocks that a sample spends outside the classifier: in the station, the trigger and the result queue.
_TRANSIT_CLOCKS = 64
_CORE_WINDOW_BYTES = 0x800


class ControlFlag(IntFlag):
    """The bits of the register `control`."""

    ACQUIRE = 1
    CAPTURE = 2
    CLEAR = 4
    COUNT = 8


_REGISTER_MEANINGS = {
    "magic": "Identifies a station.",
    "design_id": "Identifies the generated design.",
    "control": "Written: ACQUIRE feeds the ADC to the core, CAPTURE stores raw pulses, and CLEAR empties both FIFOs. "
    "The time base is 0 unless an input has COUNT.",
    "time_low": "Bits 31:0 of the time base at the last write to `control`.",
    "time_high": "Bits 61:32 of that time.",
    "result_count": "The core's results since CLEAR, including those that the full event FIFO dropped.",
    "event_count": "The entries in the event FIFO.",
    "event_0": "The oldest event's score.",
    "event_1": "Its charge.",
    "event_2": "Its label in bits 7:0, its reason in bits 15:8, and its height in bits 31:16.",
    "event_3": "Bits 31:0 of its time since ACQUIRE.",
    "event_4": "Bits 61:31 of the time base at its arrival, and in bit 31 whether it has a pulse. Reading removes it.",
    "event_5": "Its index among the results since CLEAR.",
    "pulse_sample": "The oldest stream word in the pulse FIFO. Reading removes it.",
    "record_sample": "Written without ACQUIRE: sends one code of a record to the core.",
}
STATION_REGISTERS = tuple(
    Register(name, _CORE_WINDOW_BYTES + 4 * index, meaning, 0, None)
    for index, (name, meaning) in enumerate(_REGISTER_MEANINGS.items())
)


@dataclass(frozen=True)
class StationLayout:
    """The constants of a station whose cores compute `model`."""

    model: Model
    core_registers: Sequence[Register]
    latency: int
    """The core's maximum clocks from a record's last sample to its result."""
    is_loadable: bool

    magic: ClassVar = int.from_bytes(b"PSDS")
    base_address: ClassVar = 0x4000_0000
    """The start of the processor's port M_AXI_GP0."""
    core_window_bytes: ClassVar = _CORE_WINDOW_BYTES
    input_window_bytes: ClassVar = 2 * _CORE_WINDOW_BYTES
    event_fifo_depth: ClassVar = 1024
    pipeline_margin: ClassVar = 8
    sample_count_bits: ClassVar = BEAT_COUNT_BITS
    """The width of a core's sample counters."""

    def __post_init__(self) -> None:
        if self.history_depth > _MAX_HISTORY_DEPTH:
            max_length = _MAX_HISTORY_DEPTH - _TRANSIT_CLOCKS - self.pipeline_margin
            raise PulsesmithError(
                f"the record length ({self.model.input.record_length:,}), the pre-trigger ({self.pre_trigger:,}) and "
                f"the core's latency ({self.latency:,}) exceed the station's pulse memory of {max_length:,} samples: "
                "train on shorter records, or raise --event-rate"
            )

    @property
    def design_id(self) -> int:
        """A checksum of everything on which the bitstream and the instrument must agree.

        It omits the parameters of a loadable core, because the instrument uploads its own when it starts.
        """
        model_id = compute_structure_hash(self.model) if self.is_loadable else self.model.hash
        registers = [(register.name, register.offset, register.limits) for register in self.core_registers]
        return zlib.crc32(repr((VERSION, model_id, registers, self.latency)).encode())

    @property
    def coding(self) -> Coding:
        """The format of the core's stream words."""
        coding: Coding = describe_model(self.model)["coding"]
        return coding

    @property
    def word_mask(self) -> int:
        """The value whose XOR with the ADC's pins is the model's code in `coding`, before its shift."""
        # The pins read 0 at the highest input voltage.
        adc = self.model.input.adc
        return adc.range.high ^ (self.coding.invert_msb << adc.bits - 1)

    @property
    def pre_trigger(self) -> int:
        """The samples of a captured pulse before its event's time."""
        return int(describe_model(self.model)["pre_trigger"])

    @property
    def result_clocks(self) -> int:
        """An upper bound on the clocks from a record's first sample to its entry in the event FIFO."""
        # The core starts to read a record at its trigger.
        return self.pre_trigger + self.model.input.record_length + self.latency + _TRANSIT_CLOCKS

    @property
    def history_depth(self) -> int:
        """The samples in the circular buffer, which must still hold a record when its event arrives."""
        return _round_up_to_power_of_two(self.result_clocks + self.pipeline_margin)

    @property
    def pulse_fifo_depth(self) -> int:
        """The samples in the pulse FIFO."""
        min_depth = _round_up_to_power_of_two(self.model.input.record_length + self.pipeline_margin)
        return max(min_depth, _MIN_PULSE_FIFO_DEPTH)


def _round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()
