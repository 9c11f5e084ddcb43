"""Classification of continuous recordings."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby, tee

from pulsesmith.data import Recording
from pulsesmith.data.adc_conversion import validate_stream_width
from pulsesmith.data.continuous import StreamSegment
from pulsesmith.data.sources import validate_stream_segment
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.model import Coding, Counts, Model
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH
from pulsesmith.model.streaming.stream import BaseStream

type CountsCallback = Callable[[Counts], None]
"""Receives the counters of each stream at its end."""


def is_continuous(model: Model, recording: Recording) -> bool:
    """Return whether `recording` is declared continuous, or is a single row that spans several records of `model`."""
    return recording.continuous or (
        len(recording) == 1 and recording.records.size > 4 * (model.input.record_length + RESTORER_BLOCK_LENGTH)
    )


def classify_segments(
    model: Model,
    segments: Iterable[StreamSegment],
    create_stream: Callable[[], BaseStream],
    counts_callback: CountsCallback,
) -> Iterator[EventBatch]:
    """Yield the events of each segment.

    Args:
        model: The model to run.
        segments: The successive segments of one or more streams.
        create_stream: Creates the trigger and classifier for each stream.
        counts_callback: Receives the counters of each stream at its end.

    Raises:
        PulsesmithError: A segment's codes or sample rate do not match the model.
    """
    coding = model.front_end.coding if model.front_end else Coding()
    segments, segments_copy = tee(segments)
    stream_numbers = accumulate(segment.is_stream_start for segment in segments_copy)
    for _, stream_segments in groupby(segments, lambda _: next(stream_numbers)):
        stream = create_stream()
        for segment in stream_segments:
            if segment.is_stream_start and not segment.offset:
                validate_stream_width(model, segment.metadata)
            events = stream.push(coding.encode_codes(validate_stream_segment(model.input, segment), model.input.adc))
            times_ps = segment.compute_times_ps(events["time"], model.input.sample_rate_hz)
            yield Origin(segment.metadata.source, segment.metadata.channel, times_ps, None), events
        counts_callback(stream.counts)
