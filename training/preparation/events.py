"""The measured events that the default recipe fits: distinct, limited in number, and not rejected."""

from typing import NamedTuple

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.labelling.band_fit import Mask
from pulsesmith.model import Floats, Indices, Records
from pulsesmith.model.stages.rejection import Rejection
from pulsesmith.training.calibration.rejections import fit_rejection
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.geometry import Geometry

# These small models do not improve with more data.
_MAX_EVENTS_PER_CLASS, _MAX_SAMPLES_PER_CLASS = 100_000, 2**26


class Events(NamedTuple):
    """Each field has one value for each event."""

    indices: Indices
    """The indices into the context's dataset."""
    labels: Indices
    charges: Floats
    heights: Floats
    phases: Floats
    """The sample before the anchor divided by the height. For a fast pulse this measures the sub-sample timing."""

    def select(self, rows: Mask) -> Events:
        """Return the events for which `rows` is true."""
        return Events._make(values[rows] for values in self)


def select_events(context: TrainingContext, geometry: Geometry) -> tuple[Events, Rejection | None]:
    """Return the training events of `context` to fit, conditioned by `geometry`, and the rules that they pass.

    A model without normalisation has no rules. Raises `PulsesmithError` if every event of a class is rejected.
    """
    data, conditioning, indices = context.data, geometry.conditioning, _select_distinct_events(context)
    records, labels = data.records[indices], data.labels[indices]
    rejection = None
    if context.settings.is_normalised:
        rejection = fit_rejection(records, labels, conditioning, geometry, data)

    def measure_batch(batch: Records) -> Floats:
        pulse = conditioning(batch)
        before_anchor = conditioning.sign * batch[np.arange(len(batch)), pulse.anchor - 1].astype(float) + pulse.offset
        reasons = rejection(pulse, conditioning.sign) if rejection else np.zeros(len(batch))
        return np.column_stack([reasons, pulse.charge, pulse.height, before_anchor / np.maximum(pulse.height, 1)])

    reasons, *measurements = map_batches(records, measure_batch).T
    for label, name in enumerate(data.classes):
        if reasons[labels == label].all():
            raise PulsesmithError(
                f"every pulse of the class {name!r} is clipped, too small, piled up or out of the window: "
                "check the polarity and the baseline, or use --model mlp if that is what distinguishes the class"
            )
    return Events(indices, labels, *measurements).select(reasons == 0), rejection


def _select_distinct_events(context: TrainingContext) -> Indices:
    """Return the training indices without duplicates, which would overstate the gamma statistics behind the cut."""
    data, selected_indices = context.data, []
    max_count = min(_MAX_EVENTS_PER_CLASS, _MAX_SAMPLES_PER_CLASS // data.input.record_length + 1)
    for label in range(len(data.classes)):
        indices = context.training_indices[data.labels[context.training_indices] == label]
        indices = indices[:: -(-len(indices) // max_count)]
        first_by_record = {data.records[index].tobytes(): index for index in indices[::-1]}
        selected_indices += sorted(first_by_record.values())
    return np.array(selected_indices, dtype=np.intp)
