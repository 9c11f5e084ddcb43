"""The default recipe for one unlabelled run of neutrons and gammas."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import override

import numpy as np
from scipy.special import ndtri

from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.float_reference import Affine, FloatNetwork
from pulsesmith.labelling.band_fit import BandFit, Mask, fit_assigned_bands, fit_bands
from pulsesmith.model import Floats, Indices, Model, Records
from pulsesmith.model.provenance import BandResults
from pulsesmith.model.stages.energy import KNOT_STEP, MAX_KNOT, Cut, compute_log_charge
from pulsesmith.training.calibration.cut import compute_cuts, compute_widening
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.options import DEFAULT_GAMMA_LEAKAGE
from pulsesmith.training.preparation.band_examples import build_attenuated_examples, build_soft_examples
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.class_roles import ClassRoles
from pulsesmith.training.preparation.events import select_events
from pulsesmith.training.preparation.geometry import measure_geometry
from pulsesmith.training.preparation.matching import Examples
from pulsesmith.training.preparation.self_labelling import (
    CLASSES,
    GAMMA_LABEL,
    assign_band_labels,
    find_resolved_range,
    fit_index_bands,
    require_gamma_tail,
    require_two_bands,
)
from pulsesmith.training.quantization import quantize_network
from pulsesmith.training.recipes.default import TrainingSet, classify_in_float, fill_padding
from pulsesmith.training.search.candidates import Candidate, CandidateBuilder

# The fraction of the resolved events that a refit may move to the other band before it counts as diverged.
_MAX_CHANGED_FRACTION = 0.2
# The gamma copies near a knot that may pass its Gaussian cut: a count, or a multiple of the leakage if that is more.
_MAX_OUTLIER_COUNT, _MAX_LEAKAGE_FACTOR = 5, 10
_LEAKAGE_NOTE = (
    "The gamma leakage is an estimate from the fitted gamma band, and the true leakage can be several times higher. "
    "To measure it, `evaluate` the model on a gamma source's run."
)


@dataclass(frozen=True)
class _BandLabelledSet(TrainingSet):
    """Events that are labelled by their probabilities in a band fit."""

    bands: BandFit
    has_unresolved_events: bool
    """Whether the measured events below the resolved energies are examples too."""

    @cached_property
    def copies(self) -> Examples:
        assert self.rejection
        return build_attenuated_examples(
            self.context, self.geometry, self.events, self.bands, self.rejection.smallest_charge
        )

    @cached_property
    @override
    def examples(self) -> Examples:
        examples = build_soft_examples(self.context.data.records, self.events, self.bands)
        if not self.has_unresolved_events:
            examples = examples._replace(weights=examples.weights * (examples.slices >= self.copies.slices.max()))
        return Examples._make(map(np.concatenate, zip(examples, self.copies, strict=True)))

    def build_default_candidate(self) -> Candidate:
        """Return the fixed gates with one linear layer."""
        return CandidateBuilder(self.context, self.geometry, self.examples).build_default()


def fit_self_labelled_model(context: TrainingContext) -> FitResult:
    """Fit a model to the labels of a band fit, and set its cut from the gamma band of its own scores.

    Returns the fit for `context`, whose dataset has one class. Raises `PulsesmithError` if the run has only one band.
    """
    data, settings = context.data, context.settings
    geometry = measure_geometry(context)
    context = fill_padding(context, geometry)
    events, rejection = select_events(context, geometry)
    assert rejection
    records, roles = context.data.records[events.indices], ClassRoles(GAMMA_LABEL, ())
    require_two_bands(bands := fit_index_bands(context, geometry, events))
    require_gamma_tail(context, geometry, events, bands)

    # Where the index does not resolve the bands, its labels would teach a model to reproduce its noise.
    training_set = _BandLabelledSet(context, geometry, events, roles, rejection, bands, has_unresolved_events=False)
    candidate = training_set.build_default_candidate()
    [(layers, _)] = training_set.fit_candidates([candidate], context, "labels")
    model = quantize_network(layers, CLASSES, data.input, candidate.conditioning, candidate.features)
    network = FloatNetwork(candidate.compute_features, layers)
    bands = _refit_bands(bands, *_measure_events(model, network, records))

    training_set = replace(training_set, bands=bands, has_unresolved_events=True)
    # Without true labels, a ranking of candidates would only measure their agreement with the first model.
    candidates = (
        [training_set.build_default_candidate()] if settings.model == "auto" else training_set.build_candidates()
    )
    fits = training_set.fit_candidates(candidates, context, "model")
    candidate, layers, notes = candidates[0], fits[0].layers, training_set.select_fit(candidates, fits)[2]
    model, network = (
        training_set.quantize_layers(layers, candidate, CLASSES),
        FloatNetwork(candidate.compute_features, layers),
    )
    scores, charges = _measure_events(model, network, records)
    bands = _refit_bands(bands, scores, charges)

    labels = assign_band_labels(bands, scores, compute_log_charge(charges))
    leakage = settings.gamma_leakage or DEFAULT_GAMMA_LEAKAGE
    cut = _fit_cut(model, network, training_set.copies, bands, (scores, charges), leakage)
    rejection = training_set.fit_final_rejection(candidate, records, labels)
    decision = model.decision.model_copy(update={"cut": cut})
    model = model.model_copy(update={"decision": decision, "rejection": rejection})
    label_records = partial(_label_records, model, network, bands)
    classes = settings.like_model.classes if settings.like_model else CLASSES
    is_reversed = classes[GAMMA_LABEL].casefold() != CLASSES[GAMMA_LABEL]
    gamma_name, neutron_name = classes[::-1] if is_reversed else classes
    model = model.model_copy(update={"classes": (gamma_name, neutron_name)})
    provenance_fields = {
        "self_labelled": True,
        "gamma": gamma_name,
        "mixed": neutron_name,
        "gamma_leakage": leakage,
        "bands": _summarize_bands(bands, charges, scores * decision.unit > cut(charges)),
        "notes": (*notes, _LEAKAGE_NOTE),
        **replace(training_set, events=events._replace(labels=labels)).measure_charge_ranges(model),
    }
    if is_reversed:
        *hidden_layers, (weights, biases) = layers
        model = _reverse_classes(model, cut)
        network = FloatNetwork(candidate.compute_features, (*hidden_layers, Affine(-weights, -biases)))
    return FitResult(
        model,
        partial(classify_in_float, model, network),
        provenance_fields=provenance_fields,
        label_records=lambda batch: label_records(batch) ^ is_reversed,
    )


def _reverse_classes(model: Model, cut: Cut) -> Model:
    """Return `model` with its two classes exchanged, and so with its output and its `cut` negated."""
    *hidden_layers, layer = model.layers
    parameters = {"weights": (tuple(-weight for weight in layer.weights[0]),), "biases": (-layer.biases[0],)}
    decision = model.decision.model_copy(update={"cut": Cut(first=cut.first, knots=tuple(-knot for knot in cut.knots))})
    layers = (*hidden_layers, layer.model_copy(update=parameters))
    return model.model_copy(update={"classes": model.classes[::-1], "layers": layers, "decision": decision})


def _refit_bands(previous_bands: BandFit, scores: Floats, charges: Floats) -> BandFit:
    """Return the band fit of `scores` at `charges`, or raise `PulsesmithError` if it has one band or diverges."""
    bands = fit_bands(scores, charges, initial_neutrons=previous_bands.neutron_probabilities > 0.5)
    # An outlier above the neutron band has a low probability in both bands, and must not widen the gamma band.
    is_neutron = previous_bands.neutron_probabilities > previous_bands.gamma_probabilities

    def compute_changed_fraction(fit: BandFit) -> float:
        return float(np.mean(((fit.neutron_probabilities > 0.5) != is_neutron)[previous_bands.is_distinct]))

    # Splitting a large, skewed capture peak into both bands can have a higher likelihood than the true assignment.
    if compute_changed_fraction(bands) > _MAX_CHANGED_FRACTION:
        bands = fit_assigned_bands(scores, charges, is_neutron)
    require_two_bands(bands)
    if (changed_fraction := compute_changed_fraction(bands)) > _MAX_CHANGED_FRACTION:
        raise PulsesmithError(
            f"--self-label is unstable: a refit moved {changed_fraction:.0%} of the resolved events to the other band; "
            f"the maximum is {_MAX_CHANGED_FRACTION:.0%}. Train on labelled runs as CLASS=FILE"
        )
    return bands


def _fit_cut(
    model: Model,
    network: FloatNetwork,
    copies: Examples,
    bands: BandFit,
    measurements: tuple[Floats, Floats],
    leakage: float,
) -> Cut:
    """Return a cut that passes the fraction `leakage` of a Gaussian gamma band.

    Where the bands overlap, `bands` can assign the upper gammas to the neutrons. So the scores and charges of its
    events, `measurements`, are fitted again with the gammas among `copies` as a gamma run, scored by `network`.
    At the energies of the copies, the higher of the two fits' cuts applies.
    """
    is_gamma, event_count = copies.labels == GAMMA_LABEL, len(bands.is_distinct)
    copy_measurements = _measure_events(model, network, copies.records[is_gamma])
    scores, charges = np.concatenate([measurements, copy_measurements], axis=1)
    weights = np.append(np.ones(event_count), copies.band_weights[is_gamma])
    is_neutron = np.pad(bands.neutron_probabilities > 0.5, (0, len(scores) - event_count))
    joint_bands = fit_bands(scores, charges, np.arange(len(scores)) >= event_count, True, weights, is_neutron)
    knots, resolved_range = joint_bands.knots.log_charges, np.array(find_resolved_range(bands, measurements[1]))
    # Below the resolved range no measured event is known to be a gamma, so the margin grows with the distance.
    cuts, joint_cuts = (
        np.interp(
            knots, fit.knots.log_charges, compute_cuts(fit, -ndtri(leakage) * compute_widening(fit, resolved_range))
        )
        for fit in (bands, joint_bands)
    )
    has_copies = knots < compute_log_charge(resolved_range)[0] + KNOT_STEP
    cuts = np.where(has_copies, np.maximum(cuts, joint_cuts), cuts)
    cuts = _raise_cuts_above_outliers(knots, cuts, *copy_measurements, leakage)
    values = np.rint(cuts * model.decision.unit).clip(-MAX_KNOT, MAX_KNOT)
    return Cut(first=int(knots[0]), knots=values.astype(int).tolist())


def _raise_cuts_above_outliers(knots: Indices, cuts: Floats, scores: Floats, charges: Floats, leakage: float) -> Floats:
    """Return `cuts`, raised at those `knots` where far more than `leakage` of the gammas' `scores` at `charges` pass.

    Noise misaligns some small pulses of a slow scintillator, whose scores then lie far outside the Gaussian band.
    """
    log_charges, raised_cuts = compute_log_charge(charges).astype(float), cuts.copy()
    margins = scores - np.interp(log_charges, knots, cuts)
    for index, knot in enumerate(knots):
        nearby_margins = margins[np.abs(log_charges - knot) < KNOT_STEP]
        max_count = max(_MAX_OUTLIER_COUNT, _MAX_LEAKAGE_FACTOR * leakage * len(nearby_margins))
        if np.count_nonzero(nearby_margins > 0) > max_count:
            raised_cuts[index] += np.quantile(nearby_margins, 1 - leakage)
    return raised_cuts


def _measure_events(model: Model, network: FloatNetwork, records: Records) -> tuple[Floats, Floats]:
    """Return the score before the cut and the charge of each of `records`."""
    scores, charges = map_batches(
        records, lambda batch: np.column_stack([network.compute_outputs(batch), model.conditioning(batch).charge])
    ).T
    return scores, charges


def _label_records(model: Model, network: FloatNetwork, bands: BandFit, records: Records) -> Indices:
    scores, charges = _measure_events(model, network, records)
    return assign_band_labels(bands, scores, compute_log_charge(charges))


def _summarize_bands(bands: BandFit, charges: Floats, is_accepted: Mask) -> BandResults:
    """Return the resolved range and the composition of `bands`. `is_accepted` marks the events above the cut."""
    (low, high), probabilities = find_resolved_range(bands, charges), bands.neutron_probabilities
    # Four digits keep the last bits of floating-point sums out of the model file.
    return BandResults(
        resolved_charges=(int(low), int(high)),
        resolved_fraction=round(float(np.mean((low <= charges) & (charges <= high))), 4),
        neutron_fraction=round(float(probabilities.mean()), 4),
        efficiency=round(float(np.average(is_accepted, weights=probabilities)), 4),
    )
