"""Selection of the events that a model's training held out."""

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.fingerprints import measure_training_overlap
from pulsesmith.evaluation.hash_split import compute_split_keys
from pulsesmith.model import Indices, Model, Records
from pulsesmith.model.provenance import Provenance

# If this many checked events have no match in the fingerprints, the recording was not used in training.
_MIN_CHECKED_EVENTS = 10


def require_held_out_split(model: Model) -> Provenance:
    """Return the provenance of `model`. Raises `PulsesmithError` if it does not identify the held-out events."""
    if not (model.training and model.training.held_out_thresholds):
        raise PulsesmithError(
            f"--held-out needs training.held_out_thresholds, which model {model.hash} lacks because it was imported, "
            "or trained by version 0.2.0 or earlier: train it again, or evaluate it on new events without --held-out"
        )
    return model.training


def select_held_out(model: Model, records: Records, labels: Indices) -> Indices:
    """Select the held-out events of one recording.

    Args:
        model: The trained model.
        records: One recording of its training data.
        labels: The index in `model.classes` of each record's class.

    Returns:
        The indices of the held-out records.

    Raises:
        PulsesmithError: The model stores no split, or was not trained on this recording.
    """
    training = require_held_out_split(model)
    thresholds = np.array([training.held_out_thresholds.get(name, np.inf) for name in model.classes])
    is_held_out = compute_split_keys(records, training.seed) >= thresholds[labels]
    if training.fingerprints:
        overlap = measure_training_overlap(training.fingerprints, records[~is_held_out])
        if not overlap.match_count and overlap.checked_count >= _MIN_CHECKED_EVENTS:
            raise PulsesmithError(
                f"the model was not trained on these events (0 of {overlap.checked_count:,} checked events match "
                "training.fingerprints), so none was held out: evaluate them without --held-out"
            )
    return np.flatnonzero(is_held_out)
