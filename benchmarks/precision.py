"""The effect of integer arithmetic: the spectrum's SNR, changed decisions, and cross-validated errors."""

import itertools

import pulsesmith as ps
from pulsesmith.training.registry import RECIPES
from tests.support.precision import compute_min_snr
from tests.support.workloads import SPECTRAL, read_clyc, read_ej309, train_reference_model

SEEDS = range(3)


def main() -> None:
    """Print the measurements."""
    model = train_reference_model()
    for noise in (0, 1, 2):
        snr, decay = min((compute_min_snr(model, decay, noise), decay) for decay in range(3, 61))
        print(f"Noise of {noise} codes: the lowest SNR is {snr:.1f} dB, at a decay of {decay} samples")

    print(f"\nOne value for each of the seeds {list(SEEDS)}:\n")
    print(f"| Recipe | Model | CLYC errors in 5 folds | CLYC changed, of 200 | EJ-309 changed, % |\n{'|---' * 5}|")
    clyc_recording, ej309_runs = read_clyc(), read_ej309()
    for recipe, kind in itertools.product(RECIPES, SPECTRAL):
        rows = []
        for seed in SEEDS:
            clyc_training = ps.train(clyc_recording, model=kind, recipe=recipe, seed=seed, folds=5).training
            ej309_training = ps.train(ej309_runs, model=kind, recipe=recipe, seed=seed).training
            assert clyc_training and clyc_training.cross_validation and ej309_training
            changed_percent = f"{100 * ej309_training.changed_decisions / ej309_training.events:.3f}"
            rows.append((clyc_training.cross_validation.errors, clyc_training.changed_decisions, changed_percent))
        cells = " | ".join(", ".join(map(str, column)) for column in zip(*rows, strict=True))
        print(f"| {recipe} | {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
