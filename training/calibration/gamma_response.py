"""Measurement of a trained model's response to gammas, from which `analyze` corrects a run."""

import numpy as np

from pulsesmith.analysis.gamma_band import measure_band
from pulsesmith.analysis.histograms import ScoreHistogram
from pulsesmith.analysis.leakage import find_gamma_label
from pulsesmith.data.dataset import Dataset
from pulsesmith.model import Indices, Model, Records
from pulsesmith.model.provenance import GammaResponse

_MAX_BAND_SAMPLES = 2**22
_MAX_PAIR_COUNT, _MAX_PAIR_SAMPLES = 16_000, 2**22


def add_gamma_response(model: Model, data: Dataset, training_indices: Indices) -> Model:
    """Return `model` with the response to the gammas among `training_indices` of `data`, if it has a gamma class."""
    if model.training is None or (gamma_label := find_gamma_label(model)) is None:
        return model
    indices = training_indices[data.labels[training_indices] == gamma_label]
    records = data.records[indices[:: len(indices) * model.input.record_length // _MAX_BAND_SAMPLES + 1]]
    results = model.reference(records)
    is_gamma = results["label"] == gamma_label
    if not is_gamma.any():
        return model
    scores = ScoreHistogram(model)
    scores.add_results(results[is_gamma])
    response = GammaResponse(
        band=measure_band(scores, gamma_label), pile_up_samples=_measure_pile_up(model, records[is_gamma], gamma_label)
    )
    return model.model_copy(update={"training": model.training.model_copy(update={"gamma_response": response})})


def _measure_pile_up(model: Model, gammas: Records, gamma_label: int) -> tuple[float, ...]:
    """Return each label's probability for two overlapping `gammas`, summed over their delay in samples."""
    conditioning, length = model.conditioning, model.input.record_length
    rng, pair_count = np.random.default_rng(0), min(_MAX_PAIR_COUNT, _MAX_PAIR_SAMPLES // length + 1)
    first_records, second_records = (gammas[rng.integers(len(gammas), size=pair_count)] for _ in range(2))
    pulses = (second_records - conditioning.compute_baseline(second_records)).astype(np.float32)
    # The pre-trigger samples of the second pulse are only noise, which the first record already has.
    mean_pulse = conditioning.sign * pulses.mean(axis=0)
    onset = max(int((mean_pulse > mean_pulse.max() / 100).argmax()) - 2, 0)
    pulses[:, :onset] = 0
    # Short delays are the ones that escape detection, so they are sampled more densely.
    positions, max_delay = (np.arange(pair_count) + 0.5) / pair_count, length - onset
    delays, weights = np.rint(max_delay * positions**2).astype(np.intp), 2 * max_delay * positions / pair_count
    delayed_pulses = np.take_along_axis(pulses, (np.arange(length) - delays[:, None]).clip(0), axis=1)
    pairs = np.clip(np.rint(first_records + delayed_pulses), *model.input.adc.range).astype(gammas.dtype)
    samples = np.bincount(model.reference(pairs)["label"], weights, len(model.label_names))[: len(model.classes)]
    samples[gamma_label] = 0
    return tuple(float(f"{value:.3g}") for value in samples)
