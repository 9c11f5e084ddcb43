"""The cache of a simulator's outputs. Only the outputs are cached: `verify` always compares them with the reference."""

import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain
from pathlib import Path

import numpy as np

from pulsesmith.targets.artifact_cache import load_or_build_artifact
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from pulsesmith.targets.zynq.vhdl.testbench import Responses, Simulation
from pulsesmith.version import VERSION


class CachedSimulation:
    """Runs `simulation`, unless it has run on the same inputs before. A run that raises an error is not cached.

    Args:
        simulation: A compiled test bench.
        version: The simulator's version.
        sources: All files that were compiled, including the test bench.
    """

    def __init__(self, simulation: Simulation, version: str, sources: Sequence[Path]) -> None:
        self._simulation = simulation
        self._key = (VERSION, version, simulation.command, [source.read_bytes() for source in sources])
        self.has_cache_hit = False

    def run_stimuli(self, stimuli: Sequence[Stimulus]) -> list[Responses]:
        """Return the responses to `stimuli`, which run in parallel. Raises `PulsesmithError` if a simulation fails."""

        def simulate_stimuli() -> bytes:
            archive_file = io.BytesIO()
            with ThreadPoolExecutor(os.process_cpu_count()) as pool:
                np.savez_compressed(archive_file, *chain(*pool.map(self._simulation.run_stimulus, stimuli)))
            return archive_file.getvalue()

        content = self._load_or_simulate([stimulus.commands for stimulus in stimuli], simulate_stimuli)
        with np.load(io.BytesIO(content)) as archive:
            return [Responses(*arrays) for arrays in batched(archive.values(), len(Responses._fields), strict=True)]

    def run_with_files(self, **paths_by_generic: Path) -> str:
        """Return the output of a GHDL bench whose generics name input files. Raises `PulsesmithError` if it fails."""
        options = [f"-g{generic}={path}" for generic, path in paths_by_generic.items()]
        inputs = {generic: path.read_bytes() for generic, path in paths_by_generic.items()}
        return self._load_or_simulate(inputs, lambda: self._simulation.run_simulator(*options).encode()).decode()

    def _load_or_simulate(self, inputs: object, simulate: Callable[[], bytes]) -> bytes:
        is_cache_hit = True

        def handle_cache_miss() -> bytes:
            nonlocal is_cache_hit
            is_cache_hit = False
            return simulate()

        output = load_or_build_artifact((self._key, inputs), handle_cache_miss)
        self.has_cache_hit |= is_cache_hit
        return output
