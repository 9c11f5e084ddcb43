"""Sources of pulses as callers pass them: recordings, arrays or file names."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from pulsesmith.data import Recording, Run, format_rate, parse_rate, read
from pulsesmith.data.adc_conversion import convert_source_recording
from pulsesmith.data.continuous import RowChunk, StreamSegment
from pulsesmith.data.readers.base import CHUNK_BYTES
from pulsesmith.data.recording import validate_integer_streams
from pulsesmith.data.run import Progress
from pulsesmith.data.units import is_same_rate
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Input, Model, Records
from pulsesmith.model.input import MAX_RECORD_LENGTH, validate_integer_samples

type Source = Recording | PathLike | Sequence[PathLike] | ArrayLike


def is_file_source(source: object) -> TypeGuard[PathLike | Sequence[PathLike]]:
    """Return whether `source` is a file, a directory, a glob pattern, or a list of these."""
    names = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(name, str | os.PathLike) for name in names)


def load_recording(source: Source, stream: bool = False) -> Recording:
    """Return `source` as a recording, which is continuous if `stream` is set.

    A single row or column that exceeds the maximum record length is always continuous. Raises `PulsesmithError` if a
    file cannot be read or a sample is not an integer.
    """
    if isinstance(source, Recording):
        return replace(source, continuous=True) if stream else source
    if is_file_source(source):
        return read(source, stream=stream)
    if isinstance(source, np.ndarray) and source.ndim in (1, 2):
        rows = np.atleast_2d(source)
        rows = rows.T if rows.shape[1] == 1 and (stream or len(rows) > MAX_RECORD_LENGTH) else rows
        if rows.shape[1] > MAX_RECORD_LENGTH and (stream or len(rows) == 1):
            return Recording(validate_integer_streams(rows), continuous=True)
        source = rows
    return Recording(validate_integer_samples(source), continuous=stream)  # type: ignore[arg-type]


def open_source(source: Source, progress: Progress | None, options: ReadOptions) -> Run | Recording:
    """Return `source` as an unread `Run` with `progress` and `options` if it is files, or else as a recording."""
    if is_file_source(source):
        return Run(source, progress=progress, **options)
    return load_with_options(source, options)


def load_with_options(source: Source, options: ReadOptions) -> Recording:
    """Return `source` as a recording, with `stream` of `options`, and with its width and rate if `source` has none."""
    recording = load_recording(source, bool(options.get("stream")))
    rate = recording.sample_rate_hz or options.get("sample_rate")
    adc_bits = recording.adc_bits or options.get("adc_bits")
    return replace(recording, adc_bits=adc_bits, sample_rate_hz=None if rate is None else parse_rate(rate))


def iter_chunks(source: Run | Recording) -> Iterator[RowChunk]:
    """Return the rows of `source` in at least one chunk, each small enough for the processor's cache."""
    if isinstance(source, Run):
        return (RowChunk(chunk.pulses, chunk.first_event_index, chunk.is_continuation) for chunk in source)
    rows_per_chunk = max(CHUNK_BYTES // max(2 * source.records.shape[1], 1), 1)
    return (
        RowChunk(source[start : start + rows_per_chunk], start, False)
        for start in range(0, max(len(source), 1), rows_per_chunk)
    )


def validate_records(model: Model, pulses: Recording) -> Records:
    """Return the records of `pulses`, or raise `PulsesmithError` if they do not match the input of `model`.

    Records of the ADC from which training converted its data are converted in the same way, with a warning.
    """
    with prefix_errors(pulses.source):
        pulses = convert_source_recording(model, pulses)
        length = pulses.records.shape[1]
        try:
            records = model.input.validate_records(pulses.records)
        except PulsesmithError as error:
            if (model.front_end or not model.layers) and not 1 < length <= 2 * model.input.record_length:
                raise PulsesmithError(f"{error}; if the samples are continuous, classify them with --stream") from error
            raise
        _validate_sample_rate(model.input, pulses)
    return records


def validate_stream_segment(model_input: Input, segment: StreamSegment) -> Records:
    """Return the codes of `segment`, or raise `PulsesmithError` if their rate or range does not match `model_input`."""
    with prefix_errors(segment.metadata.source):
        _validate_sample_rate(model_input, segment.metadata)
        (low, high), samples = model_input.adc.range, segment.samples
        if not low <= samples.min() <= samples.max() <= high:
            actual_range = f"the stream has codes from {samples.min()} to {samples.max()}"
            raise PulsesmithError(f"{actual_range}, beyond the range of {model_input.adc} ({low} to {high})")
    codes: Records = samples.astype(model_input.adc.dtype, copy=False)
    return codes


def _validate_sample_rate(model_input: Input, pulses: Recording) -> None:
    if pulses.sample_rate_hz and not is_same_rate(pulses.sample_rate_hz, model_input.sample_rate_hz):
        actual_rate, expected_rate = format_rate(pulses.sample_rate_hz), format_rate(model_input.sample_rate_hz)
        raise PulsesmithError(f"the sample rate is {actual_rate}, but the model was trained at {expected_rate}")
