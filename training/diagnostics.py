"""Notes that explain poor results on the held-out events."""

from collections.abc import Iterator

import numpy as np

from pulsesmith.data.dataset import Dataset
from pulsesmith.dsp.record_layout import find_pulse, subsample_events
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.model import REASONS, Indices, Model
from pulsesmith.model.class_roles import has_radiation_names, is_height_discriminating
from pulsesmith.model.results import Results
from pulsesmith.training.options import TrainingOptions

_MIN_EVENT_COUNT = 20
_MAX_REJECTED_FRACTION = 0.25
_MIN_USEFUL_ACCURACY = 0.6


def diagnose_model(model: Model, data: Dataset, settings: TrainingOptions, held_out_indices: Indices) -> Iterator[str]:
    """Yield a note for each problem of `model`, trained with `settings`, on the `held_out_indices` of `data`."""
    counts = np.bincount(data.labels)
    if counts.min() < _MIN_EVENT_COUNT:
        name = data.classes[counts.argmin()]
        yield (
            f"With only {counts.min()} {name} events, the model and its error counts are unreliable; "
            f"use at least {_MIN_EVENT_COUNT} for each class."
        )
        return
    if (
        settings.model in ("mlp", "fir")
        and has_radiation_names(data.classes)
        and not is_height_discriminating(data.classes)
    ):
        yield (
            f"--model {settings.model} has no cut against gammas, and cannot learn from a mixed run. "
            "For a neutron detector, use the default model."
        )
    results, labels = model.reference(data.records[held_out_indices]), data.labels[held_out_indices]
    for label, name in enumerate(data.classes):
        reason_counts = np.bincount(results["reason"][labels == label], minlength=len(REASONS))
        if (fraction := reason_counts[1:].sum() / reason_counts.sum()) > _MAX_REJECTED_FRACTION:
            reason = REASONS[1 + reason_counts[1:].argmax()]
            yield f"{fraction:.0%} of the {name} events are rejected, most as {reason}."
    is_accepted = results["reason"] == 0
    results, labels = results[is_accepted], labels[is_accepted]
    if not settings.self_label and (failure := _describe_failure(model, settings, results, labels)):
        yield f"{failure}: {_diagnose_mean_pulse(model, data, settings) or _diagnose_scores(model, results, labels)}."


def _describe_failure(model: Model, settings: TrainingOptions, results: Results, labels: Indices) -> str:
    for label, name in enumerate(model.classes):
        if not len(predictions := results["label"][labels == label]):
            continue
        # Most events of a mixed run may be gammas.
        is_mixed = name.casefold() == (settings.mixed or "").strip().casefold()
        if (fraction := np.mean(predictions == label)) < (0.01 if is_mixed else _MIN_USEFUL_ACCURACY):
            return f"The model identifies only {fraction:.0%} of the {name} events"
    return ""


def _diagnose_mean_pulse(model: Model, data: Dataset, settings: TrainingOptions) -> str:
    """Return an explanation that follows from the mean pulse, or an empty string."""
    records = data.records[subsample_events(np.arange(len(data.labels)), data.input.record_length)]
    pulse, _ = find_pulse(records, settings.polarity, settings.baseline)
    if settings.window and not settings.window[0] <= pulse.onset < (pulse.onset + pulse.end) // 2 <= settings.window[1]:
        start, stop = settings.window
        return f"--window {start}:{stop} excludes much of the pulse, which spans samples {pulse.onset}:{pulse.end}"
    if pulse.end == pulse.length and pulse.onset > pulse.length * 3 // 4:
        return f"the pulse starts at sample {pulse.onset} of {pulse.length}, so the record truncates its tail"
    if (fir := model.fir) and (duration := pulse.end - pulse.onset) > 4 * fir.taps:
        return f"the pulse lasts {duration} samples, but --taps is {fir.taps}; try --model gates"
    if fir and fir.discharge is not None:
        return f"--model fir has two templates, and treats the class {model.classes[fir.discharge]!r} as discharges"
    return ""


def _diagnose_scores(model: Model, results: Results, labels: Indices) -> str:
    has_cut = model.decision.kind == "margin" and model.decision.cut
    if has_cut and compute_auc(results["score"], labels == 1) > _MIN_USEFUL_ACCURACY:
        return "the bands overlap, or a run is mixed; see --gamma-leakage and --mixed"
    return "there is little or no difference between the classes, or a run consists mostly of another class"
