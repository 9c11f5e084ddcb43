"""Cross-validated separation of measured neutrons and gammas at equal energy."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pulsesmith as ps
from pulsesmith.dsp.attenuation import Float32Array, shift_pulses, subtract_baseline
from pulsesmith.evaluation.methods.charge_comparison import ChargeComparison
from pulsesmith.evaluation.splits import split_stratified
from pulsesmith.model import Baseline, Floats, Indices, Records
from tests.support.workloads import read_clyc, read_ej309

BASELINE = Baseline(start=0, length=64)
CHARGE_RANGES = ((100, 200), (200, 300), (300, 450), (450, 100_000))


class ClycSeparation(NamedTuple):
    """The CLYC results. `_at_N` refers to pulses that are attenuated to a height of N codes."""

    misordered_pair_fraction: float
    error_count: int
    efficiency_at_100: float
    leakage_at_50: float


class SliceCounts(NamedTuple):
    """Counts in a slice of charge. At equal acceptance, both methods pass `accepted_count` events of the source run."""

    gamma_count: int
    source_count: int
    accepted_count: int
    baseline_leaked_count: int
    leaked_count: int
    model_cut_accepted_count: int
    model_cut_leaked_count: int


def iter_folds(labels: Indices, seed: int) -> Iterator[tuple[Indices, Indices]]:
    """Yield the training and test indices of five folds, stratified by `labels` and shuffled by `seed`."""
    for fold in split_stratified(labels, [1] * 5, seed):
        yield np.setdiff1d(np.arange(len(labels)), fold), fold


def build_independent_attenuator(records: Records) -> Callable[[Records, Floats, np.random.Generator], Records]:
    """Return an attenuator that is independent of training's: it adds residuals of `records` and 0.7 codes of noise."""

    def extract_pulses(rows: Records) -> Floats:
        return np.asarray(rows[:, :64].mean(axis=1, keepdims=True) - rows)

    template, heights = extract_pulses(records).mean(axis=0), extract_pulses(records).max(axis=1)
    residuals = extract_pulses(records) - np.outer(extract_pulses(records) @ template / (template @ template), template)
    donor_indices = np.flatnonzero(heights >= np.median(heights))

    def attenuate_records(rows: Records, factors: Floats, rng: np.random.Generator) -> Records:
        pulses, donors = extract_pulses(rows), rng.choice(donor_indices, len(rows))
        donor_variance = factors * (1 - factors) * pulses.max(axis=1) / heights[donors]
        white_variance = np.maximum(0.7**2 * (1 - factors**2 - donor_variance) - 1 / 12, 0)
        noise = np.sqrt(donor_variance)[:, None] * residuals[donors] + np.sqrt(white_variance)[
            :, None
        ] * rng.standard_normal(rows.shape)
        return np.asarray(np.rint(rows + (1 - factors[:, None]) * pulses - noise), dtype=np.int16)

    return attenuate_records


def compute_standard_psd(pulses: Float32Array, is_source: NDArray[np.bool_], training_rows: Indices) -> Floats:
    """Return a digitizer's charge comparison: integer timing, a gate from 5 samples before the peak, tuned edges."""
    sums = shift_pulses(pulses, 5 - pulses.argmax(axis=1)).cumsum(axis=1)[:, :50]
    indices = [
        (sums[:, stop] - sums[:, split]) / sums[:, stop].clip(1) for split in range(6, 14) for stop in range(19, 50, 5)
    ]

    def compute_efficiency(psd_values: Floats) -> float:
        cuts = np.quantile(psd_values[training_rows[~is_source[training_rows]]], [0.98, 0.99, 0.995])
        return float((psd_values[training_rows[is_source[training_rows]], None] > cuts).mean())

    return np.asarray(max(indices, key=compute_efficiency))


def compute_tuned_psd(pulses: Float32Array, is_source: NDArray[np.bool_], training_rows: Indices) -> Floats:
    """Return the charge comparison of `compare`: three tuned edges, and sub-sample timing where that is better."""
    return ChargeComparison.tune(pulses[training_rows], is_source[training_rows])(pulses)


def measure_clyc_separation(seed: int = 0, **options: Any) -> ClycSeparation:
    """Cross-validate on CLYC. Each test gamma of height 25 to 250 is paired with each neutron, attenuated to match."""
    pulses, rng = read_clyc(), np.random.default_rng(seed)
    records, is_neutron = pulses.records, np.asarray(pulses.labels == "neutron")
    heights = subtract_baseline(records, -1, BASELINE).max(axis=1).astype(np.float64)
    attenuators = [build_independent_attenuator(records[class_mask]) for class_mask in (~is_neutron, is_neutron)]

    def attenuate_to_height(events: Indices, height: Floats | float) -> Records:
        return attenuators[int(is_neutron[events[0]])](records[events], np.minimum(height / heights[events], 1), rng)

    is_misordered, error_count, is_detected, is_leaked = [], 0, [], []
    for training_indices, test_indices in iter_folds(is_neutron.astype(np.intp), seed):
        model = ps.train(pulses[training_indices], seed=seed, **options)
        error_count += int(np.sum((model.reference(records[test_indices])["label"] == 1) != is_neutron[test_indices]))
        gammas, neutrons = test_indices[~is_neutron[test_indices]], test_indices[is_neutron[test_indices]]
        paired_gammas = gammas[(heights[gammas] >= 25) & (heights[gammas] <= 250)]
        gamma_indices, neutron_indices = (grid.ravel() for grid in np.meshgrid(paired_gammas, neutrons))
        is_misordered.append(
            model.reference(records[gamma_indices])["score"]
            >= model.reference(attenuate_to_height(neutron_indices, heights[gamma_indices]))["score"]
        )
        is_detected.append(model.reference(attenuate_to_height(np.repeat(neutrons, 10), 100))["label"] == 1)
        if len(high_gammas := gammas[heights[gammas] > 75]):
            is_leaked.append(model.reference(attenuate_to_height(np.repeat(high_gammas, 50), 50))["label"] == 1)
    return ClycSeparation(
        np.concatenate(is_misordered).mean(),
        error_count,
        np.concatenate(is_detected).mean(),
        np.concatenate(is_leaked).mean(),
    )


def measure_ej309_separation(seed: int = 0, **options: Any) -> dict[str, list[SliceCounts]]:
    """Return the counts by baseline method, which is tuned and cut at 1% leakage in each training fold and slice."""
    runs = read_ej309()
    records = np.concatenate([runs["Na22"].records, runs["AmBe"].records])
    is_source = np.arange(len(records)) >= len(runs["Na22"])
    pulses = subtract_baseline(records, -1, BASELINE)
    peak_offsets = np.arange(records.shape[1]) - pulses.argmax(axis=1)[:, None]
    charges = (pulses * ((peak_offsets >= -5) & (peak_offsets <= 39))).sum(axis=1)
    baselines = {"standard": compute_standard_psd, "finest": compute_tuned_psd}
    counts = np.zeros((len(baselines), len(CHARGE_RANGES), len(SliceCounts._fields)), dtype=int)
    for training_indices, test_indices in iter_folds(is_source.astype(np.intp), seed):
        classes = {
            "gamma": records[training_indices[~is_source[training_indices]]],
            "neutron": records[training_indices[is_source[training_indices]]],
        }
        model = ps.train(classes, mixed="neutron", sample_rate="250MHz", adc_bits=12, seed=seed, **options)
        results = model.reference(records)
        training_indices, test_indices = (
            events[results["reason"][events] == 0] for events in (training_indices, test_indices)
        )
        for (method_index, baseline), (slice_index, (low, high)) in product(
            enumerate(baselines.values()), enumerate(CHARGE_RANGES)
        ):
            training_rows, test_rows = (
                events[(charges[events] >= low) & (charges[events] < high)]
                for events in (training_indices, test_indices)
            )
            psd_values = baseline(pulses, is_source, training_rows)
            gammas = test_rows[~is_source[test_rows]]
            source_events = test_rows[is_source[test_rows]]
            accepted_count = np.count_nonzero(
                psd_values[source_events] > np.quantile(psd_values[training_rows[~is_source[training_rows]]], 0.99)
            )
            leaked_counts = [
                (scores[gammas] > np.sort(scores[source_events])[-accepted_count - 1]).sum()
                for scores in (psd_values, results["score"])
            ]
            pass_counts = [np.count_nonzero(results["label"][events] == 1) for events in (source_events, gammas)]
            counts[method_index, slice_index] += [
                len(gammas),
                len(source_events),
                accepted_count,
                *leaked_counts,
                *pass_counts,
            ]
    return {name: [SliceCounts(*row) for row in rows] for name, rows in zip(baselines, counts.tolist(), strict=True)}
