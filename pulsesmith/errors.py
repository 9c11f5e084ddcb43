"""The errors that are reported to the user, and checks that raise them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class PulsesmithError(ValueError):
    """Invalid input or a missing tool. The command line prints the message without a traceback."""


class BadFilesError(PulsesmithError):
    """Some files could not be classified. The output contains the events of the other files, if there are any."""

    def __init__(self, message: str, failures: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.failures = dict(failures or {})
        """The one-line error message of each bad file, by file name."""
        self.results: NDArray[np.void] | None = None
        """The result of `classify` for the other files."""

    @classmethod
    def from_failures(cls, failures: Mapping[str, str]) -> Self:
        """Return an error that lists `failures`, which maps file names to error messages."""
        subject = f"{len(failures):,} bad files were" if len(failures) > 1 else "1 bad file was"
        return cls("\n".join([f"{subject} skipped:", *failures.values()]), failures)


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Re-raise a `PulsesmithError` from the block with `name` as a prefix, unless `name` is empty."""
    try:
        yield
    except PulsesmithError as error:
        raise PulsesmithError(f"{name}: {error}" if name else str(error)) from error


def require_choice(option_name: str, value: str, choices: Collection[str]) -> None:
    """Raise `PulsesmithError` unless `value` is in `choices`. `option_name` is, for example, "--target"."""
    if value not in choices:
        raise PulsesmithError(f"unknown {option_name} {value!r}: choose from {', '.join(choices)}")


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Check that the modules of an optional extra are installed, without importing them.

    Args:
        extra: The name of the extra, such as "hdf5".
        purpose: The operation that needs it, such as "reading HDF5".
        *modules: The top-level modules that the extra installs.

    Raises:
        PulsesmithError: A module is missing. The message gives the installation command.
    """
    for module in modules:
        if find_spec(module) is None:
            raise PulsesmithError(
                f"{purpose} needs {module}, which comes with the extra pulsesmith[{extra}]: "
                f'run pip install ".[{extra}]" in a clone of pulsesmith'
            )


def require_torch(purpose: str) -> None:
    """Raise `PulsesmithError` if torch, which the operation `purpose` needs, is missing. Nothing is imported."""
    if find_spec("torch") is None:
        raise PulsesmithError(f"{purpose} needs torch, which is not installed: run pip install torch")
