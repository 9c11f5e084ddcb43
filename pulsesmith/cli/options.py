"""Options that several commands share, and parsers for structured option values."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pulsesmith.errors import PulsesmithError

_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file from `train`.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, directories, or patterns such as 'run*.BIN'.")]
Force = Annotated[bool, Option("--force", help="Also replace files that are not earlier outputs of this command.")]
SkipRunCheck = Annotated[
    bool, Option("--skip-run-check", help="Accept runs that differ from the training runs. Labels may then be wrong.")
]
Seed = Annotated[int, Option(metavar="S", help="The random seed. The same seed gives the same result.")]
Threshold = Annotated[int | None, Option(metavar="CODES", help="The trigger threshold, in ADC codes.")]
Release = Annotated[int | None, Option(metavar="CODES", help="The release threshold at which a pulse ends.")]
HoldOff = Annotated[
    int | None, Option(metavar="SAMPLES", help="The interval in which another rise belongs to the same pulse.")
]
PreTrigger = Annotated[
    int | None, Option(metavar="SAMPLES", help="The number of samples in a record before the trigger.")
]


def make_output_option(metavar: str, help: str) -> Any:
    """Return the Typer option `-o`/`--output` with the given `metavar` and `help` text."""
    return Option("-o", "--output", metavar=metavar, help=help)


def parse_class_argument(argument: str) -> tuple[str | None, str]:
    """Return the class name, or None, and the file of `argument`, which is CLASS=FILE or FILE.

    The path of an existing file is not split, even if it contains an equals sign.

    Raises:
        PulsesmithError: FILE is empty.
    """
    class_name, separator, file = argument.partition("=")
    if not separator or Path(argument).exists():
        return None, argument
    if not file:
        raise PulsesmithError(f"the argument {argument!r} has no file name: expected CLASS=FILE without spaces")
    # Most shells do not expand a tilde after the equals sign.
    return class_name, str(Path.home() / file[2:]) if file.startswith("~/") else file


def parse_span(option: str, text: str | None) -> tuple[int, int] | None:
    """Return `(start, stop)` from the `text` START:STOP, or None if `text` is None.

    Raises:
        PulsesmithError: `text` is malformed. The message names `option`.
    """
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*", text)):
        raise PulsesmithError(f"{option} takes START:STOP in samples, such as 0:64, not {text!r}")
    return int(match[1]), int(match[2])


def parse_integers(option: str, text: str | None) -> tuple[int, ...] | None:
    """Return the integers of a `text` such as 32,16 or 32-16, or None if `text` is None.

    Raises:
        PulsesmithError: `text` is malformed. The message names `option`.
    """
    if text is None:
        return None
    if not re.fullmatch(r"\s*\d{1,9}(\s*[-,x ]\s*\d{1,9})*\s*", text):
        raise PulsesmithError(f"{option} takes a list of integers, such as 32,16, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_class_windows(option: str, texts: list[str] | None) -> dict[str, tuple[float, float]] | None:
    """Return `(low, high)` by class from `texts` of the form CLASS=LOW:HIGH, or None if there are none.

    An omitted limit is unbounded.

    Raises:
        PulsesmithError: A text is malformed or repeats a class. The message names `option`.
    """
    windows = {}
    for text in texts or ():
        if (
            not (match := re.fullmatch(rf"(.+)=\s*({_NUMBER_PATTERN})?\s*:\s*({_NUMBER_PATTERN})?\s*", text))
            or match[1] in windows
        ):
            raise PulsesmithError(f"{option} takes CLASS=LOW:HIGH, once per class, such as neutron=20:80, not {text!r}")
        windows[match[1]] = float(match[2] or -sys.float_info.max), float(match[3] or sys.float_info.max)
    return windows or None


def parse_calibration_points(texts: list[str] | None) -> dict[float, float] | None:
    """Return the energies by charge from `texts` of the form CODES=KEVEE, or None if there are none.

    Raises:
        PulsesmithError: A text is malformed.
    """
    points = {}
    for text in texts or ():
        if not (
            match := re.fullmatch(rf"(?i)\s*({_NUMBER_PATTERN})\s*=\s*({_NUMBER_PATTERN})\s*(?:keV(?:ee)?)?\s*", text)
        ):
            raise PulsesmithError(f"--calibration takes CODES=KEVEE, such as 346=3122, not {text!r}")
        points[float(match[1])] = float(match[2])
    return points or None
