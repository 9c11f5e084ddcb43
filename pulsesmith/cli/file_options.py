"""The command-line form of `ReadOptions`, for every command that reads files."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Option

import pulsesmith as ps
from pulsesmith.io.read_options import ReadOptions

if TYPE_CHECKING:
    from pulsesmith.data import Recording
    from pulsesmith.data.run import Progress

_MAX_DISPLAYED_NAME_LENGTH = 40


def _build_parameter(name: str, declaration: Any) -> inspect.Parameter:
    """Return the Typer parameter for one field of `ReadOptions`. A field that accepts a string is passed as one."""
    union, (metavar, help_text) = get_args(declaration)
    value_type = str if str in get_args(union) else get_args(union)[0]
    option = Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help_text)
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_FILE_PARAMETERS = [_build_parameter(name, declaration) for name, declaration in ReadOptions.__annotations__.items()]


@dataclass(frozen=True)
class Reader:
    """Reads files with the file options of the command line."""

    options: dict[str, Any]

    def __call__(self, file: str | Path) -> Recording:
        with show_read_progress() as progress:
            return ps.read(file, progress=progress, **self.options)


@contextmanager
def show_read_progress() -> Iterator[Progress | None]:
    """Yield a callback that shows a transient progress bar, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    name_column = progress.TextColumn("{task.description}", markup=False)
    _, *columns = progress.Progress.get_default_columns()
    with progress.Progress(name_column, *columns, console=console.Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task("", total=1)
        yield lambda source, fraction: bar.update(
            task_id, description=source[-_MAX_DISPLAYED_NAME_LENGTH:], completed=fraction
        )


def add_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the file options instead of its first parameter, which receives them as a `Reader`."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        reader = Reader({parameter.name: arguments.pop(parameter.name) for parameter in _FILE_PARAMETERS})
        command(reader, **arguments)

    _, *command_parameters = inspect.signature(command).parameters.values()
    parameters = [*command_parameters, *_FILE_PARAMETERS]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
