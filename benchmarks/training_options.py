"""`train --self-label` on the measured EJ-309 runs, and `--target-rate` with `--target-bits` on the CLYC pulses."""

import sys
from collections.abc import Iterator

import numpy as np

import pulsesmith as ps
from tests.support.paths import DATA
from tests.support.workloads import read_clyc

GAMMA_RUNS_BY_MIXED_RUN = {"AmBe.npy": ("Na22.npy",), "AmBe_2023.npy": ("Na22_2023.npy", "Cs137_2023.adaq.root")}


def read_run(file_name: str) -> ps.Recording:
    """Read the EJ-309 run `file_name`."""
    return ps.read(DATA / "ej309" / file_name, sample_rate="250MHz", adc_bits=12)


def measure_self_labelling(seed: int) -> Iterator[str]:
    """Yield the leakage of each gamma run, and the result of training on that run alone, with `seed`."""
    for mixed_name, gamma_names in GAMMA_RUNS_BY_MIXED_RUN.items():
        model = ps.train(mixed_run := read_run(mixed_name), self_label=True, seed=seed)
        yield f"{mixed_name}: {np.mean(model.reference(mixed_run.records)['label'] == 1):.1%} labelled as neutrons"
        for gamma_name in gamma_names:
            labels = model.reference((gamma_run := read_run(gamma_name)).records)["label"]
            leaked_count, accepted_count = np.count_nonzero(labels == 1), np.count_nonzero(labels < 2)
            yield f"{gamma_name}: {leaked_count} of {accepted_count:,} leak ({leaked_count / accepted_count:.3%})"
            try:
                ps.train(gamma_run, self_label=True, seed=seed)
            except ps.PulsesmithError as error:
                yield f"{gamma_name} alone: {error}"
            else:
                yield f"{gamma_name} alone: training succeeded, but should have failed"


def count_target_adc_errors(seed: int) -> int:
    """Return the errors in five folds of the 200 CLYC pulses at 10 MS/s and 12 bits, trained with `seed`."""
    provenance = ps.train(read_clyc(), target_rate="10MHz", target_bits=12, folds=5, seed=seed).training
    assert provenance
    assert provenance.cross_validation
    return provenance.cross_validation.errors


def main() -> None:
    """Print the results for each seed on the command line."""
    for seed in map(int, sys.argv[1:] or ["0"]):
        for line in measure_self_labelling(seed):
            print(f"Seed {seed}, {line}", flush=True)
        print(f"Seed {seed}, CLYC at 10 MS/s and 12 bits: {count_target_adc_errors(seed)} errors in 200", flush=True)


if __name__ == "__main__":
    main()
