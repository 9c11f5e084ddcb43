"""Read options: which data of a file to read, and metadata that the file does not state."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, Unpack

from pulsesmith.data.sample_type import SampleType
from pulsesmith.data.units import VOLTS_PER_UNIT, parse_rate
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model.input import MAX_RECORD_LENGTH

_CHANNEL_PATTERN = re.compile(r"(?:(\d{1,9}):)?(?:ch[a-z]*\s*|c(?=\d))?(-?\d{1,9}|[a-h])", re.IGNORECASE)
TRIGGER_NAME = re.compile(r"(?<![a-z])tr_([01])_([0-3])(?!\d)", re.IGNORECASE)
FIRST_TRIGGER_CHANNEL = 32
"""The x742 has up to 32 inputs. The digitized triggers of its four groups are numbered after them."""
_VOLTAGE_PATTERN = re.compile(r"([\d.,]+(?:e[+-]?\d{1,3})?) *([mµμun]?v)?", re.IGNORECASE)


class Channel(NamedTuple):
    """One input of one digitizer. `board` is None where the file or the user names none."""

    number: int
    board: int | None = None

    @classmethod
    def parse(cls, value: int | str) -> Self:
        """Return the channel that `value` names, or raise `PulsesmithError`.

        The forms are 3, "3", "CH3", "1:3" for board 1, an oscilloscope's letter (A is 0), and "TR_0_1".
        """
        if trigger := TRIGGER_NAME.fullmatch(str(value).strip()):
            # WaveDump's versions call groups 2 and 3 either TR_0_2 and TR_1_3, or TR_1_0 and TR_1_1.
            return cls(FIRST_TRIGGER_CHANNEL + (2 * int(trigger[1]) | int(trigger[2])))
        if not (match := _CHANNEL_PATTERN.fullmatch(str(value).strip())):
            raise PulsesmithError(f"--channel {value!r} is invalid; expected a number, or BOARD:NUMBER")
        board, name = match.groups()
        return cls(ord(name.lower()) - ord("a") if name.isalpha() else int(name), int(board) if board else None)

    def matches(self, other: Channel) -> bool:
        """Return whether selecting this channel selects `other`."""
        return self.number == other.number and self.board in (None, other.board or 0)

    def format_option_value(self, channels: Collection[Channel]) -> str:
        """Return the value of --channel that distinguishes this channel from the others in `channels`."""
        is_ambiguous = sum(other.number == self.number for other in channels) > 1
        return f"{self.board or 0}:{self.number}" if is_ambiguous else str(self.number)


class VoltageStep(NamedTuple):
    """The value of --volts-per-code: the size of one ADC code, and the volts in its unit if it has one."""

    size: float
    unit: float | None

    @classmethod
    def parse(cls, value: float | str) -> Self:
        """Return the step that `value` gives, such as "1.2mV" or 0.0012, or raise `PulsesmithError`."""
        match = _VOLTAGE_PATTERN.fullmatch(str(value).strip())
        try:
            size = float(match[1].replace(",", ".")) if match else math.nan
        except ValueError:
            size = math.nan
        if not match or not 0 < size < math.inf:
            raise PulsesmithError(
                f"--volts-per-code {value!r} is invalid; expected a positive voltage, such as 0.122mV"
            )
        return cls(size, VOLTS_PER_UNIT[match[2].lower()] if match[2] else None)

    def convert_to_unit(self, volts_per_unit: float | None) -> float:
        """Return the step in a file's unit of `volts_per_unit`.

        If that is None, the file is assumed to use the step's unit.
        """
        return self.size if volts_per_unit is None else self.size * (self.unit or 1) / volts_per_unit


@dataclass(frozen=True)
class Selection:
    """Parsed and validated `ReadOptions`."""

    sample_rate_hz: float | None
    adc_bits: int | None
    channel: Channel | None
    label_column: str | None
    sample_columns: str | None
    array: str | None
    record_length: int | None
    step: VoltageStep | None
    zero_code: int
    skip_flagged: bool
    stream: bool
    sample_type: SampleType | None = None
    reads_labels: bool = True
    """False if the caller has no use for labels, which are then neither read nor validated."""

    @property
    def allows_headerless(self) -> bool:
        """Whether the options suffice to read a file that contains only samples."""
        return self.stream or bool(self.record_length)

    @classmethod
    def from_options(cls, **options: Unpack[ReadOptions]) -> Self:
        """Return the parsed `options`.

        Raises `PulsesmithError` for an invalid value, and `TypeError` for an unknown key.
        """
        if unknown_keys := options.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown_keys)!r}")
        rate, channel, label = options.get("sample_rate"), options.get("channel"), options.get("label_column")
        length, step, zero_code = (
            options.get("record_length"),
            options.get("volts_per_code"),
            options.get("zero_code") or 0,
        )
        if length is not None and not 2 <= length <= MAX_RECORD_LENGTH:
            raise PulsesmithError(f"--record-length must be from 2 to {MAX_RECORD_LENGTH:,}, not {length}")
        if abs(zero_code) >= 2**31:
            raise PulsesmithError(f"--zero-code {zero_code} is out of range; its magnitude must be below {2**31:,}")
        return cls(
            sample_rate_hz=None if rate is None else parse_rate(rate),
            adc_bits=options.get("adc_bits"),
            channel=None if channel is None else Channel.parse(channel),
            label_column=None if label is None else str(label),
            sample_columns=options.get("sample_columns"),
            array=options.get("array"),
            # For a stream, the record length applies to the trigger and not to the reader.
            record_length=None if options.get("stream") else length,
            step=None if step is None else VoltageStep.parse(step),
            zero_code=zero_code,
            skip_flagged=bool(options.get("skip_flagged")),
            stream=bool(options.get("stream")),
            sample_type=None if (name := options.get("sample_type")) is None else SampleType.parse(name),
        )


def format_list(items: Sequence[object]) -> str:
    """Return `items` separated by commas. The middle of a list of more than 12 is elided."""
    return ", ".join(map(str, items if len(items) <= 12 else [*items[:6], "...", *items[-5:]]))


def format_channels(channels: Collection[Channel]) -> str:
    """Return `channels` as a sorted list of --channel values."""
    return format_list(
        [
            channel.format_option_value(channels)
            for channel in sorted(channels, key=lambda channel: (channel.board or 0, channel.number))
        ]
    )
