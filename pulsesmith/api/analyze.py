"""The public function `analyze`."""

import math
from collections.abc import Sequence
from typing import Unpack

from pulsesmith.analysis.analysis import Analysis, validate_output_path
from pulsesmith.analysis.measurement import RunMeasurement, TimedRun
from pulsesmith.analysis.run_sources import RunSource, open_run_sources
from pulsesmith.analysis.run_summary import summarize_run
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.run import Progress
from pulsesmith.data.sources import Source
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Model, load


def analyze(
    model: Model | PathLike,
    *run: Source,
    background: Source | None = None,
    live_time: float | None = None,
    background_live_time: float | None = None,
    output: PathLike | None = None,
    force: bool = False,
    skip_run_check: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> Analysis:
    """Compute the counts, net rates and spectra of an unlabelled run, in constant memory.

    Args:
        model: A model, or the path of a model file.
        *run: The parts of the run: triggered records or continuous recordings, as arrays, recordings, files,
            directories or glob patterns; event tables of `classify` or `monitor`; or results of `classify`.
        background: A run without the source, whose rates are subtracted.
        live_time: The live time of `run` in seconds. A continuous recording and a table of `monitor` have their own;
            for any other input without this value, the result has only counts.
        background_live_time: The same for `background`.
        output: A file to write, whose suffix selects the format: .html, .json, .n42, .spe or .root.
        force: Whether `output` may replace a file that is not an earlier output.
        skip_run_check: Whether to accept pulses that differ from those of the training runs.
        progress: Receives the name of the current input and the completed fraction.
        **options: The file options of `read`.

    Returns:
        The results. `rates` has each class's rate with its 95% interval, corrected for live time and pile-up, and net
        of the background and of the expected gamma leakage.

    Raises:
        PulsesmithError: An option or an input is invalid, the run check fails, a background run lacks a live time, or
            `output` cannot be written.
    """
    if not run:
        raise PulsesmithError("`run` is empty: analyze needs at least 1 array, recording or file")
    for option, seconds in (("--live-time", live_time), ("--background-live-time", background_live_time)):
        if seconds is not None and not 1e-9 <= seconds < math.inf:
            raise PulsesmithError(f"{option} is {seconds:g}; it must be a positive number of seconds")
    if background is None and background_live_time is not None:
        raise PulsesmithError(f"--background-live-time {background_live_time:g} needs --background FILE")
    sources = list(open_run_sources(run, progress, options))
    background_sources = [] if background is None else list(open_run_sources([background], progress, options))
    if output is not None:
        protect_inputs(output, model, sources, background_sources)
        validate_output_path(output, force)
    model = model if isinstance(model, Model) else load(model)

    def summarize_sources(run_sources: Sequence[RunSource], seconds: float | None, option: str) -> TimedRun:
        summary = summarize_run(model, run_sources, use_logs=seconds is None, skip_run_check=skip_run_check)
        timed_run = TimedRun.from_summary(model, summary, seconds, option)
        if background is not None and timed_run.live_time_s is None:
            names = ", ".join(timed_run.summary.source_names)
            raise PulsesmithError(f"{names} has no live time, which --background needs: give {option} SECONDS")
        return timed_run

    timed_run, background_run = summarize_sources(sources, live_time, "--live-time"), None
    if background_sources:
        background_run = summarize_sources(background_sources, background_live_time, "--background-live-time")
    analysis = Analysis.from_measurement(RunMeasurement(model, timed_run, background_run))
    if output is not None:
        analysis.save(output, force=force)
    return analysis
