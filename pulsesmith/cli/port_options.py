"""The options of the commands that connect to an instrument."""

from typing import Annotated

from typer import Argument, Option

Url = Annotated[
    str, Argument(metavar="URL", help="The instrument's port, such as /dev/ttyACM0, COM3 or socket://127.0.0.1:5025.")
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long the instrument may take to answer a request.")]
BaudRate = Annotated[int, Option(metavar="N", help="The rate of a UART. USB ports and sockets ignore it.")]
