"""Binary files of the DRS4 evaluation board's software, from version 5 on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import CHUNK_BYTES, Block, DataFile, Format, NoEventsError
from pulsesmith.data.readers.oscilloscopes.segments import scale_codes
from pulsesmith.data.times import convert_to_picoseconds
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError

_CELL_COUNT = 1024
_EVENT_HEADER_BYTES = 24
_VOLTS_PER_CODE = 2.0**-16


class _Layout(NamedTuple):
    """The byte offsets within an event, which follow from the file's header."""

    header_bytes: int
    event_bytes: int
    tags: dict[int, bytes]
    sample_offsets: dict[Channel, int]
    sample_rate_hz: float


def _parse_header(file: DataFile) -> _Layout:
    has_scalers = file.head.startswith(b"DRS2")
    tags, sample_offsets, periods_ns = {0: b"EHDR"}, dict[Channel, int](), list[float]()
    event_bytes, board = _EVENT_HEADER_BYTES, None
    with file.binary_path.open("rb") as stream:
        stream.seek(offset := 8 if has_scalers else 4)
        while (tag := stream.read(4)) not in (b"EHDR", b""):
            if tag.startswith(b"B#") and len(tags) < 1024:
                board = int.from_bytes(tag[2:], "little")
                tags |= {event_bytes: tag, event_bytes + 4: b"T#"}
                event_bytes += 8
            elif tag[:1] == b"C" and tag[1:].isdigit() and board is not None and len(tags) < 1024:
                if len(widths := np.fromfile(stream, "<f4", _CELL_COUNT)) < _CELL_COUNT:
                    raise PulsesmithError(f"the file is truncated in its DRS4 header, at byte {file.size:,}")
                with np.errstate(invalid="ignore", over="ignore"):
                    periods_ns.append(float(widths.mean()))
                tags[event_bytes] = tag
                sample_offsets[Channel(int(tag[1:]), board)] = event_bytes + 4 + 4 * has_scalers
                event_bytes += 4 + 4 * has_scalers + 2 * _CELL_COUNT
            else:
                raise PulsesmithError(f"the DRS4 header is corrupt at byte {offset:,}: unexpected tag {tag!r}")
            offset = stream.tell()
    if offset >= file.size:
        raise NoEventsError("the DRS4 file has a header but 0 events")
    if not periods_ns or not 0.01 < periods_ns[0] < 100:
        raise PulsesmithError(
            f"the DRS4 header is corrupt: the mean cell widths are {periods_ns[:4]} ns; expected 0.01 to 100"
        )
    # The cell widths are calibrated for each channel, and their sums differ slightly.
    return _Layout(offset, event_bytes, tags, sample_offsets, float(f"{1e9 / periods_ns[0]:.3g}"))


def _read_blocks(file: DataFile) -> Iterator[Block]:
    if file.selection.stream:
        raise PulsesmithError("a DRS4 file has triggered records, not continuous samples: remove --stream")
    layout = _parse_header(file)
    event_count, remainder = divmod(file.size - layout.header_bytes, layout.event_bytes)
    events_per_block = max(CHUNK_BYTES // layout.event_bytes, 1)
    for start in range(0, event_count, events_per_block):
        count, offset = min(events_per_block, event_count - start), layout.header_bytes + start * layout.event_bytes
        events = np.fromfile(file.binary_path, np.uint8, count * layout.event_bytes, offset=offset).reshape(count, -1)
        is_valid = np.ones(count, bool)
        for position, tag in layout.tags.items():
            is_valid &= (events[:, position : position + len(tag)] == list(tag)).all(axis=1)
        if not is_valid.all():
            index = int(is_valid.argmin())
            raise PulsesmithError(
                f"the file is corrupt at byte {offset + index * layout.event_bytes:,}: "
                f"record {start + index:,} has no valid DRS4 header"
            )
        file.progress_fraction = (start + count) / event_count
        times, epoch = convert_to_picoseconds(
            _compute_unix_milliseconds(events[:, 8:22].view("<u2")), PICOSECONDS["ms"]
        )
        template = Block(np.empty(0), times_ps=times, epoch=epoch, sample_rate_hz=layout.sample_rate_hz)
        range_center_volts = int(events[0, 22:24].view("<i2")[0]) / 1000
        for channel, position in layout.sample_offsets.items():
            samples = events[:, position : position + 2 * _CELL_COUNT].view("<u2")
            block = replace(template, samples=samples, channel=channel)
            yield scale_codes(file, block, _VOLTS_PER_CODE, range_center_volts - 0.5)
    if remainder:
        file.report_truncation(f"byte {file.size - remainder:,}", event_count)


def _compute_unix_milliseconds(dates: NDArray[Any]) -> NDArray[np.int64]:
    year, month, day, hour, minute, second, millisecond = dates.astype(np.int64).T
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    milliseconds: NDArray[np.int64] = (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000 + millisecond
    return milliseconds


DRS4 = Format("DRS4", lambda file: file.head.startswith((b"DRS2TIME", b"TIMEB#")), _read_blocks)
