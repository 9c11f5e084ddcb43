"""The interface of a decision stage's emitter. The kind of decision determines the structure of the whole core."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pulsesmith.codegen.vhdl.block import Block, Budget
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.model import Model


class CoreDesign(NamedTuple):
    """A datapath (the classifier or the correlators), with the timing and the size of the core around it."""

    datapath: Block
    interval: int
    """The minimum clocks from one record to the next in record mode."""
    latency: int
    lut: int
    accepts_adjacent_records: bool = False
    """Whether a stream's records may follow each other without a gap, even if that is less than `interval` clocks."""


@dataclass(frozen=True)
class DecisionEmitter[Stage](ABC):
    """Generates the core of `model`, whose decision is `stage`."""

    model: Model
    stage: Stage
    features: FeatureEmitter[Any]
    is_loadable: bool = False

    @property
    def samples_per_clock(self) -> int:
        """The width of the core's input."""
        return self.features.samples_per_clock

    @abstractmethod
    def design_core(self, name: str, budget: Budget) -> CoreDesign:
        """Build the datapath within `budget`, with `name` as the prefix of its units, and estimate the whole core."""

    @abstractmethod
    def render_core(self, datapath: Block, context: Mapping[str, object]) -> dict[str, str]:
        """Return all design units of the core around `datapath`, in compile order, with the top level last.

        `context` is the result of `core.build_template_context`.
        """
