"""The gamma control: the gammas of a mixed run must score like those of the gamma run.

If they score higher, the model separates the runs by their conditions, such as the trigger threshold. The accepted
gammas then count as signal, which makes the model appear better than charge comparison.
"""

import numpy as np
from scipy.special import pdtrc

from pulsesmith.evaluation.mixed_run import RunBands, fit_run_bands
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.report_data import GammaControl, MixedRun, Proportion

_MIN_CONTROL_EVENTS = 30
_MAX_NEUTRON_PROBABILITY = 0.2
# Scores are compared at this upper quantile of the gamma run, in each half octave of charge with enough events.
_TAIL_FRACTION, _MIN_SLICE_EVENTS = 0.05, 20
# An excess must be significant over this multiple of the expected count, which is itself an estimate.
_EXCESS_RATIO, _SIGNIFICANCE = 2.0, 1e-3


def measure_mixed_run(events: LabelledEvents, label: int) -> MixedRun | None:
    """Return the composition and gamma control of the mixed class `label` in `events`. None if the band fit fails."""
    gamma_indices, mixed_indices = events.find_class_events(events.background_label), events.find_class_events(label)
    bands = fit_run_bands(events.model, events.records, gamma_indices, mixed_indices, events.sign, events.baseline)
    if not bands or not (composition := bands.estimate_composition(events.results["label"][bands.events] == label)):
        return None
    neutron_fraction, efficiency = composition
    gamma_control = _run_gamma_control(events, label, bands)
    return MixedRun(neutron_fraction=neutron_fraction, efficiency=efficiency, gamma_control=gamma_control)


def _run_gamma_control(events: LabelledEvents, label: int, bands: RunBands) -> GammaControl | None:
    fit, is_gamma_run = bands.fit, bands.is_gamma_run
    slice_indices, scores = fit.knots.lower_indices, events.compute_class_scores(label)[bands.events]
    is_accepted = events.results["label"][bands.events] == label
    # The lower half of the gamma band contains few neutrons, even where the bands overlap.
    deviations = fit.gamma.standardise(bands.tail_fractions, fit.knots)
    is_in_lower_half = (deviations > -4) & (deviations < 0)
    is_control, is_reference = np.zeros((2, len(scores)), bool)
    tail_count, expected_tail_count, expected_accepted_count = 0, 0.0, 0.0
    for slice_index in np.unique(slice_indices):
        is_selected = is_in_lower_half & (slice_indices == slice_index)
        mixed_mask, gamma_mask = is_selected & ~is_gamma_run, is_selected & is_gamma_run
        neutron_count = fit.neutron_probabilities[mixed_mask].sum()
        if neutron_count >= _MAX_NEUTRON_PROBABILITY * mixed_mask.sum():
            continue
        is_control, is_reference = is_control | mixed_mask, is_reference | gamma_mask
        expected_accepted_count += neutron_count
        if gamma_mask.sum() >= _MIN_SLICE_EVENTS:
            expected_accepted_count += mixed_mask.sum() * is_accepted[gamma_mask].mean()
            tail_threshold = np.quantile(scores[gamma_mask], 1 - _TAIL_FRACTION, method="higher")
            tail_count += int((scores[mixed_mask] > tail_threshold).sum())
            expected_tail_count += _TAIL_FRACTION * mixed_mask.sum() + neutron_count
    if min(is_control.sum(), is_reference.sum()) < _MIN_CONTROL_EVENTS:
        return None
    # A count of 0 among N gammas is consistent with a leakage of 1 / N.
    expected_accepted_count += is_control.sum() / is_reference.sum()
    control_acceptance = Proportion.from_mask(is_accepted[is_control])
    has_accepted_excess = _is_significant_excess(control_acceptance.count, expected_accepted_count)
    return GammaControl(
        mixed_run=control_acceptance,
        gamma_run=Proportion.from_mask(is_accepted[is_reference]),
        expected_neutron_count=float(fit.neutron_probabilities[is_control].sum()),
        is_consistent=not (has_accepted_excess or _is_significant_excess(tail_count, expected_tail_count)),
    )


def _is_significant_excess(count: int, expected_count: float) -> bool:
    return bool(count and pdtrc(count - 1, _EXCESS_RATIO * expected_count) < _SIGNIFICANCE)
