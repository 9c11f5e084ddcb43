"""The public function `compare`."""

from collections.abc import Callable, Iterable

from pulsesmith.comparison.loading import load_comparison_data
from pulsesmith.comparison.options import ComparisonOptions
from pulsesmith.comparison.plans import plan_tables
from pulsesmith.comparison.results import COMPARISON_JSON_FILE, Comparison
from pulsesmith.comparison.runner import run_comparison
from pulsesmith.comparison.sweeps import SweepSelection
from pulsesmith.data.dataset import Data, NamedRuns, list_sources
from pulsesmith.evaluation.report_output import validate_report_path
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.option_checks import parse_polarity


def compare(
    data: Data | NamedRuns,
    output: PathLike | None = None,
    *,
    methods: str | Iterable[str] | None = None,
    folds: int | None = None,
    sweeps: SweepSelection = (),
    paper_tables: bool = False,
    mixed: str | None = None,
    seed: int = 0,
    sample_rate: float | str | None = None,
    adc_bits: int | None = None,
    polarity: str | None = None,
    baseline: tuple[int, int] | None = None,
    epochs: int | None = None,
    fft_size: int | None = None,
    bandwidth: float | None = None,
    dark_height: float = 0.0055,
    max_events: int | None = None,
    force: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> Comparison:
    """Compare the default model with the methods of Ai et al., using the same training and test events for all.

    Args:
        data: Labelled events of two classes, as for `train`.
        output: A file for the tables and plots: JSON if its name ends in .json, and otherwise HTML.
        methods: The names of the methods. The default is all of them; in a sweep it is the two models of Ai et al.,
            FCI, charge comparison and energy.
        folds: The number of cross-validation folds, whose test scores are pooled. The default is a 7:1:2 split.
        sweeps: Any of `rate`, `white`, `band-limited`, `dark-count` and `all`, or a mapping from these to their levels.
        paper_tables: Whether to produce tables 1 and 3 of Ai et al. instead of one table of all methods.
        mixed: The class whose run also contains the other class. It is the signal, and the default model is trained
            with this option.
        seed: The seed of the split, the training and the added noise.
        sample_rate: The sample rate in hertz, or as text such as "250MHz". Required if the data does not store it.
        adc_bits: The ADC resolution, from 8 to 16, if the data does not store it.
        polarity: `positive` or `negative`. By default it is estimated from the data.
        baseline: The baseline's samples as `(start, stop)`, excluding `stop`. Their number must be a power of two. By
            default they are estimated from the data.
        epochs: The number of epochs for the networks of Ai et al. The default is 20.
        fft_size: The maximum number of input points of those networks. The default is 256, or 1024 with `paper_tables`.
        bandwidth: The bandwidth of band-limited noise in MHz. The default is 0.35 over the mean pulse's rise time.
        dark_height: The height of one photoelectron in ADC codes. The default is that of the detector of Ai et al.
        max_events: The maximum number of events of each class to sample from each source, as for `train`.
        force: Whether `output` may replace a file that is not such a report.
        progress: A function that is called with the name of the current step and the completed fraction of the work.

    Returns:
        The tables of results. For example, `result["fci"].tallies["all"].auc` is the AUC of the FCI on all test events.
        A method that could not be trained has a `failure` in its row.

    Raises:
        PulsesmithError: An option is invalid; a file cannot be read; the data does not have two classes with at least
            10 events each and 8 samples per record; every method fails; or `output` is an input or cannot be written.
    """
    options = ComparisonOptions(
        seed=seed,
        fold_count=folds,
        mixed=mixed,
        has_paper_tables=paper_tables,
        polarity=parse_polarity(polarity),
        baseline=baseline,
        epoch_count=epochs,
        fft_size=fft_size,
        bandwidth_mhz=bandwidth,
        dark_count_height=dark_height,
    )
    plans = plan_tables(methods, sweeps, paper_tables)
    validate_report_path(output, COMPARISON_JSON_FILE, force, list_sources(data))
    comparison_data = load_comparison_data(data, sample_rate, adc_bits, max_events, seed)
    comparison = run_comparison(comparison_data, options, plans, progress)
    if output is not None:
        comparison.save(output, force=force)
    return comparison
