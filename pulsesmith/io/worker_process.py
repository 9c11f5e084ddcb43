"""Worker processes: the one protocol for code that must not run in the caller's process.

A worker is a new interpreter that imports one handler function and calls it for each request. `multiprocessing` is not
used, because it either runs the caller's script again or forks the caller's threads.

A packet is one line of JSON followed by the raw bytes of its arrays, so neither side loads a pickle. Requests go to the
worker's standard input. For each, the worker writes any number of intermediate packets and one final packet.

A worker exits as soon as its standard input closes, even during a request, so it does not outlive its parent.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from types import MappingProxyType
from typing import IO, Any, Literal, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError

type Message = dict[str, Any]
type Arrays = Mapping[str, NDArray[Any]]
type PacketSender = Callable[[Packet], None]
type Handler = Callable[[Packet, PacketSender], Packet]
"""Takes a request and a function that sends intermediate packets, and returns the final packet."""
type _PacketKind = Literal["request", "intermediate", "final", "error"]

_MAX_ERROR_LENGTH = 300
_EXIT_TIMEOUT_S = 5


class Packet(NamedTuple):
    """A request or a reply. Paths, sets and NumPy scalars in `message` arrive as strings, lists and numbers."""

    message: Message
    arrays: Arrays = MappingProxyType({})


class WorkerCrashError(PulsesmithError):
    """A worker exited during a request. The message is a predicate, such as "was killed by SIGSEGV"."""


class HandlerError(PulsesmithError):
    """The handler raised an exception, whose type and text are the message. The worker remains usable."""


@dataclass(frozen=True)
class WorkerConfig:
    """The settings with which a worker starts."""

    handler_name: str
    """The `Handler`, as "module:function". Only the worker imports it."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Environment variables in addition to the parent's."""
    blocked_modules: Sequence[str] = ()
    """Modules whose import fails in the worker."""
    inherit_sys_path: bool = True
    """Whether the worker uses the parent's `sys.path`, which may contain the directory of the user's script."""
    stderr: Literal["inherit", "discard", "capture"] = "discard"
    """The destination of everything that the worker prints. A crash report includes the last captured line."""
    cleanup_timeout_s: float = 0
    """The time that a stopped worker has to run its `finally` blocks before it is killed."""


def _encode_json_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, set):
        return list(value)
    raise TypeError(f"a message cannot contain a value of type {type(value).__name__}")


def _view_bytes(array: NDArray[Any]) -> memoryview:
    """Return the memory of a C-contiguous array. NumPy raises `TypeError` if it contains Python objects."""
    return array.reshape(-1).view(np.uint8).data


def _write_packet(stream: IO[bytes], kind: _PacketKind, packet: Packet) -> None:
    # Encode everything first, so that an encoding error does not leave an incomplete packet in the stream.
    arrays = {name: np.asarray(array, order="C") for name, array in packet.arrays.items()}
    layouts = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps([kind, packet.message, layouts], default=_encode_json_value)
    stream.writelines([f"{header}\n".encode(), *map(_view_bytes, arrays.values())])
    stream.flush()


def _read_packet(stream: IO[bytes]) -> tuple[_PacketKind, Packet]:
    if not (header := stream.readline()).endswith(b"\n"):
        raise EOFError
    kind, message, layouts = json.loads(header)
    arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in layouts.items()}
    for array in arrays.values():
        if stream.readinto(_view_bytes(array)) < array.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return kind, Packet(message, arrays)


class _WorkerProcess:
    """The parent's handle of one worker."""

    def __init__(self, config: WorkerConfig) -> None:
        self._cleanup_timeout_s = config.cleanup_timeout_s
        self._log = tempfile.TemporaryFile() if config.stderr == "capture" else None  # noqa: SIM115 - `stop` closes it
        environment = os.environ | dict(config.environment)
        if config.inherit_sys_path:
            environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        program = f"import sys, {__name__} as worker; worker.serve_requests(*sys.argv[1:])"
        self.process = subprocess.Popen(
            # -P keeps the working directory out of sys.path.
            [sys.executable, "-P", "-c", program, config.handler_name, *config.blocked_modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if config.stderr == "discard" else self._log,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches only the parent, which then stops the worker.
        )

    def send(self, request: Packet) -> None:
        assert self.process.stdin
        with suppress(OSError):  # `receive` reports why the worker has exited.
            _write_packet(self.process.stdin, "request", request)

    def receive(self) -> tuple[_PacketKind, Packet]:
        assert self.process.stdout
        try:
            return _read_packet(self.process.stdout)
        except EOFError, OSError, ValueError:
            raise WorkerCrashError(self._describe_exit()) from None

    def _describe_exit(self) -> str:
        try:
            exit_status = self.process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return "sent an invalid reply"
        signal_name = next((member.name for member in signal.Signals if member == -exit_status), None)
        if signal_name == "SIGPROF":
            return "exceeded its CPU time limit"
        description = f"was killed by {signal_name}" if signal_name else f"exited with status {exit_status}"
        if self._log and not self._log.closed:
            self._log.seek(0)
            if last_line := self._log.read().decode(errors="replace").strip().rpartition("\n")[2]:
                return f"{description}: {last_line}"
        return description

    def stop(self) -> None:
        try:
            if self._cleanup_timeout_s:
                self.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(self._cleanup_timeout_s)
        finally:
            self.process.kill()
            self.process.wait()
            for stream in filter(None, (self.process.stdin, self.process.stdout, self._log)):
                with suppress(OSError):
                    stream.close()


@dataclass
class _PoolState:
    workers: set[_WorkerProcess] = field(default_factory=set)
    idle_workers: list[_WorkerProcess] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class WorkerPool:
    """Workers that start on demand, one for each concurrent request, and are reused. The pool is thread-safe."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._is_closed = False
        self._states_by_pid: dict[int, _PoolState] = {}  # A forked process must not use its parent's workers.

    @property
    def _state(self) -> _PoolState:
        return self._states_by_pid.setdefault(os.getpid(), _PoolState())

    def iter_replies(self, request: Packet) -> Generator[tuple[bool, Packet]]:
        """Send `request` to a worker, and yield `(is_final, packet)` for each reply.

        If the generator is closed or interrupted before the final packet, the worker is stopped, because its remaining
        replies would be mistaken for those of the next request.

        Raises:
            HandlerError: The handler raised an exception.
            WorkerCrashError: The worker crashed, was killed, or exceeded its CPU time limit.
            CancelledError: The pool is closed.
        """
        state = self._state
        worker = self._acquire_worker(state)
        try:
            worker.send(request)
            kind, reply = worker.receive()
            while kind == "intermediate":
                yield False, reply
                kind, reply = worker.receive()
        except BaseException:
            worker.stop()
            state.workers.discard(worker)
            raise
        state.idle_workers.append(worker)
        if kind == "error":
            raise HandlerError(reply.message["error"])
        yield True, reply

    def run_request(self, request: Packet, progress_callback: PacketSender = lambda _: None) -> Packet:
        """Send `request`, pass each intermediate packet to `progress_callback`, and return the final packet.

        Raises the same errors as `iter_replies`.
        """
        with closing(self.iter_replies(request)) as replies:
            is_final, reply = next(replies)
            while not is_final:
                progress_callback(reply)
                is_final, reply = next(replies)
        return reply

    def _acquire_worker(self, state: _PoolState) -> _WorkerProcess:
        with state.lock:
            if self._is_closed:
                raise CancelledError
            while state.idle_workers:
                worker = state.idle_workers.pop()
                if worker.process.poll() is None:
                    return worker
                worker.stop()
                state.workers.discard(worker)
            state.workers.add(worker := _WorkerProcess(self._config))
            return worker

    def stop_workers(self) -> None:
        """Stop all workers, including busy ones. A later request starts a new worker."""
        state = self._state
        with state.lock:
            workers = list(state.workers)
            state.workers.clear()
            state.idle_workers.clear()
        for worker in workers:
            worker.process.terminate()  # All workers clean up concurrently.
        for worker in workers:
            worker.stop()

    def close(self) -> None:
        """Stop all workers, and reject further requests."""
        self._is_closed = True
        self.stop_workers()


def set_resource_limits(memory_bytes: int, cpu_seconds: float) -> None:
    """Limit the calling worker to `memory_bytes` of data, and to `cpu_seconds` of CPU time from now on.

    A larger allocation fails, and exceeding the CPU time kills the worker. On Windows this does nothing.
    """
    if sys.platform != "win32":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        soft_limit = memory_bytes if hard_limit == resource.RLIM_INFINITY else min(memory_bytes, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def serve_requests(handler_name: str, *blocked_modules: str) -> NoReturn:
    """Run a worker's main loop until SIGTERM. `WorkerConfig` describes `handler_name` and `blocked_modules`."""
    request_stream, reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Text that a library prints must not enter the reply stream.
    requests: SimpleQueue[Packet | None] = SimpleQueue()

    def receive_requests() -> None:
        try:
            with suppress(EOFError):
                while True:
                    requests.put(_read_packet(request_stream)[1])
        finally:
            requests.put(None)  # Ends the main loop even if a library suppresses the SystemExit.
            os.kill(os.getpid(), signal.SIGTERM)

    def handle_sigterm(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        sys.exit()  # The exception lets the handler delete incomplete files.

    def send_intermediate(packet: Packet) -> None:
        _write_packet(reply_stream, "intermediate", packet)

    threading.Thread(target=receive_requests, daemon=True).start()
    sys.modules.update(dict.fromkeys(blocked_modules))  # type: ignore[arg-type]
    handler: Handler = pkgutil.resolve_name(handler_name)
    with suppress(SystemExit, BrokenPipeError):
        signal.signal(signal.SIGTERM, handle_sigterm)
        for request in iter(requests.get, None):
            try:
                _write_packet(reply_stream, "final", handler(request, send_intermediate))
            except Exception as error:
                description = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_ERROR_LENGTH]
                _write_packet(reply_stream, "error", Packet({"error": description}))
    os._exit(0)
