"""Running records and streams through each implementation of a generated MicroPython module."""

import math
import os
import struct
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, repeat
from pathlib import Path

import numpy as np

from pulsesmith.codegen.c.stream import compute_max_events
from pulsesmith.codegen.micropython.interface import build_module_context
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Records
from pulsesmith.targets.c_build import compute_run_timeout
from pulsesmith.targets.mcu.micropython.implementations import Implementation, build_implementations
from pulsesmith.targets.mcu.micropython.interpreters import TICKS_PER_INSTRUCTION, TIMER_ADDRESS
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.stream_verification import MAX_PUSH_LENGTH, StreamTestCase
from pulsesmith.targets.target import Comparison, Cost, RunResult

# The records of one run must fit the emulated board's memory beside the module and the script.
_MAX_SAMPLES_PER_RUN = 2**22
_IDLE_BLOCK_LENGTH = 256
# The run time of emulated viper relative to that of emulated C.
_TIMEOUT_FACTOR = 10


class MicropythonRunner:
    """Runs records through every implementation. The reported cost is that of the first, if it ran in the emulator.

    Args:
        directory: The generated files.
        build_directory: The directory for builds and temporary files.
        implementations: The implementations to run. The default is all that can run on this computer.

    Raises:
        PulsesmithError: There is no interpreter, or a build fails.
    """

    def __init__(
        self, directory: OutputDirectory, build_directory: Path, implementations: Sequence[Implementation] | None = None
    ) -> None:
        self._directory, self._build_directory = directory, build_directory
        if implementations is None:
            implementations = build_implementations(directory, build_directory)
        self._implementations = implementations
        self.costs: dict[Implementation, Cost] = {}
        """The maximum cost so far of each implementation that ran in the emulator."""
        self.ran_on = self._describe_runs()

    def __call__(self, records: Records) -> RunResult:
        """Return the first implementation's results for `records`, with comparisons of everything else."""
        model = self._directory.model
        stream_test, expected_results = StreamTestCase(model, records, self._build_directory), model.reference(records)
        results, comparisons, max_failure_count = [], [], 0
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            outputs = list(executor.map(self._run_harness, self._implementations, repeat(records)))
        for implementation, sections in zip(self._implementations, outputs, strict=True):
            (self._build_directory / "answers").write_bytes(sections["responses"])
            results.append(np.frombuffer(sections["results"], dtype=model.result_type))
            new_comparisons = [Comparison("results", results[-1], expected_results)] if len(results) > 1 else []
            if model.front_end or not implementation.is_viper:
                new_comparisons += stream_test.build_comparisons()
            comparisons += [_attribute_mismatch(comparison, implementation) for comparison in new_comparisons]
            for failure_count, heap_bytes, max_ticks, idle_ticks in struct.iter_unpack("<4I", sections["summary"]):
                max_failure_count = max(max_failure_count, failure_count)
                if implementation.interpreter.machine:
                    self._record_cost(implementation, heap_bytes, max_ticks, idle_ticks)
        self.ran_on = self._describe_runs()
        return RunResult(results[0], max_failure_count, self.costs.get(self._implementations[0], Cost()), comparisons)

    def _run_harness(self, implementation: Implementation, records: Records) -> dict[str, bytearray]:
        """Return the bytes that the harness prints in each section."""
        model, name, interpreter = self._directory.model, self._directory.manifest.name, implementation.interpreter
        module_name, files = implementation.prepare_import(name)
        context = build_module_context(model, name, is_viper=implementation.is_viper) | {
            "module_name": module_name,
            "max_push_length": MAX_PUSH_LENGTH,
            "idle_block_length": _IDLE_BLOCK_LENGTH,
            "max_events": compute_max_events(model, MAX_PUSH_LENGTH),
            "timer_address": interpreter.machine and TIMER_ADDRESS,
        }
        harness = render_template("harness/micropython.py.j2", context)
        sections = defaultdict[str, bytearray](bytearray)
        stream_commands = (self._build_directory / "script").read_bytes()
        for batch in np.array_split(records, max(math.ceil(records.size / _MAX_SAMPLES_PER_RUN), 1)):
            files |= {"records": batch.astype("<u2").tobytes(), "commands": stream_commands}
            with prefix_errors(f"the {implementation.title}"):
                output = interpreter.run(harness, files, _TIMEOUT_FACTOR * compute_run_timeout(model, len(batch)))
                if "summary " not in output:
                    last_line = output.strip().rpartition("\n")[2][:80]
                    raise PulsesmithError(
                        f"the harness stopped before its summary under {interpreter.description}; "
                        f"its last line is {last_line!r}"
                    )
            for section, _, hex_digits in (line.partition(" ") for line in output.splitlines()):
                if section in ("results", "responses", "summary"):
                    sections[section] += bytes.fromhex(hex_digits)
            stream_commands = b""
        return sections

    def _record_cost(self, implementation: Implementation, heap_bytes: int, max_ticks: int, idle_ticks: int) -> None:
        instructions, idle_instructions = (round(ticks / TICKS_PER_INSTRUCTION) for ticks in (max_ticks, idle_ticks))
        self.costs[implementation] = Cost(
            max(instructions, self.costs.get(implementation, Cost()).instructions or 0),
            flash_bytes=len(implementation.content) or None,
            ram_bytes=heap_bytes,
            idle_instructions=round(idle_instructions / _IDLE_BLOCK_LENGTH, 2) if idle_ticks else None,
        )

    def _describe_runs(self) -> str:
        def format_title(implementation: Implementation) -> str:
            cost = self.costs.get(implementation)
            return implementation.title + (f" ({cost.instructions:,} instructions)" if cost else "")

        groups = groupby(self._implementations, lambda implementation: implementation.interpreter.description)
        description = "; ".join(f"{', '.join(map(format_title, group))} under {name}" for name, group in groups)
        if all(implementation.suffix == ".py" for implementation in self._implementations):
            description += " (not the C modules, nor a 32-bit board: set MPY_DIR to MicroPython's source)"
        return description


def _attribute_mismatch(comparison: Comparison, implementation: Implementation) -> Comparison:
    """Add the implementation to the description of a failed comparison. Passed ones are counted together."""
    description, actual, expected = comparison
    if np.array_equal(actual, expected):
        return comparison
    origin = f"the {implementation.title} under {implementation.interpreter.description}"
    return Comparison(f"{description} of {origin}", actual, expected)
