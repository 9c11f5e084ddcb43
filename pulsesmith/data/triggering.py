"""Extraction of triggered records from continuous recordings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import Recording, flags, parse_rate
from pulsesmith.data.continuous import StreamSegment
from pulsesmith.data.sources import validate_stream_segment
from pulsesmith.dsp.record_layout import get_polarity_name
from pulsesmith.dsp.trigger_estimation import MAX_EXAMINED_SAMPLES, RecordExtractor, estimate_trigger
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Adc, FrontEnd, Input, Thresholds
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.results import CLIPPED, PILED_UP
from pulsesmith.option_checks import parse_polarity

_POLARITY_SIGNS = {None: 0, "positive": 1, "negative": -1}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TriggeredRecording(Recording):
    """Records that were extracted from streams. `flags` marks those that are clipped or hold a second pulse."""

    is_trigger_output: ClassVar[bool] = True

    front_end: FrontEnd
    samples: int
    """The number of processed samples. This field and the next two are those of a stream's `Counts`."""
    live: int
    """The number of samples at which a pulse would have triggered."""
    missed: int
    """The number of pulses that followed another too closely to trigger."""


def convert_reasons_to_flags(reasons: NDArray[np.integer]) -> NDArray[np.uint32]:
    """Return the flags that mark the piled-up and clipped events among `reasons`."""
    return np.select([reasons == PILED_UP, reasons == CLIPPED], [flags.PILE_UP, flags.SATURATED]).astype(np.uint32)


def build_record_extractor(
    runs: Sequence[Iterator[StreamSegment]], settings: TriggerOptions, polarity: str | None, options: ReadOptions
) -> tuple[RecordExtractor, list[Iterator[StreamSegment]]]:
    """Estimate one trigger for several runs, from the first segments of each.

    Args:
        runs: The segments of each run. The first ones are consumed.
        settings: The user's trigger options.
        polarity: `positive` or `negative`, or None to take it from the data.
        options: The read options, of which `sample_rate`, `adc_bits` and `record_length` apply.

    Returns:
        The trigger, and for each run a new iterator that starts at its first segment.

    Raises:
        PulsesmithError: The runs are empty, have no sample rate, or contain no pulses.
    """
    polarity = parse_polarity(polarity)
    leading_segments_by_run = [list(_iter_head(run, MAX_EXAMINED_SAMPLES // len(runs))) for run in runs]
    if not (segments := list(chain.from_iterable(leading_segments_by_run))):
        raise PulsesmithError("the recordings contain no samples; expected continuous rows of ADC codes")
    metadata = [segment.metadata for segment in segments]
    user_rate = options.get("sample_rate")
    rate = parse_rate(user_rate) if user_rate else next(filter(None, (item.sample_rate_hz for item in metadata)), None)
    if rate is None:
        raise PulsesmithError("the data does not give its sample rate: add --sample-rate, such as 250MHz")
    extremes = np.array([(segment.samples.min(), segment.samples.max()) for segment in segments], dtype=np.int64)
    adc = Adc.from_samples(extremes, options.get("adc_bits") or metadata[0].adc_bits)
    with prefix_errors(metadata[0].source if len(runs) == 1 else ""), translate_validation_error("cannot trigger"):
        rows = [adc.validate_codes(segment.samples[None])[0] for segment in segments]
        model_input = Input(record_length=2, sample_rate_hz=rate, adc=adc)
        sign = _POLARITY_SIGNS[polarity or metadata[0].polarity]
        extractor = estimate_trigger(rows, model_input, settings, options.get("record_length"), sign)
    return extractor, [chain(head, run) for head, run in zip(leading_segments_by_run, runs, strict=True)]


def extract_run_records(extractor: RecordExtractor, run: Iterable[StreamSegment]) -> TriggeredRecording:
    """Return the records that `extractor` triggers on in `run`, each with the label of its row.

    Raises `PulsesmithError` if a segment does not match the extractor's input, or no pulse triggers.
    """
    thresholds, rate = Thresholds.from_front_end(extractor.front_end), extractor.input.sample_rate_hz
    triggers, columns, metadata = [], [], []
    for segment in run:
        if segment.is_stream_start:
            triggers.append(extractor.create_trigger())
            metadata.append(segment.metadata)
        capture = triggers[-1].push(validate_stream_segment(extractor.input, segment), thresholds)
        event_flags = convert_reasons_to_flags(capture.reason)
        labels = np.full(len(event_flags), "" if segment.metadata.labels is None else segment.metadata.labels[0])
        columns.append((capture.records, segment.compute_times_ps(capture.time, rate), event_flags, labels))
    records, times_ps, event_flags, labels = map(np.concatenate, zip(*columns, strict=True))
    if not len(records):
        with prefix_errors(metadata[0].source):
            raise PulsesmithError(f"no pulse passes the threshold of {thresholds.threshold} codes")
    recording = replace(
        metadata[0],
        records=records,
        sample_rate_hz=rate,
        adc_bits=extractor.input.adc.bits,
        labels=labels if all(labels) else None,
        times_ps=times_ps,
        flags=event_flags,
        polarity=get_polarity_name(extractor.sign),
        continuous=False,
    )
    return TriggeredRecording(
        **{field.name: getattr(recording, field.name) for field in fields(Recording)},
        front_end=extractor.front_end,
        samples=sum(trigger.sample_count for trigger in triggers),
        live=sum(trigger.live_count for trigger in triggers),
        missed=sum(trigger.missed_count for trigger in triggers),
    )


def _iter_head(run: Iterator[StreamSegment], sample_count: int) -> Iterator[StreamSegment]:
    """Yield segments of `run` until they hold `sample_count` samples."""
    while sample_count > 0 and (segment := next(run, None)):
        sample_count -= len(segment.samples)
        yield segment
