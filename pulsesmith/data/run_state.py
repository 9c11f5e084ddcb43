"""The state of a run that spans its files: channels, skipped files and clocks."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pulsesmith.data.read_options import Channel, format_channels, format_list
from pulsesmith.data.readers.base import NoEventsError, NoPulsesError
from pulsesmith.data.times import Calendar, RolloverTracker
from pulsesmith.errors import PulsesmithError


class AmbiguousChannelError(PulsesmithError):
    """A run has several channels and none was selected. The error applies to the run, not to one file."""

    @classmethod
    def from_channels(cls, name: str, channels: Collection[Channel]) -> AmbiguousChannelError:
        """Return the error for the run `name`, which has `channels`."""
        return cls(f"{name}: the run has the channels {format_channels(channels)}: choose one with --channel")


@dataclass
class RunState:
    """The state that accumulates while a run is read, and is validated at its end."""

    channels: set[Channel] = field(default_factory=set)
    has_events: bool = False
    pulse_file_suffixes: set[str] = field(default_factory=set)
    """The suffixes of the files that contain pulses."""
    skipped_files: dict[Path, NoEventsError | NoPulsesError] = field(default_factory=dict)
    calendar: Calendar = field(default_factory=Calendar)
    rollovers: RolloverTracker = field(default_factory=RolloverTracker)

    def find_damaged_files(self) -> dict[str, str]:
        """Return an error message for each skipped file that is likely to be a damaged recording, by path.

        Such a file has no pulses, but has the same suffix as the recordings.
        """
        return {
            str(path): f"{path}: {error}"
            for path, error in self.skipped_files.items()
            if not self.pulse_file_suffixes
            or (isinstance(error, NoPulsesError) and path.suffix.lower() in self.pulse_file_suffixes)
        }

    def validate_run(self, name: str, requested_channel: Channel | None) -> None:
        """Warn about the other skipped files of the run `name`.

        Raises `PulsesmithError` if the run has no events, or lacks `requested_channel`.
        """
        skipped_paths = self.skipped_files.keys() - map(Path, self.find_damaged_files())
        if names := [
            path.name
            for path, error in self.skipped_files.items()
            if path in skipped_paths and isinstance(error, NoPulsesError)
        ]:
            warnings.warn(f"{name}: skipped {format_list(names)}, in which no pulses were found", stacklevel=2)
        has_channel = any(not requested_channel or requested_channel.matches(channel) for channel in self.channels)
        if requested_channel and self.channels and not has_channel:
            channel_name = (
                requested_channel.number
                if requested_channel.board is None
                else f"{requested_channel.board}:{requested_channel.number}"
            )
            raise PulsesmithError(
                f"{name}: the run has no channel {channel_name}, only {format_channels(self.channels)}"
            )
        if not self.has_events:
            raise PulsesmithError(f"{name}: the run has no events" + " other than flagged ones" * has_channel)


def add_channel(channels: set[Channel], channel: Channel) -> set[Channel]:
    """Return `channels` with `channel` added. A channel without a board equals any channel of the same number."""
    return (
        channels
        if any(channel.matches(other) or other.matches(channel) for other in channels)
        else channels | {channel}
    )
