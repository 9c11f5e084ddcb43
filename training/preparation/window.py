"""Estimation of polarity, baseline, window and decimation from the pulses."""

from typing import NamedTuple

from pulsesmith.dsp.record_layout import (
    PulseExtent,
    find_pulse,
    get_polarity_name,
    subsample_events,
)
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Conditioning, Window
from pulsesmith.model.stages.conditioning import MAX_SAMPLES_PER_POINT, MAX_WINDOW_SAMPLES
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.registry import RECIPES

_RANDOM_START_COUNT = 100  # Ai et al. draw the window's start from 0 to 99.


class WindowLayout(NamedTuple):
    """The conditioning to deploy, and the starts from which training draws its windows."""

    conditioning: Conditioning
    starts: range


def estimate_window_layout(context: TrainingContext) -> WindowLayout:
    """Return an unscaled layout, with the values that the options in `context` leave unset estimated from its events.

    Raises `PulsesmithError` if the window has too few or too many points.
    """
    settings, records = context.settings, context.data.records
    pulse, baseline = find_pulse(
        records[subsample_events(context.training_indices, records.shape[1])], settings.polarity, settings.baseline
    )
    window, starts = _find_window(pulse, settings.max_point_count, settings)
    return WindowLayout(
        Conditioning(polarity=get_polarity_name(pulse.sign), baseline=baseline, window=window, normalise="none"), starts
    )


def select_spectrum_window(pulse: PulseExtent, max_points: int, settings: TrainingOptions) -> Window:
    """Return the window on `pulse` for an FFT of `max_points`, or raise `PulsesmithError` if `settings` allow none."""
    return _find_window(pulse, max_points, settings)[0]


def _find_window(pulse: PulseExtent, max_points: int, settings: TrainingOptions) -> tuple[Window, range]:
    length = pulse.usable_length
    start, stop = settings.window or (0, length)
    sample_count, pulse_duration = stop - start, pulse.end - pulse.onset
    if settings.window:
        decimation = settings.decimation or -(-sample_count // max_points)
    else:
        # Cover the pulse and a few samples before it, without leaving the FFT input mostly padding.
        decimation = settings.decimation or max(
            min(-(-pulse_duration * 9 // (8 * max_points)), round(length / max_points)), 1
        )
    samples_per_point = (
        min(decimation, MAX_SAMPLES_PER_POINT, MAX_WINDOW_SAMPLES // max_points)
        if RECIPES[settings.recipe].is_decimation_summed
        else 1
    )
    point_count = (sample_count - samples_per_point) // decimation + 1
    if point_count < 2:
        raise PulsesmithError(
            f"--decimation {decimation} leaves fewer than 2 points in a window of {sample_count} samples"
        )
    if settings.window:
        if point_count > max_points and settings.model == "mlp":
            raise PulsesmithError(f"--window {start}:{stop} has {point_count} points, but --points is {max_points}")
        window = Window(start=start, points=point_count, decimation=decimation, samples_per_point=samples_per_point)
        return window, range(start, start + 1)

    point_count = min(point_count, max_points)
    window_length = (point_count - 1) * decimation + samples_per_point
    pre_pulse_length = max(
        min((window_length - pulse_duration) // 2, _RANDOM_START_COUNT * 4 // 3), window_length // 16
    )
    min_start = max(min(pulse.onset - pre_pulse_length, length - window_length), 0)
    max_start = max(
        min(min_start + _RANDOM_START_COUNT - 1, length - window_length, pulse.onset - pre_pulse_length // 4), min_start
    )
    window = Window(
        start=(min_start + max_start) // 2,
        points=point_count,
        decimation=decimation,
        samples_per_point=samples_per_point,
    )
    return window, range(min_start, max_start + 1)
