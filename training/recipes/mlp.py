"""The multilayer perceptron on samples of Garcia et al."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.evaluation.float_reference import Affine, FloatNetwork
from pulsesmith.model import Conditioning, Decision, Dense, Floats, Indices, Model, Records, Window
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.batches import iter_batches
from pulsesmith.model.model import validate_stages
from pulsesmith.model.stages.registry import Features
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.like.comparison import compare_with_new_fit
from pulsesmith.training.preparation.window import estimate_window_layout
from pulsesmith.training.quantization import remove_dead_units

_MIN_OVERLAP = 0.8


class LabelledPoints(NamedTuple):
    """The conditioned points of events, which are integers, and each event's class."""

    points: NDArray[np.float32]
    labels: Indices


class MlpStages(NamedTuple):
    """The trained stages. Float layers take unscaled points, and with two classes the last has one output."""

    float_layers: tuple[Affine, ...]
    """The network before any quantization or pruning."""
    features: Features
    layers: tuple[Dense, ...]
    decision: Decision
    unpruned_layers: tuple[Dense, ...] = ()
    """The integer layers of an earlier stage, for comparison."""


def fit_mlp(context: TrainingContext) -> FitResult:
    """Estimate the window and train by the recipe. Return the fit for `context`, or raise `PulsesmithError`."""
    data, like = context.data, context.settings.like_model
    conditioning = like.conditioning if like else estimate_window_layout(context).conditioning
    if context.settings.normalise and not like:
        area = INT16.high - conditioning.fraction_allowance
        conditioning = conditioning.model_copy(update={"normalise": "area", "area": area})
    # An imported network may requantize the points.
    compute_inputs = partial(_compute_inputs, conditioning, like.features if like else UNSCALED_SAMPLES)
    validate_stages(data.input, conditioning, UNSCALED_SAMPLES)
    training_set, validation_set = (
        _extract_points(context, compute_inputs, conditioning.window.points, event_indices)
        for event_indices in (context.training_indices, context.validation_indices)
    )
    # torch and TensorFlow take seconds to load, so the input is validated first.
    if context.settings.recipe == "paper":
        from pulsesmith.training.recipes.paper_mlp import train_paper_mlp

        stages = train_paper_mlp(context, training_set, validation_set)
    else:
        from pulsesmith.training.networks.pruned_mlp import train_pruned_mlp

        stages = train_pruned_mlp(context, training_set)

    def build_model(layers: tuple[Dense, ...]) -> Model:
        fields = {
            "features": stages.features,
            "layers": layers if like else remove_dead_units(layers),
            "decision": stages.decision,
        }
        return Model.model_validate(
            {"classes": data.classes, "input": data.input, "conditioning": conditioning} | fields
        )

    comparison_classifiers = (
        {"unpruned network": partial(_predict_labels, build_model(stages.unpruned_layers))}
        if stages.unpruned_layers
        else {}
    )
    fit = FitResult(
        build_model(stages.layers),
        FloatNetwork(compute_inputs, stages.float_layers),
        comparison_classifiers,
    )
    # A second fit doubles the time, and can be much better only with another window.
    if (
        like
        and _measure_overlap(estimate_window_layout(context).conditioning.window, conditioning.window) < _MIN_OVERLAP
    ):
        return compare_with_new_fit(fit, context, fit_mlp)
    return fit


def _measure_overlap(first: Window, second: Window) -> float:
    """Return the samples that two windows share, as a fraction of the samples that they span."""
    starts, stops = (first.start, second.start), (first.stop, second.stop)
    return (min(stops) - max(starts)) / (max(stops) - min(starts))


def _compute_inputs(conditioning: Conditioning, features: Features, records: Records) -> Floats:
    return features(conditioning(records))


def _predict_labels(model: Model, records: Records) -> Indices:
    return model.reference(records)["label"].astype(np.intp)


def _extract_points(
    context: TrainingContext, compute_inputs: Callable[[Records], Floats], point_count: int, event_indices: Indices
) -> LabelledPoints:
    points = np.empty((len(event_indices), point_count), dtype=np.float32)
    for batch in iter_batches(len(event_indices), max(points.shape[1], context.data.input.record_length // 16)):
        points[batch] = compute_inputs(context.data.records[event_indices[batch]])
    return LabelledPoints(points, context.data.labels[event_indices])
