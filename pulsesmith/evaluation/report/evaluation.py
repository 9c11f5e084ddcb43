"""The result of `evaluate`."""

import json
from typing import Any, Self

from pydantic import PrivateAttr

from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.measurement import Measurements, measure_model
from pulsesmith.evaluation.report.report_data import ReportData
from pulsesmith.evaluation.report.summary import build_summary
from pulsesmith.evaluation.report.validity_warnings import build_warnings
from pulsesmith.evaluation.report_output import save_report
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.io.notebook import embed_page

_FORMAT_NAME = "pulsesmith-evaluation"
EVALUATION_JSON_FILE = OutputKind("a pulsesmith evaluation", f'"format": "{_FORMAT_NAME}"'.encode())


class Evaluation(ReportData):
    """The results of a model on labelled events, as returned by `evaluate`.

    `print(evaluation)` shows the warnings and the summary. The attributes are the keys of the JSON report. A proportion
    has `count`, `total`, `value` and a 95% `interval`, and an AUC has the last two. A result is None if the events do
    not suffice for it.

    Attributes:
        verdict: The paragraphs of the summary.
        warnings: Reasons why the results may not hold for other events.
        model: The model's hash.
        sources: The names of the recordings.
        events: The number of evaluated events.
        held_out: Whether the events are only those that training held out.
        trained_on: The proportion of training events, among those that could be checked.
        energy_unit: "keVee" if the model has a calibration, and otherwise "ADC codes" of charge.
        background: The name of the class whose leakage is measured.
        mixed: The name of the class whose run also contains background events, or None.
        classes: For each true class, its row of the confusion matrix, its rejections and its rates.
        errors: The proportion of misclassified or rejected events. None with a mixed class.
        kappa: Cohen's kappa. None with a mixed class.
        separations: For up to four signal classes: `efficiency`, `leakage`, `auc`, `slices`, `charge_comparison`,
            `energy_alone`, `pre_trigger_alone`, `shape`, `drift` and `mixed_run`.
        worst_pulses: The events with the lowest scores for their true class, each with its `source` and `event` index.

    Example:
        >>> report = ps.evaluate("model.json", {"gamma": "gammas.npy", "neutron": "neutrons.npy"})
        >>> leakage = report.separations[0].leakage
        >>> print(leakage.count, leakage.total, leakage.interval)
        >>> report.save("report.html")
    """

    _events: LabelledEvents = PrivateAttr()
    _measurements: Measurements = PrivateAttr()

    @classmethod
    def from_events(cls, events: LabelledEvents) -> Self:
        """Return the evaluation of `events.model` on `events`."""
        measurements = measure_model(events)
        report = measurements.report
        text_fields = {"verdict": build_summary(events, report), "warnings": build_warnings(events, report)}
        evaluation = cls.model_validate(dict(report) | text_fields)
        evaluation._events, evaluation._measurements = events, measurements
        return evaluation

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON report: the key `format`, and one key for each attribute."""
        return {"format": _FORMAT_NAME, **self.model_dump(mode="json")}

    def to_json(self) -> str:
        """Return the JSON report, as `pulsesmith evaluate --json` prints it."""
        return json.dumps(self.to_dict(), indent=2)

    def to_html(self) -> str:
        """Return the full report as one HTML page with embedded figures, which needs no other file."""
        from pulsesmith.evaluation.report.html import render_evaluation  # matplotlib is slow to import.

        return render_evaluation(self, self._events, self._measurements)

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
        save_report(self, path, EVALUATION_JSON_FILE, force)

    def __str__(self) -> str:
        return "\n".join([*(f"Warning: {warning}" for warning in self.warnings), *self.verdict])

    def __repr__(self) -> str:
        return f"<Evaluation of model {self.model} on {self.events:,} events>"
