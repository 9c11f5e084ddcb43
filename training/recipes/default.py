"""The default recipe for the models that classify by pulse shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.float_reference import Affine, FloatNetwork
from pulsesmith.labelling.band_fit import Mask
from pulsesmith.model import Floats, Indices, Model, Records, provenance
from pulsesmith.model.model import validate_stages
from pulsesmith.model.stages.decision import compute_margins
from pulsesmith.model.stages.rejection import Rejection
from pulsesmith.training.calibration.cut import add_cut, amplify_isolated_classes
from pulsesmith.training.calibration.rejections import fit_rejection
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.like.comparison import compare_structures
from pulsesmith.training.like.quantization import quantize_like
from pulsesmith.training.options import DEFAULT_GAMMA_LEAKAGE
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.class_roles import ClassRoles, assign_roles, relabel_events
from pulsesmith.training.preparation.events import Events, select_events
from pulsesmith.training.preparation.geometry import Geometry, measure_geometry
from pulsesmith.training.preparation.matching import Examples, balance_classes, match_classes
from pulsesmith.training.quantization import quantize_network
from pulsesmith.training.search.candidates import Candidate, CandidateBuilder, CandidateFit
from pulsesmith.training.search.ranking import select_candidate

_PRELIMINARY_EPOCHS = 4


def fit_shape_model(context: TrainingContext) -> FitResult:
    """Match the classes, identify mixed runs, fit the candidates, and add rejection rules and a cut to the best.

    Returns the fit for `context`. Raises `PulsesmithError` if the data does not suit the model or the options.
    """
    data, settings = context.data, context.settings
    if len(data.classes) > 2 and settings.model in ("charge-comparison", "fci"):
        raise PulsesmithError(f"--model {settings.model} needs two classes, not {len(data.classes)}")
    geometry = measure_geometry(context)
    context = fill_padding(context, geometry)
    events, rejection = select_events(context, geometry)
    training_set = TrainingSet(context, geometry, events, assign_roles(context, geometry, events), rejection)
    contamination_fraction = 0.0
    if training_set.roles.gamma is not None:
        events, roles, contamination_fraction = relabel_events(
            events, training_set.compute_preliminary_logits(), training_set.roles, data.classes
        )
        if roles != training_set.roles or not np.array_equal(events.labels, training_set.events.labels):
            training_set = replace(training_set, events=events, roles=roles)

    roles, examples, candidates = training_set.roles, training_set.examples, training_set.build_candidates()
    fits = training_set.fit_candidates(candidates, context, f"{len(candidates)} candidates" * (len(candidates) > 1))
    selected_index, ranking, notes = training_set.select_fit(candidates, fits)
    candidate, candidate_fit = candidates[selected_index], fits[selected_index]
    layers, outputs = (
        candidate_fit if roles.gamma is None else amplify_isolated_classes(candidate_fit, examples, roles.gamma)
    )
    model = training_set.quantize_layers(layers, candidate, data.classes)
    metadata: dict[str, object] = {"candidates": ranking}
    if rejection:
        # The first rules only selected the events. The model's rules depend on its own window and on the attenuated
        # copies, so they are fitted again, except for the saturation code: the examples contain no clipped pulses.
        rejection = training_set.fit_final_rejection(
            candidate, examples.records, examples.labels, ~examples.is_attenuated
        )
        model = model.model_copy(update={"rejection": rejection})
        metadata |= training_set.measure_charge_ranges(model)
    if roles.gamma is not None:
        leakage = settings.gamma_leakage or DEFAULT_GAMMA_LEAKAGE
        model = add_cut(model, outputs, examples, training_set.folds, roles, leakage)
        metadata |= {
            "gamma_leakage": leakage,
            "gamma": data.classes[roles.gamma],
            "mixed": data.classes[roles.mixed[0]] if roles.mixed else None,
        }
        notes += training_set.describe_cut(leakage, contamination_fraction)
    elif roles.evidence == "none":
        suggestion = "Name a class gamma to limit its leakage."
        notes.append(f"Neither names nor shapes identify the gammas, so the cut is at even odds. {suggestion}")
    metadata["notes"] = tuple(notes)
    variants = {variant: partial(training_set.classify_with_variant, variant, candidate) for variant in settings.also}
    return FitResult(
        model, partial(classify_in_float, model, FloatNetwork(candidate.compute_features, layers)), variants, metadata
    )


@dataclass(frozen=True)
class TrainingSet:
    """The events under one assignment of labels and roles."""

    context: TrainingContext
    geometry: Geometry
    events: Events
    roles: ClassRoles
    rejection: Rejection | None

    @cached_property
    def examples(self) -> Examples:
        if not self.rejection:
            return balance_classes(self.context, self.events)
        return match_classes(self.context, self.geometry, self.events, self.roles, self.rejection.smallest_charge)

    @cached_property
    def folds(self) -> Indices:
        return self.examples.assign_folds(self.context.settings.seed)

    def build_candidates(self) -> list[Candidate]:
        model_input = self.context.data.input
        candidates = CandidateBuilder(self.context, self.geometry, self.examples).build_all()
        for candidate in candidates:
            validate_stages(model_input, candidate.conditioning, candidate.features)
        return candidates

    def fit_candidates(
        self, candidates: Sequence[Candidate], context: TrainingContext, stage: str = "", has_sigmoid: bool = False
    ) -> list[CandidateFit]:
        on_epoch = context.start_stage(stage)
        # torch takes seconds to load, so the input is validated first.
        from pulsesmith.training.networks.ensemble import fit_ensembles

        return fit_ensembles(candidates, self.examples, self.folds, self.roles, context.settings, on_epoch, has_sigmoid)

    def select_fit(
        self, candidates: Sequence[Candidate], fits: Sequence[CandidateFit]
    ) -> tuple[int, tuple[provenance.Candidate, ...], list[str]]:
        """Return the index of the one of `candidates` to keep, the ranking of their `fits`, and notes on it."""
        arguments = candidates, fits, self.examples, self.folds, self.roles.gamma or 0
        if self.context.settings.like_model:
            return 0, (), compare_structures(*arguments)
        return *select_candidate(*arguments), []

    def quantize_layers(self, layers: Sequence[Affine], candidate: Candidate, classes: tuple[str, ...]) -> Model:
        """Return the integer model of the final `candidate`, with the fitted `layers` and `classes`."""
        if like := self.context.settings.like_model:
            return quantize_like(layers, candidate.features, like).model_copy(update={"classes": classes})
        return quantize_network(layers, classes, self.context.data.input, candidate.conditioning, candidate.features)

    def fit_final_rejection(
        self, candidate: Candidate, records: Records, labels: Indices, is_measured: Mask | None = None
    ) -> Rejection | None:
        """Return the rules for the window of `candidate`. The other parameters are those of `fit_rejection`."""
        assert self.rejection
        geometry, conditioning, block_length = self.geometry, candidate.conditioning, None
        if like := self.context.settings.like_model:
            if not like.rejection:
                return None
            geometry, block_length = geometry.convert_anchors(conditioning, records), like.rejection.pile_up.block
        data, saturation = self.context.data, self.rejection.saturation
        return fit_rejection(records, labels, conditioning, geometry, data, is_measured, saturation, block_length)

    def compute_preliminary_logits(self) -> Floats:
        """Return each event's logit for each class, from a short fit of linear gates."""
        settings = self.context.settings.replace_values(epochs=_PRELIMINARY_EPOCHS)
        candidate = CandidateBuilder(self.context, self.geometry, self.examples).build_default()
        [candidate_fit] = self.fit_candidates(
            [candidate], replace(self.context, settings=settings, progress=lambda *_: None)
        )
        outputs = candidate_fit.outputs[-1, ~self.examples.is_attenuated].astype(float)
        return np.pad(outputs, [(0, 0), (int(outputs.shape[1] == 1), 0)])

    def measure_charge_ranges(self, model: Model) -> dict[str, dict[str, int]]:
        """Return the minimum and maximum charge of each class's measured events, excluding a few outliers."""
        min_charges, max_charges = {}, {}
        for label, name in enumerate(model.classes):
            class_events = self.events.select(self.events.labels == label)
            sorted_indices = class_events.indices[class_events.charges.argsort()]
            last_index = len(class_events.indices) - 1
            extreme_indices = sorted_indices[[min(max(last_index // 100, 2), last_index), max(last_index - 2, 0)]]
            min_charges[name], max_charges[name] = sorted(
                model.conditioning(self.context.data.records[extreme_indices]).charge.astype(int).tolist()
            )
        return {"real_down_to": min_charges, "real_up_to": max_charges}

    def describe_cut(self, leakage: float, contamination_fraction: float) -> Iterator[str]:
        """Yield a note for each assumption behind the cut."""
        assert self.roles.gamma is not None
        classes, settings = self.context.data.classes, self.context.settings
        name, gamma_count = classes[self.roles.gamma], int(np.count_nonzero(self.events.labels == self.roles.gamma))
        if self.roles.evidence != "names":
            yield f"The cut limits the leakage of {name!r}, which is assumed to be gammas. --even-odds sets no cut."
        for label in self.roles.mixed if not settings.mixed else ():
            yield f"The {classes[label]} run has two bands, so it was fitted as a mixed run that also contains {name}."
        if gamma_count * leakage < 3:
            yield (
                f"The {gamma_count:,} distinct {name} events cannot measure a leakage of {leakage:g}, which needs "
                f"{3 / leakage:,.0f}: the cut extrapolates their tail, with a wider margin."
            )
        if contamination_fraction > leakage / 2:
            yield (
                f"{contamination_fraction:.2%} of the {name} run lies within the other class's band, as background or "
                "pile-up would. Those events pass the cut in addition to the leakage."
            )

    def classify_with_variant(self, variant: str, candidate: Candidate, records: Records) -> Indices:
        """Fit `candidate` with a `variant` from Ai et al. and return its labels for `records`."""
        candidate = replace(candidate, magnitude=np.abs) if variant == "modulus" else candidate
        [candidate_fit] = self.fit_candidates(
            [candidate], replace(self.context, task=variant), has_sigmoid=variant == "sigmoid"
        )
        network = FloatNetwork(candidate.compute_features, candidate_fit.layers, variant == "sigmoid")
        return map_batches(records, lambda batch: network(batch)[0])


def fill_padding(context: TrainingContext, geometry: Geometry) -> TrainingContext:
    """Replace the records' zero padding with the baseline, since a shift would move it into the window."""
    records = context.data.records
    if not (padding_length := records.shape[1] - geometry.pulse.length):
        return context
    filled_records = np.pad(records[:, :-padding_length], [(0, 0), (0, padding_length)], mode="mean", stat_length=4)
    return replace(context, data=replace(context.data, records=filled_records))


def classify_in_float(model: Model, float_network: FloatNetwork, records: Records) -> tuple[Indices, Floats]:
    """Return the labels and scores of `float_network`, with the cut and rejection rules of `model`."""
    decision, outputs, pulse = model.decision, float_network.compute_outputs(records), model.conditioning(records)
    assert decision.kind == "margin"
    scores = compute_margins(outputs, decision.background) - (
        decision.cut(pulse.charge) / decision.unit if decision.cut else 0
    )
    labels = decision.select_labels(outputs, scores)
    if model.rejection:
        labels = np.where(model.rejection(pulse, model.conditioning.sign), len(model.classes), labels)
    return labels, scores
