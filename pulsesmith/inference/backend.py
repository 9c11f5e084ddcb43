"""Selection of the classifier: the NumPy reference or, for large inputs, the model's compiled C. Both are bit-exact."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from pulsesmith.model import Model, Records, Results, Stream
from pulsesmith.model.streaming.stream import BaseStream
from pulsesmith.model.threads import validate_thread_count

if TYPE_CHECKING:
    from pulsesmith.targets import Firmware

# For this input size, the reference takes about as long as generating the C and loading a cached build.
COMPILE_FROM_BYTES = 32 * 2**20
_MAX_THREADS = 8  # The reader cannot supply more threads, and each thread holds two chunks in memory.


def classify_in_threads[Tag](
    model: Model, chunks: Iterable[tuple[Tag, Records]], byte_count: int
) -> Iterator[tuple[Tag, Results]]:
    """Classify chunks in a thread pool while later chunks are read.

    Args:
        model: The model to run.
        chunks: Records, each with a tag that is passed through.
        byte_count: The total size of the chunks.

    Yields:
        The tag and the results of each chunk, in input order.
    """
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    futures: deque[tuple[Tag, Future[Results]]] = deque()
    classifier = None
    with ThreadPoolExecutor(thread_count) as pool:
        for tag, records in chunks:
            # Select after the first chunk, so that an invalid file is rejected without waiting for the compiler.
            classifier = classifier or select_classifier(model, byte_count)
            futures.append((tag, pool.submit(classifier, records)))
            if len(futures) > 2 * thread_count:
                tag, future = futures.popleft()
                yield tag, future.result()
        yield from ((tag, future.result()) for tag, future in futures)


def select_classifier(model: Model, size: int, threads: int | None = None) -> Callable[[Records], Results]:
    """Return the fastest function that classifies records. It validates them as the reference does.

    Args:
        model: The model to run.
        size: The size of the records in bytes.
        threads: The number of threads for the compiled C, or None for its default.

    Raises:
        PulsesmithError: `threads` is not a positive integer.
    """
    validate_thread_count(threads)
    if not (firmware := _get_firmware(model, size)):
        return model.reference
    return partial(firmware, threads=threads) if threads else firmware


def select_stream_factory(model: Model, size: int) -> Callable[[], BaseStream]:
    """Return a function that creates the fastest stream of `model` for `size` bytes of ADC words."""
    firmware = _get_firmware(model, size) if model.stream_front_end else None
    return firmware.stream if firmware else partial(Stream, model)


def _get_firmware(model: Model, byte_count: int) -> Firmware | None:
    """Return the compiled model once this process has classified enough bytes with it, if it can be built."""
    state = _get_build_state(model.hash, os.environ.get("CC"))
    # Many small calls amortise a build as well as one large call.
    state.byte_count += byte_count
    if state.byte_count >= COMPILE_FROM_BYTES and not state.is_build_attempted:
        from pulsesmith.targets.host.jit_build import build_firmware

        state.firmware, state.is_build_attempted = build_firmware(model), True
    return state.firmware


@dataclass
class _BuildState:
    """The input size that this process has classified with one model, and the model's build."""

    byte_count: int = 0
    is_build_attempted: bool = False
    firmware: Firmware | None = None


@lru_cache(maxsize=32)
def _get_build_state(model_hash: str, compiler: str | None) -> _BuildState:
    return _BuildState()
