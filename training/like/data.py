"""The checks that the training data suits the input, the classes and the window of a model."""

from dataclasses import replace

import numpy as np

from pulsesmith.data.dataset import Dataset, NamedRecordings
from pulsesmith.data.units import format_rate, is_same_rate
from pulsesmith.dsp.record_layout import find_pulse, get_polarity_name, subsample_events
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Model
from pulsesmith.training.options import TrainingOptions

ADVICE = "train without --like and generate the firmware again"

# The maximum mean signal in the baseline's samples, relative to the peak.
_MAX_BASELINE_SIGNAL = 0.05
_MIN_WINDOW_FRACTION = 1 / 3


def fill_input(recordings: NamedRecordings, like: Model, settings: TrainingOptions) -> NamedRecordings:
    """Return `recordings` with the sample rate and ADC width of `like`, where neither they nor `settings` have one."""
    defaults: dict[str, object] = {}
    if settings.sample_rate is None and settings.target_rate is None:
        defaults["sample_rate_hz"] = like.input.sample_rate_hz
    # A width of 16 is the default for data that states none, whose rails are then estimated.
    if settings.adc_bits is None and settings.target_bits is None and like.input.adc.bits < 16:
        defaults["adc_bits"] = like.input.adc.bits
    missing_values = {
        key: value for key, value in defaults.items() if not any(getattr(item, key) for _, item in recordings)
    }
    return [(name, replace(recording, **missing_values)) for name, recording in recordings]  # type: ignore[arg-type]


def conform_dataset(data: Dataset, like: Model, is_labelled: bool) -> Dataset:
    """Return `data` with the input of `like` and, if `is_labelled`, with its order of classes.

    Raises `PulsesmithError` if the input or the classes differ, or the pulses miss the baseline or window of `like`.
    """
    actual, expected = data.input, like.input
    if not is_same_rate(actual.sample_rate_hz, expected.sample_rate_hz):
        raise PulsesmithError(
            f"the data's sample rate is {format_rate(actual.sample_rate_hz)}, "
            f"but --like has {format_rate(expected.sample_rate_hz)}"
            + ": convert it with --target-rate"
            * (actual.sample_rate_hz > expected.sample_rate_hz)
        )
    if actual.record_length != expected.record_length:
        raise PulsesmithError(
            f"the data's record length is {actual.record_length} samples, but --like has {expected.record_length}"
        )
    if actual.adc.bits != expected.adc.bits:
        raise PulsesmithError(f"the data's ADC has {actual.adc.bits} bits, but that of --like has {expected.adc.bits}")
    with prefix_errors("the data does not suit the ADC of --like"):
        data = replace(data, records=expected.adc.validate_codes(data.records), input=expected)
    if is_labelled:
        labels = {name.casefold(): label for label, name in enumerate(like.classes)}
        if sorted(labels) != sorted(map(str.casefold, data.classes)):
            raise PulsesmithError(
                f"the data's classes are {', '.join(data.classes)}, but --like has {', '.join(like.classes)}"
            )
        new_labels = np.array([labels[name.casefold()] for name in data.classes], dtype=np.intp)
        data = replace(data, labels=new_labels[data.labels], classes=like.classes)
    _validate_pulse_position(data, like)
    return data


def _validate_pulse_position(data: Dataset, like: Model) -> None:
    records = data.records[subsample_events(np.arange(len(data.labels)), data.input.record_length)]
    conditioning, (pulse, baseline) = like.conditioning, find_pulse(records, None, None)
    if pulse.sign != conditioning.sign:
        raise PulsesmithError(
            f"the pulses are {get_polarity_name(pulse.sign)}, but --like has {conditioning.polarity} ones"
        )
    mean = pulse.sign * records[:, : pulse.length].mean(axis=0)
    mean = (mean - mean[baseline.start : baseline.stop].mean()).clip(0)
    peak_index, window, alignment = int(mean.argmax()), conditioning.window, conditioning.alignment
    span = conditioning.baseline
    # A baseline after the pulse lies on its tail by design.
    is_leading = span and span.start <= peak_index
    if (
        span
        and is_leading
        and (fraction := mean[span.start : span.stop].mean() / mean[peak_index]) > _MAX_BASELINE_SIGNAL
    ):
        raise PulsesmithError(
            f"the pulses reach {fraction:.0%} of their height in the baseline of --like, samples "
            f"{span.start}:{span.stop}; the maximum is {_MAX_BASELINE_SIGNAL:.0%}: {ADVICE}"
        )
    if alignment:
        if not alignment.start <= peak_index < alignment.stop:
            raise PulsesmithError(
                f"the pulses peak at sample {peak_index}, but --like searches samples "
                f"{alignment.start}:{alignment.stop}: {ADVICE}"
            )
        return
    timing = like.training and like.training.run_signature and like.training.run_signature.timing
    # A window that was chosen to exclude the leading edge is not expected to hold most of the pulse.
    if timing and timing.position[1] < window.start:
        return
    if (fraction := mean[window.start : window.stop].sum() / mean.sum()) < _MIN_WINDOW_FRACTION or not (
        window.start <= peak_index < window.stop
    ):
        raise PulsesmithError(
            f"the pulses peak at sample {peak_index}, and have {fraction:.0%} of their charge in the window of --like, "
            f"samples {window.start}:{window.stop}; it must hold the peak and {_MIN_WINDOW_FRACTION:.0%}: {ADVICE}"
        )
