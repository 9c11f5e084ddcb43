"""The instructions that loadable C costs beyond fixed C, counted in QEMU: `python -m benchmarks.loadable [MODEL...]`.

Without model files, it trains the EJ-309 default, the reference job and the tank's MLP.
"""

import sys
import tempfile
from pathlib import Path

import pulsesmith as ps
from tests.support.workloads import read_ej309, train_reference_model

CORES = ("cortex-m4", "cortex-m0")
MAX_OVERHEAD = 0.15


def train_models() -> dict[str, ps.Model]:
    """Return the models of the benchmark by name."""
    runs = read_ej309()
    return {
        "EJ-309 default": ps.train({"gamma": runs["Na22"], "neutron": runs["AmBe"]}),
        "reference job": train_reference_model(),
        "MLP": ps.train(ps.simulate("water-cherenkov", 3000), model="mlp"),
    }


def count_instructions(model: ps.Model, core: str, loadable: bool) -> int:
    """Return the maximum instructions for one record of `model` on `core`, after checking that the code is exact."""
    with tempfile.TemporaryDirectory() as directory:
        verification = ps.verify(ps.generate(model, core, directory, loadable=loadable), random=200)
    assert verification.bit_exact, verification
    assert verification.cost.instructions
    return verification.cost.instructions


def main() -> int:
    """Print a Markdown table, and return 1 if an overhead exceeds `MAX_OVERHEAD`."""
    models = {Path(path).stem: ps.load(path) for path in sys.argv[1:]} or train_models()
    print("| Model | Core | Fixed | Loadable | Overhead |\n|---|---|---|---|---|")
    overheads = []
    for name, model in models.items():
        for core in CORES:
            fixed_count, loadable_count = (count_instructions(model, core, loadable) for loadable in (False, True))
            overheads.append(loadable_count / fixed_count - 1)
            print(f"| {name} | {core} | {fixed_count:,} | {loadable_count:,} | {overheads[-1]:+.1%} |", flush=True)
    return int(max(overheads) > MAX_OVERHEAD)


if __name__ == "__main__":
    sys.exit(main())
