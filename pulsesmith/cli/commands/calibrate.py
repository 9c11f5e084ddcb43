"""The command `calibrate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Force, ModelFile, SkipRunCheck, make_output_option, parse_class_argument

_SOURCES_HELP = "A gamma source's run, such as na22=run.npy. Other sources include cs137, co60 and mn54."


@add_file_options
def calibrate(
    reader: Reader,
    model_path: ModelFile,
    sources: Annotated[list[str], Argument(metavar="SOURCE=FILE...", help=_SOURCES_HELP)],
    output: Annotated[Path, make_output_option("FILE", "The calibrated model file to write.")],
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Plot each spectrum with its fit.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the fit as JSON.")] = False,
    skip_run_check: SkipRunCheck = False,
    force: Force = False,
) -> None:
    """Calibrate a model in keVee with the runs of gamma sources."""
    with show_read_progress() as progress:
        model = ps.calibrate(
            model_path,
            [parse_class_argument(argument) for argument in sources],
            output=output,
            plot=plot,
            force=force,
            skip_run_check=skip_run_check,
            progress=progress,
            **reader.options,
        )
    print(json.dumps(model.fit.to_dict(), indent=2) if as_json else f"{model.fit}\nWrote {output} (model {model.hash})")
