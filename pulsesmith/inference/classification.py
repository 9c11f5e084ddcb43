"""The implementation of `classify`: one array directly, one file in sequence, or several files as a batch."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np

from pulsesmith.data import Recording
from pulsesmith.data.paths import CHECKPOINT_SUFFIX
from pulsesmith.data.sources import Source, iter_chunks
from pulsesmith.errors import BadFilesError, PulsesmithError
from pulsesmith.inference import backend
from pulsesmith.inference.event_table import EVENTS_FILE, open_event_table
from pulsesmith.inference.events import classify_chunks
from pulsesmith.inference.request import ClassificationRequest
from pulsesmith.inference.run_check import check_run
from pulsesmith.model import Model, Records, Results
from pulsesmith.model.provenance import RunSignature
from pulsesmith.model.results import STREAM_EVENT


def is_record_array(model: Model, sources: Sequence[Source]) -> bool:
    """Return whether `sources` is a single two-dimensional array with the record length of `model`."""
    return (
        len(sources) == 1
        and isinstance(sources[0], np.ndarray)
        and sources[0].shape[1:] == (model.input.record_length,)
    )


def classify_array(model: Model, signature: RunSignature | None, records: Records, thread_count: int | None) -> Results:
    """Return the results of `model` for `records`, without copying them, on `thread_count` threads.

    Raises:
        PulsesmithError: The samples are invalid, or fail the run check against `signature`.
    """
    results = backend.select_classifier(model, records.nbytes, thread_count)(records)  # This validates the samples.
    check_run(model, signature, records)
    return results


def classify_sources(request: ClassificationRequest) -> Generator[Results]:
    """Yield the results of each chunk of the sources of `request`, and write its output.

    Raises:
        BadFilesError: Some of several files are bad. This follows the results of the other files.
        PulsesmithError: No source can be classified, or the output cannot be written.
    """
    if request.scheduler is not None or sum(len(run.input_files) + len(run.listing_errors) for run in request.runs) > 1:
        from pulsesmith.inference.batch.runner import classify_files

        yield from classify_files(request)
        return
    for message in chain.from_iterable(run.listing_errors.values() for run in request.runs):
        raise PulsesmithError(message)
    model, sources, output = request.model, request.sources, request.output
    byte_count = sum(2 * source.records.size if isinstance(source, Recording) else source.size for source in sources)
    chunks = chain.from_iterable(map(iter_chunks, sources))
    is_stream, batches = classify_chunks(model, request.signature, chunks, byte_count, request.counts_callback)
    with nullcontext() if output is None else open_event_table(model, is_stream, output, request.force) as write_rows:
        for origin, results in batches:
            if write_rows:
                write_rows(origin, results)
            yield results


def concatenate_results(model: Model, result_chunks: Iterable[Results]) -> Results:
    """Return the `result_chunks` of `model` as one array.

    Raises:
        BadFilesError: `result_chunks` raised it. Its `results` are set to the preceding chunks.
    """
    arrays: list[Results] = []
    try:
        for results in result_chunks:
            arrays.append(results)
    except BadFilesError as error:
        error.results = np.concatenate(arrays or [np.empty(0, model.result_type)])
        raise
    return np.concatenate(arrays or [np.empty(0, STREAM_EVENT)])  # Only a stream without samples yields no chunk.


def exclude_previous_output(sources: Sequence[Source], output: Path) -> Sequence[Source]:
    """Return `sources` without the table `output` and its checkpoint directory, unless no source would remain.

    When a command is repeated, a shell wildcard also matches the files that the first run wrote.
    """
    return [source for source in sources if not _is_previous_output(source, output)] or sources


def _is_previous_output(source: Source, output: Path) -> bool:
    if not isinstance(source, str | Path):
        return False
    path = Path(source)
    return (
        path.name in (output.name, output.name + CHECKPOINT_SUFFIX)
        and path.parent.resolve() == output.parent.resolve()
        and (path.is_dir() or EVENTS_FILE.is_earlier_output(path))
    )
