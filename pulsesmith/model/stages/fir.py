"""The `fir` decision: two template correlators on the stream of points, and the selection logic of Garcia et al."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self, override

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pulsesmith.model.arithmetic import INT32, Floats, Range, round_half_up, round_shift
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.results import CLIPPED, EVENT, FIR_RESULT, OTHER, TOO_SMALL, Results, select_fields
from pulsesmith.model.stages.conditioning import ConditionedPulses
from pulsesmith.model.stages.decision_stage import DecisionStage, Pipeline
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.model.streaming.front_end import (
    DURATION_RANGE,
    MAX_STREAM_RECORD,
    BlockCount,
    FrontEnd,
    Height,
    HistogramShift,
    Smoothing,
)

TAP_COUNT_RANGE = Range(2, 256)
HEIGHT_BITS = 16
# The narrower port of an FPGA's multiplier.
COEFFICIENT_RANGE = Range.from_width(18)
MAX_WEIGHT = 2**12
MAX_DEAD_TIME = 2**24 - 1

_BATCH_VALUE_COUNT = 2**18


class Pulses(NamedTuple):
    """For each pulse: the index of its first point, its height, its charge and the maxima of both correlations."""

    start: NDArray[np.intp]
    height: Floats
    charge: Floats
    correlations: Floats


def find_runs(flags: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the start index and the stop index (exclusive) of each run of true `flags`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


class Restorer(FrozenModel):
    """The settings of the baseline restorer in the FIR's stream."""

    smoothing: Smoothing = 4
    """Each idle block moves the baseline by 2^-smoothing of the distance to the block's mean."""
    settling: Annotated[int, Field(ge=1, le=MAX_STREAM_RECORD)]
    """A block is idle if neither it nor this number of samples before it belongs to a pulse."""
    timeout: BlockCount
    """The baseline is reacquired after this number of blocks with a pulse and no idle block between them."""


class Fir(DecisionStage):
    """Finds pulses by a threshold, and assigns each to the class of the best-matching template.

    The fields from `threshold` to `dead_time` are registers in the VHDL core. Heights are in codes above the baseline.
    """

    result_type: ClassVar[np.dtype[np.void]] = FIR_RESULT

    kind: Literal["fir"]
    templates: tuple[tuple[int, ...], tuple[int, ...]]
    """The template of the low-amplitude class, and that of the high-amplitude class."""
    labels: tuple[int, int]
    """The classes of the two templates."""
    discharge: int | None = None
    """The class of saturated pulses. Without one they are rejected."""
    peak_tap_index: Annotated[int, Field(alias="lead", ge=0)]
    """The tap that is aligned with the point that the selection logic evaluates."""
    shift: Annotated[int, Field(ge=0, le=30)]
    height_weight: Annotated[int, Field(ge=0, le=MAX_WEIGHT)] = 0
    """The high-amplitude class's extra margin per code of height. In Garcia et al., height only breaks ties."""
    discharge_slope: Annotated[int, Field(ge=0, le=MAX_WEIGHT)] = 0
    """An extension of Garcia et al.: a pulse is also a discharge if a correlation is below this times its height."""

    threshold: Height
    """A pulse starts with the first point above this."""
    release: Height
    """It ends before the first point that is above neither this nor the threshold."""
    base_reference: Annotated[int, Field(ge=INT32.low, le=INT32.high)]
    """Both correlations must exceed this."""
    tie_height: Height
    """At this height and above, a tie selects the high-amplitude class."""
    saturation: int
    """A pulse that reaches this raw code is saturated."""
    dead_time: Annotated[int, Field(ge=0, le=MAX_DEAD_TIME)] = 0
    """In a stream, a pulse within this number of samples after a discharge or a clipped pulse gives no result."""
    restorer: Restorer | None = None
    """Tracks the baseline of a stream. Without a restorer, the baseline is the conditioning's `fixed_baseline`."""
    histogram_shift: HistogramShift = 0
    """In a stream, an event's histogram bin is its charge shifted right by this number of bits."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not TAP_COUNT_RANGE.low <= self.taps == len(self.templates[1]) <= TAP_COUNT_RANGE.high:
            raise ValueError(
                f"decision.templates has {self.taps} and {len(self.templates[1])} taps; "
                f"expected equal lengths from {TAP_COUNT_RANGE.low} to {TAP_COUNT_RANGE.high}"
            )
        if self.lookahead < 1:
            raise ValueError(
                f"decision.lead is {self.peak_tap_index}; the maximum for {self.taps} taps is {self.taps - 2}"
            )
        if self.discharge_slope and self.discharge is None:
            raise ValueError(f"decision.discharge_slope is {self.discharge_slope}, which requires decision.discharge")
        coefficient_range = Range(min(map(min, self.templates)), max(map(max, self.templates)))
        if not COEFFICIENT_RANGE.contains(coefficient_range):
            raise ValueError(
                f"decision.templates has coefficients from {coefficient_range.low} to {coefficient_range.high}; "
                f"they must fit {COEFFICIENT_RANGE.signed_bits} bits"
            )
        return self

    @override
    def validate_pipeline(self, pipeline: Pipeline) -> None:
        conditioning, window, adc = pipeline.conditioning, pipeline.conditioning.window, pipeline.input.adc
        unsupported_stages = {
            "layers": pipeline.layers,
            "front_end": pipeline.front_end,  # The FIR has a trigger of its own.
            "conditioning.area": conditioning.area,
            "conditioning.alignment": conditioning.alignment,
        }
        for key, stage in unsupported_stages.items():
            if stage:
                raise ValueError(f"{key} is set, but decision.kind 'fir' does not support it")
        if pipeline.features != UNSCALED_SAMPLES:
            raise ValueError(f"features is {pipeline.features!r}; decision.kind 'fir' requires samples with shift 0")
        if window.decimation > 1:
            raise ValueError(f"conditioning.window.decimation is {window.decimation}; decision.kind 'fir' requires 1")
        if conditioning.baseline and conditioning.baseline.stop > window.start:
            raise ValueError(
                f"conditioning.baseline ends at sample {conditioning.baseline.stop}; the FIR reads each sample once, "
                f"so the baseline must end before its window starts at sample {window.start}"
            )
        if sorted([*self.labels, self.discharge or 0][: self.class_count]) != [*range(len(pipeline.classes))]:
            raise ValueError(
                f"decision.labels is {list(self.labels)} and decision.discharge is {self.discharge}; "
                f"together they must name each of the {len(pipeline.classes)} classes once"
            )
        adc.validate_code("decision.saturation", self.saturation)
        margin_range = self.compute_margin_range(conditioning.compute_point_range(adc))
        if not INT32.contains(margin_range):
            raise ValueError(
                f"decision.shift is {self.shift}, so the margin needs {margin_range.signed_bits} bits; "
                "the maximum is 32"
            )

    @override
    def write_results(self, pipeline: Pipeline, pulse: ConditionedPulses, results: Results) -> None:
        results[:] = self.classify_records(pulse.points, pipeline.conditioning.sign * self.saturation + pulse.offset)

    @override
    def describe_size(self, pipeline: Pipeline) -> str:
        return f"two templates of {self.taps} taps"

    @property
    def unit(self) -> int:
        """The score's scale, which is 1: the score is a difference of correlations, not log-odds."""
        return 1

    @property
    def taps(self) -> int:
        """The length of each template."""
        return len(self.templates[0])

    @property
    def lookahead(self) -> int:
        """The number of later points that the correlations at a point depend on."""
        return self.taps - 1 - self.peak_tap_index

    @property
    def class_count(self) -> int:
        """Two, or three with discharges. This is also the label of a rejected pulse."""
        return 2 if self.discharge is None else 3

    @property
    def equivalent_front_end(self) -> FrontEnd | None:
        """A front end with the same restorer and hysteresis, so that both use one implementation; or None."""
        if not self.restorer:
            return None
        return FrontEnd(
            threshold=self.threshold,
            release=min(self.release, self.threshold),
            hold_off=min(self.dead_time, DURATION_RANGE.high),
            pre_trigger=self.restorer.settling,
            smoothing=self.restorer.smoothing,
            reacquire_timeout=self.restorer.timeout,
        )

    def compute_sum_range(self, points: Range) -> Range:
        """Return a range that contains each correlator's partial sums and rounding constant, for inputs in `points`."""
        magnitude = max(sum(map(abs, template)) for template in self.templates) * points.magnitude + 2**self.shift
        return Range(-magnitude, magnitude)

    def compute_margin_range(self, points: Range) -> Range:
        """Return a range that contains the margin and its partial sums, for inputs in `points`."""
        magnitude = self.compute_max_margin(self.compute_sum_range(points).high, self.height_weight)
        return Range(-magnitude, magnitude)

    def compute_max_margin(self, max_sum: int, height_weight: int) -> int:
        """Return a bound on the margin's magnitude, for sums of at most `max_sum` and the given `height_weight`."""
        return 2 * round_shift(max_sum, self.shift) + (height_weight << HEIGHT_BITS)

    def classify_records(self, points: Floats, headroom: Floats) -> Results:
        """Return the result of the first pulse in each row of `points`, which saturates at the height `headroom`.

        Each row is treated as if zeros preceded and followed it.
        """
        rows, pulses = self.find_first_pulses(points)
        events = np.zeros(len(points), dtype=EVENT)
        events["label"], events["reason"] = self.class_count, TOO_SMALL
        events[rows] = self.classify_pulses(pulses, headroom[rows])
        return select_fields(events, FIR_RESULT)

    def find_first_pulses(self, points: Floats) -> tuple[NDArray[np.intp], Pulses]:
        """Return the indices of the rows of `points` that contain a pulse, and the first pulse of each."""
        stream = np.pad(points, [(0, 0), (0, self.taps)])
        start, stop = self.find_gates(stream.ravel())
        rows, first_indices = np.unique(start // stream.shape[1], return_index=True)
        return rows, self.measure_pulses(stream.ravel(), start[first_indices], stop[first_indices])

    def find_gates(self, points: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the start index and the stop index (exclusive) of each pulse in the one-dimensional `points`."""
        run_starts, stop = find_runs(points > min(self.release, self.threshold))
        crossings = np.append(np.flatnonzero(points > self.threshold), len(points))
        start = crossings[np.searchsorted(crossings, run_starts)]
        return start[start < stop], stop[start < stop]

    def measure_pulses(self, points: Floats, start: NDArray[np.intp], stop: NDArray[np.intp]) -> Pulses:
        """Return the measurements of the pulses `points[start:stop]`. Correlations are computed only within them."""
        if not len(start):
            return Pulses(start, np.empty(0), np.empty(0), np.empty((0, 2)))
        offsets = np.cumsum(stop - start) - (stop - start)
        point_indices = np.repeat(start - offsets, stop - start) + np.arange((stop - start).sum())
        windows = sliding_window_view(np.pad(points, (self.peak_tap_index, self.lookahead)), self.taps)
        matrix, batch_size = np.array(self.templates, dtype=np.float64).T, _BATCH_VALUE_COUNT // self.taps
        sums = np.concatenate(
            [
                windows[point_indices[index : index + batch_size]] @ matrix
                for index in range(0, len(point_indices), batch_size)
            ]
        )
        return Pulses(
            start,
            height=np.maximum.reduceat(points[point_indices], offsets),
            charge=np.minimum(np.add.reduceat(points[point_indices], offsets), INT32.high),
            correlations=round_half_up(np.maximum.reduceat(sums, offsets) / 2**self.shift),
        )

    def classify_pulses(self, pulses: Pulses, headroom: Floats) -> Results:
        """Apply the selection logic to `pulses`, which saturate at the height `headroom`, and return their events."""
        low_correlation, high_correlation = pulses.correlations.T
        margin = high_correlation - low_correlation + self.height_weight * (pulses.height - self.tie_height)
        is_high_class = np.where(margin == 0, pulses.height >= self.tie_height, margin > 0)
        min_correlation = np.minimum(low_correlation, high_correlation)
        is_malformed = (min_correlation < self.discharge_slope * pulses.height) & bool(self.discharge_slope)
        rules = [pulses.height >= headroom, min_correlation <= self.base_reference, is_malformed]
        label, reason = (self.class_count, CLIPPED) if self.discharge is None else (self.discharge, 0)
        events = np.zeros(len(margin), dtype=EVENT)
        events["label"] = np.select(
            rules, [label, self.class_count, label], np.array(self.labels)[is_high_class.astype(int)]
        )
        events["reason"] = np.select(rules, [reason, OTHER, reason], 0)
        events["score"] = margin * (self.labels[1] - self.labels[0]) if self.discharge is None else np.abs(margin)
        events["charge"], events["height"], events["time"] = pulses.charge, pulses.height, pulses.start % 2**32
        return events
