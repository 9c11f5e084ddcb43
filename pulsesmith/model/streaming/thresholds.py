"""The thresholds that firmware can change at run time."""

from typing import Annotated

import numpy as np
from pydantic import Field

from pulsesmith.model.arithmetic import INT32, saturate
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.results import TOO_SMALL, Results
from pulsesmith.model.stages.fir import MAX_DEAD_TIME
from pulsesmith.model.streaming.front_end import FrontEnd, Height, HistogramShift, SampleCount

_Int32 = Annotated[int, Field(ge=INT32.low, le=INT32.high)]
FIR_THRESHOLD_NAMES = ("threshold", "release", "dead_time", "histogram_shift")


class Thresholds(FrozenModel):
    """Run-time thresholds. The first five apply to a stream's front end, and the last two to any result."""

    threshold: Height = 0
    release: Height = 0
    hold_off: SampleCount = 0
    dead_time: SampleCount = 0
    """The minimum distance from the previous pulse, in samples. The hold-off and the record length also apply."""
    histogram_shift: HistogramShift = 0
    cut: _Int32 = 0
    """With two classes, this is subtracted from the score, so a higher cut gives the second class fewer events."""
    smallest_charge: _Int32 = INT32.low
    """An event that the model accepts is rejected as too small if its charge is below this."""

    @classmethod
    def from_front_end(cls, front_end: FrontEnd | None) -> Thresholds:
        """Return the thresholds that leave the behaviour of a model with `front_end` unchanged."""
        return cls(**front_end.model_dump(include=set(cls.model_fields))) if front_end else cls()

    def applied(self, results: Results, class_count: int) -> Results:
        """Apply `cut` and `smallest_charge` to results.

        Args:
            results: The results of a model.
            class_count: The number of that model's classes.

        Returns:
            A copy of `results` with updated scores, labels and reasons.
        """
        adjusted_results = results.copy()
        if class_count == 2:
            adjusted_results["score"] = saturate(results["score"].astype(np.float64) - self.cut, INT32)
            adjusted_results["label"] = adjusted_results["score"] > 0
        adjusted_results["reason"][(results["reason"] == 0) & (results["charge"] < self.smallest_charge)] = TOO_SMALL
        adjusted_results["label"][adjusted_results["reason"] > 0] = class_count
        return adjusted_results


class FirThresholds(Thresholds):
    """The thresholds of the FIR's stream, which uses only the fields in `FIR_THRESHOLD_NAMES`."""

    dead_time: Annotated[int, Field(ge=0, le=MAX_DEAD_TIME)] = 0
    """A pulse that starts within this number of samples after a discharge or a clipped pulse gives no event."""
