"""The generated C's front end, called on arrays."""

import numpy as np
from numpy.typing import ArrayLike

from pulsesmith.codegen.c.stream import compute_max_events, list_threshold_fields
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Counts, Model, Results
from pulsesmith.model.results import STREAM_EVENT
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS
from pulsesmith.model.streaming.stream import BaseStream, validate_stream_words
from pulsesmith.targets.host.native import Library

# Samples, live samples, missed pulses, piled-up events and dropped events precede the label counts and histograms.
_TRIGGER_COUNTER_COUNT = 5


class FirmwareStream(BaseStream[Model]):
    """A stream with the interface of `Stream`, computed by the generated C."""

    def __init__(self, model: Model, library: Library) -> None:
        """Start a stream in the `library` of `model`. Raise `PulsesmithError` if the C takes no stream."""
        super().__init__(model)
        if not model.stream_front_end:
            raise PulsesmithError(
                f"the FIR of model {model.hash} has no baseline restorer (decision.restorer), "
                "so its C takes only triggered records: train it again"
            )
        self._library, self._state = library, library.create_stream()

    def push(self, words: ArrayLike) -> Results:
        """Process the next ADC `words`, and return the events that they complete.

        Raises:
            PulsesmithError: `words` is not a one-dimensional array of integers that fit 16 bits.
        """
        block = validate_stream_words(words)
        block = block if block.dtype in (np.int16, np.uint16) else block.astype(np.int32).astype(np.uint16)
        block = np.require(block, requirements=["C", "A"])
        events = np.empty(compute_max_events(self.model, len(block)), dtype=STREAM_EVENT)
        thresholds = list(list_threshold_fields(self.model, self.thresholds).values())
        return events[: self._library.push_words(self._state, thresholds, block, events)].copy()

    @property
    def counts(self) -> Counts:
        """The counters and histograms since the start of the stream."""
        label_count = len(self.model.label_names)
        counter_count = _TRIGGER_COUNTER_COUNT + label_count + len(self.model.classes) * HISTOGRAM_BINS
        counters = self._library.read_counters(self._state, counter_count)
        sample_count, live_count, missed_count, pile_up_count, _, *class_counters = counters
        histograms = tuple(map(tuple, np.reshape(class_counters[label_count:], (-1, HISTOGRAM_BINS)).tolist()))
        return Counts(
            self.model.input.sample_rate_hz,
            sample_count,
            live_count,
            missed_count,
            pile_up_count,
            tuple(class_counters[:label_count]),
            histograms,
        )
