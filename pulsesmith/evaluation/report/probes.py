"""Linear probes: simple classifiers that measure how well selected features separate the classes, without the model."""

import numpy as np

from pulsesmith.evaluation.metrics import compute_normalized_ranks
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.splits import split_in_halves
from pulsesmith.labelling.features import Mask
from pulsesmith.model import Floats, Indices

MIN_CLASS_EVENTS = 10
# This many events determine an AUC to within 0.005. More would only cost memory.
_MAX_CLASS_EVENTS = 25_000
_MAX_PRE_TRIGGER_SAMPLES = 256


def run_linear_probe(features: Floats, is_signal: Mask) -> Floats:
    """Return the scores of Fisher's discriminant for `is_signal` on `features`, with two-fold cross-validation."""
    features = features.clip(*np.quantile(features, [0.005, 0.995], axis=0))
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)
    scores, is_first_half = np.zeros(len(is_signal)), split_in_halves(is_signal)
    for is_training in (is_first_half, ~is_first_half):
        signal_features, background_features = features[is_training & is_signal], features[is_training & ~is_signal]
        signal_mean, background_mean = signal_features.mean(axis=0), background_features.mean(axis=0)
        covariance = np.atleast_2d(np.cov(signal_features.T) + np.cov(background_features.T))
        # The regularization is stronger for fewer events, whose covariance is less reliable.
        covariance += np.eye(len(covariance)) * (1e-4 + len(covariance) / is_training.sum())
        weights = np.linalg.solve(covariance, signal_mean - background_mean)
        scores[~is_training] = (features[~is_training] - (signal_mean + background_mean) / 2) @ weights
    return scores


def run_shortcut_probes(
    events: LabelledEvents, event_indices: Indices, is_signal: Mask
) -> dict[str, tuple[Floats, Mask]]:
    """Classify a sample of the events from features that contain no pulse shape.

    Args:
        events: All events of the report.
        event_indices: The events to sample from.
        is_signal: The class of each of `event_indices`.

    Returns:
        The sample's scores and its signal mask, under "energy only" and, if the records have samples before the
        pulse, under "pre-trigger only".
    """
    rng = np.random.default_rng(0)
    class_samples = [rng.permutation(np.flatnonzero(mask))[:_MAX_CLASS_EVENTS] for mask in (is_signal, ~is_signal)]
    positions = np.sort(np.concatenate(class_samples))
    event_indices, is_signal = event_indices[positions], is_signal[positions]
    feature_sets = {
        # The basis is nonlinear because one class's spectrum can lie above, below or within the other's.
        "energy only": _expand_in_basis(events.energies[event_indices]),
        "pre-trigger only": _compute_pre_trigger_features(events, event_indices),
    }
    return {
        name: (run_linear_probe(features, is_signal), is_signal)
        for name, features in feature_sets.items()
        if features is not None
    }


def _compute_pre_trigger_features(events: LabelledEvents, event_indices: Indices) -> Floats | None:
    """Return features of the mean, noise and slope of the samples before the pulse, or None if there are none."""
    # The margin excludes high-amplitude pulses and early pulses, which start before the mean pulse does.
    onset_index = events.pulse_extent.start
    stop_index = min(onset_index * 3 // 4, onset_index - 2)
    if stop_index < 1:
        return None
    samples = events.records[event_indices, max(stop_index - _MAX_PRE_TRIGGER_SAMPLES, 0) : stop_index].astype(float)
    slopes = samples @ (np.arange(samples.shape[1]) - (samples.shape[1] - 1) / 2)
    return np.hstack([_expand_in_basis(values) for values in (samples.mean(axis=1), samples.std(axis=1), slopes)])


def _expand_in_basis(values: Floats) -> Floats:
    """Return the ranks of `values` and triangular basis functions of them, which can approximate a smooth function."""
    ranks, basis_count = compute_normalized_ranks(values)[:, None], int(np.clip(np.sqrt(len(values)) / 3, 3, 16))
    return np.hstack([ranks, np.maximum(1 - np.abs(ranks * (basis_count - 1) - np.arange(basis_count)), 0)])
