"""An energy-dependent cut that passes a specified fraction of the gammas."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.labelling.band_fit import BandFit, Knots, Mask, fit_band, fit_bands
from pulsesmith.model import Floats, Indices, Model
from pulsesmith.model.stages.decision import compute_margins
from pulsesmith.model.stages.energy import MAX_KNOT, OCTAVE, Cut, compute_log_charge
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.class_roles import ClassRoles
from pulsesmith.training.preparation.matching import Examples
from pulsesmith.training.search.candidates import CandidateFit

_MIN_TAIL_COUNT = 30
# The margin for the gamma band's statistical error, in standard errors.
_MARGIN_STANDARD_ERRORS = 1.75
# The minimum of that margin, in sigmas of the gamma band. It applies even where it reduces the neutron efficiency.
_MIN_MARGIN_SIGMAS = 0.75
_NEUTRON_EDGE_SIGMAS = 3.0
_WIDENING_PER_OCTAVE = 0.25
# The gap is in natural log-odds, and the gain is a factor.
_MIN_ISOLATED_GAP, _ISOLATED_GAIN = 2, 8


def amplify_isolated_classes(candidate_fit: CandidateFit, examples: Examples, gamma_label: int) -> CandidateFit:
    """Return `candidate_fit` with an amplified margin over `gamma_label` for each class that is isolated in `examples`.

    All classes share one cut, which is set by the overlap of neutrons and gammas. The gain moves a class such as
    pick-up above that cut, and leaves the events of the other classes below it.
    """
    (*hidden_layers, output_layer), outputs = candidate_fit
    if (class_count := outputs.shape[2]) == 1:
        return candidate_fit
    transform, offsets = np.eye(class_count), np.zeros(class_count)
    weighted_outputs, labels = outputs[-1, examples.weights > 0], examples.labels[examples.weights > 0]
    for label in set(labels.tolist()) - {gamma_label}:
        margins = weighted_outputs[:, label] - weighted_outputs[:, gamma_label]
        gap_start, gap_stop = np.quantile(margins[labels != label], 0.999), np.quantile(margins[labels == label], 0.05)
        if gap_stop > gap_start + _MIN_ISOLATED_GAP:
            transform[label, [label, gamma_label]] = _ISOLATED_GAIN, 1 - _ISOLATED_GAIN
            offsets[label] = -_ISOLATED_GAIN * gap_start
    layer = Affine(transform @ output_layer.weights, transform @ output_layer.biases + offsets)
    return CandidateFit((*hidden_layers, layer), (outputs @ transform.T + offsets).astype(np.float32))


def add_cut(
    model: Model, outputs: NDArray[np.float32], examples: Examples, folds: Indices, roles: ClassRoles, leakage: float
) -> Model:
    """Add a cut that passes a specified fraction of the gammas at each energy.

    Args:
        model: The quantized model.
        outputs: The outputs by network, example and output. Network k was fitted without fold k, and the last network
            is the model's.
        examples: The training examples.
        folds: The fold of each example.
        roles: The gamma class, which must be set, and the mixed classes.
        leakage: The fraction of gammas that may pass.

    Returns:
        A copy of `model` with the cut.
    """
    assert roles.gamma is not None
    background, sign = (roles.gamma, 1) if outputs.shape[2] > 1 else (None, 1 - 2 * roles.gamma)
    scores = np.array([sign * compute_margins(output.astype(float), background) for output in outputs])
    charges = map_batches(examples.records, lambda records: model.conditioning.extract_pulses(records).sum(axis=1))
    knots = Knots.from_charges(charges[examples.band_weights > 0]).log_charges
    cuts = [
        np.interp(knots, *_fit_class_cut(label, scores, charges, examples, folds, roles, leakage))
        for label in range(len(model.classes))
        if label != roles.gamma
    ]
    # Each class's cut lies above the gammas, so the lowest suffices.
    values = np.rint(sign * np.min(cuts, axis=0) * model.decision.unit).clip(-MAX_KNOT, MAX_KNOT)
    update = {"cut": Cut(first=int(knots[0]), knots=values.astype(int).tolist()), "background": background}
    return model.model_copy(update={"decision": model.decision.model_copy(update=update)})


def _fit_class_cut(
    label: int, scores: Floats, charges: Floats, examples: Examples, folds: Indices, roles: ClassRoles, leakage: float
) -> tuple[Floats, Floats]:
    """Return the knots, as log charges, and the cut at each that separates the class `label` from the gammas."""
    is_gamma = examples.labels == roles.gamma
    # Copies below the fitted energies define the band there, but their tail is not that of measured pulses.
    is_in_fitted_range = ~examples.is_attenuated | (examples.slices >= examples.slices[examples.weights > 0].min())
    rows = np.flatnonzero((examples.band_weights > 0) & (is_gamma | (examples.labels == label)))
    weights = examples.band_weights[rows]
    fit = fit_bands(scores[-1, rows], charges[rows], is_gamma[rows], label in roles.mixed, weights)
    deviations = _standardise_out_of_fold(fit, scores[:-1, rows], folds[rows], weights)
    is_counted = _select_tail_events(fit, (is_gamma & is_in_fitted_range)[rows], weights)
    tail = _estimate_tail(deviations[is_counted], weights[is_counted], leakage)
    widening = compute_widening(fit, charges[rows][(is_gamma & ~examples.is_attenuated)[rows]])
    return np.asarray(fit.knots.log_charges, dtype=np.float64), compute_cuts(fit, tail * widening)


def _standardise_out_of_fold(fit: BandFit, fold_scores: Floats, folds: Indices, weights: Floats) -> Floats:
    """Return each event's distance above the gamma band in sigmas, from the network that was fitted without it.

    A network scores its training gammas slightly lower than other gammas.
    """
    deviations = np.empty(len(folds))
    for fold, scores in enumerate(fold_scores):
        is_in_fold = folds == fold
        band = fit_band(scores, fit.knots, weights * fit.gamma_probabilities * (~is_in_fold + 1e-3))
        deviations[is_in_fold] = band.standardise(scores, fit.knots)[is_in_fold]
    return deviations


def _select_tail_events(fit: BandFit, is_gamma: Mask, weights: Floats) -> Mask:
    """Select the gammas for the tail estimate: those where the bands overlap if there are enough, otherwise all."""
    is_counted = is_gamma & ~(fit.is_resolved & (fit.neutron_probabilities > 0.5))
    is_overlapping = is_counted & (fit.knots.interpolate(fit.separations) < 3)
    return is_overlapping if weights[is_overlapping].sum() > 20 * _MIN_TAIL_COUNT else is_counted


def _estimate_tail(deviations: Floats, weights: Floats, leakage: float) -> float:
    """Return the deviation that the fraction `leakage` exceeds, and at least that of a Gaussian."""
    order = np.argsort(-deviations)
    total = weights.sum()
    survival = np.cumsum(weights[order]) / total
    gaussian_deviation = float(-ndtri(leakage))
    measurable_leakage = min(max(leakage, _MIN_TAIL_COUNT / total), 0.25)
    start, inner_deviation = np.interp(
        [measurable_leakage, min(4 * measurable_leakage, 0.5)], survival, deviations[order]
    )
    # Beyond the data, extrapolate the tail with its slope relative to a Gaussian.
    slope = (start - inner_deviation) / (
        ndtri(min(4 * measurable_leakage, 0.5)) - ndtri(measurable_leakage) or math.inf
    )
    return max(float(start + max(slope, 1) * (gaussian_deviation + ndtri(measurable_leakage))), gaussian_deviation)


def compute_widening(fit: BandFit, measured_charges: Floats) -> Floats:
    """Return a factor on the gamma tail for each knot. Measured pulses have a longer tail than attenuated copies."""
    min_log_charge = compute_log_charge(measured_charges).min(initial=fit.knots.log_charges[-1])
    factors: Floats = 1 + _WIDENING_PER_OCTAVE * ((min_log_charge - fit.knots.log_charges) / OCTAVE).clip(0, 2)
    return factors


def compute_cuts(fit: BandFit, tail: Floats) -> Floats:
    """Return the cut at each knot, given the gammas' `tail` there in sigmas."""
    gamma_band, neutron_band = fit.gamma, fit.neutron
    gamma_edge = gamma_band.mean + tail * gamma_band.sigma
    neutron_edge = neutron_band.mean - _NEUTRON_EDGE_SIGMAS * neutron_band.sigma
    margin = _MARGIN_STANDARD_ERRORS * np.hypot(
        gamma_band.mean_error, tail * gamma_band.sigma * gamma_band.log_sigma_error
    )
    min_cuts = gamma_edge + np.minimum(margin, _MIN_MARGIN_SIGMAS * gamma_band.sigma)
    # Where the bands are far apart, the middle of the gap leaks less and tolerates more drift.
    preferred_cuts = np.minimum((gamma_edge + margin + neutron_edge) / 2, neutron_edge)
    cuts: Floats = np.maximum(min_cuts, preferred_cuts)
    return cuts
