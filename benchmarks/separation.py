"""The default model's neutron/gamma separation at equal energy, on held-out measured pulses."""

import sys

from pulsesmith.evaluation.metrics import compute_binomial_interval
from tests.support.separation import (
    CHARGE_RANGES,
    measure_clyc_separation,
    measure_ej309_separation,
)


def main() -> None:
    """Print the separation for each seed on the command line."""
    for seed in map(int, sys.argv[1:] or ["0"]):
        print(
            f"CLYC, seed {seed}:",
            ", ".join(f"{name} {value:.4g}" for name, value in measure_clyc_separation(seed)._asdict().items()),
        )
        for name, rows in measure_ej309_separation(seed).items():
            for (low, high), row in zip(CHARGE_RANGES, rows, strict=True):
                intervals = [
                    "{:.2%} to {:.2%}".format(*compute_binomial_interval(leaked_count, row.gamma_count))
                    for leaked_count in (row.baseline_leaked_count, row.leaked_count)
                ]
                title = f"EJ-309, seed {seed}, {name}, {low}-{high}"
                print(f"{title}: {row}; baseline {intervals[0]}, model {intervals[1]}", flush=True)


if __name__ == "__main__":
    main()
