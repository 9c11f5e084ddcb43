"""The input and the output of each VHDL generator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pulsesmith.codegen.rendering import render_template

type Beats = Sequence[Sequence[int | None]]
"""For each valid clock of a record, the index of the value in each lane, or None for an unused lane."""


class Budget(NamedTuple):
    """The resources that a block may use."""

    interval: int
    """The maximum clocks from the start of one record to the next. A longer interval lets multipliers be shared."""
    dsp: int
    """The maximum number of DSP slices, as far as logic can replace the others."""


class Block(NamedTuple):
    """An entity with all design units that it depends on, its timing and its size."""

    units: dict[str, str]
    """The text of each design unit, in compile order. The key `fifo` becomes the file `psd_fifo.vhd`."""
    interval: int
    """The minimum clocks from the start of one record to the next."""
    latency: int
    """The maximum clocks from the last input to the last output."""
    dsp: int
    lut: int
    """An estimate, for comparing architectures without synthesis."""


def render_units(context: Mapping[str, object], *templates: str) -> dict[str, str]:
    """Render `templates`, such as `common/fifo`, with `context`, and return each text by its unit name (`fifo`)."""
    return {template.rpartition("/")[2]: render_template(f"vhdl/{template}.vhd.j2", context) for template in templates}
