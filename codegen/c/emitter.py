"""The interfaces of the C back end's emitters.

An emitter computes what a stage's template lays out. `registry.py` maps each stage's `kind` to its emitter.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, cast

from pulsesmith.codegen.c.kernel import Kernel, Primitives
from pulsesmith.model import FrontEnd, Model
from pulsesmith.model.stages.feature_stage import FeatureStage

# The number of 32-bit values in one vector of a kernel.
VECTOR_LANE_COUNT = 4


class FeatureEmitter[Stage: FeatureStage]:
    """The C of a feature stage. Its template receives the emitter as `features`, and defines one function:

        INLINE void compute_features(const point_t *points, const pulse_t *pulse, feature_t *features)

    `get_point(points, index, pulse)` returns a conditioned point, for an `index` below `POINT_COUNT`. The pipeline
    allocates `features`, selects `feature_t` from the stage's ranges, and runs the layers. A subclass needs only
    `template`; the other members are optional.
    """

    template: ClassVar[str]
    simd_emitter: ClassVar[type[SimdFeatureEmitter] | None] = None
    """The emitter for the batch call. Without one, the batch call is a loop over the scalar code."""
    reads_raw_window: ClassVar[bool] = False
    """Whether the stage does its own conditioning. Its function then returns the charge, and has this signature:
    `int32_t compute_features(const psd_sample_t *window, int32_t baseline_q, feature_t *features)`."""
    stores_complements: ClassVar[bool] = False
    """Whether each feature is stored as the 16-bit value `FEATURE_BASE - feature`."""

    def __init__(self, model: Model, kernel: Kernel) -> None:
        self.model, self.kernel = model, kernel
        self.stage = cast(Stage, model.features)

    @property
    def description(self) -> str:
        """What the stage computes, for the overview comment."""
        return self.model.features.kind

    @property
    def primitives(self) -> Primitives:
        """The optional primitives that the template calls."""
        return Primitives()

    @property
    def storage_order(self) -> list[int] | None:
        """The reference's index of each stored feature, or None if the order is the reference's."""
        return None

    @property
    def min_buffer_length(self) -> int:
        """The number of elements that the template writes, if its vector stores go past the last feature."""
        return 0


class SimdFeatureEmitter(ABC):
    """The batch version of a feature stage. Its template receives the emitter as `simd.features`, and defines:

    NOINLINE void simd_compute_features(simd_group_t *group, simd_int16_t *features)
    """

    template: ClassVar[str]
    needs_fft_primitives: ClassVar[bool] = False

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def storage_order(self) -> list[int] | None:
        """The reference's index of each stored feature, or None if the order is the reference's."""
        return None

    @property
    def storage_offset(self) -> int | None:
        """The constant that is subtracted from each feature so that it fits 16 signed bits, if there is one."""
        return None

    def count_prefetch_calls(self) -> int:
        """Return how often the template calls `simd_prefetch()` for one group, apart from reading the records."""
        return 0

    @abstractmethod
    def count_stack_vectors(self) -> int:
        """Return the size of the template's local arrays, in vectors."""


class StreamLimits(NamedTuple):
    """The sizes and limits of the stream's front end that depend on the pipeline."""

    ring_length: int
    saturation_code: int
    max_duration: int
    """The maximum of the thresholds that are durations, in samples."""
    selftest_pulse_length: int


class PipelineEmitter(ABC):
    """The C of a kind of decision stage, from the record to the result. Templates receive it as `pipeline`."""

    source_template: ClassVar[str]
    """Defines `psd_classify`."""
    header_template: ClassVar[str]
    """Defines the macros from which `c/header.h.j2` takes the pipeline's declarations and comments."""
    stream_template: ClassVar[str]
    """Extends `c/stream.c.j2`."""
    loader_template: ClassVar[str]
    """Extends `c/loadable/loader.c.j2`."""
    adjusts_results: ClassVar[bool]
    """Whether the C has `psd_apply_thresholds`."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def score_unit(self) -> int | None:
        """The score of one unit of natural log-odds, or None if the score has no unit."""
        return None

    @property
    @abstractmethod
    def threshold_names(self) -> set[str]:
        """The fields of `Thresholds` that the C has."""

    @property
    @abstractmethod
    def min_event_spacing(self) -> int:
        """The minimum number of samples from one event of a stream to the next."""

    @property
    def operations_per_point(self) -> int:
        """An upper estimate of the operations for each point of the window, from which timeouts are derived."""
        return 50

    @abstractmethod
    def describe_reasons(self, is_adjustable: bool, loadable: bool) -> dict[int, str]:
        """Return the description of each rejection reason by its code, in the order in which the rules apply.

        If `is_adjustable`, the result includes the reasons that run-time thresholds and the stream add. If `loadable`,
        it covers all parameters of the model's structure, and names no value.
        """

    @abstractmethod
    def compute_stream_limits(self, front_end: FrontEnd) -> StreamLimits:
        """Return the sizes and limits of a stream with the settings in `front_end`."""

    @abstractmethod
    def build_context(
        self, features: FeatureEmitter[FeatureStage], kernel: Kernel, simd_families: tuple[str, ...], loadable: bool
    ) -> dict[str, object]:
        """Return the template variables of `source_template`, which include `primitives` and `simd`.

        Args:
            features: The emitter of the model's feature stage.
            kernel: The target's kernel.
            simd_families: The instruction set families for which the target has a vectorized batch call.
            loadable: Whether the code must suit all parameters of the model's structure.
        """
