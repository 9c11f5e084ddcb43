"""`inspect`: statistics of recordings, and a suggested `train` command."""

from typing import Unpack

from pulsesmith.data.inspection import Inspection, inspect_source
from pulsesmith.data.inspection_plots import plot_traces
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.run import Progress
from pulsesmith.data.sources import Source
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.io.report_files import validate_plot_path


def inspect(
    *pulses: Source,
    output: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> list[Inspection]:
    """Describe each channel of each file. Memory use does not depend on the file size.

    An oscilloscope's single-capture files are reported together, as one entry.

    Args:
        *pulses: Files, directories, glob patterns, recordings or arrays.
        output: A PNG file in which to plot the pulses and their spectra.
        force: Whether `output` may replace an existing file that is not a plot of pulsesmith.
        progress: Called with the name of the input and the fraction that has been read.
        **options: The options of `read`.

    Returns:
        One `Inspection` for each file and channel.

    Raises:
        PulsesmithError: If an input cannot be read or has no events, or if `output` cannot be written.
    """
    if not pulses:
        raise PulsesmithError("inspect got 0 sources in `pulses`; the minimum is 1 file, recording or array")
    if output is not None:
        protect_inputs(output, pulses)
        validate_plot_path(output, force)
    inspections = [entry for source in pulses for entry in inspect_source(source, progress, options)]
    if output is not None:
        titles = [
            entry.file + (f", channel {entry.channel}" if entry.channel is not None else "") for entry in inspections
        ]
        plot_traces(titles, [entry.traces for entry in inspections], output, force)
    return inspections
