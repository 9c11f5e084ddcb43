"""The settings.xml that CoMPASS saves with a run, which is the only source of the sample rate."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pulsesmith.data.paths import STAGE_DIRECTORIES
from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import Block, DataFile

_MAX_BYTES = 64 * 2**20
_POLARITIES = {"POLARITY_POSITIVE": "positive", "POLARITY_NEGATIVE": "negative"}


class _Board(NamedTuple):
    sample_rate_hz: float
    adc_bits: int
    parameters: dict[int | None, dict[str, str]]
    """The parameters of each channel. The key None has the board's parameters, which are the defaults."""


def apply_settings(file: DataFile, blocks: Iterator[Block]) -> Iterator[Block]:
    """Yield `blocks` with the sample rate, ADC width and polarity from the settings of `file`, if it has any."""
    boards: list[_Board] = []
    if (path := find_settings_file(file.path)) is not None:
        try:
            boards = _parse_boards(path, path.stat().st_mtime_ns)
        except (ElementTree.ParseError, ValueError, LookupError, ZeroDivisionError, OSError) as error:
            file.warn(f"the settings file {path} cannot be read and is ignored: {error}")
    for block in blocks:
        number, board = block.channel or Channel(0)
        if 0 <= (index := 0 if len(boards) == 1 else board or 0) < len(boards):
            rate, bits, parameters = boards[index]
            values = parameters[None] | parameters.get(number, {})
            polarity = _POLARITIES.get(values.get("SRV_PARAM_CH_POLARITY", ""))
            factor = _parse_downsampling(values.get("SRV_PARAM_WAVEFORM_DOWNSAMPLING", ""))
            block = replace(block, sample_rate_hz=rate / factor if factor else None, adc_bits=bits, polarity=polarity)
        yield block


def _parse_downsampling(value: str) -> int | None:
    """Return the factor in a value such as WAVE_DOWNSAMPLING_X2. An unknown value leaves the rate to the user."""
    if not value or re.search(r"NONE|OFF|DISABLED", value, re.IGNORECASE):
        return 1
    match = re.fullmatch(r"(?:\w*X)?(\d{1,4})(?:\.0)?", value, re.IGNORECASE)
    return int(match[1]) if match else None


def find_settings_file(data_path: Path) -> Path | None:
    """Return the settings file of the recording at `data_path`, or None.

    It is RUN_settings.xml next to the files of RUN, or settings.xml next to them or above their RAW directory.
    """
    directory = data_path.resolve().parent
    # Listing the directory for each of thousands of files would take quadratic time, so it is cached. A directory that
    # has just changed is not cached, because it may change again within one tick of the file system's clock.
    mtime_ns = directory.stat().st_mtime_ns
    run_settings = (_list_run_settings if time.time_ns() - mtime_ns > 10**8 else _list_run_settings.__wrapped__)(
        directory, mtime_ns
    )
    matching_paths = [path for path in run_settings if data_path.stem.startswith(path.name[: -len("_settings.xml")])]
    directories = [directory, directory.parent] if directory.name.upper() in STAGE_DIRECTORIES else [directory]
    candidates = [
        *sorted(matching_paths, key=lambda path: -len(path.name)),
        *(parent / "settings.xml" for parent in directories),
    ]
    return next((path for path in candidates if path.is_file() and path.stat().st_size < _MAX_BYTES), None)


@lru_cache(maxsize=4)
def _list_run_settings(directory: Path, mtime_ns: int) -> list[Path]:
    return list(directory.glob("*_settings.xml"))


@lru_cache(maxsize=4)
def _parse_boards(path: Path, mtime_ns: int) -> list[_Board]:
    """Return the boards in the settings file at `path`. `mtime_ns` invalidates the cache after an edit."""
    boards = []
    for board in ElementTree.parse(path).findall("board"):
        entries: dict[int | None, list[ElementTree.Element]] = {None: board.findall("parameters/entry")}
        entries |= {
            int(element.findtext("index", "")): element.findall("values/entry") for element in board.findall("channel")
        }
        parameters = {
            channel: {
                entry.findtext("key", ""): value
                for entry in channel_entries
                if (value := (entry.findtext("value/value") or entry.findtext("value", "")).strip())
            }
            for channel, channel_entries in entries.items()
        }
        rate = 1e12 / float(board.findtext("sampleTime", ""))
        boards.append(_Board(rate, int(board.findtext("adcBitCount", "")), parameters))
    return boards
