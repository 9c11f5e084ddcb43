"""A model on a continuous stream: events, counters and rates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import Floats
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.input import Input, validate_integer_samples
from pulsesmith.model.results import PILED_UP, RESULT, STREAM_EVENT, Results
from pulsesmith.model.stages.conditioning import Conditioning
from pulsesmith.model.stages.fir import Fir
from pulsesmith.model.streaming.fir_trigger import FirTrigger
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS, FrontEnd
from pulsesmith.model.streaming.thresholds import FIR_THRESHOLD_NAMES, Thresholds
from pulsesmith.model.streaming.trigger import Trigger


class StreamModel(Protocol):
    """What a stream needs from a model. `Model` implements this protocol, and documents its members."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def input(self) -> Input: ...
    @property
    def front_end(self) -> FrontEnd | None: ...
    @property
    def conditioning(self) -> Conditioning: ...
    @property
    def fir(self) -> Fir | None: ...
    @property
    def thresholds(self) -> Thresholds: ...
    def reference(self, records: ArrayLike) -> Results: ...


@dataclass(frozen=True)
class Counts:
    """The counters of a stream, accumulated since its start."""

    sample_rate_hz: float
    samples: int
    live: int
    """The number of samples at which a pulse would have triggered."""
    missed: int
    """The number of pulses that did not trigger."""
    piled_up: int
    labels: tuple[int, ...]
    """The event count of each class, followed by that of rejected events, which include the piled-up ones."""
    histograms: tuple[tuple[int, ...], ...]
    """The charge histogram of each class. The last bin includes the overflow."""

    def __add__(self, other: Counts) -> Counts:
        """Return the combined counts of this stream and `other`, a stream of the same model."""
        return Counts(
            self.sample_rate_hz,
            self.samples + other.samples,
            self.live + other.live,
            self.missed + other.missed,
            self.piled_up + other.piled_up,
            tuple(np.add(self.labels, other.labels).tolist()),
            tuple(map(tuple, np.add(self.histograms, other.histograms).tolist())),
        )

    @property
    def rates_hz(self) -> Floats:
        """The event rate of each class, corrected for dead time and for the fraction of piled-up events."""
        event_count = sum(self.labels)
        if event_count == self.piled_up:
            return np.zeros(len(self.histograms))
        rates: Floats = np.multiply(
            self.labels[:-1], event_count / (event_count - self.piled_up) * self.sample_rate_hz / self.live
        )
        return rates


class BaseStream[M: StreamModel = Any](ABC):
    """The interface of a stream, which takes ADC words in blocks of any size.

    Args:
        model: A model with a front end, or a FIR model.

    Raises:
        PulsesmithError: `model` is neither.
    """

    def __init__(self, model: M) -> None:
        if not model.front_end and not model.fir:
            raise PulsesmithError(
                "the model has no front end (key front_end), so it takes only triggered records: "
                "train it again with --front-end"
            )
        self.model, self.thresholds = model, model.thresholds

    def set(self, **thresholds: int) -> None:
        """Change thresholds for all subsequent words.

        Args:
            thresholds: New values for fields of `Thresholds`.

        Raises:
            PulsesmithError: A name is unknown, or a value is out of range.
        """
        if self.model.fir and (unknown_names := sorted(thresholds.keys() - FIR_THRESHOLD_NAMES)):
            raise PulsesmithError(
                f"the FIR has no threshold {unknown_names[0]!r}, only {', '.join(FIR_THRESHOLD_NAMES)}"
            )
        with translate_validation_error("invalid thresholds"):
            self.thresholds = type(self.thresholds)(**self.thresholds.model_dump() | thresholds)

    @abstractmethod
    def push(self, words: ArrayLike) -> Results:
        """Process the next block of the stream.

        Args:
            words: One row of 16-bit ADC words, of any length.

        Returns:
            The events that these words complete, as a structured array of `STREAM_EVENT`.

        Raises:
            PulsesmithError: `words` is not one row of 16-bit integers.
        """

    @property
    @abstractmethod
    def counts(self) -> Counts:
        """The current values of the counters."""


class Stream(BaseStream[StreamModel]):
    """The reference implementation of a stream. Every target produces the same events and counts.

    Args:
        model: A model with a front end, or a FIR model.

    Raises:
        PulsesmithError: `model` is neither.
    """

    def __init__(self, model: StreamModel) -> None:
        super().__init__(model)
        self.trigger: Trigger | FirTrigger
        self._detect_events: Callable[[NDArray[Any], Thresholds], Results]
        if model.fir:
            self.trigger = FirTrigger(model.fir, model.conditioning, model.input.adc)
            self._detect_events = self.trigger.push
        else:
            assert model.front_end
            self.trigger = Trigger(
                model.front_end, model.input, model.conditioning.sign, model.conditioning.restored_baseline
            )
            self._detect_events = partial(_classify_records, model, self.trigger)
        self._pile_up_count = 0
        self._label_counts = np.zeros(len(model.classes) + 1, dtype=np.int64)
        self._histograms = np.zeros((len(model.classes), HISTOGRAM_BINS), dtype=np.int64)

    def push(self, words: ArrayLike) -> Results:
        events = self._detect_events(validate_stream_words(words), self.thresholds)
        self._label_counts += np.bincount(events["label"], minlength=len(self._label_counts))
        self._pile_up_count += int((events["reason"] == PILED_UP).sum())
        accepted_events = events[events["reason"] == 0]
        bin_indices = np.clip(accepted_events["charge"] >> self.thresholds.histogram_shift, 0, HISTOGRAM_BINS - 1)
        np.add.at(self._histograms, (accepted_events["label"], bin_indices), 1)
        return events

    @property
    def counts(self) -> Counts:
        trigger, sample_rate_hz = self.trigger, self.model.input.sample_rate_hz
        labels, histograms = tuple(self._label_counts.tolist()), tuple(map(tuple, self._histograms.tolist()))
        return Counts(
            sample_rate_hz,
            trigger.sample_count,
            trigger.live_count,
            trigger.missed_count,
            self._pile_up_count,
            labels,
            histograms,
        )


def _classify_records(model: StreamModel, trigger: Trigger, words: NDArray[Any], thresholds: Thresholds) -> Results:
    """Push `words` through `trigger`, and return the events of the records that they complete."""
    capture = trigger.push(words, thresholds)
    results = model.reference(capture.records)
    results["reason"] = np.where(capture.reason, capture.reason, results["reason"])
    events = np.zeros(len(results), dtype=STREAM_EVENT)
    events[list(RESULT.names or ())] = thresholds.applied(results, len(model.classes))
    events["height"], events["time"] = capture.height, capture.time
    return events


def validate_stream_words(words: ArrayLike) -> NDArray[Any]:
    """Return `words` as an array. Raises `PulsesmithError` unless it is one row of signed or unsigned 16-bit words."""
    if np.ndim(words) != 1:
        raise PulsesmithError(f"a stream is one row of samples, but the array has the shape {np.shape(words)}")
    row: NDArray[Any] = validate_integer_samples(np.reshape(words, (-1, 1)))[:, 0]
    if row.dtype not in (np.int16, np.uint16) and row.size and not -(2**15) <= row.min() <= row.max() < 2**16:
        raise PulsesmithError(f"the stream has values from {row.min()} to {row.max()}, beyond the 16-bit range")
    return row
