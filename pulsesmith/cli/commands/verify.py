"""The command `verify`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options
from pulsesmith.cli.options import Seed
from pulsesmith.cli.output.progress import show_spinner
from pulsesmith.cli.output.verification import format_verification_report
from pulsesmith.cli.port_options import BaudRate, Timeout
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S


@add_file_options
def verify(
    reader: Reader,
    directory: Annotated[
        Path, Argument(metavar="DIR", help="A directory from `generate` or, with --port or --qkeras, a model file.")
    ],
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="Recordings to use as additional inputs.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    random: Annotated[int | None, Option(metavar="N", help="The number of random records. Default: 2000.")] = None,
    seed: Seed = 0,
    qkeras: Annotated[
        Path | None, Option(metavar="NETWORK.h5", help="Compare the model with this network, instead of firmware.")
    ] = None,
    port: Annotated[
        str | None,
        Option(metavar="URL", help="Compare the firmware that runs on this instrument, such as /dev/ttyACM0."),
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
    baud_rate: BaudRate = DEFAULT_BAUD_RATE,
) -> None:
    """Build and run generated firmware, and compare it with the reference.

    The exit status is 0 only if every result is bit-exact.
    """
    pulses = [reader(file) for file in files or ()]
    with show_spinner("Running on the instrument." if port else "Building and running. An FPGA core can take minutes."):
        verification = ps.verify(
            directory, *pulses, random=random, seed=seed, qkeras=qkeras, port=port, timeout=timeout, baud_rate=baud_rate
        )
    print(
        json.dumps(dataclasses.asdict(verification), indent=2) if as_json else format_verification_report(verification)
    )
    raise typer.Exit(0 if verification else 1)
