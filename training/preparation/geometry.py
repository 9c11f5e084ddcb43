"""Measurement of the pulse position and rise time, which determine the alignment and the window."""

from dataclasses import dataclass, replace

import numpy as np

from pulsesmith.dsp.attenuation import (
    Float32Array,
    estimate_electronic_noise,
    find_half_height_indices,
    shift_pulses,
    subtract_baseline,
)
from pulsesmith.dsp.record_layout import PulseExtent, find_pulse, get_polarity_name, subsample_events
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Conditioning, Indices, Range, Records, Window
from pulsesmith.model.stages.alignment import MAX_EDGE, Alignment
from pulsesmith.model.stages.conditioning import MAX_WINDOW_SAMPLES
from pulsesmith.training.context import TrainingContext

# A pulse that rises within this many samples is timed by its peak, and a slower one by its steepest rise.
_MAX_FAST_RISE_TIME = 5
# A long tail has a low amplitude, but it is where the pulse shapes differ.
_MIN_TAIL_FACTOR, _MAX_TAIL_FACTOR = 2, 8
# The window allows the trigger to come this many samples later than in training.
_SHIFT_TOLERANCE = 3
# In a long record the search would otherwise be slow, and would find other pulses than the one that triggered.
_MAX_SHIFT = 128
# A fast pulse up to this many samples too late is still detected, and so rejected as out-of-window.
_SEARCH_MARGIN = 48
_MAX_UNDERSHOOT = 10
_MIN_CHARGE_FRACTION = 0.6


@dataclass(frozen=True)
class Geometry:
    """The timing and noise of the pulses in a training set."""

    conditioning: Conditioning
    """Aligned and unscaled, with a window that covers the entire pulse."""
    pulse: PulseExtent
    rise_time: int
    """The number of samples from 10% to 90% of the height."""
    noise: float
    jitter: int
    """The maximum random shift of a training example, in samples."""
    observed_anchors: Range
    """The range that contains the anchors of nearly all training examples."""
    min_anchor: int
    """The earliest anchor at which a pulse stays clear of the baseline."""

    @property
    def is_fast(self) -> bool:
        """Whether the pulse rises within a few samples, and so is aligned on its peak."""
        return self.rise_time <= _MAX_FAST_RISE_TIME

    @property
    def anchor_offset(self) -> int:
        """The number of window samples before the anchor."""
        assert self.conditioning.alignment
        return self.conditioning.alignment.nominal - self.conditioning.window.start

    def compute_valid_anchors(self, conditioning: Conditioning, record_length: int) -> tuple[int, int]:
        """Return the anchors that `conditioning` can track within `record_length`, or that occurred in training."""
        alignment, shift_range = conditioning.alignment, conditioning.compute_shift_range(record_length)
        assert alignment
        trackable_anchors = Range(
            max(alignment.nominal + shift_range.low, self.min_anchor), alignment.nominal + shift_range.high
        )
        # Noise delays the steepest rise of a small pulse, so slightly later anchors are accepted too.
        low, high = self.observed_anchors
        first_anchor, last_anchor = Range.union(
            [trackable_anchors, Range(low, high + (0 if self.is_fast else self.rise_time // 4))]
        )
        return max(first_anchor, alignment.start), min(last_anchor, alignment.stop - 1)

    def convert_anchors(self, conditioning: Conditioning, records: Records) -> Geometry:
        """Return a copy whose anchor limits refer to the alignment of `conditioning`, as measured on `records`."""
        sample = records[subsample_events(np.arange(len(records)), records.shape[1])]
        offset = int(np.median(conditioning(sample).anchor - self.conditioning(sample).anchor))
        low, high = self.observed_anchors
        return replace(self, observed_anchors=Range(low + offset, high + offset), min_anchor=self.min_anchor + offset)

    def replace_window(self, window: Window, record_length: int) -> Conditioning:
        """Return the conditioning with `window`, which must not shift into the zero padding up to `record_length`."""
        alignment = self.conditioning.alignment
        assert alignment
        if self.pulse.length < record_length:
            max_shift = min(alignment.max_shift, max(self.pulse.length - window.stop, 0))
            alignment = alignment.model_copy(update={"max_shift": max_shift})
        return self.conditioning.model_copy(update={"window": window, "alignment": alignment})


def measure_geometry(context: TrainingContext) -> Geometry:
    """Return the geometry of the training events of `context`.

    Raises `PulsesmithError` if `--polarity` or `--window` contradicts the data.
    """
    settings, record_length = context.settings, context.data.input.record_length
    records = context.data.records[event_indices := subsample_events(context.training_indices, record_length)]
    pulse, baseline = find_pulse(records, settings.polarity, settings.baseline)
    noise, _ = estimate_electronic_noise(records, baseline)
    pulses = subtract_baseline(records, pulse.sign, baseline)
    full_mean, pulses = pulses[:, : pulse.length].mean(axis=0), pulses[:, : pulse.usable_length]
    if settings.polarity and full_mean.max() < -full_mean.min() / _MAX_UNDERSHOOT:
        raise PulsesmithError(
            f"--polarity is {settings.polarity}, but the pulses are {get_polarity_name(-pulse.sign)}: "
            "check the polarity and the baseline"
        )
    # An undershoot also carries shape information, so gates include it while enough charge remains to divide by.
    charges = full_mean.cumsum()[pulse.usable_length - 1 :]
    usable_length = pulse.usable_length + max(int((charges < _MIN_CHARGE_FRACTION * charges[0]).argmax()) - 1, 0)
    heights = pulses.max(axis=1)
    # A record of pure noise has its peak at a random position.
    is_significant = heights >= min(8 * noise, float(np.quantile(heights, 0.9)))
    pulses, labels = pulses[is_significant], context.data.labels[event_indices][is_significant]
    half_height_indices = find_half_height_indices(pulses)
    aligned_mean = shift_pulses(pulses, int(np.median(half_height_indices)) - half_height_indices).mean(axis=0)
    peak_index = int(aligned_mean.argmax())
    onset, rise_start, rise_stop = (
        int(np.flatnonzero(aligned_mean[:peak_index] < fraction * aligned_mean[peak_index]).max(initial=-1)) + 1
        for fraction in (0.02, 0.1, 0.9)
    )
    rise_time = max(rise_stop - rise_start, 1)

    min_delay, max_delay = (
        (np.quantile(half_height_indices, [0.005, 0.995]) - np.median(half_height_indices)).round().astype(int).tolist()
    )
    has_leading_baseline = baseline.stop <= onset
    jitter = min(max(rise_time // 8, 1), max(onset + min_delay - baseline.stop, 0)) if has_leading_baseline else 0
    # A narrow edge finds a prompt step at the start of a slow rise.
    edge = 0 if rise_time <= _MAX_FAST_RISE_TIME else min(max(rise_time // 20, 2), MAX_EDGE)
    nominal_anchor = rise_start + rise_time // 20 if edge else peak_index
    observed_anchors = Range(
        max((onset if edge else peak_index) + min_delay - jitter, 0), nominal_anchor + max_delay + jitter
    )
    # Unused samples between the baseline and the pulse are a second baseline estimate, which the weights can use.
    unused_baseline_length = max(onset - baseline.stop + min_delay - jitter, 0) if has_leading_baseline else 0
    start = max(onset - max(rise_time // 8, 1, min(unused_baseline_length, baseline.length // 2)), 0)
    tolerance = max(_SHIFT_TOLERANCE, rise_time // 4)
    remaining_length = max(pulse.length - observed_anchors.high, 0)
    shift_reserve = observed_anchors.high - nominal_anchor + min(tolerance - (not edge) * jitter, remaining_length // 8)
    tail_length = _compute_tail_length(
        pulses, labels, peak_index, pulse.end - peak_index, peak_index - start, noise, baseline.length
    )
    stop = min(usable_length, pulse.length - shift_reserve, peak_index + tail_length, start + MAX_WINDOW_SAMPLES)
    start, stop = settings.window or (start, max(stop, min(peak_index + 2, record_length)))
    if stop > record_length:
        raise PulsesmithError(f"--window {start}:{stop} ends past the record's {record_length} samples")

    max_shift = shift_reserve + (_MAX_SHIFT if has_leading_baseline else 0)
    min_anchor = min(
        max(baseline.stop * has_leading_baseline + nominal_anchor - onset, nominal_anchor - max_shift),
        observed_anchors.low,
    )
    if edge:
        min_anchor = max(min_anchor, observed_anchors.low - max(tolerance, rise_time))
    max_anchor = max(nominal_anchor + min(max_shift, pulse.length - stop), observed_anchors.high)
    alignment = Alignment(
        start=max(min_anchor - edge - 2, 0),
        stop=min(max_anchor + 1 + (peak_index - nominal_anchor + edge if edge else _SEARCH_MARGIN), pulse.length),
        edge=edge,
        nominal=nominal_anchor,
        max_shift=max_shift,
    )
    window = Window(start=start, points=stop - start, decimation=1, samples_per_point=1)
    conditioning = Conditioning(
        polarity=get_polarity_name(pulse.sign), baseline=baseline, alignment=alignment, window=window, normalise="none"
    )
    geometry = Geometry(conditioning, pulse, rise_time, noise, jitter, observed_anchors, min_anchor)
    return replace(geometry, conditioning=geometry.replace_window(window, record_length))


def _compute_tail_length(
    pulses: Float32Array,
    labels: Indices,
    peak_index: int,
    decay_length: int,
    pre_peak_length: int,
    noise: float,
    baseline_length: int,
) -> int:
    """Return the window's length after the peak: as long as the noise in the lowest pulses' charge allows."""
    charges = pulses[:, peak_index - min(pre_peak_length, decay_length) : peak_index + decay_length].sum(axis=1)
    # A further class, such as pick-up without charge, must not shorten the window of the two largest.
    min_charge = min(sorted(float(np.quantile(charges[labels == label], 0.01)) for label in set(labels))[-2:])
    lengths = np.arange(_MIN_TAIL_FACTOR * decay_length, _MAX_TAIL_FACTOR * decay_length + 1)
    charge_noise = noise * np.sqrt((pre_peak_length + lengths) * (1 + (pre_peak_length + lengths) / baseline_length))
    return int(lengths[charge_noise <= min_charge / 8].max(initial=lengths[0]))
