"""The command `upload`."""

from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli.options import ModelFile
from pulsesmith.cli.port_options import BaudRate, Timeout, Url
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S


def upload(
    model: ModelFile,
    url: Url,
    as_json: Annotated[bool, Option("--json", help="Print the instrument's new description as JSON.")] = False,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
    baud_rate: BaudRate = DEFAULT_BAUD_RATE,
) -> None:
    """Load a model from `train --like` into a running instrument.

    The firmware must have been generated with --loadable.
    """
    description = ps.upload(model, url, timeout=timeout, baud_rate=baud_rate)
    if as_json:
        print(description.model_dump_json(indent=2, by_alias=True))
    else:
        print(f"{url} now runs model {description.model_hash}, until its next reset")
