"""The public function `classify`."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.run import Progress
from pulsesmith.data.run_files import SplitRun
from pulsesmith.data.sources import Source, is_file_source, load_with_options
from pulsesmith.errors import PulsesmithError
from pulsesmith.inference import classification
from pulsesmith.inference.event_table import EVENTS_FILE
from pulsesmith.inference.request import ClassificationRequest
from pulsesmith.inference.run_check import get_run_signature
from pulsesmith.inference.stream_events import CountsCallback
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Model, Results, load

if TYPE_CHECKING:
    from distributed import Client

# An alias is evaluated lazily, so `inspect.signature` works without Dask.
type Scheduler = str | Client


def classify(
    model: Model | PathLike,
    *pulses: Source,
    output: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    skip_run_check: bool = False,
    **options: Unpack[ReadOptions],
) -> Results:
    """Classify pulses with the integer model. Continuous recordings pass through the model's trigger.

    Args:
        model: A model, or the path of a model file.
        *pulses: Arrays, recordings, files, directories or glob patterns. Files are read in chunks.
        output: A table to write, with each event's results, file, channel and time. The suffix selects CSV, Parquet,
            HDF5 or ROOT. If a call on several files is interrupted or finds bad files, the same call resumes it.
        force: Whether `output` may replace a file that is not such a table.
        progress: Receives the name of the current input and the completed fraction.
        jobs: The number of processes for several files, or of threads for a large array. Default: one per CPU.
        scheduler: A Dask scheduler's address or a `distributed.Client`, whose workers then classify the files.
        skip_run_check: Whether to accept runs whose polarity, noise, pulse timing or sampling differ from those of
            the training runs.
        **options: The file options of `read`.

    Returns:
        A structured array with the `score`, `charge`, `label` and `reason` of every event, in input order. A label is
        an index into `model.label_names`. Events of continuous recordings also have a `height`, and a `time` in
        samples from the start of their row.

    Raises:
        BadFilesError: Some of several files are unreadable or fail the run check. The error has their `failures` and
            the `results` of the other files.
        PulsesmithError: An option or an input is invalid, the run check fails, or `output` cannot be written.
    """
    protect_inputs(output, model)
    model = model if isinstance(model, Model) else load(model)
    is_in_memory = output is None and scheduler is None and not options
    if is_in_memory and (jobs is None or jobs > 0) and classification.is_record_array(model, pulses):
        signature = get_run_signature(model, skip_run_check)
        return classification.classify_array(model, signature, np.asarray(pulses[0]), jobs)
    result_chunks = iter_results(
        model,
        pulses,
        output=output,
        force=force,
        progress=progress,
        jobs=jobs,
        scheduler=scheduler,
        skip_run_check=skip_run_check,
        **options,
    )
    return classification.concatenate_results(model, result_chunks)


def iter_results(
    model: Model,
    pulses: Sequence[Source],
    *,
    output: PathLike | None,
    force: bool,
    progress: Progress | None,
    jobs: int | None,
    scheduler: Scheduler | None,
    skip_run_check: bool,
    counts_callback: CountsCallback = lambda _: None,
    **options: Unpack[ReadOptions],
) -> Generator[Results]:
    """Return a generator of the results of each chunk, so that memory use does not grow with the input.

    `counts_callback` receives the counters of each stream. `classify` documents the errors raised, and `model`,
    `pulses`, `output`, `force`, `progress`, `jobs`, `scheduler`, `skip_run_check` and `options`.
    """
    if not pulses:
        raise PulsesmithError("`pulses` is empty: classify needs at least 1 array, recording or file")
    if jobs is not None and jobs < 1:
        raise PulsesmithError(f"--jobs must be at least 1, not {jobs}")
    if jobs is not None and scheduler is not None:
        raise PulsesmithError(f"--jobs {jobs} cannot be combined with --scheduler {scheduler}: omit one of them")
    if output is not None:
        pulses = classification.exclude_previous_output(pulses, Path(output))
        protect_inputs(output, pulses)
        EVENTS_FILE.validate_path(output, force)
    sources = [
        SplitRun(source, progress, **options) if is_file_source(source) else load_with_options(source, options)
        for source in pulses
    ]
    signature = get_run_signature(model, skip_run_check)
    return classification.classify_sources(
        ClassificationRequest(model, signature, sources, output, force, progress, counts_callback, jobs, scheduler)
    )
