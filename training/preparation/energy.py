"""Energy windows on the training events, and the energy calibration of the model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.attenuation import subtract_baseline
from pulsesmith.dsp.record_layout import find_pulse_layout, subsample_events
from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.mixed_run import find_gamma_label
from pulsesmith.model import Floats, Indices, Model
from pulsesmith.model.class_roles import find_class
from pulsesmith.model.stages.energy import Calibration
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.batches import map_batches


def apply_energy_windows(data: Dataset, settings: TrainingOptions) -> Dataset:
    """Return `data` without the events outside `settings.energy_window`: in keVee if calibrated, else in ADC codes.

    Raises `PulsesmithError` if a window names an unknown class or contains no event.
    """
    if not settings.energy_window:
        return data
    slope, offset = _fit_line(settings.calibration) if settings.calibration else (1, 0)
    energies = offset + slope * _measure_heights(data, settings, np.arange(len(data.labels)))
    is_retained = np.ones(len(data.labels), bool)
    for name, (low, high) in settings.energy_window.items():
        class_mask = data.labels == find_class(data.classes, name, "--energy-window")
        class_energies = energies[class_mask]
        is_retained[class_mask] = (low <= class_energies) & (class_energies < high)
        if not is_retained[class_mask].any():
            unit = "keVee" if settings.calibration else "ADC codes of height"
            raise PulsesmithError(
                f"--energy-window {name}={low:g}:{high:g} contains no event: "
                f"the class spans {class_energies.min():.4g} to {class_energies.max():.4g} {unit}"
            )
    return replace(data, records=data.records[is_retained], labels=data.labels[is_retained])


def fit_energy_calibration(
    model: Model, data: Dataset, settings: TrainingOptions, event_indices: Indices
) -> Calibration | None:
    """Convert the calibration from height to charge. Using the gammas' ratio makes it electron-equivalent.

    Args:
        model: The trained model, which defines the charge.
        data: The dataset.
        settings: Supplies the calibration points.
        event_indices: The training events in `data`.

    Returns:
        The calibration, or None if `settings` has no points.

    Raises:
        PulsesmithError: The gammas have no positive charge.
    """
    if not settings.calibration:
        return None
    slope, offset = _fit_line(settings.calibration)
    gamma_indices = event_indices[data.labels[event_indices] == find_gamma_label(model, settings.mixed)]
    gamma_indices = subsample_events(gamma_indices, data.input.record_length)
    heights = _measure_heights(data, settings, gamma_indices)
    charges = model.reference(data.records[gamma_indices])["charge"]
    # Noise raises a low pulse's highest sample.
    is_high_amplitude = heights >= max(np.quantile(heights, 0.75), 1)
    if (
        not is_high_amplitude.any()
        or (charge_per_height := float(np.median(charges[is_high_amplitude] / heights[is_high_amplitude]))) <= 0
    ):
        raise PulsesmithError(
            f"--calibration needs positive charges, but the gammas' median is {np.median(charges):g}: "
            "check the polarity and the baseline"
        )
    return Calibration(kevee_per_charge=float(f"{slope / charge_per_height:.6g}"), offset_kevee=round(offset, 3))


def _measure_heights(data: Dataset, settings: TrainingOptions, event_indices: Indices) -> Floats:
    sign, baseline = find_pulse_layout(data.records, settings.polarity, settings.baseline)
    return map_batches(
        data.records[event_indices], lambda batch: subtract_baseline(batch, sign, baseline).max(axis=1)
    ).astype(np.float64)


def _fit_line(points: Mapping[float, float]) -> tuple[float, float]:
    """Return the slope in keVee per code and the offset. A single point defines a line through the origin."""
    heights, energies = np.array([*points.items(), *[(0, 0)] * (len(points) == 1)], dtype=np.float64).T
    slope, offset = np.polyfit(heights, energies, 1)
    return float(slope), float(offset)
