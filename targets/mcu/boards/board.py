"""The interface of a board for the C targets."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulsesmith.codegen.c import instrument
from pulsesmith.codegen.c.instrument import InstrumentConfig
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import Model
from pulsesmith.targets.target import Files, GenerateRequest


@dataclass(frozen=True)
class InstrumentBoard:
    """One value of `--board` for a C target: a port of the instrument, and the files that build it."""

    name: str
    description: str
    targets: tuple[str, ...]
    """The targets whose code runs on it. The first is the recommended one."""
    config: InstrumentConfig
    render_files: Callable[[GenerateRequest, Mapping[str, Any]], Files]
    """Returns the port's files for the instrument's template variables. They replace other files of the same path."""
    instructions: tuple[str, ...] = ()
    """Sentences on how to build and run it. `{name}` stands for the prefix."""
    select_clock: Callable[[Model, float | None], float | None] = lambda _, clock_hz: clock_hz
    """Returns the processor's clock for a model and the value of `--clock`. None means that no budget is checked."""
    describe_wiring: Callable[[Model, float], Sequence[str]] = lambda *_: ()
    """Returns sentences on how to connect the detector, for a model and the selected clock."""
    max_link_rate_hz: float = math.inf
    """The highest event rate that its default link carries to the host."""

    def format_instructions(self, name: str, model: Model, clock_hz: float | None) -> list[str]:
        """Return the wiring for `model` at `clock_hz`, and `instructions` for the prefix `name`."""
        wiring = self.describe_wiring(model, clock_hz) if clock_hz else ()
        return [*wiring, *(sentence.replace("{name}", name) for sentence in self.instructions)]

    def render_project(self, request: GenerateRequest, clock_hz: float | None) -> Files:
        """Return the files of the C target in `request`, the instrument and the port, for `clock_hz`.

        Raises:
            PulsesmithError: The model takes no stream, or does not fit the board.
        """
        context = instrument.build_context(request.model, request.name, request.target, self.config, request.loadable)
        context["clock_hz"] = clock_hz
        files = {**request.target.render_files(request), **instrument.render_files(context)}
        instructions = self.format_instructions(request.name, request.model, clock_hz)
        readme_context = context | {"board": self, "instructions": instructions}
        files["README.md"] = f"{files['README.md']!s}\n{render_template('instrument/README.md.j2', readme_context)}"
        return {**files, **self.render_files(request, context)}
