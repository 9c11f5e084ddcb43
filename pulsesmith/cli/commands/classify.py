"""The command `classify`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Files, Force, ModelFile, SkipRunCheck, make_output_option
from pulsesmith.cli.output.stream import format_stream_counts
from pulsesmith.errors import BadFilesError, PulsesmithError


@add_file_options
def classify(
    reader: Reader,
    model_path: ModelFile,
    files: Files,
    output: Annotated[Path, make_output_option("FILE", "The event table to write: .csv, .parquet, .h5 or .root.")],
    force: Force = False,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", metavar="N", help="The number of worker processes. Default: one per CPU.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers can access the same paths.")
    ] = None,
    skip_run_check: SkipRunCheck = False,
) -> None:
    """Classify recorded pulses with the integer model.

    If there are several files, bad files are reported and skipped. After that, or after an interruption, the same
    command processes only the remaining files.
    """
    import numpy as np

    from pulsesmith.api.classify import iter_results
    from pulsesmith.data.output_guard import protect_inputs
    from pulsesmith.model import Counts

    protect_inputs(output, model_path)
    model = ps.load(model_path)
    label_counts = np.zeros(len(model.label_names), np.int64)
    stream_counts: Counts | None = None

    def add_stream_counts(counts: Counts) -> None:
        nonlocal stream_counts
        stream_counts = stream_counts + counts if stream_counts else counts

    failure_count, has_results = 0, False
    try:
        with show_read_progress() as progress:
            result_chunks = iter_results(
                model,
                files,
                output=output,
                force=force,
                progress=progress,
                jobs=jobs,
                scheduler=scheduler,
                skip_run_check=skip_run_check,
                counts_callback=add_stream_counts,
                **reader.options,
            )
            with closing(result_chunks):
                for results in result_chunks:
                    label_counts += np.bincount(results["label"], minlength=len(label_counts))
                    has_results = True
    except BadFilesError as error:
        failure_count = len(error.failures)
        print(*(f"error: {message}" for message in error.failures.values()), sep="\n", file=sys.stderr)
        if not has_results:
            raise PulsesmithError(f"{output} was not written: all {failure_count:,} files are bad") from error
    label_summary = ", ".join(
        f"{count:,} {name}"
        for name, count in zip(model.label_names, label_counts, strict=True)
        if count or name in model.classes
    )
    print(f"Wrote {label_counts.sum():,} events to {output}: {label_summary}")
    if stream_counts:
        print(format_stream_counts(stream_counts, model.classes))
    if failure_count:
        raise PulsesmithError(
            f"{output} omits {failure_count:,} bad {'files' if failure_count > 1 else 'file'}: "
            "after a repair, the same command processes only the omitted files"
        )
