"""The results of `compare`. The field names are public: they are the keys of its JSON and the attributes in Python."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pulsesmith.comparison.sweeps import Condition
from pulsesmith.data import format_rate
from pulsesmith.evaluation.figure_of_merit import compute_figure_of_merit
from pulsesmith.evaluation.metrics import compute_auc, compute_binomial_interval, compute_roc_curve
from pulsesmith.evaluation.report_output import save_report
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.io.notebook import embed_page
from pulsesmith.model import Floats, Indices

METHOD_TITLES = {
    "default": "Default model",
    "fdpm-nonlinear": "Nonlinear",
    "fdpm-linear": "Linear",
    "nonlinear-no-fft": "Nonlinear without FFT",
    "linear-no-fft": "Linear without FFT",
    "nonlinear-no-norm": "Nonlinear, not normalised",
    "linear-no-norm": "Linear, not normalised",
    "cnn": "CNN",
    "lstm": "LSTM",
    "fci": "FCI",
    "charge-comparison": "Charge comparison",
    "zero-crossing": "Zero crossing",
    "pcnn": "PCNN",
    "ladder-gradient": "Ladder gradient",
    "fga": "FGA",
    "feps": "FEPS",
    "energy": "Energy",
}
SAMPLING_TITLES = {"all": "All test events", "energy": "Adversarial by energy", "crossing": "Adversarial by crossing"}
_FORMAT_NAME = "pulsesmith-comparison"
COMPARISON_JSON_FILE = OutputKind("a pulsesmith comparison", f'"format": "{_FORMAT_NAME}"'.encode())
_REFERENCE_LEAKAGE = 0.01
_ROC_POINT_COUNT = 100


@dataclass(frozen=True)
class SamplingMetrics:
    """The metrics of one method on one sampling of the test events.

    Attributes:
        events: The number of events in the sampling.
        errors: The number of misclassified events.
        accuracy: The fraction of correctly classified events.
        accuracy_interval: Its 95% Clopper-Pearson interval.
        auc: The area under the ROC curve, or None if the sampling has only one class.
        efficiency: The signal efficiency at selected points of the ROC curve.
        rejection: The background rejection at the same points.
    """

    events: int
    errors: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    auc: float | None
    efficiency: list[float] = field(repr=False)
    rejection: list[float] = field(repr=False)

    @classmethod
    def from_scores(cls, scores: Floats, is_accepted: NDArray[np.bool_], is_signal: NDArray[np.bool_]) -> Self:
        """Return the metrics of `scores` and of the decisions `is_accepted`, given the true classes `is_signal`."""
        event_count, correct_count = len(is_signal), int(np.count_nonzero(is_accepted == is_signal))
        accuracy_interval = compute_binomial_interval(correct_count, event_count)
        accuracy_fields = (event_count, event_count - correct_count, correct_count / event_count, accuracy_interval)
        if is_signal.all() or not is_signal.any():
            return cls(*accuracy_fields, None, [], [])
        efficiency, rejection = compute_roc_curve(scores, is_signal)
        # The stored points are evenly spaced along the curve and in the logarithm of the leakage.
        positions = efficiency - rejection + np.log10(1 - rejection + 1 / event_count) / 2
        indices = np.unique(np.searchsorted(positions, np.linspace(positions[0], positions[-1], _ROC_POINT_COUNT)))
        indices = np.union1d(indices, np.maximum(indices - 1, 0))
        roc_fields = (efficiency[indices].round(6).tolist(), rejection[indices].round(6).tolist())
        return cls(*accuracy_fields, compute_auc(scores, is_signal), *roc_fields)


@dataclass(frozen=True)
class MethodResult:
    """The results of one method under one condition: a row of a table.

    Attributes:
        method: The method's name, as in `--methods`.
        condition: The subsampling and the added noise.
        settings: A description of the tuned parameters, for each fold.
        tallies: The metrics on each sampling of the test events: "all", "energy" and "crossing".
        fom: The figure of merit of all test events, or None if two Gaussians do not fit their scores.
        fom_tall: The same for the upper half by pulse height. Peaks narrow with energy, so this fit succeeds more
            often.
        efficiency_at_1_percent: The maximum signal efficiency at a leakage of at most 1%. None with fewer than 100
            background test events.
        rejected: The number of test events that the method rejected.
        failure: The error message if the method could not be trained. The row then has no metrics.
    """

    method: str
    condition: Condition
    settings: list[str] = field(default_factory=list)
    tallies: dict[str, SamplingMetrics] = field(default_factory=dict)
    fom: float | None = None
    fom_tall: float | None = None
    efficiency_at_1_percent: float | None = None
    rejected: int = 0
    failure: str | None = None

    @classmethod
    def from_scores(
        cls,
        method: str,
        condition: Condition,
        *,
        settings: list[str],
        scores: Floats,
        is_rejected: NDArray[np.bool_],
        is_signal: NDArray[np.bool_],
        is_high_amplitude: NDArray[np.bool_],
        samplings: Mapping[str, Indices],
    ) -> Self:
        """Compute the metrics of a method's test scores.

        Args:
            method: The method's name.
            condition: The condition of the records.
            settings: A description of the tuned parameters, for each fold.
            scores: The score of each test event. A score above 0 predicts signal.
            is_rejected: Which events the method rejected. They count as predicted background.
            is_signal: The true class of each event.
            is_high_amplitude: Which events are in the upper half by pulse height.
            samplings: The indices of the events in each sampling.

        Returns:
            The row.
        """
        is_accepted = (scores > 0) & ~is_rejected
        efficiency = None
        if np.count_nonzero(~is_signal) * _REFERENCE_LEAKAGE >= 1:
            curve = compute_roc_curve(scores, is_signal)
            efficiency = float(curve.efficiency[curve.rejection >= 1 - _REFERENCE_LEAKAGE - 1e-12].max())
        return cls(
            method,
            condition,
            settings,
            tallies={
                name: SamplingMetrics.from_scores(scores[indices], is_accepted[indices], is_signal[indices])
                for name, indices in samplings.items()
            },
            fom=compute_figure_of_merit(scores),
            fom_tall=compute_figure_of_merit(scores[is_high_amplitude]),
            efficiency_at_1_percent=efficiency,
            rejected=int(is_rejected.sum()),
        )

    @property
    def title(self) -> str:
        """The method's display name."""
        return METHOD_TITLES[self.method]


@dataclass(frozen=True)
class ResultTable:
    """One table of a comparison.

    Attributes:
        name: "methods", the name of a sweep, or "table-1-rates", "table-1-noise" or "table-3" of Ai et al.
        title: The table's heading.
        rows: The results of each method under each condition.
    """

    name: str
    title: str
    rows: list[MethodResult]

    @property
    def rows_by_condition(self) -> dict[Condition, list[MethodResult]]:
        """The rows, grouped by their condition."""
        conditions = dict.fromkeys(row.condition for row in self.rows)
        return {condition: [row for row in self.rows if row.condition == condition] for condition in conditions}


@dataclass(frozen=True)
class Comparison:
    """The results of several methods on the same test events, as returned by `compare`.

    No method was trained or tuned on its test events. The attributes are the keys of the JSON report.

    Attributes:
        background: The name of the background class.
        signal: The name of the signal class.
        events: The number of events of each class.
        test_events: The number of test events of each class.
        samplings: The number of events in each sampling of the test events: "all", "energy" and "crossing".
        record_length: The number of samples in a record, before any subsampling.
        sample_rate_hz: The sample rate, before any subsampling.
        folds: The number of cross-validation folds, or None for the 7:1:2 split.
        seed: The seed of the split, the training and the added noise.
        warnings: Limits on what can be concluded from the tables.
        notes: The number of events that were sampled from a large run, and the scale of any added noise.
        tables: The table of all methods or the tables of Ai et al., and then one table for each sweep.

    Example:
        >>> result = ps.compare({"gamma": "gammas.npy", "neutron": "neutrons.npy"}, sample_rate="250MHz")
        >>> print(result["fci"].tallies["all"].auc)
        >>> result.save("comparison.html")
    """

    background: str
    signal: str
    events: dict[str, int]
    test_events: dict[str, int]
    samplings: dict[str, int]
    record_length: int
    sample_rate_hz: float
    folds: int | None
    seed: int
    warnings: list[str]
    notes: list[str]
    tables: list[ResultTable]

    def __getitem__(self, method: str) -> MethodResult:
        """Return the first row of `method`. Except in the tables of Ai et al., it is for the unmodified records.

        Raises `KeyError` if the method was not run.
        """
        return {row.method: row for table in self.tables[::-1] for row in table.rows[::-1]}[method]

    @property
    def summary(self) -> str:
        """A description of the events and of their split."""
        class_counts = " and ".join(f"{count:,} {name}" for name, count in self.events.items())
        test_count = sum(self.test_events.values())
        split = f"{self.folds}-fold cross-validation" if self.folds else f"7:1:2 split with {test_count:,} test events"
        return (
            f"{class_counts} events of {self.record_length:,} samples at {format_rate(self.sample_rate_hz)}; {split}; "
            f"seed {self.seed}. The signal class is {self.signal}."
        )

    def describe_condition(self, condition: Condition) -> str:
        """Return the sample rate and the noise of `condition`, such as "20 MS/s, white noise, 40 dB"."""
        sample_rate = format_rate(float(f"{self.sample_rate_hz / condition.subsampling:.4g}"))
        return ", ".join(filter(None, [sample_rate, condition.describe_noise()]))

    def to_json(self) -> str:
        """Return the JSON report, as `pulsesmith compare --json` prints it. An undefined metric is null."""
        return json.dumps({"format": _FORMAT_NAME, **asdict(self)}, allow_nan=False)

    def to_html(self) -> str:
        """Return the tables and plots as one HTML page with embedded figures, which needs no other file."""
        from pulsesmith.comparison.html import render_comparison  # matplotlib is slow to import.

        return render_comparison(self)

    def _repr_html_(self) -> str:
        return embed_page(self.to_html())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the report to a file. An existing pulsesmith report of the same format is replaced.

        Args:
            path: The output file: JSON if its name ends in .json, and otherwise HTML.
            force: Whether to replace an existing file that is not such a report.

        Raises:
            PulsesmithError: `path` cannot be written, or is another kind of file and `force` is false.
        """
        save_report(self, path, COMPARISON_JSON_FILE, force)
