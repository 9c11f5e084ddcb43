"""The worker process for TensorFlow, which logs verbosely, imports slowly and needs specific environment variables.

The process starts on first use, serves every later request (each fold, each batch of `verify`), and exits with its
parent.
"""

import atexit
import threading
from collections.abc import Callable

from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.io.worker_process import (
    Arrays,
    HandlerError,
    Message,
    Packet,
    WorkerConfig,
    WorkerCrashError,
    WorkerPool,
)

__all__ = ["WORKER", "Arrays", "Message", "require_qkeras"]

_WORKER_CONFIG = WorkerConfig(
    f"{__package__}.worker:handle_request",
    environment={
        "TF_USE_LEGACY_KERAS": "1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        # The networks are too small to benefit from a GPU, oneDNN or more threads, and one thread is deterministic.
        "CUDA_VISIBLE_DEVICES": "-1",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_NUM_INTRAOP_THREADS": "1",
        "TF_NUM_INTEROP_THREADS": "1",
    },
    # The pruning library would import Keras 3 without using it, which takes a third of the start-up time.
    blocked_modules=["keras"],
    # A qkeras.py in the user's directory must not shadow the package.
    inherit_sys_path=False,
    stderr="capture",
)


def require_qkeras(purpose: str) -> None:
    """Raise `PulsesmithError` if the extra `qkeras`, which the operation `purpose` needs, is not installed."""
    modules = ("tensorflow", "tf_keras", "qkeras", "tensorflow_model_optimization", "pyparsing", "h5py")
    require_extra("qkeras", purpose, *modules)


class _TensorFlowWorker:
    """One TensorFlow process, which runs the requests of all threads in sequence."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool = WorkerPool(_WORKER_CONFIG)

    def run_task(
        self, request: Message, arrays: Arrays, progress_callback: Callable[[Message], None] = lambda _: None
    ) -> Arrays:
        """Run a task of `worker.handle_request`.

        Args:
            request: The name of the task under the key "task", and its parameters.
            arrays: The input arrays.
            progress_callback: Receives each progress message.

        Returns:
            The output arrays.

        Raises:
            PulsesmithError: The task raised an exception, or the process exited.
        """
        try:
            with self._lock:
                reply = self._pool.run_request(
                    Packet(request, arrays), lambda packet: progress_callback(packet.message)
                )
        except HandlerError as error:
            raise PulsesmithError(f"QKeras failed: {error}") from None
        except WorkerCrashError as error:
            raise PulsesmithError(f"the TensorFlow process {error}") from None
        return reply.arrays

    def stop(self) -> None:
        """Stop the process, if it is running."""
        self._pool.stop_workers()


WORKER = _TensorFlowWorker()
atexit.register(WORKER.stop)
