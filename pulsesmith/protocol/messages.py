"""The messages of the device protocol. The client packs them, and the C declarations are generated from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from struct import Struct

import numpy as np

from pulsesmith.model import Thresholds

PROTOCOL_VERSION = 1
RESPONSE_FLAG = 0x80
"""A response has the code of its request plus this bit."""
MARKER_LABEL = 255
"""An entry of the event queue with this label is a marker, not an event."""
THRESHOLD_NAMES = tuple(Thresholds.model_fields)
"""The thresholds, in the order of their bits in a mask."""

_FORMAT_CHARACTERS = {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q", "int32": "i"}


@dataclass(frozen=True)
class Layout:
    """A little-endian structure. Its fields are naturally aligned without padding, so that it equals a C struct."""

    name: str
    fields: dict[str, str]
    """The integer type of each field, such as "uint32"."""

    @cached_property
    def _struct(self) -> Struct:
        return Struct("<" + "".join(_FORMAT_CHARACTERS[field_type] for field_type in self.fields.values()))

    @property
    def size(self) -> int:
        """The size in bytes."""
        return self._struct.size

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        """The dtype of an array of this structure."""
        return np.dtype(list(self.fields.items())).newbyteorder("<")

    def pack(self, **values: int) -> bytes:
        """Return the bytes of the structure with `values`. The other fields are 0."""
        return self._struct.pack(*(dict.fromkeys(self.fields, 0) | values).values())

    def unpack(self, payload: bytes) -> dict[str, int]:
        """Return the fields of the structure at the start of `payload`."""
        return dict(zip(self.fields, self._struct.unpack_from(payload), strict=True))


def _define_layout(name: str, /, **fields: str) -> Layout:
    return Layout(name, fields)


_RESULT_FIELDS = {"score": "int32", "charge": "int32", "label": "uint8", "reason": "uint8", "height": "uint16"}

EMPTY = _define_layout("empty")
HEADER = _define_layout(
    "header", version="uint8", code="uint8", status="uint8", reserved="uint8", session="uint32", sequence="uint64"
)
IDENTITY = _define_layout(
    "identity",
    model_hash="uint64",
    max_data_length="uint32",
    buffer_length="uint32",
    description_length="uint32",
    description_crc="uint32",
)
RANGE = _define_layout("range", offset="uint32", max_length="uint32")
START = _define_layout("start", acquisition="uint32", has_records="uint32", record_spacing="uint64")
STOP = _define_layout("stop", acquisition="uint32")
STATUS = _define_layout(
    "status",
    model_hash="uint64",
    start_time="uint64",
    samples="uint64",
    lost_samples="uint64",
    overrun_count="uint64",
    live="uint64",
    missed="uint64",
    piled_up="uint64",
    dropped_events="uint64",
    dropped_records="uint64",
    bad_frames="uint64",
    window_samples="uint64",
    alarm_count="uint64",
    observed_count="uint64",
    expected_millicount="uint64",
    background_millihertz="uint64",
    acquisition="uint32",
    state="uint16",
    alarm_state="uint16",
)
QUEUE_READ = _define_layout("queue_read", position="uint64", acquisition="uint32", max_length="uint32")
QUEUE_STATE = _define_layout("queue_state", remaining_length="uint32", state="uint32")
THRESHOLDS = _define_layout("thresholds", mask="uint32", **dict.fromkeys(THRESHOLD_NAMES, "int32"))
ALARM_SETTINGS = _define_layout(
    "alarm_settings",
    window_ms="uint32",
    background_s="uint32",
    false_alarm_interval_s="uint32",
    min_leakage_ppm="uint32",
    max_leakage_ppm="uint32",
    pile_up_samples="uint32",
    signal_label="uint32",
    gamma_label="uint32",
)
BUFFER_WRITE = _define_layout("buffer_write", offset="uint32")
BUFFER_CONTENT = _define_layout("buffer_content", length="uint32", crc="uint32")
UPLOAD = _define_layout(
    "upload",
    length="uint32",
    crc="uint32",
    description_length="uint32",
    min_leakage_ppm="uint32",
    pile_up_samples="uint32",
)
MODEL_HASH = _define_layout("hash", model_hash="uint64")
TEST_PUSH = _define_layout("test_push", position="uint32", has_events="uint32")

# The elements of the data that follows a message's structure.
EVENT_ENTRY = _define_layout("event", **_RESULT_FIELDS, time="uint32")
MARKER_ENTRY = _define_layout(
    "marker", value="uint64", label="uint8", key="uint8", reserved="uint16", reserved_time="uint32"
)
RECORD_HEADER = _define_layout("record", time="uint64", model_hash="uint64", **_RESULT_FIELDS, reserved="uint32")
RESULT_ENTRY = _define_layout("result", **_RESULT_FIELDS, cycles="uint32")
ELEMENT_LAYOUTS = (EVENT_ENTRY, MARKER_ENTRY, RECORD_HEADER, RESULT_ENTRY)


class Command(Enum):
    """A request's code, the structures of the request and its response, and whether data follows the request."""

    IDENTIFY = 1, EMPTY, IDENTITY
    READ_DESCRIPTION = 2, RANGE, EMPTY
    START = 3, START, EMPTY
    STOP = 4, STOP, EMPTY
    GET_STATUS = 5, EMPTY, STATUS
    READ_HISTOGRAMS = 6, RANGE, EMPTY
    READ_EVENTS = 7, QUEUE_READ, QUEUE_STATE
    READ_RECORDS = 8, QUEUE_READ, QUEUE_STATE
    SET_THRESHOLDS = 9, THRESHOLDS, THRESHOLDS
    GET_ALARM = 10, EMPTY, ALARM_SETTINGS
    SET_ALARM = 11, ALARM_SETTINGS, ALARM_SETTINGS
    WRITE_BUFFER = 12, BUFFER_WRITE, EMPTY, True
    LOAD_PARAMETERS = 13, UPLOAD, MODEL_HASH
    CLASSIFY = 14, BUFFER_CONTENT, MODEL_HASH
    RESET_TEST = 15, EMPTY, EMPTY
    SET_TEST_THRESHOLDS = 16, THRESHOLDS, EMPTY
    PUSH_TEST_WORDS = 17, TEST_PUSH, EMPTY, True
    READ_TEST_COUNTERS = 18, RANGE, EMPTY

    def __init__(self, code: int, request: Layout, response: Layout, has_data: bool = False) -> None:
        self.code, self.request, self.response, self.has_data = code, request, response, has_data


class StatusCode(IntEnum):
    """The `status` of a response's header."""

    OK = 0
    BAD_VERSION = 1
    UNSUPPORTED = 2
    BAD_LENGTH = 3
    BAD_VALUE = 4
    BAD_ACQUISITION = 5
    BAD_CHECKSUM = 6
    BAD_PARAMETERS = 7
    BUSY = 8


class AcquisitionState(IntEnum):
    """Whether the instrument acquires. `ENDED` means that the source of samples has ended."""

    STOPPED = 0
    RUNNING = 1
    ENDED = 2


class AlarmState(IntEnum):
    """The state of the alarm, which cannot become active while it is `LEARNING` its first background."""

    LEARNING = 0
    CLEAR = 1
    ACTIVE = 2


class MarkerKey(IntEnum):
    """The variable that a marker sets for the events after it."""

    EVENT_INDEX = 0
    TIME_BASE = 1
    MODEL_HASH = 2
    LOST_SAMPLES = 3


def compute_record_dtype(record_length: int) -> np.dtype[np.void]:
    """Return the dtype of an entry of the record queue: its header, and `record_length` words padded to 8 bytes."""
    return np.dtype([*RECORD_HEADER.dtype.descr, ("words", "<u2", (record_length + -record_length % 4,))])


def build_threshold_fields(values: Mapping[str, int]) -> dict[str, int]:
    """Return the fields of a `THRESHOLDS` structure that sets the thresholds in `values`."""
    return {"mask": sum(1 << THRESHOLD_NAMES.index(name) for name in values), **values}
