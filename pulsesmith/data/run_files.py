"""A run split into files that can be read in any order and in any process."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Unpack

from pulsesmith.data import volts
from pulsesmith.data.paths import find_first_split_file
from pulsesmith.data.read_options import Selection
from pulsesmith.data.readers.base import Block, DataFile
from pulsesmith.data.readers.caen import compass, compass_settings
from pulsesmith.data.run import Progress, RawBlock, Run, has_float_samples, read_leading_blocks
from pulsesmith.data.run_state import AmbiguousChannelError, RunState
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions


class InputFile(NamedTuple):
    """A file of a run, and the settings that reading it depends on."""

    path: Path
    size: int
    run: str
    selection: Selection
    is_explicit: bool
    """Whether the user named the file explicitly, in which case it must contain pulses."""
    is_single_file: bool
    """Whether it is the only file of its run."""


class SplitRun(Run):
    """The files of a run, read without labels. The error for each name that matches no file is recorded, not raised."""

    def __init__(
        self, path: PathLike | Sequence[PathLike], progress: Progress | None, **options: Unpack[ReadOptions]
    ) -> None:
        self.listing_errors: dict[str, str] = {}
        super().__init__(path, progress=progress, **options)
        self.selection = replace(self.selection, reads_labels=False)
        self.input_files = [
            InputFile(file, size, self.name, self.selection, file in self._explicit_paths, self._is_single_file)
            for file, size in self._sizes.items()
        ]

    def _add_files(self, name: str) -> None:
        try:
            super()._add_files(name)
        except PulsesmithError as error:
            self.listing_errors[name] = str(error)

    def validate_channel_sizes(self) -> None:
        """Raise `AmbiguousChannelError` if the large files start with different channels, before any is read."""
        if len(channels := self._probe_channels()) > 1:
            raise AmbiguousChannelError.from_channels(self.name, channels)

    @cached_property
    def scale(self) -> tuple[volts.Scale | None, list[str]]:
        """The common voltage scale of the files, and its warnings. None means that each file determines its scale."""
        if self._is_single_file or self.selection.step:
            return None, []
        with warnings.catch_warnings(action="ignore"):
            float_blocks = [
                raw_block
                for raw_block in read_leading_blocks(self._iter_readable_blocks())
                if has_float_samples(raw_block)
            ]
        if not float_blocks:
            return None, []
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            scale = volts.Scale.from_blocks(
                float_blocks[0].file,
                [raw_block.block for raw_block in float_blocks if raw_block.channel == float_blocks[0].channel],
            )
        return scale, [str(warning.message) for warning in caught_warnings or ()]

    def _iter_readable_blocks(self) -> Iterator[RawBlock]:
        for input_file in self.input_files:
            with suppress(PulsesmithError):  # The error is reported when the file is read.
                yield from (
                    raw_block
                    for raw_block in RunFile(input_file)._iter_selected_blocks()
                    if len(raw_block.block.samples)
                )


class RunFile(Run):
    """A reader of one `InputFile`. The caller validates the state that depends on the complete run."""

    _CHANNEL_SCAN_BLOCKS = 2

    def __init__(
        self, input_file: InputFile, get_common_scale: Callable[[], volts.Scale | None] = lambda: None
    ) -> None:
        self.name, self.selection, self.size, self._progress = (
            input_file.run,
            input_file.selection,
            input_file.size,
            None,
        )
        self._sizes, self._is_single_file = {input_file.path: input_file.size}, input_file.is_single_file
        self._explicit_paths, self._get_common_scale = (
            {input_file.path} if input_file.is_explicit else set(),
            get_common_scale,
        )
        self.state, self.has_floats = RunState(), False

    def _validate_state(self) -> None:
        if self._is_single_file:
            super()._validate_state()

    def _estimate_scale(self, file: DataFile, blocks: list[Block]) -> volts.Scale:
        self.has_floats = True
        return self._get_common_scale() or super()._estimate_scale(file, blocks)


def make_file_fingerprinter() -> Callable[[InputFile], str]:
    """Return a function that computes the fingerprint of an `InputFile`.

    The fingerprint changes with the file, its read options, and any other file that its reader consults.
    """
    read_header = cache(compass.read_file_header)

    def get_file_state(path: Path | None) -> tuple[int, ...]:
        # A copy can preserve the modification time, but not the inode's change time.
        status = path and path.stat()
        return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino) if status else ()

    def compute_fingerprint(input_file: InputFile) -> str:
        path, first_path = input_file.path, find_first_split_file(input_file.path)
        file_states = None
        with suppress(OSError):  # The error is reported when the file is read.
            file_states = (
                get_file_state(path),
                get_file_state(compass_settings.find_settings_file(path)),
                read_header(first_path) if first_path else b"",
            )
        return ascii(
            [
                str(path),
                str(path.absolute()),
                file_states,
                input_file.selection,
                input_file.is_explicit,
                input_file.is_single_file,
            ]
        )

    return compute_fingerprint
