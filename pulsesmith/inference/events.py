"""Classification of the successive chunks of recordings, whether triggered or continuous."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from pulsesmith.data.continuous import RowChunk, StreamSegment, iter_stream_segments
from pulsesmith.data.read_options import format_list
from pulsesmith.data.readers.base import CHUNK_BYTES
from pulsesmith.data.sources import validate_records
from pulsesmith.data.validation import offset_event_indices
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference import backend
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.inference.run_check import RecordChecker, StreamChecker
from pulsesmith.inference.stream_events import CountsCallback, classify_segments, is_continuous
from pulsesmith.model import Model, Records
from pulsesmith.model.provenance import RunSignature


def classify_chunks(
    model: Model,
    signature: RunSignature | None,
    chunks: Iterator[RowChunk],
    byte_count: int,
    counts_callback: CountsCallback,
) -> tuple[bool, Iterator[EventBatch]]:
    """Read the first chunk, and return an iterator that classifies all chunks.

    Args:
        model: The model to run.
        signature: The reference of the run check for each source, or None to skip the check.
        chunks: The chunks of one or more sources.
        byte_count: The total size of the sources.
        counts_callback: Receives the counters of each stream at its end.

    Returns:
        Whether the sources are continuous, and the events of each chunk.

    Raises:
        PulsesmithError: A source does not match the model. The iterator may raise this after the source's last events.
    """
    if (first_chunk := next(chunks, None)) is None:
        return False, iter(())
    is_stream = is_continuous(model, first_chunk.pulses)
    chunks = _check_consistency(model, is_stream, chain([first_chunk], chunks))
    if is_stream:
        segments = _check_streams(model, signature, iter_stream_segments(chunks))
        create_stream = backend.select_stream_factory(model, byte_count)
        return True, classify_segments(model, segments, create_stream, counts_callback)
    record_batches = _check_records(model, signature, chunks)
    if byte_count < CHUNK_BYTES:
        # Threads would cost more than they save. Select per chunk, because a small compressed file can expand greatly.
        return False, (
            (origin, backend.select_classifier(model, records.nbytes)(records)) for origin, records in record_batches
        )
    return False, backend.classify_in_threads(model, record_batches, byte_count)


def format_mode_mismatch(source: str, is_stream: bool) -> str:
    """Return the error message for `source`, which is continuous if `is_stream`, unlike the sources before it."""
    actual, expected = ("continuous", "triggered") if is_stream else ("triggered", "continuous")
    return (
        f"{source or 'input array'}: the recording is {actual}, but the preceding recordings are {expected}: "
        "classify them separately"
    )


def warn_if_multiple_channels(channels: Collection[int]) -> None:
    """Warn if `channels` has several elements, because each channel's detector usually needs a separate model."""
    if len(channels) > 1:
        channel_list = format_list(sorted(channels))
        warnings.warn(f"the files contain the channels {channel_list}, but one model was used for all", stacklevel=2)


def _check_consistency(model: Model, is_stream: bool, chunks: Iterable[RowChunk]) -> Iterator[RowChunk]:
    """Yield `chunks`. Reject a mix of continuous and triggered sources, and warn about a mix of channels."""
    channels: set[int] = set()
    for chunk in chunks:
        if not chunk.first_event_index and is_continuous(model, chunk.pulses) != is_stream:
            raise PulsesmithError(format_mode_mismatch(chunk.pulses.source, not is_stream))
        yield chunk
        if chunk.pulses.channel is not None:
            channels.add(chunk.pulses.channel)
    warn_if_multiple_channels(channels)


def _check_records(
    model: Model, signature: RunSignature | None, chunks: Iterable[RowChunk]
) -> Iterator[tuple[Origin, Records]]:
    """Yield the validated records of each chunk, and apply the run check to each source."""
    checker = None
    for recording, first_event_index, _ in chunks:
        if signature and not first_event_index:
            if checker:
                checker.check_run()
            checker = RecordChecker(model, signature, recording.source)
        with offset_event_indices(first_event_index):
            records = validate_records(model, recording)
        if checker:
            checker.add_records(records)
        yield Origin(recording.source, recording.channel, recording.times_ps, recording.flags), records
    if checker:
        checker.check_run()


def _check_streams(
    model: Model, signature: RunSignature | None, segments: Iterable[StreamSegment]
) -> Iterator[StreamSegment]:
    """Yield `segments`, and apply the run check to each source."""
    checker = None
    for segment in segments:
        if signature and segment.is_stream_start and not segment.offset:
            if checker:
                checker.check_run()
            checker = StreamChecker(model, signature, segment.metadata.source)
        yield segment  # The consumer validates the codes and the sample rate first.
        if checker:
            checker.add_samples(segment.samples)
    if checker:
        checker.check_run()
