"""Executors, which run tasks in worker processes on this machine or on a Dask cluster.

Dask's workers also delegate to worker processes, because their threads share one interpreter lock and one warning
filter.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.inference.batch.checkpoints import FileReport
from pulsesmith.inference.batch.tasks import Task, TaskResult, run_task
from pulsesmith.io.worker_process import HandlerError, Packet, PacketSender, WorkerConfig, WorkerCrashError, WorkerPool
from pulsesmith.version import VERSION

type TaskBatches = Iterable[Sequence[Task]]
type Executor = Callable[[TaskBatches], Iterator[TaskResult]]
"""Runs batches of tasks, and yields the results in the order of the tasks."""

_CONNECT_TIMEOUT_S = 4
_MAX_PENDING_BATCHES = 256  # This keeps the other workers busy while one large file blocks the ordered output.
_MAX_ATTEMPTS = 2
_WORKER_CONFIG = WorkerConfig(
    f"{__name__}:_handle_request",
    environment={
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        # The upper limits of glibc's adaptive thresholds. With lower values, the heap shrinks after each small file,
        # and the next file repeats its page faults.
        "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
        "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    },
    stderr="inherit",
    cleanup_timeout_s=10,
)
_DASK_WORKER_POOL = WorkerPool(_WORKER_CONFIG)  # Its processes exit with the Dask worker.


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, which a batch system can restrict."""
    return os.process_cpu_count() or 1


@cache
def _get_task_adapter() -> TypeAdapter[Task]:
    return TypeAdapter(Task)


def _handle_request(request: Packet, _send: PacketSender) -> Packet:
    """In the worker, run one task."""
    with suppress(OSError):  # Only relative paths depend on it, and reading those then reports the error.
        os.chdir(request.message["working_directory"])
    report, checkpoint_bytes = run_task(_get_task_adapter().validate_python(request.message["task"]))
    return Packet(report.model_dump(), {"checkpoint": np.frombuffer(checkpoint_bytes, np.uint8)})


def _run_in_worker(pool: WorkerPool, working_directory: str, task: Task) -> TaskResult:
    """Run `task`, and retry it if its worker dies."""
    task_fields = _get_task_adapter().dump_python(task, by_alias=True, warnings=False)
    request = Packet({"task": task_fields, "working_directory": working_directory})
    for _ in range(_MAX_ATTEMPTS):
        try:
            reply = pool.run_request(request)
            return TaskResult(FileReport.model_validate(reply.message), reply.arrays["checkpoint"].tobytes())
        except WorkerCrashError as error:
            message = f"the worker process {error} in the last of {_MAX_ATTEMPTS} attempts: check the available memory"
        except HandlerError as error:
            message = f"classification failed with {error}"
    return TaskResult(FileReport(error_message=f"{task.input_file.path}: {message}"))


def _run_batch(pool: WorkerPool, working_directory: str, tasks: Sequence[Task]) -> list[TaskResult]:
    return [_run_in_worker(pool, working_directory, task) for task in tasks]


def _iter_ordered_results(
    submit: Callable[[Sequence[Task]], Any], batches: TaskBatches, futures: deque[Any]
) -> Iterator[TaskResult]:
    """Submit `batches`, and yield their results in order. `futures` holds the pending batches."""
    for batch in batches:
        futures.append(submit(batch))
        while len(futures) > _MAX_PENDING_BATCHES or (futures and futures[0].done()):
            yield from futures[0].result()
            futures.popleft()
    while futures:
        yield from futures[0].result()
        futures.popleft()


@contextmanager
def open_local_executor(process_count: int) -> Iterator[Executor]:
    """Yield an executor with up to `process_count` worker processes, which start on demand."""
    thread_pool = ThreadPoolExecutor(process_count)
    try:
        with closing(WorkerPool(_WORKER_CONFIG)) as worker_pool:
            run_batch = partial(_run_batch, worker_pool, str(Path.cwd()))
            yield lambda batches: _iter_ordered_results(
                lambda tasks: thread_pool.submit(run_batch, tasks), batches, deque()
            )
    finally:
        thread_pool.shutdown(cancel_futures=True)


class _OpaqueBatch:
    """A wrapper that stops Dask from searching the tasks for its keys and from unpacking their tuples."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks


def _run_dask_batch(batch: _OpaqueBatch, working_directory: str, client_version: str) -> list[TaskResult]:
    if client_version != VERSION:
        message = f"a Dask worker has pulsesmith {VERSION}, but the client has {client_version}"
        return [TaskResult(FileReport(error_message=message, is_fatal=True))]
    return _run_batch(_DASK_WORKER_POOL, working_directory, batch.tasks)


@contextmanager
def open_dask_executor(scheduler: Any) -> Iterator[Executor]:
    """Yield an executor that uses a Dask cluster.

    Args:
        scheduler: The scheduler's address, or a `distributed.Client`, which is left open.

    Raises:
        PulsesmithError: Dask is not installed, the scheduler is unreachable, or the cluster fails.
    """
    require_extra("dask", "--scheduler", "distributed")
    from distributed import Client
    from distributed.comm import resolve_address

    working_directory, futures = str(Path.cwd()), deque[Any]()

    def submit_batch(tasks: Sequence[Task]) -> Any:
        return client.submit(_run_dask_batch, _OpaqueBatch(tasks), working_directory, VERSION, pure=False)

    def run_batches(batches: TaskBatches) -> Iterator[TaskResult]:
        try:
            yield from _iter_ordered_results(submit_batch, batches, futures)
        except PulsesmithError:
            raise
        except Exception as error:  # The scheduler is lost, workers die repeatedly, or a worker lacks pulsesmith.
            raise PulsesmithError(f"the Dask cluster failed: {type(error).__name__}: {error}") from error

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            if not isinstance(scheduler, str) or not scheduler.strip():  # Dask would start a new local cluster.
                raise PulsesmithError(f"--scheduler takes an address, such as tcp://HOST:8786, not {scheduler!r}")
            try:
                resolve_address(scheduler)  # A client that fails to resolve it hangs during garbage collection.
                client = stack.enter_context(Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False))
            except (OSError, ValueError, RuntimeError) as error:
                raise PulsesmithError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
        try:
            yield run_batches
        finally:
            with suppress(Exception):
                if futures and client.status == "running":
                    client.cancel(list(futures))
