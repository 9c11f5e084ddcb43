"""The interface through which a feature stage contributes to an HLS core."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

from pulsesmith.model import Model, Range
from pulsesmith.model.stages.feature_stage import FeatureStage

type Primitive = Literal["round_shift_even", "compute_magnitude", "clamp", "count_leading_zeros", "compute_log_charge"]
"""A function of `hls/stages/common.cpp.j2` that is emitted only if a stage requests it."""


class FeatureEmitter[Stage: FeatureStage]:
    """The HLS parameters of one feature stage. The defaults describe a stage that sends one feature a cycle, in order.

    The template receives the emitter as `features`, and defines these macros:

    - `define_processes()`: the C++ functions of the stage.
    - `call_processes()`: their calls in the top function. They read the FIFO `pulses` (and `gains`, if the
      conditioning has an area), and write the FIFO array `features`.
    - `declare_fifos()`, optional: the FIFOs between those processes.
    - `define_tables()`, if `has_tables`: constants for the table header.
    """

    template: ClassVar[str]
    has_tables: ClassVar[bool] = False
    pulse_lane_count: ClassVar[int] = 1
    """The number of `pulses` FIFOs. Point i goes to FIFO `i % pulse_lane_count`."""
    needs_scaled_charge: ClassVar[bool] = False
    """Whether the stage reads the FIFO `scaled_charges`. It must then have a divisor."""
    bottleneck_description: ClassVar[str] = "there are more features than samples"
    """The README's explanation if `interval` exceeds the record length."""

    def __init__(self, stage: Stage, model: Model) -> None:
        self.stage, self.model = stage, model

    @cached_property
    def output_order(self) -> list[int | None]:
        """The feature index of each value, in the order of output. None is a zero that pads a group."""
        return [*range(len(self.stage.compute_ranges(self.model.conditioning, self.model.input.adc)))]

    @property
    def is_reordered(self) -> bool:
        """Whether `output_order` differs from the order of the feature indices."""
        return self.output_order != [*range(len(self.output_order))]

    @property
    def group_size(self) -> int:
        """The number of values that the stage sends in one cycle."""
        return 1

    @property
    def interval(self) -> int:
        """The minimum number of cycles from one record to the next."""
        return len(self.output_order)

    @property
    def extra_process_count(self) -> int:
        """The number of processes to add to the latency estimate, which already allows for a short stage."""
        return 0

    @property
    def dsp_count(self) -> int:
        """The number of DSP slices that the README reports for the stage, or 0 to report none."""
        return 0

    @property
    def needs_charge(self) -> bool:
        """Whether the stage reads the FIFO `feature_charges`."""
        return False

    @property
    def primitives(self) -> set[Primitive]:
        """The optional arithmetic functions that the stage calls."""
        return set()

    def compute_type_ranges(self, conditioning_ranges: Mapping[str, Range]) -> dict[str, Range]:
        """Return the range of each type `<key>_t` that the stage adds, given the `conditioning_ranges`."""
        return {}


type AnyFeatureEmitter = FeatureEmitter[Any]
