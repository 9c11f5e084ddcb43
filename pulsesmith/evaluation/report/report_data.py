"""The data of the report. The field names are public: they are the keys of its JSON and the attributes in Python."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import computed_field

from pulsesmith.evaluation.metrics import compute_auc, compute_binomial_interval
from pulsesmith.model import Floats
from pulsesmith.model.base import FrozenModel

type DriftKind = Literal["gain", "offset", "noise", "pulse length", "trigger shift"]


class Proportion(FrozenModel):
    """`count` events out of `total`."""

    count: int
    total: int

    @classmethod
    def from_mask(cls, mask: NDArray[np.bool_]) -> Self:
        """Return the proportion of true elements in `mask`."""
        return cls(count=int(mask.sum()), total=len(mask))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def value(self) -> float | None:
        """`count / total`, or None if `total` is 0."""
        return self.count / self.total if self.total else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Clopper-Pearson interval. If `count` is 0, it ends at the one-sided limit of about `3 / total`."""
        if self.total and not self.count:
            return 0, 1 - 0.05 ** (1 / self.total)
        return compute_binomial_interval(self.count, self.total)


class Auc(FrozenModel):
    """The area under a ROC curve, with a conservative 95% interval."""

    value: float
    interval: tuple[float, float]

    @classmethod
    def from_scores(cls, scores: Floats, is_signal: NDArray[np.bool_]) -> Self:
        """Return the AUC of `scores`. `is_signal` must include both classes."""
        value, signal_count = compute_auc(scores, is_signal), int(is_signal.sum())
        # A binomial proportion with this sample size has the same variance as the AUC of a random score.
        effective_count = 3 * signal_count * (len(is_signal) - signal_count) / (len(is_signal) + 1)
        return cls(value=value, interval=compute_binomial_interval(value * effective_count, effective_count))


class LeakagePair(FrozenModel):
    """The leakage of both methods, with the tightest cuts that accept as many signal events as the model does.

    It includes only the energies at which the model accepts signal events.
    """

    model: Proportion
    charge_comparison: Proportion


class EnergySlice(FrozenModel):
    """The results for the non-rejected events with an energy from `low` up to, but excluding, `high`."""

    low: float
    high: float
    efficiency: Proportion
    leakage: Proportion
    figure_of_merit: float | None
    head_to_head: LeakagePair | None
    """The leakage of the model and of charge comparison at equal signal acceptance."""
    charge_comparison_figure_of_merit: float | None


class BaselineResult(FrozenModel):
    """The result of tuned charge comparison on the same events as the model."""

    gates: tuple[str, ...]
    """A description of the gates for each half of the events. They are tuned on the other half."""
    auc: Auc
    leakage: LeakagePair
    better: Literal["model", "charge comparison"] | None
    """The method with less leakage. None if the difference is under 20% or not significant, or if it favours a model
    that fails the gamma control."""


class ShapeResult(FrozenModel):
    """The separation of two classes after pulses are attenuated so that both have the same charge spectrum."""

    information: bool | None
    """Whether the classes differ in pulse shape. None if the test is inconclusive."""
    pairs: int
    """The number of event pairs, each with one event of either class."""
    probe: Auc
    """The AUC of a linear classifier of aligned, normalized pulses, which does not depend on the model."""
    model: Auc
    """The model's AUC. Both AUCs are the lower of two values: with and without photon noise in the attenuation."""
    efficiency: Proportion
    leakage: Proportion


class DriftResult(FrozenModel):
    """The model's results on a sample of the events, after one simulated drift."""

    kind: DriftKind
    amount: float
    """ADC codes for an offset, the pulse's delay in samples for a trigger shift, and otherwise a factor."""
    efficiency: Proportion
    leakage: Proportion
    rejected: Proportion


class GammaControl(FrozenModel):
    """For both runs, the events in the lower half of the gamma band that the model classifies as signal."""

    mixed_run: Proportion
    gamma_run: Proportion
    expected_neutron_count: float
    """The number of neutrons that the band fit expects among the mixed run's selected events."""
    is_consistent: bool
    """Whether the mixed run's gammas are accepted no more often, and score no higher, than the gamma run's."""


class MixedRun(FrozenModel):
    """The band fit's results for the non-rejected events of a mixed run."""

    neutron_fraction: float
    efficiency: float
    """The estimated fraction of the neutrons that the model accepts."""
    gamma_control: GammaControl | None
    """None if the gamma band has too few events."""


class Separation(FrozenModel):
    """The separation of one signal class from the background. A result is None if the events do not suffice for it."""

    signal: str
    efficiency: Proportion
    """The non-rejected signal events that are classified as signal."""
    leakage: Proportion
    """The non-rejected background events that are classified as signal."""
    slices: tuple[EnergySlice, ...]
    drift: tuple[DriftResult, ...]
    auc: Auc | None = None
    charge_comparison: BaselineResult | None = None
    energy_alone: Auc | None = None
    """The AUC of a classifier that gets only the energy."""
    pre_trigger_alone: Auc | None = None
    """The AUC of a classifier that gets only the samples before the pulse."""
    shape: ShapeResult | None = None
    mixed_run: MixedRun | None = None
    """Only for a mixed class in which the band fit resolves two bands."""

    @property
    def has_failed_gamma_control(self) -> bool:
        """Whether the mixed run's gammas score higher than the gamma run's."""
        control = self.mixed_run.gamma_control if self.mixed_run else None
        return control is not None and not control.is_consistent


class ClassResults(FrozenModel):
    """The results for the events of one true class. With a mixed class, the four rates are None."""

    name: str
    events: int
    """The number of events."""
    called: dict[str, int]
    """The number of events by predicted class: a row of the confusion matrix."""
    rejected: dict[str, int]
    """The number of rejected events by reason."""
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    real_down_to: float | None = None
    """The minimum energy of the class's measured training events."""
    real_up_to: float | None = None
    """The maximum energy of the class's measured training events."""

    @property
    def rejected_count(self) -> int:
        """The number of events that were rejected for any reason."""
        return sum(self.rejected.values())


class WorstPulse(FrozenModel):
    """An event with one of the lowest scores for its true class."""

    source: str
    event: int
    """The event's index in `source`, from 0."""
    true: str
    """The true class."""
    called: str
    """The predicted class."""
    score: float
    energy: float


class ReportData(FrozenModel):
    """The results of a model on labelled events."""

    verdict: tuple[str, ...] = ()
    """The paragraphs of the summary."""
    warnings: tuple[str, ...] = ()
    model: str
    """The model's hash."""
    sources: tuple[str, ...]
    events: int
    """The number of evaluated events."""
    held_out: bool
    """Whether the events are only those that training held out."""
    trained_on: Proportion | None
    """The training events among those that the model's fingerprints can check. None if it has no fingerprints."""
    energy_unit: str
    background: str
    mixed: str | None
    classes: tuple[ClassResults, ...]
    errors: Proportion | None
    """The misclassified and the rejected events. None with a mixed class."""
    kappa: float | None
    """Cohen's kappa. None with a mixed class."""
    separations: tuple[Separation, ...]
    worst_pulses: tuple[WorstPulse, ...]
