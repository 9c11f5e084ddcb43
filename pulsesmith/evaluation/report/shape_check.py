"""The test of whether two classes differ in pulse shape, or only in amplitude.

Events are paired by their rank in charge, and the higher pulse of each pair is attenuated to the charge of the other.
Selecting events of equal measured charge would not work. The spectra may not overlap, and where they barely do, noise
selects different true amplitudes from each class, which looks like a difference in shape.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import map_coordinates

from pulsesmith.dsp.attenuation import Attenuator
from pulsesmith.evaluation.methods.timing import compute_pulse_times
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.probes import MIN_CLASS_EVENTS, run_linear_probe
from pulsesmith.evaluation.report.report_data import Auc, Proportion, ShapeResult
from pulsesmith.labelling.features import Mask, PulseRun
from pulsesmith.model import Floats, Records

# A pulse is attenuated only if its factor is below this.
_MAX_ATTENUATION_FACTOR = 0.98
_TIMING_EDGE_FRACTION = 0.3
# With less noise than this, in ADC codes, quantization distorts small pulses, so dither is added.
_MIN_UNDITHERED_NOISE_RMS = 0.35
# The probe's AUC that indicates a shape difference, without attenuation and with the strongest attenuation.
# The artifacts of strong attenuation reached an AUC of 0.6 on simulated pulses.
_PROBE_AUC_THRESHOLDS = (0.53, 0.63)
# The same for the model. It may have learned those artifacts in training, so it is ignored at strong attenuation.
_MODEL_AUC_THRESHOLDS = (0.6, 1.1)
# A shape difference is excluded only if the probe's interval ends less than this above the threshold.
_EXCLUSION_MARGIN = 0.1
_TAIL_FRACTION = 0.02


def measure_shape_difference(events: LabelledEvents, label: int) -> ShapeResult | None:
    """Return the separation of class `label` from the background of `events` at matched charge.

    Returns None if a class has fewer than `MIN_CLASS_EVENTS` unclipped pulses.
    """
    if (class_records := _pair_by_charge_rank(events, label)) is None:
        return None
    charges = np.array([events.compute_charges(records) for records in class_records])
    factors = charges.min(axis=0) / charges
    # A mixed run's pulses vary by more than noise, so its noise model comes from the background.
    noise_records = (class_records[0], class_records[0] if label == events.mixed_label else class_records[1])
    attenuators = [
        Attenuator.from_records(records, events.model.input.adc, events.sign, events.baseline)
        for records in noise_records
    ]
    # The residuals are not purely photon noise. A true shape difference appears both with and without them.
    noiseless_attenuators = [replace(attenuator, residuals=0 * attenuator.residuals) for attenuator in attenuators]
    variants = [_match_charges(class_records, factors, pair) for pair in (attenuators, noiseless_attenuators)]

    pair_count = len(class_records[0])
    is_signal = np.repeat([False, True], pair_count)
    variant_results = [events.classify(records) for records in variants]
    probe_scores = [
        run_linear_probe(_compute_gate_fractions(events, records, attenuators[0].noise), is_signal)
        for records in variants
    ]
    probe_auc = _compute_min_auc(probe_scores, is_signal)
    model_auc = _compute_min_auc([events.compute_class_scores(label, rows) for rows in variant_results], is_signal)
    attenuation_depth = 1 - float(np.median(factors.min(axis=0)))
    has_shape_difference = _detect_shape_difference(probe_auc, model_auc, attenuation_depth)
    if label == events.mixed_label and not has_shape_difference:
        # A few neutrons among many gammas barely change the AUC, but they score above the pure run.
        tail_fraction = min(_estimate_min_tail_fraction(scores, is_signal) for scores in probe_scores)
        if tail_fraction > 3 * _TAIL_FRACTION:
            has_shape_difference = True
        elif tail_fraction > 1.5 * _TAIL_FRACTION:
            has_shape_difference = None
    predicted_labels = variant_results[0]["label"]
    is_classified, is_accepted = predicted_labels < len(events.model.classes), predicted_labels == label
    return ShapeResult(
        information=has_shape_difference,
        pairs=pair_count,
        probe=probe_auc,
        model=model_auc,
        efficiency=Proportion.from_mask(is_accepted[is_classified & is_signal]),
        leakage=Proportion.from_mask(is_accepted[is_classified & ~is_signal]),
    )


def _pair_by_charge_rank(events: LabelledEvents, label: int) -> list[Records] | None:
    """Return equally many background and signal records, at equal quantiles of charge. None if there are too few."""
    class_records = [_sort_by_charge(events, class_label) for class_label in (events.background_label, label)]
    pair_count = min(map(len, class_records))
    if pair_count < MIN_CLASS_EVENTS:
        return None
    ranks = np.arange(pair_count) + 0.5
    return [records[(ranks * len(records) / pair_count).astype(int)] for records in class_records]


def _sort_by_charge(events: LabelledEvents, label: int) -> Records:
    """Return a sample of a class by ascending charge, without clipped pulses, whose shape depends on amplitude."""
    records = events.records[events.sample_class_events(label)]
    if not len(records):
        return records
    charges = events.compute_charges(records)
    is_clipped = PulseRun(records, events.model.input, events.sign, events.baseline).measure_features().is_clipped
    is_usable = (charges > 0) & ~is_clipped
    return records[is_usable][charges[is_usable].argsort(kind="stable")]


def _match_charges(class_records: list[Records], factors: Floats, attenuators: list[Attenuator]) -> Records:
    """Return the records of both classes, concatenated, after attenuation by `factors`."""
    matched_records, rng = np.array(class_records), np.random.default_rng(0)
    for records, class_factors, attenuator in zip(matched_records, factors, attenuators, strict=True):
        if (is_attenuated := class_factors < _MAX_ATTENUATION_FACTOR).any():
            records[is_attenuated] = attenuator(records[is_attenuated], class_factors[is_attenuated], rng)
    return np.concatenate(matched_records)


def _compute_min_auc(score_sets: list[Floats], is_signal: Mask) -> Auc:
    return min((Auc.from_scores(scores, is_signal) for scores in score_sets), key=lambda auc: auc.value)


def _estimate_min_tail_fraction(scores: Floats, is_signal: Mask) -> float:
    """Return the lower confidence limit of the fraction of signal events that score in the background's upper tail."""
    return Proportion.from_mask(scores[is_signal] > np.quantile(scores[~is_signal], 1 - _TAIL_FRACTION)).interval[0]


def _detect_shape_difference(probe_auc: Auc, model_auc: Auc, attenuation_depth: float) -> bool | None:
    """Return whether the AUCs show a shape difference, or None if inconclusive. `attenuation_depth` is from 0 to 1."""
    probe_threshold, model_threshold = (
        min_threshold + attenuation_depth * (max_threshold - min_threshold)
        for min_threshold, max_threshold in (_PROBE_AUC_THRESHOLDS, _MODEL_AUC_THRESHOLDS)
    )
    half_width = (probe_auc.interval[1] - probe_auc.interval[0]) / 2
    # A cross-validated score varies more than its interval indicates, so the probe has a second condition.
    if probe_auc.interval[0] > probe_threshold and probe_auc.value > 0.5 + 1.5 * half_width:
        return True
    # The model can detect a difference that a linear probe cannot.
    if model_auc.interval[0] > model_threshold:
        return True
    return False if max(probe_auc.value, 0.5) + half_width < probe_threshold + _EXCLUSION_MARGIN else None


def _compute_gate_fractions(events: LabelledEvents, records: Records, noise_rms: float) -> Floats:
    """Return the charge fractions in gates that widen with distance from the leading edge, independent of time walk."""
    pulses, extent = events.extract_pulses(records).astype(float), events.pulse_extent
    if noise_rms < _MIN_UNDITHERED_NOISE_RMS:
        rng = np.random.default_rng(0)
        pulses += rng.normal(rng.uniform(-0.5, 0.5, (len(pulses), 1)), 1, pulses.shape)
    edge_time = compute_pulse_times(events.mean_pulse[None], _TIMING_EDGE_FRACTION)[0]
    rise_length, tail_length = max(edge_time - extent.start + 2, 1), max(2 * (extent.stop - edge_time) + 2, 1)
    offsets = np.unique(np.rint([*-np.geomspace(1, rise_length, 6), 0, *np.geomspace(1, tail_length, 16)]))
    gate_edges = compute_pulse_times(pulses, _TIMING_EDGE_FRACTION)[:, None] + offsets
    row_indices = np.broadcast_to(np.arange(len(pulses))[:, None], gate_edges.shape)
    gate_sums = np.diff(map_coordinates(pulses.cumsum(axis=1), [row_indices, gate_edges], order=1, mode="nearest"))
    return np.asarray(gate_sums / np.maximum(gate_sums.sum(axis=1, keepdims=True), 1))
