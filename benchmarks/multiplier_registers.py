"""Packing of adjacent registers into an ECP5's multipliers, which Yosys does for a DSP48 but not for the ECP5.

This matters when many multipliers share an operand: they are then too far from its flip-flops for one clock period.
"""

from collections import Counter
from typing import Any

Cell = dict[str, Any]


def absorb_registers(module: Cell, has_operand_registers: bool) -> int:
    """Pack registers into the multipliers of `module`, a flat module of Yosys's JSON, and return how many changed.

    The operand registers are packed only if `has_operand_registers`. They are better left outside as long as they can
    be close to both a block RAM and the multiplier.
    """
    cells: dict[str, Cell] = module["cells"]
    flip_flops = {name: cell for name, cell in cells.items() if _is_simple_flip_flop(cell)}
    drivers, sinks = ({cell["connections"][pin][0]: name for name, cell in flip_flops.items()} for pin in ("Q", "DI"))
    pin_counts = _count_pins(module)
    input_flip_flops, absorbed_count = set(), 0
    for cell in [cell for cell in cells.values() if cell["type"] == "MULT18X18D"]:
        wires = {pin: bits[0] for pin, bits in cell["connections"].items() if bits and isinstance(bits[0], int)}
        input_registers = {
            pin: drivers.get(bit) for pin, bit in wires.items() if has_operand_registers and pin[0] in "AB"
        }
        output_registers = {
            pin: sinks.get(bit) if pin_counts[bit] == 2 else None
            for pin, bit in wires.items()
            if pin[0] == "P" and pin_counts[bit] > 1
        }
        enables = [
            {
                _get_enable(flip_flops[name]) if name else None
                for pin, name in (input_registers | output_registers).items()
                if pin[0] == port
            }
            for port in "ABP"
        ]
        if not enables[-1] or any(len(port_enables) > 1 or None in port_enables for port_enables in enables):
            continue
        for pin, name in input_registers.items():
            cell["connections"][pin] = flip_flops[str(name)]["connections"]["DI"]
            input_flip_flops.add(str(name))
        for pin, name in output_registers.items():
            flip_flop = cells.pop(str(name))
            cell["connections"][pin] = flip_flop["connections"]["Q"]
        controls = {"CLK0": flip_flop["connections"]["CLK"][0], "RST0": "0"}
        for index, register_name in enumerate(("INPUTA", "INPUTB", "OUTPUT")):
            if not has_operand_registers and register_name != "OUTPUT":
                continue
            controls[f"CE{index}"] = next(iter(enables[index]), "1")  # A constant has no register.
            cell["parameters"] |= {f"REG_{register_name}_CLK": "CLK0", f"REG_{register_name}_CE": f"CE{index}"}
        cell["connections"] |= {pin: [bit] for pin, bit in controls.items()}
        cell["port_directions"] |= dict.fromkeys(controls, "input")
        absorbed_count += 1
    pin_counts = _count_pins(module)
    for name in input_flip_flops & set(cells):
        if pin_counts[cells[name]["connections"]["Q"][0]] == 1:
            del cells[name]
    return absorbed_count


def _count_pins(module: Cell) -> Counter[int | str]:
    """Return the number of pins on each wire of `module`."""
    groups = [bits for cell in module["cells"].values() for bits in cell["connections"].values()]
    return Counter(bit for bits in groups + [port["bits"] for port in module["ports"].values()] for bit in bits)


def _is_simple_flip_flop(cell: Cell) -> bool:
    """Return whether `cell` is a flip-flop that starts at zero, without a reset or an inverted enable."""
    settings = {name: value.strip() for name, value in cell["parameters"].items()}
    is_simple = cell["type"] == "TRELLIS_FF" and settings["REGSET"] == "RESET" and settings["CEMUX"] != "INV"
    return bool(is_simple and cell["connections"]["LSR"] == ["0"])


def _get_enable(flip_flop: Cell) -> int | str:
    bit: int | str = flip_flop["connections"]["CE"][0] if flip_flop["parameters"]["CEMUX"].strip() == "CE" else "1"
    return bit
