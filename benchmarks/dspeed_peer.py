"""Times dspeed's charge comparison with three fixed gates. `benchmarks.host` runs it in a separate environment.

It imports nothing from the project. The argument is a directory with `records.npy` and `gates.json`. The script writes
the tail fractions to `fractions.npy`, and prints the minimum CPU seconds of each variant as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from dspeed import processors
from dspeed.processing_chain import ProcessingChain

BLOCK_WIDTHS = (256, 1024, 4096)
REPEAT_COUNT = 5

type Gates = dict[str, list[int]]


def add_mean_processors(chain: Any, gates: Gates) -> None:
    """Add dspeed's compiled mean of each of `gates` to `chain`."""
    for name, (start, stop) in gates.items():
        chain.add_processor(processors.mean_below_threshold, f"waveform[{start}:{stop}]", 1e9, name)


def add_dot_processors(chain: Any, gates: Gates) -> None:
    """Add the mean of each of `gates` to `chain`, as a NumPy dot product over the whole block."""
    for name, (start, stop) in gates.items():
        weights = np.full(stop - start, 1 / (stop - start), dtype=np.float32)

        def compute_mean(samples: Any, means: Any, weights: Any = weights) -> None:
            np.matmul(samples, weights, out=means)

        chain.add_processor(compute_mean, f"waveform[{start}:{stop}]", name, signature="(n)->()", types=["f->f"])


def build_chain(
    records: Any, gates: Gates, add_means: Callable[[Any, Gates], None], block_width: int
) -> tuple[Any, Any]:
    """Return a processing chain from `records` to their tail fractions, and its output buffer."""
    chain = ProcessingChain(block_width=block_width, buffer_len=len(records))
    chain.add_variable("waveform", dtype=records.dtype, shape=records.shape[1], grid=None, unit="ADC", is_coord=False)
    chain.link_input_buffer("waveform", records)
    add_means(chain, gates)
    length_ratio = np.ptp(gates["tail"]) / np.ptp(gates["total"])
    chain.add_processor(np.multiply, "(tail - baseline) / (total - baseline)", float(length_ratio), "fraction")
    return chain, chain.link_output_buffer("fraction")


def main() -> None:
    """Time each way to compute the means, with each block width."""
    directory = Path(sys.argv[1])
    records, gates = np.load(directory / "records.npy"), json.loads((directory / "gates.json").read_text())
    variants = {"mean_below_threshold": add_mean_processors, "numpy.matmul": add_dot_processors}
    chains = {
        f"{name}, blocks of {width:,}": build_chain(records, gates, add_means, width)
        for name, add_means in variants.items()
        for width in BLOCK_WIDTHS
    }
    seconds = dict.fromkeys(chains, np.inf)
    for _ in range(REPEAT_COUNT):
        for name, (chain, _) in chains.items():
            start = time.thread_time()
            chain.execute()
            seconds[name] = min(seconds[name], time.thread_time() - start)
    np.save(directory / "fractions.npy", [fractions for _, fractions in chains.values()])
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
