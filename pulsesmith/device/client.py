"""The client of the device protocol."""

import secrets
import zlib
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.device.connection import Connection
from pulsesmith.device.errors import AcquisitionLostError, ConnectionLostError, RequestError
from pulsesmith.device.queue_reader import QueueReader
from pulsesmith.device.status import Status
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model, Records, Results, Thresholds
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.model.loadable.structure import compute_structure_hash
from pulsesmith.model.results import FIR_RESULT, RESULT, STREAM_EVENT, select_fields
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS
from pulsesmith.model.streaming.thresholds import FirThresholds
from pulsesmith.protocol import messages
from pulsesmith.protocol.alarm_settings import AlarmSettings
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S
from pulsesmith.protocol.description import Description, describe_model
from pulsesmith.protocol.event_decoder import EventBatch, EventDecoder, format_model_hash
from pulsesmith.protocol.messages import Command, StatusCode

_MAX_DESCRIPTION_LENGTH = 2**16
# Another host can replace the description or the buffer's content between two chunks.
_MAX_TRANSFER_ATTEMPTS = 3


class RecordBatch(NamedTuple):
    """Raw pulses, and their events."""

    events: Results
    """An array of `STREAM_EVENT`."""
    records: Records
    """The ADC codes, with one row for each event."""


class Instrument:
    """A connection to firmware from `generate --board`. Use it as a context manager, and from one thread at a time.

    Every method that communicates raises `ConnectionLostError` if the port fails or a request times out, and
    `RequestError` if the instrument rejects a request. Both are subclasses of `PulsesmithError`.

    Args:
        url: A pyserial URL, such as "/dev/ttyACM0", "COM3" or "socket://127.0.0.1:5025".
        timeout_s: How long a request may remain unanswered, including its retries.
        baud_rate: The rate of a UART. USB ports and sockets ignore it.
    """

    description: Description
    """The firmware and its model, as of the last `identify`."""

    def __init__(self, url: str, *, timeout_s: float = DEFAULT_TIMEOUT_S, baud_rate: int = DEFAULT_BAUD_RATE) -> None:
        self.connection = Connection(url, timeout_s, baud_rate)
        self._acquisition, self._buffer_length = 0, 0
        self._queue_readers: dict[Command, QueueReader] = {}
        self._event_decoder = EventDecoder()
        try:
            self.identify()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the port. The instrument continues its acquisition."""
        self.connection.close()

    def reconnect(self) -> None:
        """Open the port again. If the instrument still has this client's acquisition, reading continues."""
        self.connection.reopen()
        self.connection.send_request(Command.IDENTIFY)

    @property
    def retry_count(self) -> int:
        """The number of requests that were repeated because a response was damaged or late."""
        return self.connection.retry_count

    def identify(self) -> Description:
        """Read the description of the firmware and its current model, store it in `description`, and return it."""
        for _ in range(_MAX_TRANSFER_ATTEMPTS):
            identity = self.connection.send_request(Command.IDENTIFY).fields
            self.connection.max_chunk_length = identity["max_data_length"]
            self._buffer_length = identity["buffer_length"]
            length = min(identity["description_length"], _MAX_DESCRIPTION_LENGTH)
            text = self.read_range(Command.READ_DESCRIPTION, length)
            if zlib.crc32(text) == identity["description_crc"]:
                with translate_validation_error(f"{self.connection.url} sent an invalid description"):
                    description = Description.model_validate_json(text)
                model_hash = format_model_hash(identity["model_hash"])
                self.description = description.model_copy(update={"model_hash": model_hash})
                return self.description
        raise RequestError(f"{self.connection.url} sent a description with a wrong CRC", StatusCode.BAD_CHECKSUM)

    def start(self, *, records: bool = False, record_spacing: int = 0) -> None:
        """Start a new acquisition, which clears the counts, the histograms and the queues.

        Args:
            records: Whether to capture raw pulses, whatever their labels.
            record_spacing: The minimum number of samples between two captured pulses.
        """
        if not 0 <= record_spacing < 2**63:
            raise PulsesmithError(f"record_spacing is {record_spacing}; the valid range is 0 to 2^63 - 1")
        # After a reset, an instrument has the identifier 0.
        acquisition = 1 + secrets.randbelow(2**32 - 1)
        try:
            self.connection.send_request(
                Command.START, acquisition=acquisition, has_records=records, record_spacing=record_spacing
            )
        except ConnectionLostError:
            self._acquisition = acquisition  # Perhaps only the response was lost.
            raise
        entry_sizes = {Command.READ_EVENTS: messages.EVENT_ENTRY.size}
        if records:
            record_length = self.description.input.record_length
            entry_sizes[Command.READ_RECORDS] = messages.compute_record_dtype(record_length).itemsize
        self._acquisition, self._event_decoder = acquisition, EventDecoder()
        self._queue_readers = {
            command: QueueReader(self.connection, command, acquisition, size) for command, size in entry_sizes.items()
        }

    def stop(self) -> None:
        """Stop the acquisition. Its queued events remain readable.

        Raises:
            AcquisitionLostError: This client has started an acquisition, which the instrument no longer has.
        """
        self.connection.send_request(Command.STOP, acquisition=self._acquisition)

    @property
    def is_finished(self) -> bool:
        """Whether this client's acquisition is over, and all of its events and raw pulses have been read."""
        return all(reader.is_finished for reader in self._queue_readers.values())

    def read_events(self) -> list[EventBatch]:
        """Return events that are waiting, which may be none.

        Raises:
            AcquisitionLostError: The instrument was reset, or another host has started an acquisition.
            PulsesmithError: `start` was not called.
        """
        if Command.READ_EVENTS not in self._queue_readers:
            raise PulsesmithError("read_events needs an acquisition: call start() first")
        return self._event_decoder.decode_entries(self._queue_readers[Command.READ_EVENTS].read_entries())

    def read_records(self) -> RecordBatch:
        """Return raw pulses that are waiting, which may be none.

        Raises:
            AcquisitionLostError: The instrument was reset, or another host has started an acquisition.
            PulsesmithError: `start` was not called with `records=True`.
        """
        if Command.READ_RECORDS not in self._queue_readers:
            raise PulsesmithError("read_records needs an acquisition with raw pulses: call start(records=True) first")
        model_input, entry_bytes = self.description.input, self._queue_readers[Command.READ_RECORDS].read_entries()
        entries = np.frombuffer(entry_bytes, messages.compute_record_dtype(model_input.record_length))
        records = self.description.coding.decode_words(
            entries["words"][:, : model_input.record_length], model_input.adc
        )
        return RecordBatch(select_fields(entries, STREAM_EVENT), records)

    def get_status(self) -> Status:
        """Return the counts, the rates and the alarm state.

        Raises:
            AcquisitionLostError: This client has started an acquisition, which the instrument no longer has.
        """
        fields, data, _ = self.connection.send_request(Command.GET_STATUS)
        if self._acquisition not in (0, fields["acquisition"]):
            raise AcquisitionLostError.from_url(self.connection.url)
        return Status.from_message(fields, data, self.description)

    def get_histograms(self) -> NDArray[np.uint64]:
        """Return each class's events by `charge >> histogram_shift`. The last bin includes all higher charges."""
        class_count = len(self.description.classes)
        data = self.read_range(Command.READ_HISTOGRAMS, 8 * class_count * HISTOGRAM_BINS)
        return np.frombuffer(data, "<u8").astype(np.uint64).reshape(class_count, HISTOGRAM_BINS)

    def get_thresholds(self) -> dict[str, int]:
        """Return the value of each threshold in `description.threshold_names`."""
        return self.set_thresholds()

    def set_thresholds(self, **values: int) -> dict[str, int]:
        """Change thresholds until the next reset or upload, and return all of them.

        A change makes the alarm learn its background again.

        Args:
            values: New values for some of `description.threshold_names`.

        Raises:
            PulsesmithError: A name is unknown, or a value is out of range.
        """
        names = self.description.threshold_names
        if unknown_names := sorted(values.keys() - names):
            raise PulsesmithError(f"the instrument has no threshold {unknown_names[0]!r}, only {', '.join(names)}")
        with translate_validation_error("invalid thresholds"):
            thresholds = (FirThresholds if self.description.is_fir else Thresholds)(**values)
        request = messages.build_threshold_fields(thresholds.model_dump(include=set(values)))
        fields = self.connection.send_request(Command.SET_THRESHOLDS, **request).fields
        return {name: fields[name] for name in names}

    def get_alarm_settings(self) -> AlarmSettings:
        """Return the settings of the alarm and of the sliding window."""
        return AlarmSettings.from_wire(self.connection.send_request(Command.GET_ALARM).fields, self.description.classes)

    def set_alarm_settings(self, **values: float | str) -> AlarmSettings:
        """Change settings of the alarm until the next reset, and return all of them.

        The alarm learns its background again, even if `values` is empty.

        Args:
            values: New values for fields of `AlarmSettings`. If `signal_class` is the current `gamma_class`, the two
                classes exchange their roles unless `gamma_class` is given too.

        Raises:
            PulsesmithError: A name is unknown, or a value is out of range.
        """
        classes, current = self.description.classes, self.get_alarm_settings()
        if str(values.get("signal_class", "")).casefold() == current.gamma_class.casefold():
            values.setdefault("gamma_class", current.signal_class)
        with translate_validation_error("invalid alarm settings"):
            settings = AlarmSettings.model_validate(current.model_dump() | values)
        response = self.connection.send_request(Command.SET_ALARM, **settings.to_wire(classes))
        return AlarmSettings.from_wire(response.fields, classes)

    def upload(self, model: Model) -> Description:
        """Switch to the parameters of `model` between two events, and return the new description.

        The thresholds and the alarm's leakage become those of `model`, and the alarm learns its background again.

        Raises:
            PulsesmithError: The firmware is not loadable, or has another structure than `model`. Nothing changes then.
        """
        url, current = self.connection.url, self.description
        if not current.is_loadable:
            raise PulsesmithError(f"the firmware of {url} accepts no parameters: generate it again with --loadable")
        if (structure_hash := compute_structure_hash(model)) != current.structure_hash:
            raise PulsesmithError(
                f"model {model.hash} has the structure {structure_hash}, but the firmware of {url} has "
                f"{current.structure_hash}: train it with --like and the firmware's model, or generate new firmware"
            )
        description_json = current.model_copy(update=describe_model(model)).encode_json()
        alarm_fields = AlarmSettings.from_model(model).to_wire(model.classes)
        self._process_buffer(
            Command.LOAD_PARAMETERS,
            encode_block(model) + description_json,
            description_length=len(description_json),
            min_leakage_ppm=alarm_fields["min_leakage_ppm"],
            pile_up_samples=alarm_fields["pile_up_samples"],
        )
        if (model_hash := self.identify().model_hash) != model.hash:
            raise PulsesmithError(f"{url} reports model {model_hash} after the upload; expected {model.hash}")
        return self.description

    def classify(self, records: ArrayLike) -> tuple[Results, NDArray[np.uint32]]:
        """Classify records on the instrument. The thresholds do not apply.

        Args:
            records: ADC codes, with one row for each event.

        Returns:
            The results, as `Model.reference` gives them, and the cycles of each. The cycles are 0 if
            `description.cycle_counter` is empty.

        Raises:
            PulsesmithError: The records do not fit the model's input.
        """
        codes, entry = self.description.input.validate_records(records), messages.RESULT_ENTRY
        batch_size = min(self._buffer_length // (2 * codes.shape[1]), self.connection.max_chunk_length // entry.size)
        result_bytes = b"".join(
            self._process_buffer(Command.CLASSIFY, codes[start : start + batch_size].astype("<u2").tobytes())
            for start in range(0, len(codes), batch_size)
        )
        entries = np.frombuffer(result_bytes, entry.dtype)
        return select_fields(entries, FIR_RESULT if self.description.is_fir else RESULT), entries["cycles"].copy()

    def read_range(self, command: Command, length: int) -> bytes:
        """Return the first `length` bytes of the object that `command` reads in chunks, or fewer if it is shorter."""
        content = bytearray()

        def build_body(chunk_length: int) -> bytes:
            return messages.RANGE.pack(offset=len(content), max_length=chunk_length)

        while len(content) < length and (chunk := self.connection.send_chunk_request(command, build_body).data):
            content.extend(chunk)
        return bytes(content[:length])

    def _process_buffer(self, command: Command, content: bytes, **fields: int) -> bytes:
        """Write `content` into the instrument's buffer, send `command` for it, and return the response's data."""
        fields |= {"length": len(content), "crc": zlib.crc32(content)}
        attempt_count = 0
        while True:
            offset, attempt_count = 0, attempt_count + 1
            while offset < len(content):
                offset += self._write_chunk(content, offset)
            try:
                return self.connection.send_request(command, **fields).data
            except RequestError as error:
                if error.status != StatusCode.BAD_CHECKSUM or attempt_count == _MAX_TRANSFER_ATTEMPTS:
                    raise

    def _write_chunk(self, content: bytes, offset: int) -> int:
        """Write a chunk of `content` from `offset` on, and return the chunk length."""
        prefix = messages.BUFFER_WRITE.pack(offset=offset)
        response = self.connection.send_chunk_request(
            Command.WRITE_BUFFER, lambda length: prefix + content[offset : offset + length]
        )
        return response.chunk_length
