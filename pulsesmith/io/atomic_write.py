"""Atomic writing of output files, and protection of files that pulsesmith did not write."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pulsesmith.errors import PulsesmithError

type PathLike = str | os.PathLike[str]

_HEADER_BYTES = 256


@contextmanager
def open_temporary_output(path: Path, temporary_directory: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` if the block succeeds, and deleted otherwise.

    The file is created in `temporary_directory`, by default that of `path`. It is not synchronised to the disk.
    """
    temporary_path = (temporary_directory or path.parent) / f".pulsesmith-{secrets.token_hex(6)}.part"
    try:
        with temporary_path.open("xb") as stream:
            yield stream
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_atomic(path: Path, temporary_directory: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` atomically and durably if the block succeeds.

    Args:
        path: The output file. Missing directories are created. An existing file's permissions are preserved.
        temporary_directory: The directory of the incomplete file, by default that of `path`.

    Raises:
        PulsesmithError: The file cannot be written.
    """
    resolved_path = path.resolve()  # Write through a symbolic link instead of replacing it.
    with translate_write_error(path):
        resolved_path.parent.mkdir(parents=True, exist_ok=True)
        with open_temporary_output(resolved_path, temporary_directory) as stream:
            _copy_permissions(resolved_path, Path(stream.name))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, group and owner of `source`, if it exists and as far as the file system permits."""
    try:
        status = source.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):
        destination.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def translate_write_error(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` from the block as a `PulsesmithError` about writing `path`."""
    try:
        yield
    except OSError as error:
        raise PulsesmithError(f"cannot write {path}: {error.strerror or error}") from error


@dataclass(frozen=True)
class OutputKind:
    """A type of output file. An existing file is replaced without `force` only if it has the type's signature."""

    description: str
    """The name of the type in messages, such as "a pulsesmith model"."""
    signature: bytes
    """Bytes that occur in the first 256 bytes of every file of this type."""

    def validate_path(self, path: PathLike, force: bool = False) -> None:
        """Check that `path` may be written. Call this before a long computation, so that it fails early.

        Raises:
            PulsesmithError: `path` is not a regular file, or it is a non-empty file of another type and `force` is
                False.
        """
        path = Path(path)
        if not path.exists():
            return
        if not path.is_file():
            raise PulsesmithError(f"{path} is not a regular file: give the output a file name")
        if path.stat().st_size and not force and not self.is_earlier_output(path):
            raise PulsesmithError(f"{path} exists and is not {self.description}: choose another name, or use --force")

    def is_earlier_output(self, path: Path) -> bool:
        """Return whether `path` is an existing file of this type."""
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return self.has_signature(path, stream.read(_HEADER_BYTES))

    def has_signature(self, path: Path, head: bytes) -> bool:
        """Return whether the file `path`, which starts with the bytes `head`, is of this type."""
        return self.signature in head

    @contextmanager
    def open(self, path: PathLike, force: bool = False, temporary_directory: Path | None = None) -> Iterator[BinaryIO]:
        """Call `validate_path(path, force)`, then yield the stream of `open_atomic(path, temporary_directory)`."""
        self.validate_path(path, force)
        with open_atomic(Path(path), temporary_directory) as stream:
            yield stream
