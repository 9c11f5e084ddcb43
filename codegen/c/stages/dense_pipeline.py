"""The C emitter of the `margin` decision: features, dense layers, a score and the rejection rules."""

from dataclasses import replace
from typing import cast, override

from pulsesmith.codegen.c import simd
from pulsesmith.codegen.c.emitter import FeatureEmitter, PipelineEmitter, StreamLimits
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.codegen.c.layers import build_input_buffers, build_layers, select_bounds, select_partial_sum_length
from pulsesmith.codegen.c.stages.alignment import select_peak_search
from pulsesmith.model import Decision, FrontEnd, Model, Thresholds
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.loadable.block import read_parameters
from pulsesmith.model.results import CLIPPED, OUT_OF_WINDOW, PILED_UP, TOO_SMALL
from pulsesmith.model.stages.energy import Cut
from pulsesmith.model.stages.feature_stage import FeatureStage
from pulsesmith.model.streaming.front_end import DURATION_RANGE, RESTORER_BLOCK_LENGTH

# From this baseline length on, loading four sample pairs at a time saves more than finding a word boundary costs.
_MIN_ALIGNED_SUM_LENGTH = 64


class DensePipelineEmitter(PipelineEmitter):
    """The pipeline of a model that decides through dense layers."""

    source_template = "c/stages/dense_pipeline.c.j2"
    header_template = "c/stages/dense_pipeline.h.j2"
    stream_template = "c/stages/dense_stream.c.j2"
    loader_template = "c/loadable/dense_loader.c.j2"
    adjusts_results = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._decision = cast(Decision, model.decision)

    @property
    @override
    def score_unit(self) -> int:
        return self._decision.unit

    @property
    @override
    def threshold_names(self) -> set[str]:
        result_names = {"cut", "smallest_charge"} if len(self.model.classes) == 2 else {"smallest_charge"}
        stream_names = set(Thresholds.model_fields) - {"cut"} if self.model.front_end else set()
        return result_names | stream_names

    @property
    @override
    def min_event_spacing(self) -> int:
        return self.model.input.record_length

    @override
    def describe_reasons(self, is_adjustable: bool, loadable: bool) -> dict[int, str]:
        if not (rejection := self.model.rejection):
            stream_reasons = {
                CLIPPED: "a record of the stream reaches the saturation code",
                PILED_UP: "a record of the stream contains a second pulse",
            }
            threshold_reasons = {TOO_SMALL: "the charge is less than the run-time threshold smallest_charge"}
            return (stream_reasons if self.model.front_end else {}) | threshold_reasons if is_adjustable else {}
        reasons = {
            CLIPPED: f"the peak reaches the code {rejection.saturation}",
            TOO_SMALL: f"the pulse is not clipped, but its charge is less than {rejection.smallest_charge}",
            PILED_UP: "neither reason above applies, but the window contains a second pulse",
        }
        if loadable:
            return reasons | {
                CLIPPED: "the peak reaches the model's saturation code",
                TOO_SMALL: "the pulse is not clipped, but its charge is less than the model's minimum",
                OUT_OF_WINDOW: "no reason above applies, but the pulse is too early or too late",
            }
        if (anchors := rejection.anchors) and (alignment := self.model.conditioning.alignment):
            anchor_name = "steepest rise" if alignment.edge else "peak"
            reasons[OUT_OF_WINDOW] = (
                f"no reason above applies, but the {anchor_name} is outside samples {anchors[0]} to {anchors[1]}"
            )
        return reasons

    @override
    def compute_stream_limits(self, front_end: FrontEnd) -> StreamLimits:
        return StreamLimits(
            ring_length=round_up(front_end.pre_trigger, RESTORER_BLOCK_LENGTH) + RESTORER_BLOCK_LENGTH,
            saturation_code=front_end.saturation or 0,
            max_duration=DURATION_RANGE.high,
            selftest_pulse_length=self.model.input.record_length,
        )

    @override
    def build_context(
        self, features: FeatureEmitter[FeatureStage], kernel: Kernel, simd_families: tuple[str, ...], loadable: bool
    ) -> dict[str, object]:
        model = _add_optional_parameters(self.model) if loadable else self.model
        decision, bounds = cast(Decision, model.decision), select_bounds(model, loadable)
        output_ranges = [bounds[-1].output_range] * len(model.layers[-1].biases)
        layers, search = build_layers(model, features, kernel, bounds), select_peak_search(model, kernel)
        row_layers = [layer for layer in layers if not (layer.groups or layer.terms or layer.pairs)]
        has_even_rounding = any(dense.rounding_mode == "even" for dense in model.layers)
        primitives = replace(
            features.primitives,
            needs_logarithm=features.primitives.needs_logarithm or bool(decision.cut),
            needs_even_rounding=features.primitives.needs_even_rounding or has_even_rounding,
            needs_saturating_subtraction=features.primitives.needs_saturating_subtraction or bool(decision.cut),
            needs_aligned_sum=self._needs_aligned_sum(kernel),
            needs_packed_comparison=bool(search and search.is_packed),
            needs_group_products=any(layer.groups for layer in layers),
            needs_sparse_products=any(layer.terms for layer in layers),
            offset_pair_count=layers[0].input_count // 2 if layers[0].pairs else 0,
            partial_sum_length=select_partial_sum_length(layers, bounds, loadable),
            packed_sum_widths=tuple(sorted({layer.sum_bits for layer in row_layers if layer.is_packed})),
            wide_sum_widths=tuple(sorted({layer.sum_bits for layer in layers if not layer.is_packed})),
        )
        return {
            "primitives": primitives,
            "simd": simd.build_layout(model, features, simd_families, loadable),
            "search": search,
            "layers": layers,
            "layer_bounds": bounds,
            "input_buffers": build_input_buffers(layers, features.min_buffer_length),
            "decision": decision,
            "can_score_overflow": decision.compute_numerator_range(output_ranges).signed_bits > 32,
            "anchor_limits": model.rejection and model.rejection.anchors,
        }

    def _needs_aligned_sum(self, kernel: Kernel) -> bool:
        baseline = self.model.conditioning.baseline
        has_long_baseline = baseline is not None and baseline.length >= _MIN_ALIGNED_SUM_LENGTH
        has_int16_codes = self.model.input.adc.range.high <= INT16.high
        return kernel.has_packed_instructions and not kernel.has_vectors and has_long_baseline and has_int16_codes


def _add_optional_parameters(model: Model) -> Model:
    """Return a model with the results of `model`, and with the cut and the anchors of its parameter block."""
    values = {name: value.tolist() for name, value in read_parameters(model).items()}
    decision, rejection = model.decision, model.rejection
    if "cut_knots" in values:
        decision = decision.model_copy(update={"cut": Cut(first=values["cut_first"], knots=values["cut_knots"])})
    if rejection:
        rejection = rejection.model_copy(update={"anchors": tuple(values["anchors"])})
    return model.model_copy(update={"decision": decision, "rejection": rejection})
