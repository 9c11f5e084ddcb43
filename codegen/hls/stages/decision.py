"""The HLS emitter of the decision that follows dense layers."""

from pulsesmith.codegen.hls.ap_types import compute_table_range
from pulsesmith.codegen.hls.feature_emitter import Primitive
from pulsesmith.model import Decision, Model, Range
from pulsesmith.model.stages.energy import KNOT_STEP


class MarginEmitter:
    """Two processes, which compute the score and label from the logits, and send the result."""

    template = "hls/stages/decision.cpp.j2"
    knot_step_bits = KNOT_STEP.bit_length() - 1

    def __init__(self, stage: Decision, model: Model) -> None:
        self.stage = stage
        self.has_tables = bool(stage.cut)
        self.primitives: set[Primitive] = {"clamp", "compute_log_charge"} if stage.cut else set()
        self.knot_range = compute_table_range(stage.cut.knots if stage.cut else ())
        logit_ranges = model.compute_layer_ranges()[-1]
        self.numerator_range = stage.compute_numerator_range([Range.union(logit_ranges)] * len(logit_ranges))
        """The range of the score before its division and saturation."""
        self.offset_numerator_bits = max(self.numerator_range.signed_bits, 48) + 1
        """The width of the numerator after `divisor << 31` is added to it."""
