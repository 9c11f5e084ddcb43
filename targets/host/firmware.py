"""Generated C, loaded into this process and called on arrays."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model, Results, load
from pulsesmith.model.input import validate_integer_samples
from pulsesmith.model.loadable.block import LOAD_STATUSES, encode_block
from pulsesmith.model.loadable.structure import find_structure_difference
from pulsesmith.model.threads import validate_thread_count
from pulsesmith.targets.host.compiler import add_vector_flags, build_library
from pulsesmith.targets.host.native import Library
from pulsesmith.targets.host.stream import FirmwareStream
from pulsesmith.targets.output_directory import OutputDirectory

# Classifying this much takes several times as long as starting a thread.
_MIN_BYTES_PER_THREAD = 4 * 2**20


class Firmware:
    """The C of a generated directory, loaded into this process. Call it like `model.reference`.

    Attributes:
        model: The directory's model, or the one that was loaded last.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        flags: Sequence[str] = (),
        builder: Callable[[OutputDirectory, Path, Sequence[str]], Path] = build_library,
    ) -> None:
        """Build the C of `directory` with the compiler `flags` by calling `builder`, and load the library."""
        self.model, self._directory = directory.model, directory
        with tempfile.TemporaryDirectory(prefix="pulsesmith-", ignore_cleanup_errors=True) as build_directory:
            self._library = Library(builder(directory, Path(build_directory), add_vector_flags(flags)))

    def __call__(self, records: ArrayLike, threads: int | None = None) -> Results:
        """Classify records.

        Args:
            records: ADC codes, with one record in each row.
            threads: The maximum number of threads for a large array. The default is one for each CPU core.

        Returns:
            The result of each record, as a structured array of `model.result_type`.

        Raises:
            PulsesmithError: `threads` is invalid, or `records` has the wrong length or a code outside the ADC's range.
        """
        validate_thread_count(threads)
        samples, model_input = validate_integer_samples(records), self.model.input
        # 16-bit codes need no copy, because the harness checks their range while it classifies them.
        if samples.dtype in (np.int16, np.uint16) and samples.shape[1] == model_input.record_length:
            codes = samples if samples.flags.c_contiguous and samples.flags.aligned else samples.copy()
        else:
            codes = model_input.validate_records(samples)
        type_limits, results = np.iinfo(codes.dtype), np.empty(len(codes), dtype=self.model.result_type)
        classify_chunk = partial(
            self._library.classify_records,
            min_code=max(model_input.adc.range.low, type_limits.min),
            max_code=min(model_input.adc.range.high, type_limits.max),
        )
        thread_count = min(threads or os.process_cpu_count() or 1, codes.nbytes // _MIN_BYTES_PER_THREAD)
        if thread_count > 1:
            code_chunks, result_chunks = np.array_split(codes, thread_count), np.array_split(results, thread_count)
            with ThreadPoolExecutor(thread_count) as pool:
                is_in_range = all(pool.map(classify_chunk, code_chunks, result_chunks))
        else:
            is_in_range = classify_chunk(codes, results)
        if not is_in_range:
            model_input.validate_records(codes)  # Raises the error that names the invalid code.
            raise PulsesmithError(
                f"records (shape {codes.shape}) was modified during classification: do not write to it concurrently"
            )
        return results

    def stream(self) -> FirmwareStream:
        """Return a new stream through the C's front end, with the interface of `Stream(model)`.

        Raises:
            PulsesmithError: The model has no front end or baseline restorer.
        """
        return FirmwareStream(self.model, self._library)

    def load(self, model: Model | PathLike) -> None:
        """Load the parameters of another model. Open streams use them too, but keep their thresholds.

        Args:
            model: A model, or its file, with the structure of the directory's model.

        Raises:
            PulsesmithError: The C is not loadable, or `model` has another structure. The parameters stay unchanged.
        """
        if not self._directory.manifest.loadable:
            raise PulsesmithError(f"{self._directory.path} is not loadable: generate it with --loadable")
        model = model if isinstance(model, Model) else load(model)
        if difference := find_structure_difference(model, self.model):
            raise PulsesmithError(f"model {model.hash} has another structure than the firmware: {difference}")
        if status := self._library.load_block(encode_block(model)):
            raise PulsesmithError(f"the firmware refused model {model.hash} with the status {LOAD_STATUSES[status]!r}")
        self.model = model

    def selftest(self) -> int:
        """Run the embedded self-test, and return the number of vectors that fail."""
        return self._library.run_selftest()


def compile(folder: PathLike, *, flags: Sequence[str] = ()) -> Firmware:
    """Build the C of a generated directory with `$CC` (or `cc`), `-O2` and the host's vectors, and load it.

    Args:
        folder: The directory that `generate` wrote.
        flags: Additional compiler flags, as a sequence or as one string.

    Returns:
        The loaded firmware.

    Raises:
        PulsesmithError: `folder` contains no generated C, the compiler is missing, or the C does not build.
    """
    return Firmware(OutputDirectory.open(folder), shlex.split(flags) if isinstance(flags, str) else flags)
