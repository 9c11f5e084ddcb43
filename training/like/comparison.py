"""The comparison of a given structure with the one that training would select for the same data."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pulsesmith.dsp.record_layout import subsample_events
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Indices
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.like.data import ADVICE
from pulsesmith.training.preparation.matching import Examples
from pulsesmith.training.search.candidates import Candidate, CandidateFit
from pulsesmith.training.search.ranking import select_candidate, select_significant_improvement

_MAX_ERROR_RATIO = 3
_MIN_ERROR_RATE = 0.01


def compare_structures(
    candidates: Sequence[Candidate], fits: Sequence[CandidateFit], examples: Examples, folds: Indices, gamma_label: int
) -> list[str]:
    """Return a note if the second of `candidates` is significantly better than the first, which is that of `--like`.

    The parameters are those of `select_candidate`. Raises `PulsesmithError` if the first is far worse.
    """
    selected_index, ranking = select_candidate(candidates, fits, examples, folds, gamma_label)
    if not selected_index:
        return []
    like_leakage, new_leakage = (candidate.leakage for candidate in ranking)
    comparison = (
        f"at equal acceptance it leaks {like_leakage:.2%} at the energies where they differ, "
        f"and a new structure ({candidates[1].name}) leaks {new_leakage:.2%}"
    )
    # A structure without an alignment is from the paper recipe, and is worse even on the data that it was made for.
    is_refused = like_leakage > _MAX_ERROR_RATIO * new_leakage and candidates[0].conditioning.alignment is not None
    return [_report_loss(comparison, is_refused)]


def compare_with_new_fit(
    fit: FitResult, context: TrainingContext, fit_model: Callable[[TrainingContext], FitResult]
) -> FitResult:
    """Return `fit`, with a note if `fit_model` makes significantly fewer errors in `context` without `--like`.

    Raises `PulsesmithError` if `fit` is far worse.
    """
    data, settings = context.data, context.settings.replace_values(like=None)
    new_model = fit_model(replace(context, settings=settings, task=f"{context.task} of a new structure")).model
    indices = subsample_events(context.training_indices, data.input.record_length)
    records, labels = data.records[indices], data.labels[indices]
    error_rates = np.array([np.mean(model.reference(records)["label"] != labels) for model in (fit.model, new_model)])
    if not select_significant_improvement(error_rates, len(indices)):
        return fit
    like_rate, new_rate = error_rates
    comparison = f"it misclassifies {like_rate:.2%} of the training events, and a new structure {new_rate:.2%}"
    # A network can overfit its training events, so a rate near zero is no reliable reference.
    note = _report_loss(comparison, like_rate > _MAX_ERROR_RATIO * max(new_rate, _MIN_ERROR_RATE))
    return replace(fit, provenance_fields={"notes": (note,)})


def _report_loss(comparison: str, is_refused: bool) -> str:
    if is_refused:
        raise PulsesmithError(f"the structure of --like does not suit these pulses: {comparison}; {ADVICE}")
    return f"The structure of --like is not the best for these pulses: {comparison}."
