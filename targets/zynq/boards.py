"""The boards that `--board` accepts."""

from dataclasses import dataclass, replace
from typing import Any

from pulsesmith.errors import require_choice
from pulsesmith.targets.target import Cost

STATION_INPUT_COUNT = 2
_RESOURCES = ("lut", "ff", "dsp", "bram")


@dataclass(frozen=True)
class Board:
    """A board, its Zynq device, and the resources of that device's programmable logic."""

    name: str
    title: str
    part: str
    family: str
    """`xc7` or `xcup`, as Yosys names the 7 series and UltraScale+."""
    lut: int
    ff: int
    dsp: int
    bram: int
    """In blocks of 36 kbit."""
    crystal_mhz: float | None = None
    """The processor's crystal. It is None if Vivado has a preset for the board."""
    mio_bank_1_voltage: str | None = None
    is_station: bool = False
    """Whether a VHDL core gets the design with one core for each on-board ADC input, in place of the PYNQ overlay."""

    @property
    def core_budget(self) -> Board:
        """This board with the resources that one VHDL core may use."""
        if not self.is_station:
            return self
        resources: dict[str, Any] = {name: getattr(self, name) // STATION_INPUT_COUNT for name in _RESOURCES}
        title = f"{self.title} station, which has {STATION_INPUT_COUNT} cores (--board {self.name}-pynq has 1)"
        return replace(self, title=title, **resources)

    def describe_shortfall(self, cost: Cost) -> list[str] | None:
        """Return a description of each resource of which `cost` exceeds the device's, or None if `cost` has no size."""
        if cost.lut is None:
            return None
        usage = {resource: (getattr(cost, resource), getattr(self, resource)) for resource in _RESOURCES}
        return [
            f"{required_count:,} {resource.upper()} of {available_count:,}"
            for resource, (required_count, available_count) in usage.items()
            if required_count > available_count
        ]


_RED_PITAYA = Board(
    "red-pitaya",
    "Red Pitaya",
    "xc7z010clg400-1",
    "xc7",
    lut=17_600,
    ff=35_200,
    dsp=80,
    bram=60,
    crystal_mhz=33.333333,
    mio_bank_1_voltage="2.5V",
)
BOARDS = {
    board.name: board
    for board in (
        Board("zedboard", "ZedBoard", "xc7z020clg484-1", "xc7", lut=53_200, ff=106_400, dsp=220, bram=140),
        Board("zcu102", "ZCU102", "xczu9eg-ffvb1156-2-e", "xcup", lut=274_080, ff=548_160, dsp=2_520, bram=912),
        Board(
            "pynq-z2",
            "PYNQ-Z2",
            "xc7z020clg400-1",
            "xc7",
            lut=53_200,
            ff=106_400,
            dsp=220,
            bram=140,
            crystal_mhz=50,
            mio_bank_1_voltage="1.8V",
        ),
        replace(_RED_PITAYA, is_station=True),
        replace(_RED_PITAYA, name="red-pitaya-pynq"),
    )
}
CLOCK_MHZ = 125


def find_board(name: str) -> Board:
    """Return the board `name`, ignoring letter case. Raise `PulsesmithError` if it is unknown."""
    require_choice("board", name.lower(), BOARDS)
    return BOARDS[name.lower()]
