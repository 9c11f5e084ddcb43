"""The cffi binding of a library that contains generated C and the host harness.

As a script, this module classifies the file "records" into "results" and "batches", runs the stream script, and writes
the number of self-test failures to "summary". It imports nothing from the package, so that it starts quickly.
"""

import sys
from pathlib import Path
from typing import Any

import cffi


class Library:
    """A loaded shared library. Array parameters are contiguous NumPy arrays, or other buffers."""

    def __init__(self, path: Path) -> None:
        """Load the library at `path`."""
        self._ffi = cffi.FFI()
        self._ffi.cdef("""
            int harness_classify_records(const void *, size_t, void *, uint16_t, uint16_t);
            void harness_classify_both_ways(const void *, size_t, void *, void *);
            void harness_run_script(void);
            void harness_load_blocks(void);
            int harness_load_block(const void *, size_t);
            int harness_count_failures(void);
            size_t harness_get_stream_size(void);
            void harness_init_stream(void *);
            size_t harness_push_words(void *, const int32_t *, const void *, size_t, void *);
            uint64_t harness_get_counter(const void *, unsigned);
        """)
        self._library: Any = self._ffi.dlopen(str(path))

    def classify_records(self, records: Any, results: Any, min_code: int, max_code: int) -> bool:
        """Classify `records` into `results`, and return whether all codes are from `min_code` to `max_code`.

        The number of codes in that range must be a power of two. Classification stops at the first code outside it.
        """
        input_buffer, output_buffer = self._ffi.from_buffer(records), self._ffi.from_buffer(results)
        return bool(
            self._library.harness_classify_records(
                input_buffer, len(records), output_buffer, min_code % 2**16, max_code - min_code
            )
        )

    def classify_single_and_batch(
        self, records: bytes, record_count: int, single_results: bytearray, batch_results: bytearray
    ) -> None:
        """Classify `record_count` `records` one by one into `single_results`, and in batches into `batch_results`."""
        self._library.harness_classify_both_ways(
            records, record_count, self._ffi.from_buffer(single_results), self._ffi.from_buffer(batch_results)
        )

    def create_stream(self) -> Any:
        """Return the initialized state of a new stream."""
        state = self._ffi.new("uint64_t[]", self._library.harness_get_stream_size() // 8 + 1)
        self._library.harness_init_stream(state)
        return state

    def push_words(self, state: Any, thresholds: list[int], words: Any, events: Any) -> int:
        """Set `thresholds` in the stream `state`, push `words`, and return the number of `events` written."""
        input_buffer, output_buffer = self._ffi.from_buffer(words), self._ffi.from_buffer(events)
        return int(self._library.harness_push_words(state, thresholds, input_buffer, len(words), output_buffer))

    def read_counters(self, state: Any, counter_count: int) -> list[int]:
        """Return the first `counter_count` counters of the stream `state`."""
        return [self._library.harness_get_counter(state, index) for index in range(counter_count)]

    def load_block(self, block: bytes) -> int:
        """Load the parameter `block` into loadable code, and return the status code."""
        return int(self._library.harness_load_block(block, len(block)))

    def load_blocks(self) -> None:
        """Load the parameter blocks of the file "blocks", if it exists, and write the responses to the file "loads"."""
        self._library.harness_load_blocks()

    def run_script(self) -> None:
        """Run the commands of the file "script" on a stream, and write the responses to the file "answers"."""
        self._library.harness_run_script()

    def run_selftest(self) -> int:
        """Return the number of embedded vectors that fail."""
        return int(self._library.harness_count_failures())


def _run_verification(library_path: Path, record_count: int, bytes_per_result: int) -> None:
    library = Library(library_path)
    library.load_blocks()
    single_results, batch_results = (bytearray(record_count * bytes_per_result) for _ in range(2))
    library.classify_single_and_batch(Path("records").read_bytes(), record_count, single_results, batch_results)
    Path("results").write_bytes(single_results)
    Path("batches").write_bytes(batch_results)
    library.run_script()
    Path("summary").write_text(str(library.run_selftest()))


if __name__ == "__main__":
    _run_verification(Path(sys.argv[1]), *map(int, sys.argv[2:]))
