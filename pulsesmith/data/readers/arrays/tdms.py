"""National Instruments TDMS files. Channels of the same name in several groups are successive records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel, format_list
from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array
from pulsesmith.data.readers.base import Block, DataFile, Format, NoEventsError
from pulsesmith.data.readers.oscilloscopes.segments import compute_sample_rate
from pulsesmith.data.units import TIME_NAME, VOLTS_PER_UNIT
from pulsesmith.errors import PulsesmithError, require_extra

_TRAILING_NUMBER = re.compile(r"(\d{1,9})\D*$")


def _read_isolated(file: DataFile) -> Iterator[Block]:
    require_extra("tdms", "reading TDMS", "nptdms")
    return isolated.read_isolated(_read_blocks, file)


def _read_blocks(file: DataFile) -> Iterator[Block]:
    from nptdms import TdmsFile

    # With an open file, the library does not consult a .tdms_index, which may be stale.
    with file.binary_path.open("rb") as stream, TdmsFile.open(stream) as tdms:
        channels = [channel for group in tdms.groups() for channel in group.channels() if len(channel)]
        channels = [channel for channel in channels if channel.dtype.kind in "iuf"]
        if not channels:
            raise NoEventsError("the TDMS file has 0 numeric channels with samples; the minimum is 1")
        numbers = _assign_channel_numbers([channel.name for channel in channels if not _is_time(channel)])
        channels_by_name = defaultdict(list)
        for channel in _select_channels(channels, file.selection.array):
            channels_by_name[channel.name].append(channel)
        for name, records in channels_by_name.items():
            for record in records:
                sample_rate = _get_sample_rate(record.properties, tdms[record.group_name].properties)
                yield from _read_channel(file, record, numbers.get(name), sample_rate, len(records) == 1)
        if tdms.file_status.incomplete_final_segment:
            file.warn(
                f"the file is truncated in its last TDMS segment, at byte {file.size:,}; the earlier samples were read"
            )


def _is_time(channel: Any) -> bool:
    return TIME_NAME.fullmatch(channel.name.lower()) is not None


def _select_channels(channels: list[Any], requested_name: str | None) -> list[Any]:
    if requested_name is None:
        return [channel for channel in channels if not _is_time(channel)]
    paths, key = [f"{channel.group_name}/{channel.name}" for channel in channels], requested_name.strip("/ ").lower()
    if selected_channels := [
        channel
        for channel, path in zip(channels, paths, strict=True)
        if key == channel.group_name.lower() or f"/{path.lower()}".endswith(f"/{key}")
    ]:
        return selected_channels
    raise PulsesmithError(f"--array {requested_name!r} is not in the file, which has {format_list(paths)}")


def _assign_channel_numbers(names: list[str]) -> dict[str, Channel]:
    """Use the numbers in names such as Dev1/ai3 if all differ, or else count from 0. One unnumbered name gets none."""
    names = list(dict.fromkeys(names))
    numbers = [int(match[1]) for name in names if (match := _TRAILING_NUMBER.search(name))]
    if len(set(numbers)) < len(names):
        numbers = list(range(len(names))) if len(names) > 1 else []
    return dict(zip(names, map(Channel, numbers), strict=False))


def _get_sample_rate(channel_properties: dict[str, Any], group_properties: dict[str, Any]) -> float | None:
    # LabVIEW writes an increment of 1 for an array without timing.
    if (period_s := channel_properties.get("wf_increment")) and period_s != 1:
        return compute_sample_rate(period_s)
    return float(group_properties.get("osc_rate", 0)) or None  # Red Pitaya's.


def _read_channel(
    file: DataFile, channel: Any, channel_number: Channel | None, sample_rate: float | None, is_only_record: bool
) -> Iterator[Block]:
    raw_types = list((channel.scaler_data_types or {0: channel.data_type}).values())
    has_codes = len(raw_types) == 1 and raw_types[0].nptype.kind in "iu" and raw_types[0].nptype.itemsize <= 2
    is_scaled = bool(file.selection.step) or not has_codes
    unit = str(channel.properties.get("unit_string", "")).lower()
    trace = Array((len(channel),), channel.dtype, partial(_read_samples, channel, is_scaled), None, sample_rate)
    for block in discovery.read_trace(file, trace, channel_number):
        if block.is_stream_segment and not is_only_record and len(channel) == block.samples.size:
            block = replace(block, is_stream_segment=False)
        yield replace(block, unit=VOLTS_PER_UNIT.get(unit.replace("volts", "v")))


def _read_samples(channel: Any, is_scaled: bool, start: int, stop: int) -> NDArray[Any]:
    samples = channel.read_data(start, stop - start, scaled=is_scaled)
    return np.asarray(next(iter(samples.values())) if isinstance(samples, dict) else samples)


TDMS = Format("TDMS", lambda file: file.head.startswith(b"TDSm") and 0 in file.head[:28], _read_isolated)
