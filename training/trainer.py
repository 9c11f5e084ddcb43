"""The steps of a training run: split the data, fit a model, and evaluate it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.record_layout import find_pulse, subsample_events
from pulsesmith.errors import prefix_errors
from pulsesmith.evaluation.confusion import (
    PREDICTION,
    compute_predictions,
    count_changed_decisions,
    summarize_predictions,
)
from pulsesmith.evaluation.fingerprints import compute_fingerprints
from pulsesmith.evaluation.hash_split import Keys, compute_split_keys, split_by_keys
from pulsesmith.evaluation.mixed_run import find_gamma_label, fit_run_bands
from pulsesmith.evaluation.report.report_data import Proportion
from pulsesmith.inference.run_signature import measure_run_signature
from pulsesmith.model import Indices, Model, Records
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.class_roles import is_height_discriminating
from pulsesmith.model.loadable.structure import adopt_structure
from pulsesmith.model.provenance import HeldOutResults, MixedRunResults, Provenance, RunSignature, SourceAdc
from pulsesmith.training.calibration.front_end import add_front_end
from pulsesmith.training.calibration.gamma_response import add_gamma_response
from pulsesmith.training.context import FitResult, Progress, TrainingContext
from pulsesmith.training.diagnostics import diagnose_model
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.energy import fit_energy_calibration
from pulsesmith.training.registry import MODELS, RECIPES

_MAX_ZERO_CHARGE_FRACTION = 0.05


@dataclass(frozen=True)
class Trainer:
    """One training run on a loaded dataset."""

    data: Dataset
    settings: TrainingOptions
    progress: Progress
    runs: Sequence[tuple[str, Records]]
    """The events of each class in each recording, with the class's name, before any energy window."""
    notes: tuple[str, ...] = ()
    """Notes on the input data, for the model's `training.notes`."""
    source_adc: SourceAdc | None = None
    """The digitizer that recorded the events, if `data` was converted to another."""

    def run(self) -> Model:
        """Return the integer model with its held-out results, or raise `PulsesmithError` if it cannot be fitted."""
        data, settings = self.data, self.settings
        data.require_events(settings.folds or 2)
        keys = compute_split_keys(data.records, settings.seed)
        (training_indices, validation, held_out_indices), thresholds = split_by_keys(
            keys, data.labels, RECIPES[settings.recipe].split_ratios
        )
        fit = fit_model(TrainingContext(data, settings, training_indices, validation, self.progress))
        runs = self.runs
        if fit.label_records:
            # The run was split as one class, so that its held-out events do not depend on the fitted labels.
            data = replace(data, labels=fit.label_records(data.records), classes=fit.model.classes)
            thresholds = dict.fromkeys(range(len(data.classes)), thresholds[0])
            runs = [*runs, *((name, data.records[data.labels == label]) for label, name in enumerate(data.classes))]
        predictions = compute_predictions(fit.model, fit.float_reference, data.records)
        if (fraction := np.mean(predictions["charge"] <= 0)) > _MAX_ZERO_CHARGE_FRACTION:
            warnings.warn(
                f"{fraction:.0%} of the events have no positive charge, so their labels are unreliable: "
                "check the polarity, baseline and window, and whether the trigger fires on noise",
                stacklevel=3,
            )
        signature = self._measure_signature(fit.model, training_indices, runs)
        provenance = Provenance(
            model=settings.model,
            recipe=settings.recipe,
            seed=settings.seed,
            trained_on=len(training_indices),
            held_out=summarize_predictions(
                predictions[held_out_indices], data.labels[held_out_indices], len(data.classes)
            ),
            changed_decisions=count_changed_decisions(predictions),
            events=len(predictions),
            cross_validation=self._cross_validate(keys, settings.folds) if settings.folds else None,
            float_only_errors={
                name: int(np.count_nonzero(classifier(data.records[held_out_indices]) != data.labels[held_out_indices]))
                for name, classifier in fit.comparison_classifiers.items()
            },
            fingerprints=compute_fingerprints(data.records, training_indices),
            held_out_thresholds={data.classes[label]: threshold for label, threshold in thresholds.items()},
            run_signature=signature,
            source_adc=self.source_adc,
        ).model_copy(update=fit.provenance_fields)
        # Training may have detected a mixed run that the settings do not name.
        settings = settings.replace_values(mixed=provenance.mixed or settings.mixed)
        all_notes = (
            *self.notes,
            *_describe_repetition(signature),
            *provenance.notes,
            *diagnose_model(fit.model, data, settings, held_out_indices),
        )
        model, mixed_run = fit.model.model_copy(update={"training": provenance}), None
        if provenance.mixed and not provenance.self_labelled:
            mixed_run = self._measure_mixed_run(
                model, provenance.mixed, signature, predictions["label"], held_out_indices
            )
        provenance = provenance.model_copy(update={"notes": all_notes, "mixed_run": mixed_run})
        model_fields = {
            "training": provenance,
            "calibration": fit_energy_calibration(model, data, settings, training_indices),
        }
        with translate_validation_error("cannot set the trigger"):
            model = add_front_end(fit.model.model_copy(update=model_fields), data, settings, training_indices)
        if like := settings.like_model:
            with prefix_errors("cannot keep the structure of --like"):
                model = adopt_structure(model, like)
        return add_gamma_response(model, data, training_indices)

    def _measure_signature(
        self, model: Model, training_indices: Indices, runs: Sequence[tuple[str, Records]]
    ) -> RunSignature:
        records, conditioning = self.data.records, model.conditioning
        sample = records[subsample_events(training_indices, records.shape[1])]
        pulse, baseline = find_pulse(sample, conditioning.polarity, self.settings.baseline)
        return measure_run_signature(
            runs,
            conditioning.polarity,
            conditioning.baseline or baseline,
            pulse.length,
            by_class=is_height_discriminating(self.data.classes),
        )

    def _measure_mixed_run(
        self,
        model: Model,
        mixed_class: str,
        signature: RunSignature,
        predictions: NDArray[np.uint8],
        held_out_indices: Indices,
    ) -> MixedRunResults:
        """Fit the bands to all events, and measure leakage and efficiency on the held-out events."""
        data = self.data
        gamma_label = find_gamma_label(model, mixed_class)
        mixed_label = model.classes.index(mixed_class)
        is_accepted = predictions < len(model.classes)
        runs = [np.flatnonzero(is_accepted & (data.labels == label)) for label in (gamma_label, mixed_label)]
        leakage = Proportion.from_mask(predictions[np.intersect1d(runs[0], held_out_indices)] != gamma_label)
        bands = fit_run_bands(model, data.records, runs[0], runs[1], signature.sign, signature.baseline)
        composition = bands and bands.estimate_composition(
            predictions[bands.events] == mixed_label, np.isin(bands.events, held_out_indices)
        )
        # Four digits keep the last bits of floating-point sums out of the model file.
        low, high, *estimates = (float(f"{value:.4g}") for value in (*leakage.interval, *(composition or ())))
        return MixedRunResults(
            leaked_count=leakage.count,
            gamma_count=leakage.total,
            leakage_interval=(low, high),
            **dict(zip(("neutron_fraction", "efficiency"), estimates, strict=False)),
        )

    def _cross_validate(self, keys: Keys, fold_count: int) -> HeldOutResults:
        data = self.data
        predictions = np.zeros(len(data.labels), dtype=PREDICTION)
        for fold_number, fold in enumerate(split_by_keys(keys, data.labels, [1] * fold_count).partitions, start=1):
            training_indices = np.setdiff1d(np.arange(len(predictions)), fold)
            fit = fit_model(
                TrainingContext(
                    data,
                    self.settings,
                    training_indices,
                    training_indices[:0],
                    self.progress,
                    f"fold {fold_number} of {fold_count}",
                )
            )
            predictions[fold] = compute_predictions(fit.model, fit.float_reference, data.records[fold])
        return summarize_predictions(predictions, data.labels, len(data.classes))


def _describe_repetition(signature: RunSignature) -> list[str]:
    """Return a note if a training run stores each sample more than once."""
    if (repeat_count := max(signature.repeat_counts)) == 1:
        return []
    subject = "The data" if len(signature.repeat_counts) == 1 else "Some of the data"
    return [
        f"{subject} stores each sample {'twice' if repeat_count == 2 else f'{repeat_count} times'}, and the model "
        f"expects the same of its input. If the ADC delivers each sample once, keep one in {repeat_count} "
        f"(records[:, ::{repeat_count}]) and train again with the ADC's sample rate."
    ]


def fit_model(context: TrainingContext) -> FitResult:
    """Fit the model that the settings of `context` select to its training events, or raise `PulsesmithError`."""
    with translate_validation_error("cannot train"):
        return MODELS[context.settings.model][context.settings.recipe].fit(context)
