"""The training metadata and the held-out metrics of a model. They do not affect its results."""

import math
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Input
from pulsesmith.model.stages.conditioning import Baseline


class ClassMetrics(NamedTuple):
    """One-versus-rest metrics, as in table 4 of Garcia et al. A rate with a zero denominator is NaN."""

    sensitivity: float
    specificity: float
    ppv: float
    npv: float


class HeldOutResults(FrozenModel):
    """The results of the integer model on held-out events, and the effect of quantization on them."""

    confusion: tuple[tuple[int, ...], ...]
    """Counts by true class (rows) and the integer model's label (columns). A last column may hold rejected events."""
    unquantized_errors: int
    changed_decisions: int
    median_score_error: float
    """|integer score - unquantized score|, in log-odds."""
    max_score_error: Annotated[float, Field(alias="largest_score_error")]

    @property
    def events(self) -> int:
        """The number of evaluated events."""
        return sum(map(sum, self.confusion))

    @property
    def errors(self) -> int:
        """The number of events that the integer model misclassified or rejected."""
        return self.events - sum(row[index] for index, row in enumerate(self.confusion))

    def compute_class_metrics(self, label: int) -> ClassMetrics:
        """Return the metrics of the class `label`. Its rejected events count as false negatives."""
        true_positives, (actual_count, predicted_count) = self.confusion[label][label], self._sum_marginals(label)
        true_negatives = self.events - actual_count - predicted_count + true_positives
        return ClassMetrics(
            sensitivity=_divide_or_nan(true_positives, actual_count),
            specificity=_divide_or_nan(true_negatives, self.events - actual_count),
            ppv=_divide_or_nan(true_positives, predicted_count),
            npv=_divide_or_nan(true_negatives, self.events - predicted_count),
        )

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        expected_agreement = sum(math.prod(self._sum_marginals(label)) for label in range(len(self.confusion)))
        return 1 - _divide_or_nan(self.errors * self.events, self.events**2 - expected_agreement)

    def _sum_marginals(self, label: int) -> tuple[int, int]:
        return sum(self.confusion[label]), sum(row[label] for row in self.confusion)


def _divide_or_nan(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else math.nan


class Candidate(FrozenModel):
    """A model that the `auto` search evaluated."""

    name: str
    instructions: int
    """The estimated instruction count on Cortex-M4."""
    leakage: float
    """Measured on training events outside its fit, at matched energies and equal acceptance for all candidates."""
    is_selected: Annotated[bool, Field(alias="chosen")] = False


class TimingRanges(FrozenModel):
    """The lowest and highest typical values among the training runs, classes and pulse heights, in samples."""

    position: tuple[float, float]
    """Where the leading edge reaches 50% of the height."""
    rise_time: tuple[float, float]
    """From 10% to 90% of the height."""
    width: tuple[float, float]
    """At 30% of the height."""


class ClassRanges(FrozenModel):
    """The heights of one class in ADC codes, and its typical widths in samples."""

    height: tuple[float, float]
    width: tuple[float, float]


class RunSignature(FrozenModel):
    """The properties of the training runs that the run check compares, and how they were measured."""

    sample_count: Annotated[int, Field(ge=2)]
    """The samples of a record, without zero padding at its end."""
    baseline: Baseline
    decimation: Annotated[int, Field(ge=1)]
    """The number of samples that are averaged into one point for the timing measurements."""
    polarity: Literal["positive", "negative"]
    is_bipolar: bool = False
    """Whether a training run has many pulses of the opposite polarity."""
    noise: Annotated[float, Field(ge=0)]
    """The baseline's rms in the noisiest training run, in ADC codes."""
    repeat_counts: Annotated[tuple[int, ...], Field(min_length=1)] = (1,)
    """How often the training runs store each sample."""
    timing: TimingRanges | None = None
    """None if training had too few pulses above the noise."""
    class_ranges: tuple[ClassRanges, ...] = ()
    """Only for a water Cherenkov tank, where the width changes severalfold with the class, and so with the height."""

    @model_validator(mode="after")
    def _validate_decimation(self) -> Self:
        if 2 * self.decimation > self.sample_count:
            raise ValueError(
                f"run_signature.decimation is {self.decimation}; "
                f"the maximum is {self.sample_count // 2}, half of run_signature.sample_count"
            )
        return self

    @property
    def sign(self) -> int:
        """The factor that makes the pulses positive."""
        return 1 if self.polarity == "positive" else -1


class MixedRunResults(FrozenModel):
    """The results of a model that was trained with a mixed run, on the held-out events that it accepts."""

    leaked_count: int
    """The events of the gamma run that get another label."""
    gamma_count: int
    leakage_interval: tuple[float, float]
    """At 95% confidence."""
    neutron_fraction: float | None = None
    """The neutron fraction of the mixed run, from the band fit. None if the fit does not resolve two bands."""
    efficiency: float | None = None
    """The estimated fraction of the mixed run's neutrons that pass."""


class BandResults(FrozenModel):
    """The band fit of a self-labelled model's scores, on the training events that it accepts."""

    resolved_charges: tuple[int, int]
    """The minimum and maximum charge at which the bands are resolved."""
    resolved_fraction: float
    """The fraction of the events that are at a resolved charge."""
    neutron_fraction: float
    efficiency: float
    """The estimated fraction of the neutrons that pass the cut."""


class SourceAdc(FrozenModel):
    """The digitizer whose records training converted to the model's input."""

    input: Input
    sample_count: Annotated[int, Field(ge=2)]
    """The samples of a record, without zero padding at its end."""
    polarity: Literal["positive", "negative"]
    saturation: int
    """The code at which its pulses clip."""


class BandSlice(FrozenModel):
    """The gamma band in one half octave of charge. Scores are in score units."""

    index: Annotated[int, Field(ge=0)]
    """The number of half octaves from a charge of 1."""
    event_count: Annotated[int, Field(ge=1)]
    distance: float
    """From the median score to the cut."""
    sigma: Annotated[float, Field(gt=0)]


class GammaResponse(FrozenModel):
    """The model's response to the gammas of its training, from which `analyze` corrects a run."""

    band: tuple[BandSlice, ...]
    pile_up_samples: tuple[Annotated[float, Field(ge=0)], ...]
    """For each class, the fraction of gammas that pile-up gives its label, divided by the pulses per sample."""


class Provenance(FrozenModel):
    """The metadata of the training run."""

    model: str
    recipe: str
    seed: int
    trained_on: int
    """The number of events that the weights were fitted to."""
    held_out: HeldOutResults
    changed_decisions: int
    """Decisions that quantization changed, among all `events`."""
    events: int
    cross_validation: HeldOutResults | None = None
    float_only_errors: dict[str, int] = {}  # noqa: RUF012 - pydantic copies defaults
    """Held-out errors of classifiers that were trained only for comparison, such as the variants in Ai et al."""
    fingerprints: str = ""
    """A hash sketch of the training events, with which `evaluate` recognises them."""
    held_out_thresholds: dict[str, int] = {}  # noqa: RUF012
    """For each class, the lowest split key of its held-out events."""
    run_signature: RunSignature | None = None
    mixed: str | None = None
    """The class whose run also contains events of the other class."""
    mixed_run: MixedRunResults | None = None
    gamma_leakage: float | None = None
    """The target fraction of gammas that pass the cut."""
    real_down_to: dict[str, int] = {}  # noqa: RUF012
    """For each class, the minimum measured charge. Below it, training used only attenuated pulses."""
    real_up_to: dict[str, int] = {}  # noqa: RUF012
    """For each class, the maximum measured charge. The gammas of a mixed run count as gammas."""
    gamma: str | None = None
    """The class whose leakage the cut limits."""
    gamma_response: GammaResponse | None = None
    self_labelled: bool = False
    """Whether the labels came from a band fit of one mixed run, so that the gamma leakage is an estimate."""
    bands: BandResults | None = None
    """Only if `self_labelled`. The rows of `held_out.confusion` are then bands, not true classes."""
    source_adc: SourceAdc | None = None
    candidates: tuple[Candidate, ...] = ()
    notes: tuple[str, ...] = ()
    """Warnings about the limits of this training run."""
