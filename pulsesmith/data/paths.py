"""Expansion of a file name, glob pattern or directory to files, in recording order."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pulsesmith.data.event_table_files import detect_event_table_format
from pulsesmith.data.read_options import TRIGGER_NAME, Channel, format_list
from pulsesmith.errors import PulsesmithError

# Files that accompany recordings: settings, spectra, notes, images, and the outputs of pulsesmith.
_AUXILIARY_FILE = re.compile(
    r"(\.|readme|licen[cs]e|thumbs\.db|desktop\.ini|~\$|hcompass).*"
    r"|.*(info\.txt|\.(xml|json|ya?ml|md|log|cfg|conf|ini|mtd|n42|txt3|png|jpe?g|svg|pdf|html|tdms_index|ade|py|ipynb))"
    r"|.*\.pulsesmith",
    re.IGNORECASE,
)
CHECKPOINT_SUFFIX = ".pulsesmith-unfinished"  # The suffix of the checkpoint directory of `classify`.
_CHANNEL_IN_NAME = re.compile(
    r"^C(\d)(?=--|_|[A-Z]|.*\d{5}\.)"  # LeCroy: the channel, any title, and a counter.
    r"|(?<![A-Za-z])wave_?(\d{1,2})(?!\d)"
    r"|(?:(?<![A-Za-z])|(?<=[a-z])(?=C))(?i:ch(?:an(?:nel)?)?)[ _-]?(\d{1,3})(?!\d)"
)
_STAGE_PREFIX = re.compile(r"^(S?Data)[RF](?=_)")
STAGE_DIRECTORIES = ("RAW", "FILTERED", "UNFILTERED")
_CONTINUATION_STEM = re.compile(r"(.+)_\d+")


def list_files(name: str) -> list[Path]:
    """Return the file `name`, or the recordings in the directory or matching the glob pattern `name`.

    Raises `PulsesmithError` if there is no recording, or if two files are likely to be copies of one run.
    """
    path = Path(name)
    if path.is_file():
        return [path]
    if path.is_dir():
        candidates = sorted(path.iterdir())
    elif path.exists():
        raise PulsesmithError("the path is not a regular file; expected a file, a directory or a glob pattern")
    elif re.search(r"[*?[]", name):
        base_directory = next(
            (parent for parent in path.parents if parent.is_dir()), Path()
        )  # Its name may have brackets.
        matches = glob.glob(str(path.relative_to(base_directory)), root_dir=base_directory, recursive=True)  # noqa: PTH207
        candidates = [base_directory / match for match in matches]
        if candidates and all(match.is_dir() for match in candidates):
            candidates = [entry for directory in candidates for entry in directory.iterdir()]
    else:
        raise PulsesmithError("no such file or directory")
    files = sorted(
        (file for file in candidates if file.is_file() and not _is_auxiliary_file(file)), key=_get_recording_sort_key
    )
    if files:
        _reject_duplicate_files(files)
        return files
    if not path.is_dir():
        raise PulsesmithError(f"no recording matches the pattern {name!r}")
    subdirectories = [entry.name for entry in candidates if entry.is_dir() and not entry.name.startswith(".")]
    raise PulsesmithError(
        "the directory has no recordings"
        + (f": name one of its subdirectories, {format_list(subdirectories)}" if subdirectories else "")
    )


def parse_channel_from_name(path: Path) -> Channel | None:
    """Return the channel in the file name of `path`, such as wave3.dat, C2Trace00001.csv or run_ch3.npy, or None."""
    if trigger := TRIGGER_NAME.search(path.name):
        return Channel.parse(trigger[0])
    match = _CHANNEL_IN_NAME.search(path.name)
    return Channel(int(match[match.lastindex or 0])) if match else None


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a suffix .bz2, .gz or .xz."""
    return path.with_suffix("") if path.suffix.lower() in (".bz2", ".gz", ".xz") else path


def find_first_split_file(path: Path) -> Path | None:
    """Return the first file of the split run that `path` continues, such as run.BIN for run_2.BIN, or None."""
    if match := _CONTINUATION_STEM.fullmatch(stem := strip_compression_suffix(path).stem):
        candidates = (
            path.with_name(first_stem + path.name.removeprefix(stem)) for first_stem in (match[1], f"{match[1]}_0")
        )
        return next((candidate for candidate in candidates if candidate != path and candidate.is_file()), None)
    return None


def list_split_files(path: Path) -> list[Path]:
    """Return all files of the split run that contains `path`, in recording order."""
    first_path = find_first_split_file(path) or path
    stem = glob.escape(strip_compression_suffix(first_path).stem.removesuffix("_0"))
    later_paths = (
        candidate for candidate in first_path.parent.glob(f"{stem}_*") if find_first_split_file(candidate) == first_path
    )
    return sorted({path, first_path, *later_paths}, key=_get_recording_sort_key)


def _is_auxiliary_file(path: Path) -> bool:
    if _AUXILIARY_FILE.fullmatch(strip_compression_suffix(path).name):
        return True
    with suppress(OSError):  # The reader reports the error later.
        return detect_event_table_format(path) is not None
    return False


def _get_recording_sort_key(path: Path) -> tuple[list[str | int], str]:
    """Return a key that sorts numbers by value: run, run_2, run_10."""
    uncompressed_path = strip_compression_suffix(path)
    tokens = re.split(
        r"([0-9]+)",
        os.fspath(
            uncompressed_path if uncompressed_path.suffix[1:].isdigit() else uncompressed_path.with_suffix("")
        ).lower(),
    )
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], str(path)


def _reject_duplicate_files(files: Sequence[Path]) -> None:
    """Raise `PulsesmithError` if two of `files` are likely to contain the same events.

    CoMPASS can save one run in three formats and at three stages, and a .dat is often stored next to its .bz2.
    """
    files_by_key: dict[Path, Path] = {}
    for file in files:
        uncompressed_path = strip_compression_suffix(file)
        # run.1 and run.2 are files of a split run, and run.txt is more often notes than a copy.
        key = (
            uncompressed_path.with_suffix("")
            if uncompressed_path.suffix[1:2].isalpha() and uncompressed_path.suffix != ".txt"
            else uncompressed_path
        )
        directory = key.parent.parent if key.parent.name.upper() in STAGE_DIRECTORIES else key.parent
        if (other_file := files_by_key.setdefault(directory / _STAGE_PREFIX.sub(r"\1", key.name), file)) != file:
            hint = "one stage's files" if other_file.suffix == file.suffix else f"with a pattern like '*{file.suffix}'"
            raise PulsesmithError(f"{other_file.name} and {file.name} may contain the same events: choose {hint}")
