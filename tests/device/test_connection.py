"""A connection to a simulated UART, with a simulated clock."""

import errno
import termios
from types import SimpleNamespace

import pytest

from pulsesmith.device import connection
from pulsesmith.device.errors import ConnectionLostError
from pulsesmith.protocol import messages
from pulsesmith.protocol.framing import FrameDecoder, encode_frame
from pulsesmith.protocol.messages import Command

BAUD_RATE = 9600
BYTE_TIME_S = 10 / BAUD_RATE


class SimulatedUart:
    """A port whose write returns at once. The response to a range has the requested length."""

    def __init__(self):
        self.time_s = self._transmitter_free_s = self._receiver_free_s = 0.0
        self._arriving_bytes = []

    def advance_time(self, duration_s):
        self.time_s += duration_s

    def close(self):
        pass

    def write(self, frame):
        (payload,) = FrameDecoder().decode_bytes(frame)
        header, body = messages.HEADER.unpack(payload), payload[messages.HEADER.size :]
        length = messages.RANGE.unpack(body)["max_length"] if header["code"] == Command.READ_HISTOGRAMS.code else 0
        header["code"] |= messages.RESPONSE_FLAG
        self._transmitter_free_s = max(self._transmitter_free_s, self.time_s) + len(frame) * BYTE_TIME_S
        for byte in encode_frame(messages.HEADER.pack(**header) + bytes(length)):
            self._receiver_free_s = max(self._receiver_free_s, self._transmitter_free_s) + BYTE_TIME_S
            self._arriving_bytes.append((self._receiver_free_s, byte))

    def read(self, _):
        data = bytearray()
        while self._arriving_bytes and self._arriving_bytes[0][0] <= self.time_s:
            data.append(self._arriving_bytes.pop(0)[1])
        return bytes(data)


@pytest.fixture
def slow_connection(monkeypatch):
    uart = SimulatedUart()
    monkeypatch.setattr(connection.serial, "serial_for_url", lambda *_, **__: uart)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: uart.time_s, sleep=uart.advance_time))
    result = connection.Connection("COM3", 5, BAUD_RATE)
    result.max_chunk_length = 8192
    return result


def test_a_long_request_is_not_repeated_while_it_is_being_sent(slow_connection):
    for position in range(3):
        slow_connection.send_request(Command.PUSH_TEST_WORDS, bytes(1024), position=position)
    assert slow_connection.retry_count == 0


def test_a_chunk_takes_a_quarter_of_the_timeout(slow_connection):
    for _ in range(3):
        response = slow_connection.send_chunk_request(
            Command.READ_HISTOGRAMS, lambda length: messages.RANGE.pack(max_length=length)
        )
        assert len(response.data) == pytest.approx(1200, abs=8)


def test_a_port_that_fails_while_it_is_reopened_counts_as_disconnected(slow_connection, monkeypatch):
    def fail_to_configure(*_, **__):
        raise termios.error(errno.EIO, "Input/output error")

    monkeypatch.setattr(connection.serial, "serial_for_url", fail_to_configure)
    with pytest.raises(ConnectionLostError, match=r"cannot open COM3 again: .*Input/output error"):
        slow_connection.reopen()
