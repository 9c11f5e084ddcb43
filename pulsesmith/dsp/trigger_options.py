"""The options of the front end, which `train` and `trigger` share."""

from typing import Self

from pydantic import model_validator

from pulsesmith.errors import require_choice
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.streaming.front_end import DURATION_RANGE, HEIGHT_RANGE, MAX_STREAM_RECORD
from pulsesmith.option_checks import LowercaseString, require_within

WORD_CODINGS = ("offset-binary", "twos-complement")


class TriggerOptions(FrozenModel):
    """The options of the front end. An option that is None is estimated from the data."""

    threshold: int | None = None
    release: int | None = None
    hold_off: int | None = None
    pre_trigger: int | None = None
    word_shift: int | None = None
    word_coding: LowercaseString | None = None

    @model_validator(mode="after")
    def _validate_trigger_options(self) -> Self:
        require_choice("--word-coding", self.word_coding or WORD_CODINGS[0], WORD_CODINGS)
        require_within(
            ("--threshold", self.threshold, *HEIGHT_RANGE),
            ("--release", self.release, 0, HEIGHT_RANGE.high if self.threshold is None else self.threshold),
            ("--hold-off", self.hold_off, *DURATION_RANGE),
            ("--pre-trigger", self.pre_trigger, 1, MAX_STREAM_RECORD - 1),
            ("--word-shift", self.word_shift, 0, 8),
        )
        return self
