"""`label`: labels for a water Cherenkov run that has none."""

from collections.abc import Sequence
from pathlib import Path

from pulsesmith.data import LABELLED_FILE
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.sources import Source, load_recording
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.report_files import validate_plot_path
from pulsesmith.labelling.labelled_recording import METHODS, LabelledRecording, LabelOptions, label_recordings
from pulsesmith.option_checks import MAX_SEED, parse_polarity, require_span, require_within

MAX_CLUSTERS = 20


def label(
    *pulses: Source,
    method: str = "clusters",
    clusters: int = 4,
    keep: float = 0.7,
    seed: int = 0,
    min_delay_us: float = 0.5,
    cut_length: int = 64,
    sample_rate: float | str | None = None,
    adc_bits: int | None = None,
    polarity: str | None = None,
    baseline: tuple[int, int] | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    force: bool = False,
) -> LabelledRecording:
    """Label pulses as electrons, muons and discharges. The labels are cuts on the pulses, not ground truth.

    Args:
        pulses: Recordings, arrays or files of one detector. Existing labels are ignored.
        method: `clusters` runs k-means on rise time and height. `decay` tags pairs of pulses as a muon and its
            electron: within records that span a muon's lifetime, or otherwise by the events' time stamps.
        clusters: The number of k-means clusters.
        keep: The fraction of each electron and muon cluster to retain, nearest to its centre.
        seed: The seed of k-means.
        min_delay_us: The minimum delay of a decay's second pulse.
        cut_length: The length in samples of each record that is extracted from a long one.
        sample_rate: In hertz, or as text such as "125MHz". Required if the data has none.
        adc_bits: The ADC width, from 8 to 16, if the data has none.
        polarity: `positive` or `negative`. By default it is estimated from the data.
        baseline: The baseline's samples as `(start, stop)`, excluding `stop`. Their number must be a power of two. By
            default they are estimated from the data.
        output: An .npz file to write the result to.
        plot: A PNG file to plot the clusters or the delays in.
        force: Also replace files that are not earlier outputs of `label`.

    Returns:
        The retained events with their labels. `findings` holds the clusters or the decay fit.

    Raises:
        PulsesmithError: An option is invalid, a file cannot be read or written, or the data does not support `method`.
    """
    method, polarity = method.strip().lower(), parse_polarity(polarity)
    require_choice("--method", method, METHODS)
    require_span("baseline", baseline)
    require_within(
        ("--clusters", clusters, 2, MAX_CLUSTERS),
        ("--keep", keep, 0.01, 1),
        ("--seed", seed, 0, MAX_SEED),
        ("--min-delay (in µs)", min_delay_us, 0, 5),
        ("--cut-length", cut_length, 16, 4096),
    )
    validate_output_paths(output, plot, force, pulses)
    options = LabelOptions(
        method, clusters, keep, seed, min_delay_us, cut_length, sample_rate, adc_bits, polarity, baseline
    )
    recording = label_recordings([load_recording(source) for source in pulses], options)
    if output is not None:
        recording.save(output, force=force)
    if plot is not None:
        from pulsesmith.labelling.plots import plot_labels

        plot_labels(recording.findings, plot, force)
    return recording


def validate_output_paths(
    output: PathLike | None, plot: PathLike | None, force: bool, inputs: Sequence[Source]
) -> None:
    """Raise `PulsesmithError` if `output` or `plot` has a wrong suffix, is among `inputs`, or cannot be written.

    With `force`, an existing file of another kind may be replaced.
    """
    protect_inputs(output, inputs)
    protect_inputs(plot, inputs)
    if output is not None:
        if Path(output).suffix.lower() != ".npz":
            raise PulsesmithError(f"--output {output}: the file name must end in .npz")
        LABELLED_FILE.validate_path(output, force)
    if plot is not None:
        validate_plot_path(plot, force)
