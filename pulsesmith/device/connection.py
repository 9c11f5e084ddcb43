"""Requests and responses over an unreliable line."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import serial

from pulsesmith.device.errors import AcquisitionLostError, ConnectionLostError, RequestError
from pulsesmith.errors import PulsesmithError
from pulsesmith.protocol.framing import FrameDecoder, encode_frame
from pulsesmith.protocol.messages import HEADER, PROTOCOL_VERSION, RESPONSE_FLAG, Command, StatusCode

_MIN_CHUNK_LENGTH = 32
_MAX_READ_LENGTH = 2**17
_MIN_RETRY_DELAY_S = 0.02
_MIN_ATTEMPT_COUNT = 16
_BITS_PER_UART_BYTE = 10
_MIN_CHUNKS_PER_TIMEOUT = 4
_MIN_POLL_DELAY_S, _MAX_POLL_DELAY_S = 5e-5, 2e-3
_URL_ADVICE = "expected a port such as /dev/ttyACM0, COM3 or socket://HOST:PORT"
_OPEN_ADVICE: dict[type, str] = {
    FileNotFoundError: f": {_URL_ADVICE}",
    BlockingIOError: ": another program, such as `monitor`, has locked the port",
}
_STATUS_DESCRIPTIONS: dict[int, str] = {
    StatusCode.UNSUPPORTED: "its firmware does not support that",
    StatusCode.BAD_LENGTH: "a length exceeds its limits",
    StatusCode.BAD_VALUE: "a value is outside its range",
    StatusCode.BAD_CHECKSUM: "the data in its buffer is incomplete or damaged",
    StatusCode.BAD_PARAMETERS: "the parameters do not fit its firmware",
    StatusCode.BUSY: "it must be stopped first",
}


class Response(NamedTuple):
    """A successful response."""

    fields: dict[str, int]
    data: bytes
    chunk_length: int
    """The chunk length of the request that it answers."""


class Connection:
    """An open port. It repeats a request until the response arrives, and uses shorter chunks on a noisy line.

    Args:
        url: A pyserial URL.
        timeout_s: How long a request may remain unanswered.
        baud_rate: The rate of a UART. USB ports and sockets ignore it.

    Raises:
        ConnectionLostError: The port cannot be opened.
        PulsesmithError: An argument is invalid.
    """

    def __init__(self, url: str, timeout_s: float, baud_rate: int) -> None:
        for name, value in (("timeout_s", timeout_s), ("baud_rate", baud_rate)):
            if not 0 < value < math.inf:
                raise PulsesmithError(f"{name} is {value}; it must be positive and finite")
        self.url, self._timeout_s, self._baud_rate = url, timeout_s, baud_rate
        self.retry_count = 0
        self.max_chunk_length = _MIN_CHUNK_LENGTH
        """The instrument's limit for the data of one message."""
        self._byte_time_s = _BITS_PER_UART_BYTE / baud_rate
        # On a slow UART, a longer chunk would not arrive within the timeout.
        line_chunk_length = min(timeout_s / self._byte_time_s / _MIN_CHUNKS_PER_TIMEOUT, _MAX_READ_LENGTH)
        self._chunk_length = self._max_line_chunk_length = max(int(line_chunk_length), _MIN_CHUNK_LENGTH)
        self._session, self._sequence, self._round_trip_s = secrets.randbits(32), 0, _MIN_RETRY_DELAY_S
        try:
            self._open_port()
        except Exception as error:  # pyserial raises several types, and passes on `termios.error`.
            if not isinstance(cause := error.__context__ or error, OSError):
                raise PulsesmithError(f"the URL {url!r} is invalid: {_URL_ADVICE}") from error
            advice = _OPEN_ADVICE.get(type(cause), "")
            raise ConnectionLostError(f"cannot open {url}: {cause.strerror or cause}{advice}") from error

    def reopen(self) -> None:
        """Close the port and open it again. Raise `ConnectionLostError` if that fails."""
        self.close()
        try:
            self._open_port()
        except Exception as error:  # The URL was valid, and a USB device that is being attached can fail in any call.
            raise ConnectionLostError(f"cannot open {self.url} again: {error}") from error

    def _open_port(self) -> None:
        self._decoder = FrameDecoder()
        # Only a read without a timeout returns all waiting bytes at once on every kind of port.
        self._port = serial.serial_for_url(
            self.url, baudrate=self._baud_rate, timeout=0, write_timeout=self._timeout_s, exclusive=True
        )

    def close(self) -> None:
        """Close the port."""
        with suppress(OSError):
            self._port.close()

    def send_request(self, command: Command, data: bytes = b"", /, **fields: int) -> Response:
        """Send `command` with `fields` and `data`, and return the response. It raises as `send_chunk_request` does."""
        body = command.request.pack(**fields) + data
        return self.send_chunk_request(command, lambda _: body)

    def send_chunk_request(self, command: Command, build_body: Callable[[int], bytes]) -> Response:
        """Send a request that transfers a chunk of data, and return the response.

        Args:
            command: The command.
            build_body: Returns the request after its header, for a chunk length that is a multiple of 8 bytes.

        Raises:
            ConnectionLostError: The port fails, or the request times out.
            AcquisitionLostError: The request names an acquisition that the instrument does not have.
            RequestError: The instrument rejects the request.
        """
        start_time, previous_body, chunk_lengths = time.monotonic(), None, dict[int, int]()
        retry_delay_s, deadline = max(4 * self._round_trip_s, _MIN_RETRY_DELAY_S), start_time + self._timeout_s
        while True:
            chunk_length = min(self._chunk_length, self.max_chunk_length) & ~7
            # The instrument answers a repeated sequence number without executing the request again.
            if (body := build_body(chunk_length)) != previous_body:
                self._sequence += 1
                chunk_lengths[self._sequence], previous_body = chunk_length, body
            header = HEADER.pack(
                version=PROTOCOL_VERSION, code=command.code, session=self._session, sequence=self._sequence
            )
            retry_delay_s, send_time = min(retry_delay_s, self._timeout_s / _MIN_ATTEMPT_COUNT), time.monotonic()
            try:
                self._port.write(frame := encode_frame(header + body))
                # The write returns before a UART has sent the frame, and an earlier retry would only queue behind it.
                idle_timeout_s = retry_delay_s + len(frame) * self._byte_time_s
                payload = self._receive_payload(command, chunk_lengths, idle_timeout_s, deadline)
            except OSError as error:
                raise ConnectionLostError(f"the connection to {self.url} was lost: {error}") from error
            if payload:
                self._round_trip_s += (time.monotonic() - send_time - self._round_trip_s) / 8
                self._chunk_length = min(self._chunk_length * 5 // 4, self._max_line_chunk_length)
                return self._parse_response(command, payload, chunk_lengths)
            if time.monotonic() >= deadline:
                raise ConnectionLostError(
                    f"{self.url} did not respond within {self._timeout_s:g} s: check that it runs an instrument "
                    "from `pulsesmith generate --board`"
                )
            self.retry_count += 1
            self._chunk_length, retry_delay_s = max(chunk_length // 2, _MIN_CHUNK_LENGTH), retry_delay_s * 1.5

    def _receive_payload(
        self, command: Command, chunk_lengths: dict[int, int], idle_timeout_s: float, deadline: float
    ) -> bytes | None:
        """Return the response to a sequence number in `chunk_lengths`, or None once the line has become idle."""
        idle_deadline, poll_delay_s = time.monotonic() + idle_timeout_s, _MIN_POLL_DELAY_S
        while True:
            # The time precedes the read, so a response that arrives while this process is suspended still counts.
            now, received_bytes = time.monotonic(), self._port.read(_MAX_READ_LENGTH)
            payloads = self._decoder.decode_bytes(received_bytes)
            for payload in payloads:
                if payload and len(payload) >= HEADER.size:
                    header = HEADER.unpack(payload)
                    is_response = header["code"] == command.code | RESPONSE_FLAG and header["session"] == self._session
                    if is_response and header["sequence"] in chunk_lengths:
                        return payload
            if now >= deadline or (not received_bytes and now >= idle_deadline):
                return None
            if received_bytes:
                is_damaged = None in payloads and received_bytes.endswith(b"\0")
                idle_deadline = now + (_MAX_POLL_DELAY_S if is_damaged else idle_timeout_s)
                poll_delay_s = _MIN_POLL_DELAY_S
            time.sleep(poll_delay_s)
            poll_delay_s = min(poll_delay_s * 1.5, _MAX_POLL_DELAY_S)

    def _parse_response(self, command: Command, payload: bytes, chunk_lengths: dict[int, int]) -> Response:
        header, body = HEADER.unpack(payload), payload[HEADER.size :]
        status = header["status"]
        if header["version"] != PROTOCOL_VERSION:
            raise RequestError(
                f"{self.url} uses protocol version {header['version']}, but this release uses {PROTOCOL_VERSION}: "
                "generate its firmware again",
                StatusCode.BAD_VERSION,
            )
        if status == StatusCode.BAD_ACQUISITION:
            raise AcquisitionLostError.from_url(self.url)
        if status != StatusCode.OK:
            description = _STATUS_DESCRIPTIONS.get(status, f"status {status}")
            raise RequestError(f"{self.url} rejected the request {command.name}: {description}", status)
        if len(body) < command.response.size:
            raise RequestError(
                f"{self.url} answered {command.name} with {len(body)} bytes; the minimum is {command.response.size}",
                StatusCode.BAD_LENGTH,
            )
        return Response(command.response.unpack(body), body[command.response.size :], chunk_lengths[header["sequence"]])
