"""The description that an instrument sends, so that a host needs no model file."""

from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from pulsesmith.model import Coding, Model
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.class_names import validate_class_names
from pulsesmith.model.input import Input
from pulsesmith.model.results import REJECTED
from pulsesmith.model.stages.energy import Calibration


class Description(FrozenModel):
    """An instrument's firmware and its current model."""

    # A later release may add keys without a new protocol version.
    model_config = ConfigDict(extra="ignore")

    model_hash: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    classes: tuple[str, ...]
    input: Input
    coding: Coding
    """The position of the code in the words of a raw pulse."""
    pre_trigger: int
    """The samples of a raw pulse before the event's time."""
    polarity: Literal["positive", "negative"]
    score_unit: int | None
    """The score of one unit of natural log-odds. The FIR's score has no unit."""
    calibration: Calibration | None
    rejects: bool
    """Whether the model has rejection rules. A stream can reject the events of any model."""
    is_fir: bool
    threshold_names: tuple[str, ...]
    board: str
    target: str
    version: str
    """The release of pulsesmith that generated the firmware."""
    structure_hash: str | None
    """The structure of the models that the firmware can load, or None if it is not loadable."""
    cycle_counter: str
    """What counts the cycles of a classification. It is empty if nothing does."""

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        validate_class_names(self.classes)
        return self

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each value of an event's `label`: the classes, followed by `rejected`."""
        return *self.classes, REJECTED

    @property
    def is_loadable(self) -> bool:
        """Whether the firmware accepts an upload."""
        return self.structure_hash is not None

    def encode_json(self) -> bytes:
        """Return the bytes that an instrument stores."""
        return self.model_dump_json(by_alias=True).encode()


def describe_model(model: Model) -> dict[str, Any]:
    """Return the fields of a `Description` that depend on `model`, which must take a stream."""
    return {
        "model_hash": model.hash,
        "classes": model.classes,
        "input": model.input,
        "coding": model.front_end.coding if model.front_end else Coding(),
        "pre_trigger": _select_pre_trigger(model),
        "polarity": model.conditioning.polarity,
        "score_unit": model.decision.unit if model.decision.kind != "fir" else None,
        "calibration": model.calibration,
        "rejects": model.rejects,
        "is_fir": model.fir is not None,
    }


def _select_pre_trigger(model: Model) -> int:
    if model.front_end:
        return model.front_end.pre_trigger
    # The FIR cuts no records, so its raw pulses get the position that they had in training.
    signature, record_length = model.training and model.training.run_signature, model.input.record_length
    position = round(fmean(signature.timing.position)) if signature and signature.timing else record_length // 4
    return min(max(position, 0), record_length - 1)
