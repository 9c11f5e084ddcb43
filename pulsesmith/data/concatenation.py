"""Concatenation of the chunks of a run into one recording."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.recording import Recording
from pulsesmith.data.validation import offset_event_indices
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.input import Adc


def join_recordings(recordings: list[Recording], source: str, is_stream: bool = False) -> Recording:
    """Concatenate `recordings` into one recording named `source`: as one stream if `is_stream`, or else by rows.

    The list is emptied during the copy, so that the samples are not in memory twice. Raises `PulsesmithError` if only
    some have labels, or if the codes do not fit one ADC.
    """
    if is_stream:
        row = np.concatenate([recording.records for recording in recordings], axis=1)
        return replace(
            recordings[0], records=Adc.from_samples(row, recordings[0].adc_bits).validate_codes(row), source=source
        )
    if len(recordings) == 1:
        return replace(recordings[0], records=np.require(recordings[0].records, requirements=["A", "W"]), source=source)
    if len(sources_by_is_unlabelled := {recording.labels is None: recording.source for recording in recordings}) > 1:
        raise PulsesmithError(
            f"{sources_by_is_unlabelled[False]} has labels, but {sources_by_is_unlabelled[True]} has none"
        )
    metadata: dict[str, Any] = {
        name: next(filter(None, (getattr(recording, name) for recording in recordings)), None)
        for name in ("sample_rate_hz", "adc_bits", "polarity")
    }
    metadata["simulated"] = all(recording.simulated for recording in recordings)
    for name in ("labels", "times_ps", "flags"):
        columns = [getattr(recording, name) for recording in recordings]
        metadata[name] = None if any(column is None for column in columns) else np.concatenate(columns)
    extremes = np.array(
        [(recording.records.min(), recording.records.max()) for recording in recordings], dtype=np.int32
    )
    adc, template = Adc.from_samples(extremes, metadata["adc_bits"]), recordings[0][:0]
    stop = sum(map(len, recordings))
    records: NDArray[Any] = np.empty((stop, template.records.shape[1]), adc.dtype)
    while recordings:
        recording = recordings.pop()
        with offset_event_indices(stop - len(recording)):
            records[stop - len(recording) : stop] = adc.validate_codes(recording.records)
        stop -= len(recording)
    return replace(template, records=records, source=source, **metadata)
