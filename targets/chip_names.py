"""The target and the board for the name of a chip or a board."""

import re

# The first pattern that matches the start of a name applies. Names have lost their punctuation.
_OPTIONS_BY_PATTERN = {
    r"rp235|(raspberrypi|rpi)?pico2": "cortex-m33 --board pico2",
    r"rp2040|(raspberrypi|rpi)?pico": "cortex-m0 --board pico",
    r"mps2an386|qemu": "cortex-m4 --board mps2-an386",
    r"linux": "c --board linux",
    r"redpitaya|stemlab": "vhdl --board red-pitaya",
    r"pynq": "vhdl --board pynq-z2",
    r"zedboard": "vhdl --board zedboard",
    r"zcu102": "vhdl --board zcu102",
    r"stm32(c0|f0|g0|l0|u0|wb0)|samd21|nrf51|cortexm0(plus|p)?$": "cortex-m0",
    r"stm32(f1|f2|l1)|sam3|lpc17": "cortex-m3",
    r"stm32(h5|l5|u3|u5|wba)|nrf53|nrf54|nrf91|lpc55": "cortex-m33",
    r"stm32(f3|f4|g4|l4|wb|wl)|nrf52|samd51|cortexm4f": "cortex-m4",
    r"stm32(f7|h7)|i?mxrt1|teensy4|same70": "cortex-m7",
    r"stm32n6": "cortex-m55",
    r"esp32(c\d|h\d|p4)|gd32v|riscv$|riscv32|rv32": "rv32imc",
    r"esp32|esp8266|xtensa": "c",
}


def find_chip_options(name: str) -> str | None:
    """Return the options of `generate` for the chip or board `name`, or None if it is unknown."""
    normalized_name = re.sub(r"[^a-z0-9]", "", name.lower())
    matches = (options for pattern, options in _OPTIONS_BY_PATTERN.items() if re.match(pattern, normalized_name))
    return next((f"--target {options}" for options in matches), None)
