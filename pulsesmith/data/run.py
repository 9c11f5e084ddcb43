"""`Run` and `read`: conversion of files of any supported format to validated recordings."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from pulsesmith.data import flags, volts
from pulsesmith.data.concatenation import join_recordings
from pulsesmith.data.paths import list_files, parse_channel_from_name
from pulsesmith.data.read_options import Channel, Selection, format_list
from pulsesmith.data.readers import registry
from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, NoEventsError, NoPulsesError
from pulsesmith.data.recording import Recording
from pulsesmith.data.run_state import AmbiguousChannelError, RunState, add_channel
from pulsesmith.data.validation import (
    NO_WAVEFORMS_MESSAGE,
    ChannelCounts,
    build_recording,
    offset_event_indices,
    translate_read_errors,
    validate_compatible,
)
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions

type Progress = Callable[[str, float], None]
"""Called with the name of the input and the fraction of it that has been read."""

_LOOK_AHEAD_BLOCKS, _LOOK_AHEAD_FILES = 256, 64


class RawBlock(NamedTuple):
    """A block as its reader yielded it, with its file and channel."""

    file: DataFile
    channel: Channel
    block: Block
    fake_event_count: int = 0


class Chunk(NamedTuple):
    """Consecutive events of one channel of one file."""

    file: DataFile
    channel: Channel
    pulses: Recording
    first_event_index: int
    """The index of the first event within this file and channel."""
    fake_event_count: int
    """The number of marker records that were skipped."""
    is_stream_segment: bool = False
    """Whether the chunk is a segment of a file that is one continuous recording."""

    @property
    def is_continuation(self) -> bool:
        """Whether the chunk's single row continues the row of the previous chunk."""
        return self.is_stream_segment and self.first_event_index > 0


def read(
    path: PathLike | Sequence[PathLike], *, progress: Progress | None = None, **options: Unpack[ReadOptions]
) -> Recording:
    """Read the pulses of one channel. The format is detected from the content, not from the file name.

    Args:
        path: A file, a directory, a glob pattern such as "run*.BIN", or a list of these.
        progress: Called with the name of the input and the fraction that has been read.
        **options: The read options of the command line. `sample_rate`, `adc_bits` and `record_length` supply values
            that the file does not state. `sample_type`, such as "int16be" or "int14", describes headerless samples, or
            two's complement codes that were stored as unsigned. `channel` selects one of several channels, and `array`
            one of several arrays or branches. `label_column` names a column or an array. `sample_columns` is
            "FIRST:LAST", as names or as numbers from 1. `volts_per_code` and `zero_code` convert volts to ADC codes.
            `skip_flagged` drops the events that the digitizer flagged as piled up or saturated. `stream` declares the
            samples continuous; files of one row each are then concatenated.

    Returns:
        All events of the channel, in recording order.

    Raises:
        PulsesmithError: If a file is missing, damaged or unsupported, if the files are incompatible, or if an option is
            invalid or contradicts a file.
    """
    run, recordings, is_stream = Run(path, progress=progress, **options), [], True
    for chunk in run:
        recordings.append(chunk.pulses)
        is_stream &= chunk.is_stream_segment
    with translate_read_errors(run.name):
        return join_recordings(recordings, run.name, is_stream)


class Run:
    """The files of one acquisition. Iteration yields one channel as `Chunk` objects, in bounded memory.

    The arguments are those of `read`. Construction and iteration raise `PulsesmithError` as `read` does.
    """

    # Blocks to scan for further channels before an error lists them.
    _CHANNEL_SCAN_BLOCKS = _LOOK_AHEAD_BLOCKS

    def __init__(
        self, path: PathLike | Sequence[PathLike], *, progress: Progress | None = None, **options: Unpack[ReadOptions]
    ) -> None:
        paths = [path] if isinstance(path, str | os.PathLike) else path
        # The shell does not expand a tilde in a quoted pattern.
        self.names = names = [os.path.expanduser(name) for name in paths]  # noqa: PTH111
        if not names:
            raise PulsesmithError("`path` is an empty list; expected at least 1 file, directory or glob pattern")
        self.name, self._progress = format_list(names), progress
        with prefix_errors(self.name):
            self.selection = Selection.from_options(**options)
        self._sizes: dict[Path, int] = {}
        for name in names:
            self._add_files(name)
        self._explicit_paths, self._is_single_file = set(map(Path, names)), len(self._sizes) == 1
        self.size = sum(self._sizes.values())
        self.state = RunState()

    def _add_files(self, name: str) -> None:
        with translate_read_errors(name):
            self._sizes |= {file: file.stat().st_size for file in list_files(name)}

    def __iter__(self) -> Iterator[Chunk]:
        first_chunk: Chunk | None = None
        for chunk in self._build_chunks(self._require_one_channel(self._iter_selected_blocks()), has_common_scale=True):
            first_chunk = first_chunk or chunk
            with prefix_errors(self.name):
                validate_compatible(
                    first_chunk.pulses, chunk.pulses, first_chunk.is_stream_segment and chunk.is_stream_segment
                )
            yield chunk

    def iter_all_channels(self) -> Iterator[Chunk]:
        """Return the chunks of all channels, or of the selected one. The files need not be compatible."""
        return self._build_chunks(self._iter_selected_blocks(), has_common_scale=False)

    def _iter_file_blocks(self) -> Iterator[tuple[DataFile, Block]]:
        """Yield the blocks of every file, and record the files that have none."""
        completed_bytes = 0
        for path, size in self._sizes.items():
            with translate_read_errors(str(path)):
                try:
                    file, blocks = registry.open_data_file(path, self.selection)
                    for block in blocks:
                        self.state.pulse_file_suffixes.add(path.suffix.lower())
                        yield file, block
                        if self._progress:
                            self._progress(self.name, (completed_bytes + file.progress_fraction * size) / self.size)
                except (NoEventsError, NoPulsesError) as error:
                    if path in self._explicit_paths:
                        raise
                    self.state.skipped_files[path] = error
            completed_bytes += size

    def _iter_selected_blocks(self) -> Iterator[RawBlock]:
        """Yield the blocks of the selected channel, or of all channels, without fake events."""
        requested_channel = self.selection.channel
        self.state = state = RunState()
        for file, block in self._iter_file_blocks():
            channel = block.channel or parse_channel_from_name(file.path) or Channel(0)
            if block.channel is None and requested_channel == Channel(0) and self._is_single_file:
                # A single file that states no channel matches channel 0, whatever its name.
                channel = requested_channel
            state.channels.add(channel)
            if requested_channel and not requested_channel.matches(channel):
                continue
            fake_event_count = 0
            if block.flags is not None:
                fake_event_count = int(np.count_nonzero(block.flags & flags.FAKE))
                rejected_flags = block.flags & (flags.FAKE | flags.DISTORTED * self.selection.skip_flagged)
                block = block[rejected_flags == 0] if rejected_flags.any() else block
            if block.times_ps is not None and block.epoch is not None:
                block = replace(block, times_ps=state.calendar(block.times_ps, block.epoch), epoch=None)
            if block.times_ps is not None and block.rollover_ps:
                times = state.rollovers.unwrap_times(channel, block.times_ps, block.rollover_ps)
                block = replace(block, times_ps=times)
            state.has_events |= len(block.samples) > 0
            yield RawBlock(file, channel, block, fake_event_count)
        self._validate_state()

    def _validate_state(self) -> None:
        for message in self.state.find_damaged_files().values():
            raise PulsesmithError(message)
        self.state.validate_run(self.name, self.selection.channel)

    def _require_one_channel(self, raw_blocks: Iterator[RawBlock]) -> Iterator[RawBlock]:
        """Yield the non-empty blocks of `raw_blocks`, and raise `AmbiguousChannelError` at a second channel."""
        channels = self._probe_channels()
        for raw_block in raw_blocks:
            if len(raw_block.block.samples):
                if len(channels := add_channel(channels, raw_block.channel)) > 1:
                    with suppress(PulsesmithError):
                        for block_index, later_block in enumerate(islice(raw_blocks, _LOOK_AHEAD_BLOCKS)):
                            channels = add_channel(channels, later_block.channel)
                            if block_index >= self._CHANNEL_SCAN_BLOCKS + len(channels):
                                break
                    if not raw_block.block.samples.size:
                        raise PulsesmithError(f"{raw_block.file.path}: {NO_WAVEFORMS_MESSAGE}")
                    raise AmbiguousChannelError.from_channels(self.name, channels)
                yield raw_block

    def _probe_channels(self) -> set[Channel]:
        """Return the first channel of each large file, so that mixed channels are rejected before any file is read."""
        channels: set[Channel] = set()
        if self.selection.channel is None and len(self._sizes) > 1:
            for path in [path for path, size in self._sizes.items() if size > 16 * CHUNK_BYTES][:_LOOK_AHEAD_FILES]:
                # The error is reported when the file is read.
                with suppress(PulsesmithError), translate_read_errors(""):
                    for block in islice(registry.open_data_file(path, self.selection)[1], 1):
                        channels = add_channel(channels, block.channel or parse_channel_from_name(path) or Channel(0))
        return channels

    def _build_chunks(self, raw_blocks: Iterator[RawBlock], has_common_scale: bool) -> Iterator[Chunk]:
        """Convert `raw_blocks` to validated chunks of ADC codes.

        With `has_common_scale`, all files use one voltage scale. Single captures always do.
        """

        def get_scale_key(raw_block: RawBlock) -> tuple[Channel, Hashable]:
            if has_common_scale:
                return raw_block.channel, None
            capture_settings = raw_block.block.samples.shape[1], raw_block.block.sample_rate_hz
            return raw_block.channel, capture_settings if raw_block.file.is_capture else raw_block.file.path

        leading_blocks = read_leading_blocks(raw_blocks)
        scales: dict[tuple[Channel, Hashable], volts.Scale] = {}
        counts_by_channel: dict[tuple[Path, Channel], ChannelCounts] = {}
        for raw_block in chain(leading_blocks, raw_blocks):
            file, channel, block, fake_event_count = raw_block
            counts = counts_by_channel.setdefault((file.path, channel), ChannelCounts())
            counts.fake_event_count += fake_event_count
            if not len(block.samples):
                continue
            with translate_read_errors(str(file.path)), offset_event_indices(counts.event_count):
                if not block.is_stream_segment:
                    counts.validate_length(block.samples.shape[1], self.selection)
                if block.samples.dtype.kind == "f":
                    if (key := get_scale_key(raw_block)) not in scales:
                        scale_blocks = [
                            other_block.block
                            for other_block in leading_blocks
                            if get_scale_key(other_block) == key and has_float_samples(other_block)
                        ]
                        scales[key] = (
                            volts.Scale()
                            if self.selection.step
                            else self._estimate_scale(file, scale_blocks or [block])
                        )
                    block = scales[key](file, block)
                pulses = build_recording(file, channel, block)
            yield Chunk(file, channel, pulses, counts.event_count, counts.fake_event_count, block.is_stream_segment)
            counts.event_count, counts.fake_event_count = counts.event_count + len(pulses), 0

    def _estimate_scale(self, file: DataFile, blocks: list[Block]) -> volts.Scale:
        return volts.Scale.from_blocks(file, blocks)


def has_float_samples(raw_block: RawBlock) -> bool:
    """Return whether `raw_block` has at least one sample, of a floating-point type."""
    return raw_block.block.samples.dtype.kind == "f" and raw_block.block.samples.size > 0


def read_leading_blocks(raw_blocks: Iterator[RawBlock]) -> list[RawBlock]:
    """Return the first blocks of `raw_blocks`. One oscilloscope capture has too few levels to determine their step."""
    leading_blocks, sample_count = [], 0
    for raw_block in islice(raw_blocks, _LOOK_AHEAD_BLOCKS):
        leading_blocks.append(raw_block)
        sample_count += raw_block.block.samples.size
        if not has_float_samples(raw_block) or sample_count > CHUNK_BYTES // 2:
            break
    return leading_blocks
