"""The front end: real muon decays, and simulated EJ-309 gammas at rising rates."""

import tempfile
import time

import numpy as np

import pulsesmith as ps
from tests.support.stream_rates import count_pulses_per_trace, measure_at_rate, select_accepted_gammas
from tests.support.workloads import make_live_stream

# The fraction of the classifier's windows that hold a second pulse.
PILE_UP_FRACTIONS = (0.001, 0.01, 0.03, 0.1, 0.2, 0.3)
MAX_PULSE_COUNT = 200_000


def main() -> None:
    """Print the measurements."""
    pulse_counts = count_pulses_per_trace()
    print(f"Real muon decays: both pulses in {np.mean(pulse_counts >= 2):.1%} of {len(pulse_counts)} traces,", end=" ")
    print(f"and an extra one in {np.mean(pulse_counts > 2):.1%}")

    model = ps.train(ps.simulate("ej309", 20_000, seed=1))
    gammas = select_accepted_gammas(model, ps.simulate("ej309", 100_000, seed=2))
    print(f"\n{model}: {model.front_end}\n")
    print(
        "| Windows with a second pulse | Gammas per second | Live | False neutrons without rejection | With it |",
        end="",
    )
    print(f" Counted | Corrected |\n{'|---' * 7}|")
    for fraction in PILE_UP_FRACTIONS:
        row = measure_at_rate(model, gammas, fraction, min(MAX_PULSE_COUNT, int(MAX_PULSE_COUNT * fraction * 50)))
        print(
            f"| {fraction:.1%} | {row['true_hz']:,.0f} | {row['live_fraction']:.1%} "
            f"| {row['false_neutrons_without_rejection']:,} | {row['false_neutrons']:,} "
            f"| {row['counted_fraction']:.1%} | {row['corrected_fraction']:.1%} |"
        )

    words, _ = make_live_stream(gammas, 1e-4, 2**25, np.random.default_rng(0))
    start = time.process_time()
    ps.classify(model, words)
    print(f"\nclassify: {len(words) / (time.process_time() - start) / 1e6:.0f} million samples per second")
    for core in ("cortex-m4", "cortex-m0", "cortex-m3", "rv32imc"):
        with tempfile.TemporaryDirectory() as directory:
            result = ps.verify(ps.generate(model, core, directory), gammas[:2000])
        print(
            f"{core} when idle: {result.cost.idle_instructions} instructions per sample; "
            f"{result.cost.stream_flash_bytes:,} bytes of flash; exact: {bool(result)}"
        )


if __name__ == "__main__":
    main()
