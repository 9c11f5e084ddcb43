"""Channel numbers for traces whose labels do not give them."""

from collections.abc import Sequence

from pulsesmith.data.read_options import Channel


def fill_channel_numbers(channels: Sequence[Channel | None]) -> list[Channel]:
    """Return `channels` with each None replaced by the first unused number above that of the previous trace, from 1."""
    filled_channels = [Channel(0)]
    for channel in channels:
        if channel is None:
            channel = Channel(filled_channels[-1].number + 1)
            while channel in channels or channel in filled_channels:
                channel = Channel(channel.number + 1)
        filled_channels.append(channel)
    return filled_channels[1:]
