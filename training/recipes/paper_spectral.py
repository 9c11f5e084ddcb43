"""The frequency-domain models of Ai et al., trained as in that paper."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.record_layout import subsample_events
from pulsesmith.evaluation.float_reference import FloatNetwork, compute_spectra
from pulsesmith.model import Indices, Records, Spectrum
from pulsesmith.model.model import validate_stages
from pulsesmith.model.stages.spectrum import compute_l1_magnitude
from pulsesmith.training.context import FitResult, TrainingContext
from pulsesmith.training.preparation.spectra import LabelledSpectra, compute_shifted_spectra
from pulsesmith.training.preparation.window import WindowLayout, estimate_window_layout
from pulsesmith.training.quantization import quantize_network

if TYPE_CHECKING:
    from pulsesmith.training.networks.spectral import SpectralNetwork


def fit_paper_spectral(context: TrainingContext) -> FitResult:
    """Estimate the window, fit in floating point and quantize.

    Return the fit for `context`, or raise `PulsesmithError`.
    """
    features = Spectrum(kind="spectrum", size=context.settings.max_point_count)
    layout = _build_layout(context, features)
    layers = _train_network(context, layout).fold_layers()
    return FitResult(
        quantize_network(layers, context.data.classes, context.data.input, layout.conditioning, features),
        FloatNetwork(partial(compute_spectra, layout.conditioning, features.size), layers),
        {
            variant: partial(_classify_with_variant, replace(context, task=variant), layout)
            for variant in context.settings.also
        },
    )


def _build_layout(context: TrainingContext, features: Spectrum) -> WindowLayout:
    unscaled_conditioning, starts = estimate_window_layout(context)
    conditioning = unscaled_conditioning.model_copy(update={"area": features.max_area, "normalise": "charge"})
    validate_stages(context.data.input, conditioning, features)
    if not context.settings.is_normalised:
        records = context.data.records[subsample_events(context.training_indices, context.data.input.record_length)]
        median_charge = np.median(np.abs(unscaled_conditioning.extract_pulses(records)).sum(axis=1))
        conditioning = conditioning.model_copy(
            update={"normalise": "none", "nominal_charge": max(round(median_charge), 1)}
        )
    return WindowLayout(conditioning, starts)


def _classify_with_variant(context: TrainingContext, layout: WindowLayout, records: Records) -> Indices:
    """Fit the variant that `context.task` names, and return its labels for `records`."""
    network = _train_network(replace(context, validation_indices=context.validation_indices[:0]), layout, context.task)
    start = layout.conditioning.window.start
    deployed_layout = layout._replace(starts=range(start, start + 1))
    return network.predict_labels(
        _compute_inputs(context, deployed_layout, records, np.arange(len(records)), context.task)[0]
    )


def _train_network(context: TrainingContext, layout: WindowLayout, variant: str = "") -> SpectralNetwork:
    on_epoch, (records, labels) = context.start_stage(), (context.data.records, context.data.labels)
    from pulsesmith.training.networks import spectral  # torch takes seconds to load, so the input is validated first.

    training_set, validation_set = (
        LabelledSpectra(_compute_inputs(context, layout, records, event_indices, variant), labels[event_indices])
        for event_indices in (context.training_indices, context.validation_indices)
    )
    return spectral.train_spectral_network(
        training_set, validation_set, layout.conditioning, context.settings, variant == "sigmoid", on_epoch
    )


def _compute_inputs(
    context: TrainingContext, layout: WindowLayout, records: Records, event_indices: Indices, variant: str
) -> NDArray[np.float32]:
    rng = np.random.default_rng(context.settings.seed)
    magnitude = np.abs if variant == "modulus" else compute_l1_magnitude
    return compute_shifted_spectra(records, event_indices, layout, context.settings.max_point_count, magnitude, rng)
