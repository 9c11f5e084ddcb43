"""Protection of a command's inputs from its outputs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pulsesmith.data import Recording, Run
from pulsesmith.data.paths import list_files
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike


def protect_inputs(output: PathLike | None, *inputs: object) -> None:
    """Raise `PulsesmithError` if `output` is one of the files of `inputs`, under any name. No option overrides this.

    An input is a file, a directory, a pattern, a `Run`, a `Recording` that was read from a file, or a list or tuple of
    these. Other values, such as arrays and models, are ignored.
    """
    if output is None or not Path(output).is_file():
        return
    for name in _list_names(inputs):
        with suppress(OSError, PulsesmithError):  # The reader reports an input that cannot be listed.
            if any(file.samefile(output) for file in list_files(name)):
                break
    else:
        return
    raise PulsesmithError(f"{output} is also an input, and --force does not replace inputs: choose another output name")


def _list_names(source: object) -> Iterator[str]:
    if isinstance(source, str | os.PathLike):
        yield os.path.expanduser(source)  # noqa: PTH111 - `Path.expanduser` raises for an unknown user
    elif isinstance(source, Recording):
        yield from filter(None, [source.source])
    elif isinstance(source, Run):
        yield from source.names
    elif isinstance(source, list | tuple):
        for item in source:
            yield from _list_names(item)
