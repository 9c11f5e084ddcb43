"""The inputs of an analysis: pulses to classify, or event tables."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pulsesmith.data import Recording, Run
from pulsesmith.data.run import Progress
from pulsesmith.data.sources import Source, is_file_source, iter_chunks, open_source
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.inference.event_table_reader import list_event_tables, read_event_table, validate_results
from pulsesmith.inference.events import classify_chunks
from pulsesmith.inference.run_check import get_run_signature
from pulsesmith.inference.stream_events import CountsCallback
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Model, Results

type RunSource = Run | Recording | Path | Results
"""Pulses to classify, the path of an event table, or the results of `classify`."""


def open_run_sources(sources: Sequence[Source], progress: Progress | None, options: ReadOptions) -> Iterator[RunSource]:
    """Yield `sources` without reading them. Files of pulses get the callback `progress` and the read `options`."""
    for source in sources:
        names = [] if not is_file_source(source) else [source] if isinstance(source, str | os.PathLike) else source
        tables = [list_event_tables(name) for name in names]
        if isinstance(source, np.ndarray) and source.dtype.names:
            yield source
        elif tables and all(tables):
            yield from (path for paths in tables for path in paths)
        else:
            yield open_source(source, progress, options)


def get_source_name(source: RunSource) -> str:
    """Return the name of `source` for reports."""
    if isinstance(source, Recording):
        return source.source or "input array"
    if isinstance(source, np.ndarray):
        return "input results"
    return ", ".join(source.names) if isinstance(source, Run) else str(source)


def iter_events(
    model: Model, source: RunSource, skip_run_check: bool, counts_callback: CountsCallback = lambda _: None
) -> tuple[bool, Iterator[EventBatch]]:
    """Return whether `source` is continuous, and an iterator over its events.

    Args:
        model: The model that classifies pulses, or that wrote an event table.
        source: The input.
        skip_run_check: Whether to accept pulses that differ from the training runs, and a table of another model.
        counts_callback: Receives the counters of each stream at its end.

    Raises:
        PulsesmithError: `source` cannot be read, or does not match the model. The iterator may also raise this.
    """
    if isinstance(source, Path):
        return False, read_event_table(model, source, check_hash=not skip_run_check)
    if isinstance(source, np.ndarray):
        results = validate_results(model, source)
        has_times = "time" in (results.dtype.names or ())
        times_ps = (results["time"] * (1e12 / model.input.sample_rate_hz)).astype(np.int64) if has_times else None
        return False, iter([(Origin("", None, times_ps, None), results)])
    byte_count = source.records.nbytes if isinstance(source, Recording) else source.size
    signature = get_run_signature(model, skip_run_check)
    return classify_chunks(model, signature, iter_chunks(source), byte_count, counts_callback)
