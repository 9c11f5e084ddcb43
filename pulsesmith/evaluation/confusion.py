"""Confusion matrices, and the differences between the integer model and its floating-point reference."""

import numpy as np
from numpy.typing import NDArray

from pulsesmith.evaluation.float_reference import FloatReference
from pulsesmith.model import Indices, Model, Records
from pulsesmith.model.arithmetic import INT32, saturate
from pulsesmith.model.batches import iter_batches
from pulsesmith.model.provenance import HeldOutResults

PREDICTION = np.dtype([("charge", "i4"), ("label", "u1"), ("unquantized_label", "u1"), ("score_error", "f8")])


def compute_predictions(model: Model, float_reference: FloatReference, records: Records) -> NDArray[np.void]:
    """Classify `records` with the integer `model` and with its `float_reference`.

    Returns a `PREDICTION` row for each record. `score_error` is the absolute difference of the two scores, in the
    model's score units.
    """
    predictions = np.zeros(len(records), dtype=PREDICTION)
    results = model.reference(records)
    predictions["charge"], predictions["label"] = results["charge"], results["label"]
    for batch in iter_batches(len(records), model.width):
        predictions["unquantized_label"][batch], margins = float_reference(records[batch])
        scores = saturate(margins * model.decision.unit, INT32)
        predictions["score_error"][batch] = np.abs(scores - results["score"][batch]) / model.decision.unit
    return predictions


def count_changed_decisions(predictions: NDArray[np.void]) -> int:
    """Return the number of `predictions` whose label was changed by quantization."""
    return int(np.count_nonzero(predictions["label"] != predictions["unquantized_label"]))


def compute_confusion_matrix(
    true_labels: Indices, predicted_labels: NDArray[np.integer], shape: tuple[int, int]
) -> tuple[tuple[int, ...], ...]:
    """Return a matrix of `shape` that counts the events by `true_labels` (rows) and `predicted_labels` (columns)."""
    counts = np.zeros(shape, dtype=int)
    np.add.at(counts, (true_labels, predicted_labels), 1)
    return tuple(map(tuple, counts.tolist()))


def summarize_predictions(predictions: NDArray[np.void], labels: Indices, class_count: int) -> HeldOutResults:
    """Return the confusion matrix and the quantization errors of `predictions`, given their true `labels`.

    The matrix has `class_count` rows and columns, and one more column if an event was rejected.
    """
    column_count = max(class_count, int(predictions["label"].max()) + 1)
    # Three significant digits keep floating-point rounding differences out of the model file.
    median_error, max_error = (float(f"{error:.3g}") for error in np.quantile(predictions["score_error"], [0.5, 1]))
    return HeldOutResults(
        confusion=compute_confusion_matrix(labels, predictions["label"], (class_count, column_count)),
        unquantized_errors=int(np.count_nonzero(predictions["unquantized_label"] != labels)),
        changed_decisions=count_changed_decisions(predictions),
        median_score_error=median_error,
        max_score_error=max_error,
    )
