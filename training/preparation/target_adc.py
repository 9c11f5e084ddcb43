"""Conversion of the training data to the ADC of `--target-rate` and `--target-bits`, and what that costs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pulsesmith.data import format_rate, parse_rate
from pulsesmith.data.adc_conversion import format_input
from pulsesmith.data.dataset import Dataset, NamedRecordings
from pulsesmith.data.units import is_same_rate
from pulsesmith.dsp.attenuation import Float32Array, estimate_electronic_noise, subtract_baseline
from pulsesmith.dsp.record_layout import find_pulse, get_polarity_name, subsample_events
from pulsesmith.dsp.resampling import CUTOFF_FRACTION, FILTER_ORDER, compute_target_length, convert_records
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.evaluation.methods.charge_comparison import ChargeComparison
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.evaluation.splits import split_in_halves
from pulsesmith.labelling.band_fit import Mask
from pulsesmith.model import Indices, Input
from pulsesmith.model.class_roles import find_background_class
from pulsesmith.model.provenance import SourceAdc
from pulsesmith.training.calibration.rejections import estimate_saturation_code
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.events import select_events
from pulsesmith.training.preparation.geometry import measure_geometry
from pulsesmith.training.preparation.self_labelling import fit_index_bands

_MIN_RECORD_LENGTH = 8
_MIN_CLASS_EVENTS, _MAX_CLASS_EVENTS, _MAX_CLASS_SAMPLES = 20, 4000, 2**21


class Conversion(NamedTuple):
    """The training data in the target's samples and codes."""

    data: Dataset
    recordings: NamedRecordings
    source_adc: SourceAdc
    notes: list[str]


def convert_dataset(data: Dataset, recordings: NamedRecordings, settings: TrainingOptions) -> Conversion | None:
    """Convert the training data to the target ADC.

    Args:
        data: The dataset as it was recorded.
        recordings: The recordings that `data` concatenates.
        settings: Supplies the target, the seed and the polarity.

    Returns:
        The converted data, or None if `settings` has no target or the target is the ADC of `data`.

    Raises:
        PulsesmithError: The target rate is too high or too low, or the width of the recording ADC is unknown.
    """
    if settings.target_rate is None and settings.target_bits is None:
        return None
    sample = data.records[subsample_events(np.arange(len(data.labels)), data.input.record_length)]
    pulse, _ = find_pulse(sample, settings.polarity, None)
    target = _build_target_input(data, pulse.length, settings)
    if (target.sample_rate_hz, target.adc) == (data.input.sample_rate_hz, data.input.adc):
        return None
    signal = data.records[:, : pulse.length]
    peaks = pulse.sign * (signal.max(axis=1) if pulse.sign > 0 else signal.min(axis=1)).astype(float)
    source = SourceAdc(
        input=data.input,
        sample_count=pulse.length,
        polarity=get_polarity_name(pulse.sign),
        saturation=estimate_saturation_code(peaks, data.rails, pulse.sign),
    )
    converted_data = replace(data, records=convert_records(data.records, source, target, settings.seed), input=target)
    tables = np.split(converted_data.records, np.cumsum([len(recording) for _, recording in recordings])[:-1])
    converted_recordings = [
        (name, replace(recording, records=table)) for (name, recording), table in zip(recordings, tables, strict=True)
    ]
    notes = [_describe_conversion(data, converted_data, source), _describe_cost(data, converted_data, source, settings)]
    return Conversion(converted_data, converted_recordings, source, notes)


def _build_target_input(data: Dataset, sample_count: int, settings: TrainingOptions) -> Input:
    source_rate = data.input.sample_rate_hz
    with prefix_errors("--target-rate"):
        rate = source_rate if settings.target_rate is None else parse_rate(settings.target_rate)
    rate = source_rate if is_same_rate(rate, source_rate) else rate
    if rate > source_rate:
        raise PulsesmithError(
            f"--target-rate is {format_rate(rate)}; the maximum is the recording's {format_rate(source_rate)}, "
            "because resampling cannot restore higher frequencies"
        )
    record_length = compute_target_length(sample_count, source_rate / rate)
    if rate < source_rate and record_length < _MIN_RECORD_LENGTH:
        raise PulsesmithError(
            f"--target-rate {format_rate(rate)} leaves {record_length} of the {sample_count} samples of a record; "
            f"the minimum is {_MIN_RECORD_LENGTH}"
        )
    if settings.target_bits and not data.has_adc_bits:
        raise PulsesmithError(
            f"--target-bits {settings.target_bits} needs the width of the ADC that recorded the data: add --adc-bits"
        )
    adc = data.input.adc.model_copy(update={"bits": settings.target_bits or data.input.adc.bits})
    return Input(record_length=record_length, sample_rate_hz=rate, adc=adc)


def _describe_conversion(data: Dataset, converted_data: Dataset, source: SourceAdc) -> str:
    """Return a note with both inputs, the filter, and the baseline noise before and after, in the target's codes."""
    target, noise_levels = converted_data.input, []
    for dataset in (data, converted_data):
        records = dataset.records[subsample_events(np.arange(len(data.labels)), data.input.record_length)]
        noise, _ = estimate_electronic_noise(records, find_pulse(records, source.polarity, None)[1])
        noise_levels.append(noise * 2.0 ** (target.adc.bits - dataset.input.adc.bits))
    cutoff_mhz = CUTOFF_FRACTION * target.sample_rate_hz / 1e6
    filter_text = (f", through a Bessel low-pass of order {FILTER_ORDER} at {cutoff_mhz:.3g} MHz") * (
        target.sample_rate_hz < data.input.sample_rate_hz
    )
    return (
        f"Converted the records from {format_input(data.input)} to {format_input(target)}{filter_text}. "
        f"The baseline noise changed from {noise_levels[0]:.2f} to {noise_levels[1]:.2f} target codes rms. "
        "That excludes the target ADC's own noise, so check the model on a run of the instrument."
    )


def _describe_cost(data: Dataset, converted_data: Dataset, source: SourceAdc, settings: TrainingOptions) -> str:
    """Return a note with one measure of separation, on the same events before and after the conversion."""
    if settings.self_label:
        event_indices = subsample_events(np.arange(len(data.labels)), data.input.record_length)
        # The user's spans are in the target's samples, so both measurements use estimated spans.
        index_settings = TrainingOptions(polarity=source.polarity)
        before, after = (
            _measure_resolved_fraction(dataset, index_settings, event_indices) for dataset in (data, converted_data)
        )
        return (
            f"Cost of the conversion: the band fit of a fixed pulse-shape index resolves the energies of {before:.0%} "
            f"of the events before it, and of {after:.0%} after it."
        )
    background_label = find_background_class(data.classes, settings.mixed)
    is_signal, rng = data.labels != background_label, np.random.default_rng(settings.seed)
    max_count = max(min(_MAX_CLASS_EVENTS, _MAX_CLASS_SAMPLES // data.input.record_length), _MIN_CLASS_EVENTS)
    groups = [rng.permutation(np.flatnonzero(mask))[:max_count] for mask in (~is_signal, is_signal)]
    if (event_count := min(map(len, groups))) < _MIN_CLASS_EVENTS:
        return (
            f"The cost of the conversion is not measured: a class has {event_count} events; "
            f"the minimum is {_MIN_CLASS_EVENTS}."
        )
    event_indices = np.concatenate(groups)
    before, after = (
        _measure_auc(_extract_pulses(dataset, event_indices, source), is_signal[event_indices])
        for dataset in (data, converted_data)
    )
    return (
        f"Cost of the conversion: tuned charge comparison separates {data.classes[background_label]} from the other "
        f"events with an AUC of {before:.4f} before it, and of {after:.4f} after it "
        f"(the same {len(event_indices):,} events, in two folds)."
    )


def _extract_pulses(data: Dataset, event_indices: Indices, source: SourceAdc) -> Float32Array:
    pulse, baseline = find_pulse(records := data.records[event_indices], source.polarity, None)
    return subtract_baseline(records, pulse.sign, baseline)[:, : pulse.length]


def _measure_auc(pulses: Float32Array, is_signal: Mask) -> float:
    """Return the mean AUC of a charge comparison that is tuned on each half of `pulses` and tested on the other."""
    is_first_half = split_in_halves(is_signal)
    aucs = [
        compute_auc(ChargeComparison.tune(pulses[mask], is_signal[mask])(pulses[~mask]), is_signal[~mask])
        for mask in (is_first_half, ~is_first_half)
    ]
    return float(np.mean(aucs))


def _measure_resolved_fraction(data: Dataset, settings: TrainingOptions, event_indices: Indices) -> float:
    context = TrainingContext(data, settings, event_indices, event_indices[:0], lambda *_: None)
    geometry = measure_geometry(context)
    events, _ = select_events(context, geometry)
    return float(fit_index_bands(context, geometry, events).is_distinct.sum() / len(event_indices))
