"""The input and the result of a recipe's fit function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pulsesmith.data.dataset import Dataset
from pulsesmith.evaluation.float_reference import FloatReference
from pulsesmith.model import Indices, Model, Records
from pulsesmith.training.options import TrainingOptions

type Progress = Callable[[str, int, int, str], None]
"""Called with the task name, the completed epochs, the total epochs and a status text."""

MAIN_TASK = "training"


@dataclass(frozen=True)
class TrainingContext:
    """The input of one fit: the main fit or a fold. A recipe must use only the training and validation events."""

    data: Dataset
    settings: TrainingOptions
    training_indices: Indices
    validation_indices: Indices
    progress: Progress
    task: str = MAIN_TASK

    def start_stage(self, stage: str = "") -> Callable[[int, str], None]:
        """Report the start of `stage`, and return a callback that takes the completed epochs and a status text."""
        report = partial(self.progress, f"{self.task}, {stage}" if stage else self.task)
        report(0, self.settings.epoch_count, "")
        return lambda epoch, status: report(epoch, self.settings.epoch_count, status)


@dataclass(frozen=True)
class FitResult:
    """An integer model, and the floating-point classifiers that it is compared with."""

    model: Model
    float_reference: FloatReference
    comparison_classifiers: Mapping[str, Callable[[Records], Indices]] = field(default_factory=dict)
    """By name, functions from records to labels that are trained only for comparison."""
    provenance_fields: Mapping[str, object] = field(default_factory=dict)
    """Further fields of the model's `Provenance`."""
    label_records: Callable[[Records], Indices] | None = None
    """Only for a self-labelled fit: returns the more probable band of each record, as a label of the model."""
