"""The host's end of an instrument's event queue or record queue."""

from pulsesmith.device.connection import Connection
from pulsesmith.errors import PulsesmithError
from pulsesmith.protocol.messages import QUEUE_READ, AcquisitionState, Command

# One call returns after this many chunks, so that a fast source cannot keep its caller from other work.
_MAX_CHUNKS_PER_READ = 16


class QueueReader:
    """Reads a queue as a stream of bytes. A request for a position acknowledges all bytes before it.

    Args:
        connection: The connection to the instrument.
        command: The command that reads the queue.
        acquisition: The identifier of the acquisition.
        entry_size: The size of an entry, in bytes.
    """

    def __init__(self, connection: Connection, command: Command, acquisition: int, entry_size: int) -> None:
        self._connection, self._command, self._entry_size = connection, command, entry_size
        self._acquisition, self._position, self._unread_bytes = acquisition, 0, bytearray()
        self.is_finished = False
        """Whether the acquisition is over, and all of its entries have been returned."""

    def read_entries(self) -> bytes:
        """Return the complete entries that are waiting. It raises the errors of `Connection.send_chunk_request`."""
        try:
            for _ in range(_MAX_CHUNKS_PER_READ):
                if self.is_finished or not self._read_chunk():
                    break
        except PulsesmithError:
            # Acknowledged entries exist only here, so they are returned first. The next call raises the error again.
            if len(self._unread_bytes) < self._entry_size:
                raise
        length = len(self._unread_bytes) - len(self._unread_bytes) % self._entry_size
        entries = bytes(self._unread_bytes[:length])
        del self._unread_bytes[:length]
        return entries

    def _read_chunk(self) -> int:
        """Read one chunk, and return the number of bytes that remain in the queue."""
        fields, data, _ = self._connection.send_chunk_request(
            self._command,
            lambda length: QUEUE_READ.pack(position=self._position, acquisition=self._acquisition, max_length=length),
        )
        self._unread_bytes += data
        self._position += len(data)
        self.is_finished = fields["state"] != AcquisitionState.RUNNING and not fields["remaining_length"]
        return fields["remaining_length"]
