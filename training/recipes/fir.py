"""The FIR correlators of Garcia et al.: two mean-pulse templates and the thresholds of the selection logic."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pulsesmith.dsp.attenuation import estimate_electronic_noise
from pulsesmith.dsp.pulse_extent import find_fraction_crossings
from pulsesmith.dsp.record_layout import find_pulse_layout, get_polarity_name, subsample_events
from pulsesmith.dsp.trigger_parameters import compute_reacquire_timeout, compute_release_threshold, compute_threshold
from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.metrics import find_best_cut
from pulsesmith.model import Conditioning, Fir, Floats, Indices, Model, Range, Records, Window
from pulsesmith.model.arithmetic import INT32, round_half_up
from pulsesmith.model.loadable.bounds import compute_max_template_norm, get_coefficient_range
from pulsesmith.model.model import validate_stages
from pulsesmith.model.stages.conditioning import MAX_WINDOW_SAMPLES
from pulsesmith.model.stages.fir import COEFFICIENT_RANGE, MAX_WEIGHT, Restorer
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.model.streaming.front_end import MAX_STREAM_RECORD
from pulsesmith.training.calibration.front_end import compute_histogram_shift
from pulsesmith.training.calibration.rejections import estimate_saturation_code
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.like.comparison import compare_with_new_fit
from pulsesmith.training.options import DEFAULT_TAP_COUNT

_SCALE_BITS = 14  # The exponent n in Garcia et al.
_FRACTION_BITS = 4
# Powers of two need no multiplier.
_HEIGHT_WEIGHTS = tuple(2**bit for bit in range(11))


class _Events(NamedTuple):
    """Training events, one row each."""

    points: Floats
    labels: Indices
    heights: Floats
    baseline_levels: Floats
    """The baseline's raw code, turned so that pulses are positive."""


def fit_fir(context: TrainingContext) -> FitResult:
    """Average the templates and set the thresholds by the recipe.

    Returns the fit for `context`. Raises `PulsesmithError` for more than 3 classes, or a class without usable pulses.
    """
    data, settings = context.data, context.settings
    if len(data.classes) > 3:
        raise PulsesmithError(f"--model fir supports 2 pulse shapes and discharges, not {len(data.classes)} classes")
    event_indices = subsample_events(context.training_indices, data.input.record_length)
    records, like = data.records[event_indices], settings.like_model
    like_fir = like.fir if like else None
    conditioning, noise = _build_conditioning(context, records)
    pulse = conditioning(records)
    events = _Events(pulse.points, data.labels[event_indices], pulse.points.max(axis=1), -pulse.offset)

    peaks = events.heights + events.baseline_levels
    saturation = conditioning.sign * estimate_saturation_code(peaks, data.rails, conditioning.sign)
    discharge_label = (
        like_fir.discharge if like_fir else _find_discharge_label(data.classes, events.labels, peaks >= saturation)
    )
    is_particle = (events.labels != discharge_label) & (peaks < saturation)
    threshold = (
        compute_threshold(noise, events.heights[is_particle]) if settings.threshold is None else settings.threshold
    )
    pulses_by_label = {
        label: events.points[is_particle & (events.labels == label) & (events.heights > threshold)]
        for label in range(len(data.classes))
        if label != discharge_label
    }
    for label, pulses in pulses_by_label.items():
        if not len(pulses):
            raise PulsesmithError(
                f"the class {data.classes[label]!r} has no unsaturated pulse above the threshold of {threshold} codes: "
                "check the polarity, the window and the threshold"
            )
    labels_by_height = sorted(pulses_by_label, key=lambda label: float(np.median(pulses_by_label[label].max(axis=1))))
    low_label, high_label = like_fir.labels if like_fir else labels_by_height
    tap_count = like_fir.taps if like_fir else settings.taps or min(DEFAULT_TAP_COUNT, data.input.record_length)
    templates, peak_tap_index = _compute_templates(
        [pulses_by_label[low_label], pulses_by_label[high_label]], tap_count, threshold, like_fir
    )
    if like and like_fir:
        scale_bits = like_fir.shift + _FRACTION_BITS
        # Rounding adds at most a half to each coefficient.
        max_norm = compute_max_template_norm(like, like_fir) - tap_count / 2
        max_coefficient = get_coefficient_range(like).high
        templates /= max(
            np.abs(templates).sum(axis=1).max() / max_norm, np.abs(templates).max() / max_coefficient, 2**-scale_bits
        )
    else:
        point_range = conditioning.compute_point_range(data.input.adc)
        scale_bits = _compute_scale_bits(templates, point_range, is_narrow=settings.recipe != "paper")
        templates *= 2**scale_bits
    is_high_class = events.labels[is_particle] == high_label
    fir = Fir(
        kind="fir",
        templates=round_half_up(templates).astype(int).tolist(),
        labels=(low_label, high_label),
        discharge=discharge_label,
        peak_tap_index=peak_tap_index,
        shift=scale_bits - _FRACTION_BITS,
        threshold=threshold,
        release=threshold,
        base_reference=0,
        tie_height=_round_height(_find_threshold(events.heights[is_particle], is_high_class)),
        saturation=int(conditioning.sign * saturation),
    )
    if settings.recipe != "paper":
        fir = _tune_selection(fir, events, conditioning.sign, noise)
    if settings.dead_time is not None:
        fir = fir.model_copy(update={"dead_time": settings.dead_time})
    # Garcia et al. leave the baseline of a stream to slow control.
    if settings.recipe != "paper" if settings.front_end is None else settings.front_end:
        fir = _add_restorer(fir, events, data.input.record_length)
    if like_fir:
        fir = fir.model_copy(update={"restorer": like_fir.restorer})
    model = Model(
        classes=data.classes,
        input=data.input,
        conditioning=conditioning,
        features=UNSCALED_SAMPLES,
        layers=(),
        decision=fir,
    )
    float_model = model.model_copy(update={"decision": fir.model_copy(update={"templates": templates.tolist()})})

    def classify_in_float(records: Records) -> tuple[Indices, Floats]:
        results = float_model.reference(records)
        return results["label"].astype(np.intp), results["score"].astype(np.float64)

    fit = FitResult(model, classify_in_float)
    return compare_with_new_fit(fit, context, fit_fir) if like else fit


def _build_conditioning(context: TrainingContext, records: Records) -> tuple[Conditioning, float]:
    """Return the conditioning, and the rms noise in ADC codes."""
    settings, record_length = context.settings, records.shape[1]
    sign, baseline = find_pulse_layout(records, settings.polarity, settings.baseline)
    peak_index = int((sign * records.mean(axis=0)).argmax())
    # The core reads each sample once, so it can use a record's baseline only if that precedes the pulse.
    is_baseline_first = baseline.stop <= (settings.window[0] if settings.window else peak_index)
    start = max(baseline.stop * is_baseline_first, peak_index - MAX_WINDOW_SAMPLES // 2)
    start, stop = settings.window or (start, min(record_length, start + MAX_WINDOW_SAMPLES))
    conditioning = Conditioning(
        polarity=get_polarity_name(sign),
        baseline=baseline if is_baseline_first else None,
        fixed_baseline=round(float(np.median(records[:, baseline.start : baseline.stop]))),
        window=Window(start=start, points=stop - start, decimation=1, samples_per_point=1),
        normalise="none",
    )
    if like := settings.like_model:
        conditioning = like.conditioning.model_copy(update={"fixed_baseline": conditioning.fixed_baseline})
    validate_stages(context.data.input, conditioning, UNSCALED_SAMPLES)
    return conditioning, estimate_electronic_noise(records, baseline)[0]


def _find_discharge_label(classes: tuple[str, ...], labels: Indices, is_saturated: NDArray[np.bool_]) -> int | None:
    """Select among three classes by name, then by saturated events, then the last one (as in Garcia et al.)."""
    if len(classes) == 2:
        return None
    return max(
        range(3),
        key=lambda label: ("discharge" in classes[label].casefold(), is_saturated[labels == label].sum(), label),
    )


def _compute_templates(
    class_pulses: list[Floats], tap_count: int, threshold: int, like: Fir | None
) -> tuple[Floats, int]:
    """Return each class's z-scored mean of z-scored pulses, and the tap at which the pulses were aligned."""
    rise_time = max(
        float(np.median(pulses.argmax(axis=1) - (pulses > threshold).argmax(axis=1))) for pulses in class_pulses
    )
    # A slow pulse is aligned at half its height, so that the taps still reach its leading edge.
    height_fraction, peak_tap_index = (
        (1, round(rise_time) + tap_count // 8) if rise_time <= tap_count / 2 else (0.5, tap_count // 2)
    )
    peak_tap_index = like.peak_tap_index if like else min(peak_tap_index, tap_count - 2)
    means = []
    for pulses in class_pulses:
        anchors = find_fraction_crossings(pulses, height_fraction)
        windows = sliding_window_view(np.pad(pulses, [(0, 0), (peak_tap_index, tap_count)]), tap_count, axis=1)
        means.append(_compute_z_scores(windows[np.arange(len(pulses)), anchors]).mean(axis=0))
    return _compute_z_scores(np.array(means)), peak_tap_index


def _compute_scale_bits(templates: Floats, point_range: Range, is_narrow: bool) -> int:
    """Return `_SCALE_BITS`, or less if a coefficient would exceed 18 bits or, with `is_narrow`, a sum 32 bits."""
    max_scale = COEFFICIENT_RANGE.high / max(np.abs(templates).max(), 1)
    if is_narrow:
        # 32-bit sums are cheaper on every target. The added 1 allows for rounding the coefficients.
        max_scale = min(max_scale, INT32.high / point_range.magnitude / (np.abs(templates).sum(axis=1).max() + 1))
    return min(_SCALE_BITS, math.floor(math.log2(max_scale)))


def _compute_z_scores(rows: Floats) -> Floats:
    scores: Floats = (rows - rows.mean(axis=1, keepdims=True)) / np.maximum(rows.std(axis=1, keepdims=True), 1e-9)
    return scores


def _tune_selection(fir: Fir, events: _Events, sign: int, noise: float) -> Fir:
    """Add hysteresis, and fit the height weight and the discharge rules to the labels."""
    fir = fir.model_copy(update={"release": compute_release_threshold(fir.threshold, noise)})
    rows, pulses = fir.find_first_pulses(events.points)
    labels, peaks = events.labels[rows], pulses.height + events.baseline_levels[rows]
    updates: dict[str, int] = {}
    if fir.discharge is not None:
        is_unclipped, slopes = peaks < sign * fir.saturation, pulses.correlations.min(axis=1) / pulses.height
        slope = -_find_threshold(-slopes[is_unclipped], labels[is_unclipped] == fir.discharge)
        updates["discharge_slope"] = round(min(max(slope, 0), MAX_WEIGHT))
        # Discharges that the slope rule misses may still be identified by their height.
        is_remaining = slopes >= updates["discharge_slope"]
        max_peak = _find_threshold(peaks[is_remaining], labels[is_remaining] == fir.discharge)
        updates["saturation"] = sign * math.ceil(min(max_peak, sign * fir.saturation))
        updates["dead_time"] = _estimate_dead_time(fir, events.points[events.labels == fir.discharge])

    is_compared = np.isin(labels, fir.labels)
    heights, is_high_class = pulses.height[is_compared], labels[is_compared] == fir.labels[1]
    margins = np.diff(pulses.correlations[is_compared])[:, 0]
    choices = [
        (0, fir.tie_height),
        *(
            (weight, _round_height(_find_threshold(heights + margins / weight, is_high_class)))
            for weight in _HEIGHT_WEIGHTS
        ),
    ]
    updates["height_weight"], updates["tie_height"] = min(
        choices, key=lambda choice: np.count_nonzero((margins + choice[0] * (heights - choice[1]) > 0) != is_high_class)
    )
    return fir.model_copy(update=updates)


def _add_restorer(fir: Fir, events: _Events, record_length: int) -> Fir:
    """Add the baseline restorer and the histogram for a stream. A pulse is assumed to settle within `record_length`."""
    settling_time = min(record_length, MAX_STREAM_RECORD)
    restorer = Restorer(settling=settling_time, timeout=compute_reacquire_timeout(settling_time))
    charges = fir.find_first_pulses(events.points[:: -(-len(events.points) // 4096)])[1].charge
    return fir.model_copy(update={"restorer": restorer, "histogram_shift": compute_histogram_shift(charges)})


def _estimate_dead_time(fir: Fir, discharges: Floats) -> int:
    """Return the dead time that covers 99% of the afterpulses in the records of `discharges`."""
    stride = discharges.shape[1] + 1
    start, stop = fir.find_gates(np.pad(discharges, [(0, 0), (0, 1)]).ravel())
    _, first_indices, record_indices = np.unique(start // stride, return_index=True, return_inverse=True)
    delays = start - stop[first_indices][record_indices]
    return int(np.quantile(delays[delays > 0], 0.99)) + 1 if (delays > 0).any() else 0


def _find_threshold(values: Floats, is_above: NDArray[np.bool_]) -> float:
    """Return the threshold on `values` that predicts `is_above` with the fewest errors."""
    cut = find_best_cut(values, is_above) if len(values) else np.inf
    # A threshold at the maximum training value would reject larger events for no reason.
    return cut if (values > cut).any() else np.inf


def _round_height(value: float) -> int:
    return math.ceil(min(max(value, 0), 2**16 - 1))
