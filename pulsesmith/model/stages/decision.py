"""The `margin` decision: from the last layer's outputs to a label and a score."""

from typing import Annotated, ClassVar, Literal, override

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pulsesmith.model.arithmetic import EXACT_LIMIT, INT32, Floats, Range, divide_and_round, saturate
from pulsesmith.model.results import RESULT, Results
from pulsesmith.model.stages.conditioning import ConditionedPulses
from pulsesmith.model.stages.decision_stage import DecisionStage, Pipeline
from pulsesmith.model.stages.energy import Cut


class Decision(DecisionStage):
    """Computes `score = saturate(round(margin * 2**shift / divisor))`, and the label.

    Two classes have one output, which is the margin; a positive score selects the second class. More classes have one
    output each; the label is the index of the first maximum, and the margin is the maximum minus the second-highest
    output. With a `background`, the margin is the maximum of the other outputs minus the background's output, and the
    class of that maximum is selected only if the score is positive.
    """

    result_type: ClassVar[np.dtype[np.void]] = RESULT

    kind: Literal["margin"]
    shift: Annotated[int, Field(ge=0, le=30)]
    unit: Annotated[int, Field(ge=1, le=INT32.high)]
    """The score that equals one unit of natural log-odds. The computation does not use it."""
    cut: Cut | None = None
    """A charge-dependent offset that is subtracted from the score, which then saturates again."""
    background: Annotated[int, Field(ge=0)] | None = None
    """With a cut and more than two classes: the label of the class whose leakage the cut limits."""

    @override
    def validate_pipeline(self, pipeline: Pipeline) -> None:
        class_count, activations = len(pipeline.classes), [layer.activation for layer in pipeline.layers]
        if activations != ["relu"] * (len(activations) - 1) + ["none"]:
            raise ValueError(f"layers has the activations {activations}; expected 'none' last, and 'relu' before it")
        *input_ranges, output_ranges = pipeline.compute_layer_ranges()
        if len(output_ranges) != (expected_count := 1 if class_count == 2 else class_count):
            raise ValueError(
                f"layers.{len(activations) - 1} has {len(output_ranges)} outputs; "
                f"expected {expected_count} for {class_count} classes"
            )
        for index, ranges in enumerate(input_ranges):
            if (width := Range.union(ranges).signed_bits) > INT32.signed_bits:
                raise ValueError(f"the inputs of layers.{index} need {width} bits; the maximum is 32")
        if (magnitude := self.compute_numerator_range(output_ranges).magnitude) > 2**62:
            raise ValueError(
                f"decision.shift is {self.shift}, so the score's numerator can reach {magnitude}; the maximum is 2^62"
            )
        self._validate_background(class_count)

    def _validate_background(self, class_count: int) -> None:
        if self.background is None:
            if self.cut and class_count > 2:
                raise ValueError(f"decision.background is missing; decision.cut requires it for {class_count} classes")
        elif not self.cut:
            raise ValueError(f"decision.background is {self.background}, which requires decision.cut")
        elif class_count == 2 or self.background >= class_count:
            raise ValueError(
                f"decision.background is {self.background} with {class_count} classes; "
                "expected the label of one of three or more classes"
            )

    @override
    def write_results(self, pipeline: Pipeline, pulse: ConditionedPulses, results: Results) -> None:
        outputs = pipeline.compute_activations(pulse)[-1]
        results["label"], results["score"] = self(outputs, pulse.divisor, pulse.charge)
        results["charge"] = pulse.charge

    @override
    def describe_size(self, pipeline: Pipeline) -> str:
        return "layers " + "-".join(str(len(ranges)) for ranges in pipeline.compute_layer_ranges())

    def compute_numerator_range(self, outputs: list[Range]) -> Range:
        """Return the range of `margin * 2**shift`, given the ranges of the last layer's `outputs`."""
        low, high = Range.union(outputs)
        if len(outputs) == 1:
            return Range(low << self.shift, high << self.shift)
        return Range(0 if self.background is None else low - high << self.shift, high - low << self.shift)

    def __call__(self, outputs: Floats, divisor: Floats, charge: Floats) -> tuple[NDArray[np.intp], Floats]:
        """Return the label and the score of each event, from its row of `outputs`, its `divisor` and its `charge`."""
        # A numerator that is too large for float64 to divide exactly saturates the score in any case.
        numerators = np.clip(compute_margins(outputs, self.background) * 2**self.shift, -EXACT_LIMIT, EXACT_LIMIT)
        scores = saturate(divide_and_round(numerators, divisor), INT32)
        if self.cut:
            scores = saturate(scores - self.cut(charge), INT32)
        return self.select_labels(outputs, scores), scores

    def select_labels(self, outputs: Floats, scores: Floats) -> NDArray[np.intp]:
        """Return the label of each row of `outputs`, given its value in `scores`, which includes the cut."""
        if self.background is None:
            return select_argmax_labels(scores[:, None] if outputs.shape[1] == 1 else outputs)
        return np.where(scores > 0, select_argmax_labels(_mask_output(outputs, self.background)), self.background)


def _mask_output(outputs: Floats, label: int) -> Floats:
    return np.where(np.arange(outputs.shape[1]) == label, -np.inf, outputs)


def compute_margins(outputs: Floats, background: int | None = None) -> Floats:
    """Return the margin of each row of `outputs`, as `Decision` defines it for the label `background` or None."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    if background is not None:
        margins: Floats = _mask_output(outputs, background).max(axis=1) - outputs[:, background]
        return margins
    sorted_outputs = np.sort(outputs, axis=1)
    return sorted_outputs[:, -1] - sorted_outputs[:, -2]


def select_argmax_labels(outputs: Floats) -> NDArray[np.intp]:
    """Return the label of each row of `outputs`: the index of its maximum, or whether a single output is positive."""
    labels: NDArray[np.intp] = (outputs[:, 0] > 0).astype(np.intp) if outputs.shape[1] == 1 else outputs.argmax(axis=1)
    return labels
