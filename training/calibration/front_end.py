"""Fitting of a trigger that cuts records like the training records from a stream."""

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.attenuation import estimate_electronic_noise
from pulsesmith.dsp.record_layout import subsample_events
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.dsp.trigger_parameters import (
    build_word_coding,
    compute_reacquire_timeout,
    compute_release_threshold,
    compute_threshold,
    detect_crossings,
)
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Baseline, Conditioning, FrontEnd, Indices, Model, Range, Records, Window
from pulsesmith.model.results import CLIPPED, OUT_OF_WINDOW, PILED_UP
from pulsesmith.model.stages.rejection import Rejection
from pulsesmith.model.streaming.front_end import HISTOGRAM_BINS, MAX_STREAM_RECORD
from pulsesmith.training.calibration.rejections import estimate_saturation_code
from pulsesmith.training.like.data import ADVICE
from pulsesmith.training.options import TrainingOptions

# The fraction of a class's single pulses whose tail or ringing may be detected as a second pulse.
_LATE_CROSSING_FRACTION = 0.002
# A class that saturates more often, such as discharges, is expected to, so clipping is then not rejected.
_MAX_CLIPPED_FRACTION = 0.2
# The samples by which a stream's pulses may lie elsewhere than those of training, if no alignment follows them.
_MAX_UNALIGNED_SHIFT = 1
_PARAMETER_NAMES = {"threshold", "release", "hold_off", "saturation", "histogram_shift"}


def compute_histogram_shift(charges: NDArray[np.number]) -> int:
    """Return the smallest shift at which the histogram's bins cover 99.5% of `charges`."""
    return (max(int(np.quantile(charges, 0.995)), 0) // HISTOGRAM_BINS).bit_length() if len(charges) else 0


def _estimate_hold_off(crossings: NDArray[np.bool_], first_crossings: Indices, groups: Indices) -> int:
    """Return the number of samples that covers the last rising crossing of nearly all pulses in every group."""
    spans = crossings.shape[1] - crossings[:, ::-1].argmax(axis=1) - first_crossings
    return max(
        int(np.quantile(spans[groups == group], 1 - _LATE_CROSSING_FRACTION, method="higher")) for group in set(groups)
    )


def add_front_end(model: Model, data: Dataset, settings: TrainingOptions, training_indices: Indices) -> Model:
    """Add a trigger for a live stream, if the settings call for one.

    Args:
        model: The trained model.
        data: The dataset.
        settings: The training options. Trigger parameters that they leave unset are estimated from the records.
        training_indices: The training events in `data`.

    Returns:
        The model with a front end, or with a note if the default front end cannot be fitted.

    Raises:
        PulsesmithError: `settings` explicitly request a front end, and it cannot be fitted.
    """
    is_requested = settings.front_end or any(
        getattr(settings, name) is not None for name in TriggerOptions.model_fields
    )
    if model.fir or settings.front_end is False or (settings.recipe == "paper" and not is_requested):
        return model
    event_indices = subsample_events(training_indices, data.input.record_length)
    try:
        if settings.like_model and (like_front_end := settings.like_model.front_end):
            front_end = _fit_front_end_like(like_front_end, model, data, settings, event_indices)
        else:
            front_end = _fit_front_end(model, data, settings, event_indices)
    except PulsesmithError as error:
        if is_requested:
            raise
        assert model.training
        notes = (*model.training.notes, f"The model has no front end for a live stream: {error}.")
        return model.model_copy(update={"training": model.training.model_copy(update={"notes": notes})})
    return Model(**{**dict(model), "front_end": front_end})


def _fit_front_end_like(
    like: FrontEnd, model: Model, data: Dataset, settings: TrainingOptions, event_indices: Indices
) -> FrontEnd:
    """Return new thresholds for the structure of `like`. Its trigger must place pulses where `model` expects them."""
    records = data.records[event_indices]
    low, high = -_MAX_UNALIGNED_SHIFT, _MAX_UNALIGNED_SHIFT
    if alignment := model.conditioning.alignment:
        anchor = int(np.median(model.conditioning(records[:: -(-len(records) // 4096)]).anchor))
        min_shift, max_shift = model.conditioning.compute_shift_range(model.input.record_length)
        trackable_anchors = Range(alignment.nominal + min_shift, alignment.nominal + max_shift)
        first_anchor, last_anchor = (model.rejection and model.rejection.anchors) or trackable_anchors
        # Half of the accepted range remains for the trigger's jitter.
        low, high = min(-((anchor - first_anchor) // 2), low), max((last_anchor - anchor) // 2, high)
    # A slow pulse crosses another threshold at another time, so the threshold that recorded it is tried too.
    positions = []
    for threshold in [None, like.threshold] if settings.threshold is None else [settings.threshold]:
        trial_settings = settings.replace_values(threshold=threshold, pre_trigger=None)
        front_end = _fit_front_end(model, data, trial_settings, event_indices)
        if low <= like.pre_trigger - front_end.pre_trigger <= high:
            return FrontEnd(**dict(like) | front_end.model_dump(include=_PARAMETER_NAMES))
        positions.append(front_end.pre_trigger)
    raise PulsesmithError(
        f"the pulses cross the threshold at sample {positions[0]}, but the trigger of --like places that crossing at "
        f"sample {like.pre_trigger}: record with that pre-trigger length, or {ADVICE}"
    )


def _fit_front_end(model: Model, data: Dataset, settings: TrainingOptions, event_indices: Indices) -> FrontEnd:
    records, labels, conditioning = data.records[event_indices], data.labels[event_indices], model.conditioning
    if (record_length := records.shape[1]) > MAX_STREAM_RECORD:
        raise PulsesmithError(f"the record length is {record_length:,}; a trigger's maximum is {MAX_STREAM_RECORD:,}")
    noise, _ = estimate_electronic_noise(records, conditioning.baseline or Baseline(start=0, length=1))
    # Zero padding at the end of the records would be mistaken for the highest pulses.
    signal = records[:, : np.flatnonzero(records.any(axis=0)).max(initial=0) + 1]
    pulses = (conditioning.sign * (signal - conditioning.compute_baseline(records))).astype(np.float32)
    # Codes are integers, so even a noiseless baseline varies by one code.
    heights = pulses.max(axis=1).astype(float)
    threshold = max(compute_threshold(noise, heights), 2) if settings.threshold is None else settings.threshold
    release = compute_release_threshold(threshold, noise) if settings.release is None else settings.release
    crossings = detect_crossings(pulses, threshold, min(release, threshold))
    if not (is_triggered := crossings.any(axis=1) & ~crossings[:, 0]).any():
        raise PulsesmithError(f"no pulse rises through a threshold of {threshold} codes")
    # A hold-off that covered pile-up in the training records would hide pile-up in the stream.
    retriggered_indices = np.flatnonzero(is_triggered & (crossings.sum(axis=1) > 1))
    if model.rejection and len(retriggered_indices) < is_triggered.sum():
        is_triggered[retriggered_indices] = ~_detect_pile_up(model, model.rejection, signal[retriggered_indices])
    crossings, first_crossings = crossings[is_triggered], crossings[is_triggered].argmax(axis=1)
    hold_off = (
        _estimate_hold_off(crossings, first_crossings, labels[is_triggered])
        if settings.hold_off is None
        else settings.hold_off
    )

    peaks = (conditioning.sign * signal.astype(np.int32)).max(axis=1).astype(float)
    rail = (
        model.rejection.saturation
        if model.rejection
        else estimate_saturation_code(peaks, data.rails, conditioning.sign)
    )
    clipped_fraction = max(np.mean(peaks[labels == label] >= conditioning.sign * rail) for label in set(labels))
    charges = model.reference(records[:: -(-len(records) // 4096)])["charge"]
    return FrontEnd(
        coding=build_word_coding(settings.build_trigger_options(), model.input.adc),
        threshold=threshold,
        release=release,
        hold_off=hold_off,
        pre_trigger=settings.pre_trigger or int(np.median(first_crossings)),
        reacquire_timeout=compute_reacquire_timeout(record_length),
        saturation=rail if model.rejection or clipped_fraction < _MAX_CLIPPED_FRACTION else None,
        histogram_shift=compute_histogram_shift(charges),
    )


def _detect_pile_up(model: Model, rejection: Rejection, records: Records) -> NDArray[np.bool_]:
    """Return a mask of the records that are not one unclipped pulse, checking also outside the model's window."""
    model_conditioning = model.conditioning
    window = Window(start=0, points=records.shape[1], decimation=1, samples_per_point=1)
    conditioning = Conditioning(
        polarity=model_conditioning.polarity,
        baseline=model_conditioning.baseline,
        alignment=model_conditioning.alignment,
        window=window,
        normalise="none",
    )
    return np.isin(rejection(conditioning(records), conditioning.sign), (CLIPPED, PILED_UP, OUT_OF_WINDOW))
