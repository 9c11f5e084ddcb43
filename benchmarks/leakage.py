"""The default model's gamma leakage in each octave of charge, over many seeds and training sets of several sizes.

All pulses are simulated EJ-309 pulses. The arguments are the number of seeds, and then the sizes.
"""

import sys
import warnings

import numpy as np
from numpy.typing import NDArray

import pulsesmith as ps
from pulsesmith.evaluation.metrics import compute_binomial_interval
from pulsesmith.model import Records

TARGET_LEAKAGE = 1e-3
TEST_EVENT_COUNT, TEST_SEED = 400_000, 10_000
OCTAVES = range(5, 14)


def count_events_by_octave(model: ps.Model, records: Records) -> NDArray[np.int64]:
    """Return for each octave of charge the number of `records`, and the number that `model` labels as neutrons."""
    results = model.reference(records)
    octaves = np.log2(results["charge"].clip(1)).astype(int).clip(OCTAVES[0], OCTAVES[-1]) - OCTAVES[0]
    is_neutron = results["label"] == model.classes.index("neutron")
    return np.array([np.bincount(rows, minlength=len(OCTAVES)) for rows in (octaves, octaves[is_neutron])])


def main() -> None:
    """Train the models, and print their leakage and efficiency."""
    warnings.simplefilter("ignore")
    seed_count, *event_counts = map(int, sys.argv[1:] or ["20"])
    test_set = ps.simulate("ej309", TEST_EVENT_COUNT, seed=TEST_SEED)
    gammas, neutrons = (test_set.records[test_set.labels == name] for name in ("gamma", "neutron"))
    for event_count in event_counts or (1000, 5000, 20_000):
        models = [ps.train(ps.simulate("ej309", event_count, seed=seed), seed=seed) for seed in range(seed_count)]
        totals, leaked_counts = np.stack([count_events_by_octave(model, gammas) for model in models], axis=1)
        neutron_totals, detected_counts = np.stack(
            [count_events_by_octave(model, neutrons) for model in models], axis=1
        )
        lower_limits = np.vectorize(lambda count, total: compute_binomial_interval(count, total)[0] if total else 0.0)(
            leaked_counts, totals
        )
        seed, octave = np.unravel_index(lower_limits.argmax(), totals.shape)
        count, total, min_charge = leaked_counts[seed, octave], totals[seed, octave], 2 ** OCTAVES[octave]
        efficiencies = detected_counts.sum(axis=1) / len(neutrons)
        print(
            f"{event_count:,} events: leakage {leaked_counts.sum() / totals.sum():.3%}; "
            f"efficiency {efficiencies.mean():.1%}, at worst {efficiencies.min():.1%}.\n"
            f"  The worst octave is {min_charge} to {2 * min_charge} at seed {seed}, with {count} of {total:,} gammas: "
            f"{count / total / TARGET_LEAKAGE:.2f} times the target.\n"
            f"  {np.count_nonzero(lower_limits > 3 * TARGET_LEAKAGE)} octaves exceed 3 times the target "
            "at 95% confidence."
        )
        for index, exponent in enumerate(OCTAVES):
            leakage = leaked_counts[:, index] / totals[:, index].clip(1)
            efficiency = detected_counts[:, index].sum() / max(neutron_totals[:, index].sum(), 1)
            print(
                f"  from {2**exponent:>5}: {totals[:, index].mean():>7,.0f} gammas, leakage {leakage.mean():.3%}, "
                f"at worst {leakage.max():.3%}; efficiency {efficiency:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
