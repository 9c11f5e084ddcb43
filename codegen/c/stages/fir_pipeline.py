"""The C emitter of the `fir` decision: a threshold, two correlators and the class selection."""

from typing import NamedTuple, cast, override

import numpy as np

from pulsesmith.codegen.c.emitter import FeatureEmitter, PipelineEmitter, StreamLimits
from pulsesmith.codegen.c.integers import select_type_bits
from pulsesmith.codegen.c.kernel import Kernel, Primitives
from pulsesmith.model import Fir, FrontEnd, Model, Range
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.loadable.bounds import compute_max_template_norm, get_coefficient_range, select_word_widths
from pulsesmith.model.results import CLIPPED, OTHER, TOO_SMALL
from pulsesmith.model.stages.feature_stage import FeatureStage
from pulsesmith.model.stages.fir import MAX_DEAD_TIME
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH
from pulsesmith.model.streaming.thresholds import FIR_THRESHOLD_NAMES

_TAPS_PER_CHUNK = 8
_MAX_SEGMENT_LENGTH = 64


class Correlator(NamedTuple):
    """The FIR's coefficients, and the types and buffer size of its correlations."""

    sum_bits: int
    max_point: int
    is_packed: bool
    """Whether the operands fit 16 bits and the sums fit 32 bits, which the kernels' dot products require."""
    segment_length: int
    """The maximum number of points of a pulse that are correlated from one buffer."""
    chunks: list[list[list[int]]]
    """Four rows for each eight taps: both templates, then both delayed by one tap. The last chunk is zero-padded."""


class FirPipelineEmitter(PipelineEmitter):
    """The pipeline of a FIR, which finds and classifies the pulses of a record or a stream."""

    source_template = "c/stages/fir_pipeline.c.j2"
    header_template = "c/stages/fir_pipeline.h.j2"
    stream_template = "c/stages/fir_stream.c.j2"
    loader_template = "c/loadable/fir_loader.c.j2"
    adjusts_results = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._fir = cast(Fir, model.decision)

    @property
    @override
    def threshold_names(self) -> set[str]:
        return set(FIR_THRESHOLD_NAMES) if self._fir.restorer else set()

    @property
    @override
    def min_event_spacing(self) -> int:
        return 2

    @property
    @override
    def operations_per_point(self) -> int:
        return super().operations_per_point + 2 * self._fir.taps

    @override
    def describe_reasons(self, is_adjustable: bool, loadable: bool) -> dict[int, str]:
        fir = self._fir
        threshold = "the threshold" if loadable else f"{fir.threshold} codes"
        saturation = "saturation code" if loadable else f"code {fir.saturation}"
        reasons = {TOO_SMALL: f"no sample is more than {threshold} from the baseline"}
        if fir.discharge is None:
            reasons[CLIPPED] = f"the pulse reaches the {saturation}"
        return reasons | {OTHER: "the pulse does not match the templates"}

    @override
    def compute_stream_limits(self, front_end: FrontEnd) -> StreamLimits:
        return StreamLimits(
            # A power of two that holds one block and the preceding samples that the correlations need.
            ring_length=1 << (RESTORER_BLOCK_LENGTH + self._fir.taps - 2).bit_length(),
            saturation_code=self._fir.saturation,
            max_duration=MAX_DEAD_TIME,
            # An event needs up to `taps` samples after the end of its pulse.
            selftest_pulse_length=4 * self._fir.taps + RESTORER_BLOCK_LENGTH,
        )

    @override
    def build_context(
        self, features: FeatureEmitter[FeatureStage], kernel: Kernel, simd_families: tuple[str, ...], loadable: bool
    ) -> dict[str, object]:
        correlator = self._build_correlator(loadable)
        primitives = Primitives(
            needs_group_products=correlator.is_packed and not kernel.has_vector_dot_product,
            packed_sum_widths=(32,) if correlator.is_packed and kernel.has_vector_dot_product else (),
        )
        return {
            "primitives": primitives,
            "simd": None,
            "correlator": correlator,
            "max_template_norm": compute_max_template_norm(self.model, self._fir),
        }

    def _build_correlator(self, loadable: bool) -> Correlator:
        conditioning, templates = self.model.conditioning, np.array(self._fir.templates)
        point_range = conditioning.compute_point_range(self.model.input.adc)
        sum_bits = select_type_bits(self._fir.compute_sum_range(point_range))
        operand_range = Range.union([point_range, Range(int(templates.min()), int(templates.max()))])
        if loadable:
            sum_bits = select_word_widths(self.model).sum_bits
            operand_range = Range.union([point_range, get_coefficient_range(self.model)])
        padding_count = -(self._fir.taps + 1) % _TAPS_PER_CHUNK + 1
        rows = np.vstack([np.pad(templates, [(0, 0), (delay, padding_count - delay)]) for delay in (0, 1)])
        return Correlator(
            sum_bits=sum_bits,
            max_point=point_range.magnitude,
            is_packed=sum_bits == 32 and INT16.contains(operand_range),
            segment_length=min(conditioning.window.points, _MAX_SEGMENT_LENGTH),
            chunks=rows.reshape(len(rows), -1, _TAPS_PER_CHUNK).swapaxes(0, 1).tolist(),
        )
