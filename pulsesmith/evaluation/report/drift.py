"""The model's response to simulated drifts of the detector and the digitizer."""

from collections.abc import Iterator

import numpy as np

from pulsesmith.dsp.attenuation import Float32Array, estimate_electronic_noise
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.report_data import DriftKind, DriftResult, Proportion
from pulsesmith.model import Records

_GAIN_FACTORS = (0.8, 0.9, 1, 1.1, 1.2)
# Offsets are fractions of the mean pulse's height.
_OFFSET_FRACTIONS = (-0.5, -0.1, 0, 0.1, 0.5)
_NOISE_FACTORS = (1, 1.25, 1.5, 2, 3)
_LENGTH_FACTORS = (0.9, 0.95, 1, 1.05, 1.1)
# Shifts are in samples. They scale with the rise time if it is longer than `_REFERENCE_RISE_SAMPLES`.
_TRIGGER_SHIFTS, _REFERENCE_RISE_SAMPLES = (-12, -6, -3, 0, 3, 6, 12), 16
_QUANTIZATION_NOISE_RMS = 12**-0.5


def measure_drifts(events: LabelledEvents, signal_labels: list[int]) -> dict[int, tuple[DriftResult, ...]]:
    """Return, for each of `signal_labels`, the efficiency and the leakage on a sample of `events` after each drift."""
    event_indices = np.concatenate(
        [events.sample_class_events(label) for label in (events.background_label, *signal_labels)]
    )
    if not len(event_indices):
        return dict.fromkeys(signal_labels, ())
    true_labels = events.labels[event_indices]
    is_background = true_labels == events.background_label
    results = {label: list[DriftResult]() for label in signal_labels}
    for kind, amount, records in _iter_drifted_records(events, events.records[event_indices]):
        predicted_labels = events.classify(records)["label"]
        is_classified = predicted_labels < len(events.model.classes)
        for label in signal_labels:
            is_signal = true_labels == label
            result = DriftResult(
                kind=kind,
                amount=amount,
                efficiency=Proportion.from_mask(predicted_labels[is_classified & is_signal] == label),
                leakage=Proportion.from_mask(predicted_labels[is_classified & is_background] == label),
                rejected=Proportion.from_mask(~is_classified[is_background | is_signal]),
            )
            results[label].append(result)
    return {label: tuple(class_results) for label, class_results in results.items()}


def _iter_drifted_records(events: LabelledEvents, records: Records) -> Iterator[tuple[DriftKind, float, Records]]:
    adc, onset_index = events.model.input.adc, events.pulse_extent.start
    pulses = events.extract_pulses(records)
    white_noise = np.random.default_rng(0).standard_normal(records.shape, dtype=np.float32)
    noise_rms = max(estimate_electronic_noise(records, events.baseline)[0], _QUANTIZATION_NOISE_RMS)
    # The true value of a clipped sample is unknown, so its sign is 0 and it stays at the rail.
    rail_code = adc.range.high if events.sign > 0 else adc.range.low
    sample_signs = (events.sign * (records != rail_code)).astype(np.float32)

    def add_to_pulses(delta: Float32Array) -> Records:
        return np.asarray(np.rint(records + sample_signs * delta).clip(*adc.range), dtype=adc.dtype)

    for gain in _GAIN_FACTORS:
        # Electronic noise does not scale with the light, so the noise that a lower gain removes is added back.
        missing_noise_rms = noise_rms * max(1 - gain**2, 0) ** 0.5
        yield "gain", gain, add_to_pulses((gain - 1) * pulses + missing_noise_rms * white_noise)
    for fraction in _OFFSET_FRACTIONS:
        offset = int(np.sign(fraction) * np.ceil(abs(fraction) * max(events.mean_pulse.max(), 4)))
        yield "offset", offset, add_to_pulses(np.full((1, 1), events.sign * offset, dtype=np.float32))
    for factor in _NOISE_FACTORS:
        yield "noise", factor, add_to_pulses(noise_rms * (factor**2 - 1) ** 0.5 * white_noise)
    for factor in _LENGTH_FACTORS:
        scaled_pulses = _scale_pulse_length(pulses, onset_index, factor, noise_rms * white_noise)
        yield "pulse length", factor, add_to_pulses(scaled_pulses - pulses)
    shift_scale = max(round((int(events.mean_pulse.argmax()) - onset_index) / _REFERENCE_RISE_SAMPLES), 1)
    for shift in (shift_scale * step for step in _TRIGGER_SHIFTS):
        if abs(shift) <= records.shape[1] // 4:
            yield "trigger shift", shift, _shift_records(records, shift)


def _shift_records(records: Records, shift: int) -> Records:
    """Return `records` delayed by `shift` samples, padded by reflection."""
    padded_records = np.pad(records, [(0, 0), (max(shift, 0), max(-shift, 0))], mode="reflect")
    return padded_records[:, : records.shape[1]] if shift > 0 else padded_records[:, -shift:]


def _scale_pulse_length(pulses: Float32Array, onset_index: int, factor: float, noise: Float32Array) -> Float32Array:
    """Return `pulses` with the time after `onset_index` scaled by `factor`, at constant charge.

    Linear interpolation reduces the noise, so enough of `noise` is added to restore its variance.
    """
    times = np.arange(pulses.shape[1])
    is_before_onset = times < onset_index
    source_times = np.minimum(np.where(is_before_onset, times, onset_index + (times - onset_index) / factor), times[-1])
    lower_indices = np.minimum(source_times.astype(int), times[-2])
    fractions, amplitude_scales = source_times - lower_indices, np.where(is_before_onset, 1, 1 / factor)
    weights = (np.array([1 - fractions, fractions]) * amplitude_scales).astype(np.float32)
    noise_scales = np.sqrt(np.maximum(1 - np.square(weights).sum(axis=0), 0))
    scaled_pulses = weights[0] * pulses.take(lower_indices, 1) + weights[1] * pulses.take(lower_indices + 1, 1)
    return np.asarray(scaled_pulses + noise_scales * noise)
