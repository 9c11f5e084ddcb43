"""The training examples of a self-labelled run: measured events with soft labels, and attenuated copies."""

import numpy as np

from pulsesmith.dsp.attenuation import Attenuator
from pulsesmith.labelling.band_fit import BandFit
from pulsesmith.model import Floats, Records
from pulsesmith.model.batches import iter_batches
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.preparation.events import Events
from pulsesmith.training.preparation.geometry import Geometry
from pulsesmith.training.preparation.matching import Examples, compute_slices
from pulsesmith.training.preparation.self_labelling import CLASSES, GAMMA_LABEL, find_resolved_range

_MIN_PROBABILITY = 1e-3
_COPIES_PER_SLICE, _MAX_CLASS_SAMPLES = 400, 2**23


def build_soft_examples(records: Records, events: Events, fit: BandFit) -> Examples:
    """Return each of `events` once as a gamma and once as a neutron, weighted by its probabilities in `fit`.

    As for labelled runs, both classes have the same total weight in each energy slice. `records` is the dataset's.
    """
    probabilities = np.concatenate([fit.gamma_probabilities, fit.neutron_probabilities])
    labels, rows = np.divmod(np.arange(len(probabilities)), len(events.indices))
    is_retained = probabilities > _MIN_PROBABILITY
    probabilities, labels, rows = probabilities[is_retained], labels[is_retained], rows[is_retained]
    slices = compute_slices(events.charges[rows])
    counts = np.zeros((slices.max() + 1, len(CLASSES)))
    np.add.at(counts, (slices, labels), probabilities)
    weights = probabilities / counts[slices, labels] * np.sqrt(counts.min(axis=1))[slices]
    sources = events.indices[rows]
    return Examples(records[sources], labels, weights, probabilities, slices, sources, np.zeros(len(rows), bool))


def build_attenuated_examples(
    context: TrainingContext, geometry: Geometry, events: Events, fit: BandFit, min_charge: int
) -> Examples:
    """Attenuate events from the resolved energies to the lower ones, where the bands cannot label an event.

    Args:
        context: The fit.
        geometry: The pulse geometry.
        events: The measured events.
        fit: Their band fit, which must resolve two bands.
        min_charge: The lowest charge of a copy.

    Returns:
        The same number of copies of each class.
    """
    data, conditioning, rng = context.data, geometry.conditioning, np.random.default_rng(context.settings.seed)
    assert conditioning.baseline
    is_neutron = fit.neutron_probabilities > fit.gamma_probabilities
    is_donor = fit.is_distinct & (np.maximum(fit.neutron_probabilities, fit.gamma_probabilities) > 0.5)
    donors = [events.select(is_donor & (is_neutron == label)) for label in range(len(CLASSES))]
    max_charge = max(find_resolved_range(fit, events.charges)[0], min_charge)
    slice_count = int(np.ptp(compute_slices(np.array([min_charge, max_charge])))) + 1
    copy_count = min(_COPIES_PER_SLICE * slice_count, _MAX_CLASS_SAMPLES // data.input.record_length + 1)
    copy_charges = np.geomspace(min_charge, max_charge, copy_count)
    class_sources = [_draw_donors(class_donors, copy_charges, rng) for class_donors in donors]
    sources = Events._make(map(np.concatenate, zip(*class_sources, strict=True)))
    charges = np.minimum(np.tile(copy_charges, len(CLASSES)), sources.charges)

    records, gamma_indices = data.records[sources.indices], donors[GAMMA_LABEL].indices
    attenuator = Attenuator.from_records(
        data.records[gamma_indices], data.input.adc, conditioning.sign, conditioning.baseline
    )
    for batch in iter_batches(*records.shape):
        records[batch] = attenuator(records[batch], charges[batch] / sources.charges[batch], rng)
    return Examples(
        records,
        np.repeat(np.arange(len(CLASSES)), copy_count),
        # A slice of copies weighs as much as a slice with `_COPIES_PER_SLICE` measured events of each class.
        np.full(len(records), np.sqrt(_COPIES_PER_SLICE) * slice_count / copy_count),
        np.repeat([min(len(class_donors.indices) / copy_count, 1.0) for class_donors in donors], copy_count),
        compute_slices(charges),
        sources.indices,
        np.ones(len(records), bool),
    )


def _draw_donors(donors: Events, charges: Floats, rng: np.random.Generator) -> Events:
    """Return for each of `charges` a random one of `donors` with a higher charge, or else the highest."""
    order = donors.charges.argsort(kind="stable")
    min_ranks = np.searchsorted(donors.charges[order], charges).clip(max=len(order) - 1)
    rows = order[rng.integers(min_ranks, len(order))]
    return Events._make(values[rows] for values in donors)
