"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options
from pulsesmith.cli.options import (
    Force,
    ModelFile,
    SkipRunCheck,
    make_output_option,
    parse_class_argument,
    parse_class_windows,
)
from pulsesmith.cli.output.evaluation import format_evaluation

_MIXED_HELP = "The class whose run also contains background events. The default is the one from training."
_TOF_WINDOW_HELP = "Assign CLASS to the events whose time of flight, in the label column, is from LOW to HIGH."


@add_file_options
def evaluate(
    read: Reader,
    model: ModelFile,
    data: Annotated[list[str], Argument(metavar="DATA...", help="CLASS=FILE for each class, or labelled files.")],
    output: Annotated[
        Path | None, make_output_option("FILE.html", "Write the full report as HTML, or as JSON for FILE.json.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the full report as JSON.")] = False,
    mixed: Annotated[str | None, Option(metavar="CLASS", help=_MIXED_HELP)] = None,
    tof_window: Annotated[list[str] | None, Option(metavar="CLASS=LOW:HIGH", help=_TOF_WINDOW_HELP)] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Use only the events that training held out. DATA is the training data.")
    ] = False,
    skip_run_check: SkipRunCheck = False,
    force: Force = False,
) -> None:
    """Evaluate a model on labelled events, and write a report."""
    from pulsesmith.evaluation.report.evaluation import EVALUATION_JSON_FILE
    from pulsesmith.evaluation.report_output import validate_report_path

    loaded_model, tof_windows = ps.load(model), parse_class_windows("--tof-window", tof_window)
    named_files = [parse_class_argument(argument) for argument in data]
    # `ps.evaluate` gets recordings instead of paths, so the output is checked here, before any of them is read.
    validate_report_path(output, EVALUATION_JSON_FILE, force, model, [path for _, path in named_files])
    evaluation = ps.evaluate(
        loaded_model,
        [(class_name, read(path)) for class_name, path in named_files],
        mixed=mixed,
        tof_window=tof_windows,
        held_out=held_out,
        skip_run_check=skip_run_check,
        output=output,
        force=force,
    )
    print(evaluation.to_json() if as_json else format_evaluation(evaluation, output))
