"""The composition of a mixed run, from the band fit on tail over total. It does not depend on a model's scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.attenuation import find_half_height_indices, shift_pulses, subtract_baseline
from pulsesmith.labelling.band_fit import BandFit, fit_bands
from pulsesmith.labelling.tail_fraction import compute_tail_fractions
from pulsesmith.model import Baseline, Floats, Indices, Model, Records
from pulsesmith.model.class_roles import find_background_class, is_height_discriminating

_MIN_RUN_EVENTS, _MAX_RUN_EVENTS, _MAX_RUN_SAMPLES = 20, 20_000, 2**23


class RunBands(NamedTuple):
    """The band fit of a gamma run and a mixed run. The arrays have one value for each fitted event."""

    events: Indices
    """The indices of the fitted events in the records."""
    is_gamma_run: NDArray[np.bool_]
    tail_fractions: Floats
    fit: BandFit

    def estimate_composition(
        self, is_accepted: NDArray[np.bool_], is_counted: NDArray[np.bool_] | bool = True
    ) -> tuple[float, float] | None:
        """Estimate the mixed run's neutron fraction, and a classifier's neutron efficiency.

        The efficiency is the accepted fraction of the run, minus the gamma leakage, divided by the neutron fraction.

        Args:
            is_accepted: Which fitted events are classified as neutrons.
            is_counted: Which fitted events to include.

        Returns:
            The neutron fraction and the efficiency, or None if either run has no included event.
        """
        gamma_run_mask, mixed_run_mask = self.is_gamma_run & is_counted, ~self.is_gamma_run & is_counted
        if not (gamma_run_mask.any() and mixed_run_mask.any()):
            return None
        # The complement of the gamma probability also counts the rare neutrons that lie far above both bands.
        neutron_fraction = 1 - float(self.fit.gamma_probabilities[mixed_run_mask].mean())
        leaked_fraction = (1 - neutron_fraction) * is_accepted[gamma_run_mask].mean()
        efficiency = (is_accepted[mixed_run_mask].mean() - leaked_fraction) / max(neutron_fraction, 1e-9)
        return neutron_fraction, float(np.clip(efficiency, 0, 1))


def find_gamma_label(model: Model, mixed: str | None) -> int:
    """Return the label of the class whose leakage is measured.

    It is the gamma class that `model` was trained with, unless that is the class `mixed` or none is stored.
    """
    gamma_name = model.training.gamma if model.training else None
    if gamma_name in model.classes and gamma_name != mixed:
        return model.classes.index(gamma_name)
    return find_background_class(model.classes, mixed)


def fit_run_bands(
    model: Model, records: Records, gamma_indices: Indices, mixed_indices: Indices, sign: int, baseline: Baseline
) -> RunBands | None:
    """Fit the gamma band and the neutron band to a random sample of a gamma run and a mixed run.

    Args:
        model: Supplies the class names. The classes of a cosmic-ray station have no bands.
        records: ADC codes, one row for each event.
        gamma_indices: The rows of the gamma run.
        mixed_indices: The rows of the mixed run.
        sign: 1 for positive pulses, -1 for negative pulses.
        baseline: The samples that give the baseline.

    Returns:
        The fit, or None if a run has under 20 events or the bands are not resolved at any energy.
    """
    if min(len(gamma_indices), len(mixed_indices)) < _MIN_RUN_EVENTS or is_height_discriminating(model.classes):
        return None
    max_count = min(_MAX_RUN_EVENTS, _MAX_RUN_SAMPLES // records.shape[1] + _MIN_RUN_EVENTS)
    runs = [np.sort(np.random.default_rng(0).permutation(run)[:max_count]) for run in (gamma_indices, mixed_indices)]
    event_indices, is_gamma_run = np.concatenate(runs), np.repeat([True, False], [len(run) for run in runs])
    pulses = subtract_baseline(records[event_indices], sign, baseline)
    edge_indices = find_half_height_indices(pulses)
    tail_fractions, charges = compute_tail_fractions(shift_pulses(pulses, int(np.median(edge_indices)) - edge_indices))
    fit = fit_bands(tail_fractions, charges, is_gamma_run)
    return RunBands(event_indices, is_gamma_run, tail_fractions, fit) if fit.is_resolved.any() else None
