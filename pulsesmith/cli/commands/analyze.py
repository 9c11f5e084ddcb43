"""The command `analyze`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Force, ModelFile, SkipRunCheck, make_output_option

_FILES_HELP = "The run: records, continuous recordings, or event tables from `classify` or `monitor`."


@add_file_options
def analyze(
    reader: Reader,
    model_path: ModelFile,
    files: Annotated[list[Path], Argument(metavar="FILE...", help=_FILES_HELP)],
    output: Annotated[Path | None, make_output_option("FILE", "Write .html, .json, .n42, .spe or .root.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print all results as JSON.")] = False,
    background: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A run without the source, whose rates are subtracted.")
    ] = None,
    live_time: Annotated[
        float | None, Option(metavar="SECONDS", help="The run's live time. A continuous recording has its own.")
    ] = None,
    background_live_time: Annotated[
        float | None, Option(metavar="SECONDS", help="The live time of the background run.")
    ] = None,
    skip_run_check: SkipRunCheck = False,
    force: Force = False,
) -> None:
    """Compute the net rates and the spectra of an unlabelled run."""
    with show_read_progress() as progress:
        analysis = ps.analyze(
            model_path,
            *files,
            background=background or None,
            live_time=live_time,
            background_live_time=background_live_time,
            output=output,
            force=force,
            skip_run_check=skip_run_check,
            progress=progress,
            **reader.options,
        )
    print(analysis.to_json() if as_json else analysis)
    if output and not as_json:
        print(f"Wrote {output}")
