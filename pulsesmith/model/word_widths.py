"""The word widths of loadable firmware."""

from typing import Literal

from pulsesmith.model.base import FrozenModel


class WordWidths(FrozenModel):
    """The widths for which loadable firmware is sized. They have no effect on results."""

    sum_bits: Literal[32, 64] = 32
    """Of the sums of the layers or of the FIR."""
    operand_bits: Literal[16, 32] = 16
    """Of the hidden layers' outputs, or of the FIR's coefficients."""
