"""A generated directory, and the manifest that distinguishes generated files from the user's files."""

import hashlib
import shlex
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from pulsesmith.codegen.literals import validate_prefix
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike, open_atomic
from pulsesmith.model import Model, load
from pulsesmith.model.base import FrozenModel, translate_validation_error

MANIFEST_NAME = "pulsesmith.json"
_FORCE_ADVICE = "choose another output directory, or use --force"


class OptionalFile(str):
    """The text of a file that the firmware does not need. It never replaces a user's file, even with `force`."""


class Manifest(FrozenModel):
    """The content of `pulsesmith.json`."""

    target: str
    name: str
    board: str | None = None
    loadable: bool = False
    clock_hz: float | None = None
    """The processor's clock, if the real-time budget was checked."""
    version: str | None = None
    """The release that generated the directory. Releases up to 0.2.0 did not record it."""
    sha256: dict[str, str]
    """The digest of each generated file, by its relative path."""


@dataclass(frozen=True)
class OutputDirectory:
    """A generated directory in its current state, including any edits."""

    path: Path
    manifest: Manifest
    model: Model

    @classmethod
    def open(cls, path: PathLike) -> OutputDirectory:
        """Return the directory at `path`. Raise `PulsesmithError` if its manifest or model is missing or invalid."""
        path, manifest_path = Path(path), Path(path, MANIFEST_NAME)
        if not manifest_path.is_file():
            raise PulsesmithError(f"{path} is not a directory from `pulsesmith generate`: it has no {MANIFEST_NAME}")
        with translate_validation_error(f"{manifest_path} is not a valid manifest"):
            manifest = Manifest.model_validate_json(manifest_path.read_bytes())
        validate_prefix(manifest.name)
        return cls(path.resolve(), manifest, load(path / f"{manifest.name}_model.json"))

    def get_file(self, suffix: str) -> Path:
        """Return the path of the file named by the prefix and `suffix`. Raise `PulsesmithError` if it is missing."""
        path = self.path / f"{self.manifest.name}{suffix}"
        if not path.is_file():
            raise PulsesmithError(f"{path} is missing: generate the directory again")
        return path

    def format_regeneration_advice(self) -> str:
        """Return the end of an error message, with the command that generates this directory again."""
        manifest = self.manifest
        command = ["pulsesmith", "generate", str(self.path / f"{manifest.name}_model.json")]
        command += ["--target", manifest.target, "--name", manifest.name, "-o", str(self.path)]
        command += ["--board", manifest.board] if manifest.board else []
        command += ["--loadable"] if manifest.loadable else []
        return f"generate it again, with `{shlex.join(command)}` and any other options that you used"

    def list_edited_files(self) -> list[str]:
        """Return the sorted names of the generated files that differ from the manifest's digests."""
        digest_matches = _compare_digests(self.path, self.manifest.sha256)
        return sorted(file_name for file_name, is_unedited in digest_matches.items() if not is_unedited)


def write_directory(
    path: Path, manifest: Manifest, model: Model, files: Mapping[str, str | bytes], force: bool
) -> None:
    """Write a generated directory. If an error occurs, no file is changed.

    Args:
        path: The output directory.
        manifest: The manifest, to which this function adds the digests.
        model: The model, which is saved in the directory.
        files: The content of each file, by its relative path.
        force: Whether to replace files that the user wrote or edited.

    Raises:
        PulsesmithError: A file cannot be written, or would be replaced without `force`.
    """
    previous_files = _find_previous_files(path, manifest.name, force)
    files = {
        file_name: content
        for file_name, content in files.items()
        if file_name in previous_files or not _skip_optional_file(path / file_name, content)
    }
    files[f"{manifest.name}_model.json"] = model.to_json()
    contents = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    digests = {file_name: _compute_digest(content) for file_name, content in contents.items()}
    manifest = manifest.model_copy(update={"sha256": digests})
    contents[MANIFEST_NAME] = manifest.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n"
    _validate_file_types(path, contents)
    for file_name, content in contents.items():
        file_path, is_replaceable = path / file_name, force or previous_files.get(file_name)
        if not is_replaceable and file_path.exists() and file_path.read_bytes() != content:
            conflict = "has been edited" if file_name in previous_files else "exists and was not generated"
            raise PulsesmithError(f"{file_path} {conflict}: {_FORCE_ADVICE}")
    with ExitStack() as stack:
        # The stack renames the files in reverse order, so the manifest is replaced last.
        for file_name, content in reversed(contents.items()):
            output_file = stack.enter_context(open_atomic(path / file_name))
            output_file.write(content)
            output_file.flush()
    # A driver or a source of the previous model could be mistaken for a file of this one.
    for file_name, is_unedited in previous_files.items():
        if is_unedited and file_name not in contents:
            _remove_file(path, file_name)


def _skip_optional_file(path: Path, content: str | bytes) -> bool:
    """Warn and return True if `content` is optional and `path` already has different content."""
    if not isinstance(content, OptionalFile) or not path.is_file() or path.read_bytes() == content.encode():
        return False
    warnings.warn(f"{path} exists and was not generated, so it was not replaced", stacklevel=2)
    return True


def _remove_file(directory: Path, file_name: str) -> None:
    """Delete a file, and the subdirectories that become empty."""
    (directory / file_name).unlink()
    with suppress(OSError):
        for subdirectory in Path(file_name).parents[:-1]:
            (directory / subdirectory).rmdir()


def _validate_file_types(directory: Path, file_names: Iterable[str]) -> None:
    if directory.exists() and not directory.is_dir():
        raise PulsesmithError(f"--output {directory} is a file, but must be a directory")
    for path in (directory / file_name for file_name in file_names):
        if path.exists() and not path.is_file():
            raise PulsesmithError(f"{path} exists and is not a regular file: move it, or choose another directory")


def _find_previous_files(directory: Path, name: str, force: bool) -> dict[str, bool]:
    """Return whether each file that was generated in `directory` with the prefix `name` is unedited."""
    manifest_path = directory / MANIFEST_NAME
    if not manifest_path.is_file():
        return {}
    try:
        previous_manifest = Manifest.model_validate_json(manifest_path.read_bytes())
    except ValidationError:
        conflict = f"{manifest_path} is not a valid pulsesmith manifest"
    else:
        if previous_manifest.name == name:
            return {**_compare_digests(directory, previous_manifest.sha256), MANIFEST_NAME: True}
        conflict = f"{directory} contains firmware named {previous_manifest.name!r}, but --name is {name!r}"
    if not force:
        raise PulsesmithError(f"{conflict}: {_FORCE_ADVICE}")
    return {}


def _compare_digests(directory: Path, digests: Mapping[str, str]) -> dict[str, bool]:
    """Return whether each file in `digests` matches its digest. Omit files that are missing or outside `directory`."""
    file_names = (name for name in digests if not Path(name).is_absolute() and ".." not in Path(name).parts)
    return {
        name: _compute_digest((directory / name).read_bytes()) == digests[name]
        for name in file_names
        if (directory / name).is_file()
    }


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
