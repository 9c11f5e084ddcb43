"""A TCP proxy on loopback that damages the bytes between a host and an instrument."""

import random
import selectors
import socket
import threading
from collections import Counter
from contextlib import suppress

_MAX_FAULT_LENGTH = 40


class FaultyProxy:
    """Forwards one connection at a time to the instrument at `target_url`. Use it as a context manager.

    In both directions, it corrupts, drops or repeats bytes at a mean distance of `fault_interval` bytes, or never if
    that is None. `fault_counts` counts each kind.
    """

    def __init__(self, target_url, fault_interval=None, seed=0):
        self._target_port, self._fault_interval = int(target_url.rpartition(":")[2]), fault_interval
        self._random, self._listener = random.Random(seed), socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self.fault_counts = Counter()
        self.is_connected = True
        """While this is false, every connection is closed at once."""
        self.is_forwarding = True
        """While this is false, all bytes are discarded, as by a cable that is cut."""
        self._is_closing, self._thread = False, threading.Thread(target=self._serve_connections)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_closing = True
        self._thread.join()
        self._listener.close()

    def _serve_connections(self):
        self._listener.settimeout(0.02)
        while not self._is_closing:
            with (
                suppress(OSError),
                self._listener.accept()[0] as host,
                socket.create_connection(("127.0.0.1", self._target_port)) as instrument,
            ):
                self._forward_bytes({host: instrument, instrument: host})

    def _forward_bytes(self, peers):
        with selectors.DefaultSelector() as selector:
            for connection in peers:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(connection, selectors.EVENT_READ)
            while self.is_connected and not self._is_closing:
                for key, _ in selector.select(0.02):
                    if not (data := key.fileobj.recv(2**16)):
                        return
                    if self.is_forwarding:
                        peers[key.fileobj].sendall(self._damage_bytes(data) if self._fault_interval else data)

    def _damage_bytes(self, data):
        data, index = bytearray(data), 0
        while (index := index + int(self._random.expovariate(1 / self._fault_interval))) < len(data):
            kind = self._random.choice(["corrupted", "dropped", "repeated"])
            stop = index + self._random.randint(1, _MAX_FAULT_LENGTH)
            if kind == "corrupted":
                data[index] ^= self._random.randint(1, 255)
            else:
                data[index:stop] = data[index:stop] * (2 if kind == "repeated" else 0)
            self.fault_counts[kind] += 1
        return data
