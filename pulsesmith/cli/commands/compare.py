"""The `compare` command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Force, Seed, make_output_option, parse_class_argument, parse_span
from pulsesmith.cli.output.comparison import create_step_logger, format_comparison
from pulsesmith.errors import PulsesmithError

_METHODS_HELP = (
    "The methods to compare: default, fdpm-nonlinear, fdpm-linear, nonlinear-no-fft, linear-no-fft, nonlinear-no-norm, "
    "linear-no-norm, cnn, lstm, fci, charge-comparison, zero-crossing, pcnn, ladder-gradient, fga, feps or energy. "
    "The default is all."
)
_SWEEP_HELP = (
    "Repeat the comparison at lower sample rates or with added noise: rate, white, band-limited, dark-count or all. "
    "Levels are optional, as in white=40,30. The option can be repeated."
)
_FOLDS_HELP = "Cross-validate with K folds instead of using the 7:1:2 split."
_MIXED_HELP = "The class whose run also contains the other class."
_POLARITY_HELP = "The pulse polarity: positive or negative. By default it is estimated."
_BASELINE_HELP = "The baseline's samples, excluding STOP. By default they are estimated."
_EPOCHS_HELP = "The training epochs of the networks of Ai et al. The default is 20."
_FFT_SIZE_HELP = "The maximum input points of the networks of Ai et al., up to 1024. The default is 256."
_BANDWIDTH_HELP = "The bandwidth of band-limited noise. The default is 0.35 over the rise time."
_MAX_EVENTS_HELP = "The maximum number of events to sample of each class in each DATA. The default is 250,000."


@add_file_options
def compare(
    read: Reader,
    data: Annotated[list[str], Argument(metavar="DATA...", help="CLASS=FILE for two classes, or labelled files.")],
    output: Annotated[
        Path | None, make_output_option("FILE", "Write the tables and plots as HTML, or as JSON for FILE.json.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of the tables.")] = False,
    methods: Annotated[list[str] | None, Option(metavar="NAME,...", help=_METHODS_HELP)] = None,
    folds: Annotated[int | None, Option(metavar="K", help=_FOLDS_HELP)] = None,
    sweep: Annotated[list[str] | None, Option(metavar="KIND[=LEVELS]", help=_SWEEP_HELP)] = None,
    paper_tables: Annotated[bool, Option("--paper-tables", help="Produce tables 1 and 3 of Ai et al.")] = False,
    mixed: Annotated[str | None, Option(metavar="CLASS", help=_MIXED_HELP)] = None,
    seed: Seed = 0,
    polarity: Annotated[str | None, Option(metavar="SIGN", help=_POLARITY_HELP)] = None,
    baseline: Annotated[str | None, Option(metavar="START:STOP", help=_BASELINE_HELP)] = None,
    epochs: Annotated[int | None, Option(metavar="N", help=_EPOCHS_HELP)] = None,
    fft_size: Annotated[int | None, Option(metavar="N", help=_FFT_SIZE_HELP)] = None,
    bandwidth: Annotated[float | None, Option(metavar="MHZ", help=_BANDWIDTH_HELP)] = None,
    dark_height: Annotated[float, Option(metavar="CODES", help="The height of one dark count in ADC codes.")] = 0.0055,
    max_events: Annotated[int | None, Option(metavar="N", help=_MAX_EVENTS_HELP)] = None,
    force: Force = False,
) -> None:
    """Compare the default model with published discrimination methods.

    All methods are trained or tuned on the same events, and tested on the same other events.
    """
    from pulsesmith.data import Run

    baseline_span, sweeps = parse_span("--baseline", baseline), _parse_sweep_arguments(sweep or [])
    with show_read_progress() as progress_bar:
        named_files = map(parse_class_argument, data)
        comparison = ps.compare(
            [(class_name, Run(path, progress=progress_bar, **read.options)) for class_name, path in named_files],
            output,
            methods=methods,
            folds=folds,
            sweeps=sweeps,
            paper_tables=paper_tables,
            mixed=mixed,
            seed=seed,
            polarity=polarity,
            baseline=baseline_span,
            epochs=epochs,
            fft_size=fft_size,
            bandwidth=bandwidth,
            dark_height=dark_height,
            max_events=max_events,
            force=force,
            progress=progress_bar or create_step_logger(),
        )
    print(comparison.to_json() if as_json else format_comparison(comparison, output))


def _parse_sweep_arguments(arguments: list[str]) -> dict[str, list[float] | None]:
    """Return the levels of each sweep in the `--sweep` arguments. None selects a sweep's default levels."""
    sweeps: dict[str, list[float] | None] = {}
    for argument in arguments:
        names_text, separator, levels_text = argument.lower().partition("=")
        try:
            levels = [float(level) for level in re.split(r"[,\s]+", levels_text.strip())] if separator else []
        except ValueError:
            raise PulsesmithError(
                f"--sweep {argument!r} has an invalid level; expected numbers without units, as in white=40,30"
            ) from None
        for name in (word.strip().replace("_", "-") for word in names_text.split(",")):
            sweeps[name] = [*(sweeps.get(name) or ()), *levels] or None
    return sweeps
