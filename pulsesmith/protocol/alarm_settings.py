"""The alarm's settings: their ranges, their defaults for a model, and their integer form."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from pulsesmith.model import Model, Range
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.class_roles import find_background_class, find_class, find_signal_class
from pulsesmith.model.loadable.block import estimate_gamma_leakage

_PPM = 1_000_000
_SECONDS_PER_HOUR = 3600
WIRE_RANGES = {
    "window_ms": Range(10, 100_000),
    "background_s": Range(1, 100_000),
    "false_alarm_interval_s": Range(1, 3_600_000_000),
    "min_leakage_ppm": Range(0, _PPM),
    "max_leakage_ppm": Range(0, _PPM),
    "pile_up_samples": Range(0, 2**16 - 1),
}
MIN_BACKGROUND_WINDOWS = 10
"""The background is averaged over at least this many windows."""
# Another spectrum leaks more than that of the training runs, so the alarm allows this multiple of the model's leakage.
_LEAKAGE_MARGIN = 2
# The leakage of a self-labelled model is extrapolated from its gamma band, not measured.
_SELF_LABELLED_LEAKAGE_MARGIN = 8
_MIN_DEFAULT_LEAKAGE = 0.001

_Fraction = Annotated[float, Field(ge=0, le=1)]


class AlarmSettings(FrozenModel):
    """The settings of an instrument's alarm, and of the sliding window of its rates."""

    signal_class: str
    """The class whose excess raises the alarm."""
    gamma_class: str
    """The class that leaks into it."""
    window_s: Annotated[float, Field(ge=0.01, le=100)] = 1
    """The alarm tests this window, and one that is ten times as long."""
    background_s: Annotated[int, Field(ge=1, le=WIRE_RANGES["background_s"].high)] = 1000
    """The time constant of the learned background."""
    false_alarms_per_hour: Annotated[float, Field(ge=1e-6, le=_SECONDS_PER_HOUR)] = 0.1
    min_leakage: _Fraction = 0
    """The alarm expects at least this many signal events for each gamma above the background."""
    max_leakage: _Fraction = 0.05
    """The limit of the leakage that the alarm infers from the background. `min_leakage` takes priority."""
    pile_up_samples: Annotated[int, Field(ge=0, le=WIRE_RANGES["pile_up_samples"].high)] = 0
    """Pile-up adds this number, times the gammas per sample, to the leakage."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.background_s < MIN_BACKGROUND_WINDOWS * self.window_s:
            raise ValueError(
                f"background_s is {self.background_s}; the minimum is {MIN_BACKGROUND_WINDOWS} times window_s, "
                f"which is {self.window_s:g}"
            )
        if self.signal_class.casefold() == self.gamma_class.casefold():
            raise ValueError(f"signal_class and gamma_class are both {self.signal_class!r}; they must differ")
        return self

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the default settings for `model`, with the leakage that its training measured."""
        classes, training = model.classes, model.training
        gamma_label, leakage = estimate_gamma_leakage(model)
        if gamma_label == len(classes):
            gamma_label = find_background_class(classes)
        signal_label = find_signal_class(classes, gamma_label)
        response = training and training.gamma_response
        pile_up_samples = response.pile_up_samples[signal_label] if response and response.pile_up_samples else 0
        margin = _SELF_LABELLED_LEAKAGE_MARGIN if training and training.self_labelled else _LEAKAGE_MARGIN
        return cls(
            signal_class=classes[signal_label],
            gamma_class=classes[gamma_label],
            min_leakage=min(margin * max(leakage, _MIN_DEFAULT_LEAKAGE), 1),
            pile_up_samples=min(math.ceil(_LEAKAGE_MARGIN * pile_up_samples), WIRE_RANGES["pile_up_samples"].high),
        )

    @classmethod
    def from_wire(cls, fields: Mapping[str, int], classes: Sequence[str]) -> Self:
        """Return the settings for the `fields` of a message from an instrument with `classes`."""
        return cls(
            signal_class=classes[fields["signal_label"]],
            gamma_class=classes[fields["gamma_label"]],
            window_s=fields["window_ms"] / 1000,
            background_s=fields["background_s"],
            false_alarms_per_hour=_SECONDS_PER_HOUR / fields["false_alarm_interval_s"],
            min_leakage=fields["min_leakage_ppm"] / _PPM,
            max_leakage=fields["max_leakage_ppm"] / _PPM,
            pile_up_samples=fields["pile_up_samples"],
        )

    def to_wire(self, classes: Sequence[str]) -> dict[str, int]:
        """Return the fields of the message. Raise `PulsesmithError` if a class is not one of `classes`."""
        return {
            "window_ms": round(self.window_s * 1000),
            "background_s": self.background_s,
            "false_alarm_interval_s": round(_SECONDS_PER_HOUR / self.false_alarms_per_hour),
            "min_leakage_ppm": round(self.min_leakage * _PPM),
            "max_leakage_ppm": round(self.max_leakage * _PPM),
            "pile_up_samples": self.pile_up_samples,
            "signal_label": find_class(classes, self.signal_class, "signal_class"),
            "gamma_label": find_class(classes, self.gamma_class, "gamma_class"),
        }
