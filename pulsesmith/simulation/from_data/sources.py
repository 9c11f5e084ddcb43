"""Building a detector from the user's data: labelled recordings or mean pulses."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pulsesmith.data import format_rate, parse_rate
from pulsesmith.data.dataset import Data, build_dataset
from pulsesmith.data.units import is_same_rate
from pulsesmith.dsp.record_layout import find_pulse_layout
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Adc, Floats, Range
from pulsesmith.model.class_names import validate_class_names
from pulsesmith.simulation.from_data.template_detector import Detector
from pulsesmith.simulation.from_data.template_files import MeanPulses

_COMMON_ADC_BITS = (8, 10, 12, 14, 16)


def build_detector_from_recordings(data: Data, sample_rate: float | str | None, adc_bits: int | None) -> Detector:
    """Return a detector fitted to the labelled recordings `data`, with `sample_rate` and `adc_bits` if they lack those.

    Raises `PulsesmithError` if the data is invalid, or a class has too few pulses.
    """
    from pulsesmith.simulation.from_data.template_fit import MIN_PULSE_COUNT, fit_detector  # SciPy is slow to load.

    dataset = build_dataset(data, sample_rate, adc_bits)
    records, adc = dataset.records, dataset.input.adc
    for name, pulse_count in zip(dataset.classes, np.bincount(dataset.labels), strict=True):
        if pulse_count < MIN_PULSE_COUNT:
            raise PulsesmithError(
                f"a template needs {MIN_PULSE_COUNT} pulses, but class {name!r} has {pulse_count}: "
                "if these are mean pulses, add --templates"
            )
    if adc.bits == 16 and adc_bits is None:  # 16 is also the default for data without an ADC width.
        code_range = Range(int(records.min()), int(records.max()))
        candidates = (Adc.from_samples(np.array(code_range), bits) for bits in _COMMON_ADC_BITS)
        adc = next(candidate for candidate in candidates if candidate.range.contains(code_range))
    if records[:, 0].all():  # Remove trailing zero padding.
        records = records[:, : np.flatnonzero(records.any(axis=0))[-1] + 1]
    classes = {name: records[dataset.labels == index] for index, name in enumerate(dataset.classes)}
    return fit_detector(classes, dataset.input.sample_rate_hz, adc, *find_pulse_layout(records))


def build_detector_from_mean_pulses(data: Data, sample_rate: float | str | None, adc_bits: int | None) -> Detector:
    """Return a detector of `adc_bits` bits for the mean pulses in `data`, which are sampled at `sample_rate`.

    Raises `PulsesmithError` if a pulse or class name is invalid, or the sample rate is missing or inconsistent.
    """
    pulses: list[tuple[str, Floats]] = []
    rates = [] if sample_rate is None else [parse_rate(sample_rate)]
    for name, source in _list_named_sources(data):
        with prefix_errors("" if name is None else f"class {name!r}"):
            is_file = isinstance(source, str | os.PathLike)
            content = MeanPulses.read(Path(source)) if is_file else MeanPulses.from_array(source)
            if name is not None and len(content.pulses) > 1:
                raise PulsesmithError(f"expected one mean pulse, but found {len(content.pulses)}")
        pulses += content.pulses if name is None else [(name, content.pulses[0][1])]
        rates += [content.sample_rate_hz] if content.sample_rate_hz else []
    names = [name for name, _ in pulses]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise PulsesmithError(f"there are two templates of the class {duplicates[0]!r}: name each, as in CLASS=FILE")
    validate_class_names(names)
    if not rates:
        raise PulsesmithError("the templates do not give their sample rate: add --sample-rate, such as 250MHz")
    if other_rates := [rate for rate in rates if not is_same_rate(rate, rates[0])]:
        raise PulsesmithError(
            f"the templates' sample rates differ: {format_rate(rates[0])} and {format_rate(other_rates[0])} "
            "(--output-rate simulates another digitizer)"
        )
    return Detector.from_mean_pulses(dict(pulses), rates[0], adc_bits)


def _list_named_sources(data: Any) -> list[tuple[str | None, Any]]:
    """Return pairs of a class name, or None, and a file or an array."""
    if isinstance(data, Mapping):
        return [(str(name), source) for name, source in data.items()]
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) or (isinstance(item, tuple) and len(item) == 2) for item in items):
        return [item if isinstance(item, tuple) else (None, item) for item in items]
    return [(None, data)]
