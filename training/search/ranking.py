"""The ranking of the candidates of `auto`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Floats, Indices, provenance
from pulsesmith.model.cost_model import estimate_instructions
from pulsesmith.training.preparation.matching import SLICES_PER_OCTAVE, Examples
from pulsesmith.training.search.candidates import Candidate, CandidateFit

_MIN_GAIN, _MIN_GAIN_SIGMAS = 0.3, 3
# High enough to leave events to count, and low enough to measure the gamma tail.
_REFERENCE_LEAKAGE = 0.02
_MAX_ACCEPTANCE = 0.98
_MIN_MEASURED_COUNT = 3
# At the full acceptance of a mixed run all methods pass its gammas, so lower acceptances are included.
_ACCEPTANCE_FACTORS = (1, 0.97, 0.94)


def select_candidate(
    candidates: Sequence[Candidate], fits: Sequence[CandidateFit], examples: Examples, folds: Indices, gamma_label: int
) -> tuple[int, tuple[provenance.Candidate, ...]]:
    """Select the candidate to keep.

    Args:
        candidates: The candidates. The first is the default.
        fits: The fit of each candidate.
        examples: The training examples.
        folds: The fold of each example.
        gamma_label: The class whose leakage is compared.

    Returns:
        The index of the selected candidate, and the comparison for the model file.
    """
    if len(candidates) == 1:
        return 0, ()
    leakages, gamma_count = _measure_leakages(
        [candidate_fit.outputs for candidate_fit in fits], examples, folds, gamma_label
    )
    selected_index = select_significant_improvement(leakages, gamma_count)
    return selected_index, tuple(
        provenance.Candidate(
            name=candidate.name,
            instructions=estimate_instructions(
                candidate.conditioning, candidate.features, [len(layer.biases) for layer in candidate_fit.layers]
            ),
            leakage=float(f"{leakages[index]:.3g}"),
            is_selected=index == selected_index,
        )
        for index, (candidate, candidate_fit) in enumerate(zip(candidates, fits, strict=True))
    )


def _measure_leakages(
    outputs: Sequence[NDArray[np.float32]], examples: Examples, folds: Indices, gamma_label: int
) -> tuple[Floats, float]:
    """Return each candidate's leakage in the slices where the candidates differ, and the gamma count of those slices.

    `outputs` are by candidate, network, example and output. Each example is scored by the network that was fitted
    without it. With more than two classes, every error counts as leakage.
    """
    out_of_fold_outputs = np.array([candidate_outputs[folds, np.arange(len(folds))] for candidate_outputs in outputs])
    is_binary = out_of_fold_outputs.shape[2] == 1
    is_counted = examples.labels == gamma_label if is_binary else np.ones(len(folds), dtype=bool)
    rates, effective_counts = [], []
    half_octaves = examples.slices * 2 // SLICES_PER_OCTAVE
    for half_octave in np.unique(half_octaves):
        is_in_slice = (half_octaves == half_octave) & (examples.weights > 0)
        # A flexible model can learn artefacts of attenuation, so only measured events are scored where there are
        # enough.
        is_measured = is_in_slice & is_counted & ~examples.is_attenuated
        is_scored = (
            is_measured
            if is_binary and np.count_nonzero(is_measured) >= _MIN_MEASURED_COUNT
            else is_in_slice & is_counted
        )
        if not (weights := examples.weights * is_scored).any():
            continue
        if is_binary:
            pass_rates = _compute_pass_rates(
                out_of_fold_outputs[:, :, 0] * (1 - 2 * gamma_label), examples.weights * is_in_slice, is_counted, folds
            )
        else:
            pass_rates = out_of_fold_outputs.argmax(axis=2) != examples.labels
        rates.append(pass_rates @ weights / weights.sum())
        # All attenuated copies of one event count as at most one event.
        effective_counts.append(weights.sum() ** 2 / np.square(np.bincount(examples.sources, weights)).sum())
    counts = np.array(rates) * np.array(effective_counts)[:, None]
    is_informative = np.ptp(counts, axis=1) > 3 * np.sqrt(counts.mean(axis=1))
    is_informative = is_informative if is_informative.any() else ~is_informative
    total_count = float(np.array(effective_counts)[is_informative].sum())
    return counts[is_informative].sum(axis=0) / total_count, total_count


def select_significant_improvement(leakages: Floats, gamma_count: float) -> int:
    """Return the index of the lowest of `leakages` if it is clearly below the first, and otherwise 0.

    The gain must exceed `_MIN_GAIN`, and be significant for `gamma_count` events.
    """
    best_index = int(leakages.argmin())
    gain, error = leakages[0] - leakages[best_index], math.sqrt((leakages[0] + leakages[best_index]) / gamma_count)
    return best_index if gain > max(_MIN_GAIN * leakages[0], _MIN_GAIN_SIGMAS * error) else 0


def _compute_pass_rates(scores: Floats, weights: Floats, is_gamma: NDArray[np.bool_], folds: Indices) -> Floats:
    """Return each example's pass rate by candidate, at the candidates' median acceptance for the reference leakage."""
    pass_counts = np.zeros(scores.shape)
    for fold in np.unique(folds):
        rows = (folds == fold) & (weights > 0)
        gamma_rows, signal_rows = rows & is_gamma, rows & ~is_gamma
        if not gamma_rows.any() or not signal_rows.any():
            continue
        cuts = np.array(
            [
                _find_upper_quantile(candidate_scores[gamma_rows], weights[gamma_rows], _REFERENCE_LEAKAGE)
                for candidate_scores in scores
            ]
        )
        acceptances = (scores[:, signal_rows] > cuts[:, None]) @ weights[signal_rows] / weights[signal_rows].sum()
        acceptance = min(float(np.median(acceptances)), _MAX_ACCEPTANCE)
        for factor in _ACCEPTANCE_FACTORS:
            cuts = np.array(
                [
                    _find_upper_quantile(candidate_scores[signal_rows], weights[signal_rows], factor * acceptance)
                    for candidate_scores in scores
                ]
            )
            pass_counts[:, rows] += scores[:, rows] >= cuts[:, None]
    return pass_counts / len(_ACCEPTANCE_FACTORS)


def _find_upper_quantile(scores: Floats, weights: Floats, fraction: float) -> float:
    """Return the score above which `fraction` of the total weight lies."""
    order = scores.argsort()[::-1]
    position = np.searchsorted(weights[order].cumsum(), fraction * weights.sum())
    return float(scores[order[min(int(position), len(order) - 1)]])
