"""The command `inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Files, Force, make_output_option


@add_file_options
def inspect(
    read: Reader,
    files: Files,
    as_json: Annotated[
        bool, Option("--json", help="Print a JSON list with one object for each file and channel.")
    ] = False,
    output: Annotated[
        Path | None, make_output_option("FILE.png", "Plot the pulses and their spectra in this PNG file.")
    ] = None,
    force: Force = False,
) -> None:
    """Print the statistics of each file and channel, and suggest a train command."""
    from pulsesmith.cli.output.inspection import format_inspections

    with show_read_progress() as progress:
        inspections = ps.inspect(*files, output=output, force=force, progress=progress, **read.options)
    if as_json:
        print(json.dumps([inspection.to_dict() for inspection in inspections], indent=2))
    else:
        print(
            format_inspections(inspections),
            f"\nWrote {output}" if output else "\nFor a plot, add -o FILE.png",
            sep="\n",
        )
