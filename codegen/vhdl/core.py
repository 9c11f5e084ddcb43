"""The top-level interface of every VHDL core: its ports, its registers, and their template context."""

from collections.abc import Sequence
from typing import NamedTuple

from pulsesmith.codegen.literals import make_identifiers
from pulsesmith.model import REASONS, Model, Range
from pulsesmith.model.arithmetic import INT32
from pulsesmith.model.streaming.front_end import BLOCK_BITS

QUEUE_DEPTH = 32
BEAT_COUNT_BITS = 48
"""The width of a classifier core's sample counters at one sample per clock."""


class Port(NamedTuple):
    """A port of the core."""

    name: str
    direction: str
    bits: int

    @property
    def type(self) -> str:
        """The port's VHDL type."""
        return "std_logic" if self.bits == 1 else f"std_logic_vector({self.bits - 1} downto 0)"


class Register(NamedTuple):
    """A word of the AXI-Lite port, as `targets.zynq.interface` lists it, with its representation in VHDL."""

    name: str
    offset: int
    meaning: str
    reset_value: int
    limits: Range | None

    @property
    def field(self) -> str:
        """The field name in `settings_t` or `status_t`. VHDL reserves the word `release`."""
        return "release_threshold" if self.name == "release" else self.name

    @property
    def is_stored(self) -> bool:
        """Whether the register stores what is written. If it has one legal value, only the write strobe matters."""
        return self.limits is not None and self.limits.low < self.limits.high

    @property
    def is_from_loader(self) -> bool:
        """Whether the loader provides the value, if the core has one."""
        return not self.limits and self.name.startswith(("hash_", "upload_"))

    @property
    def vector_type(self) -> str:
        """`signed` or `unsigned`."""
        assert self.limits
        return "signed" if self.limits.low < 0 else "unsigned"

    @property
    def bits(self) -> int:
        """The register's width."""
        assert self.limits
        return self.limits.signed_bits - (self.vector_type == "unsigned")

    @property
    def type_range(self) -> str:
        """The VHDL range of all values that fit the register's width."""
        if self.bits == 32:
            return "integer'low to integer'high"
        return "{} to {}".format(*Range.from_width(self.bits, self.vector_type == "signed"))

    @property
    def initial_literal(self) -> str:
        """The initial value in VHDL, which would parse -2147483648 as the negation of an out-of-range integer."""
        return "integer'low" if self.reset_value == INT32.low else str(self.reset_value)

    @property
    def read_expression(self) -> str:
        """The VHDL expression that a read returns."""
        if self.name.startswith("hash"):
            return "MODEL_HASH(31 downto 0)" if self.name == "hash_low" else "MODEL_HASH(63 downto 32)"
        if self.is_stored:
            return f"std_logic_vector(to_{self.vector_type}(settings.{self.field}, 32))"
        return f'x"{self.reset_value:08X}"' if self.limits else f"std_logic_vector(status.{self.field})"


def compute_address_bits(registers: Sequence[Register]) -> int:
    """Return the width of the AXI-Lite addresses that reach all `registers`."""
    return max(registers[-1].offset.bit_length(), 7)


def list_ports(address_bits: int, samples_per_clock: int = 1) -> list[Port]:
    """Return the clock, the reset, both streams (the input with `samples_per_clock`), and an AXI-Lite port."""
    # For each channel: its prefix, whether it is an input, and the widths of its signals other than VALID and READY.
    channels = [
        ("s_axis_t", True, {"data": 16 * samples_per_clock, "last": 1}),
        ("m_axis_t", False, {"data": 128, "keep": 16, "last": 1}),
        ("s_axi_aw", True, {"addr": address_bits}),
        ("s_axi_w", True, {"data": 32, "strb": 4}),
        ("s_axi_b", False, {"resp": 2}),
        ("s_axi_ar", True, {"addr": address_bits}),
        ("s_axi_r", False, {"data": 32, "resp": 2}),
    ]
    ports = [Port("aclk", "in", 1), Port("aresetn", "in", 1)]
    for prefix, is_input, widths in channels:
        forward_direction, ready_direction = ("in", "out") if is_input else ("out", "in")
        ports += [Port(prefix + name, forward_direction, bits) for name, bits in {**widths, "valid": 1}.items()]
        ports.append(Port(f"{prefix}ready", ready_direction, 1))
    return ports


def build_template_context(
    model: Model, name: str, registers: Sequence[Register], samples_per_clock: int
) -> dict[str, object]:
    """Return the context that the top-level templates of every core need.

    Args:
        model: The model that the core computes.
        name: The prefix of the design units.
        registers: The core's registers, in order of offset.
        samples_per_clock: The number of samples in each beat of the core's input.
    """
    address_bits = compute_address_bits(registers)
    ports = list_ports(address_bits, samples_per_clock)
    return {
        "model": model,
        "fir": model.fir,
        "front_end": model.front_end,
        "restorer": model.stream_front_end,
        "block_bits": BLOCK_BITS,
        "has_stream_mode": bool(model.fir or model.front_end),
        "name": name,
        "samples_per_clock": samples_per_clock,
        "labels": make_identifiers(model.label_names),
        "reasons": make_identifiers(REASONS[1:]),
        "queue_depth": QUEUE_DEPTH,
        "registers": registers,
        "setting_registers": [register for register in registers if register.is_stored],
        "status_registers": [register for register in registers if not (register.limits or register.is_from_loader)],
        "address_bits": address_bits,
        "ports": ports,
        "control_ports": [port for port in ports if port.name.startswith("s_axi_")],
    }
