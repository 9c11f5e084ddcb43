"""Training examples in which height, timing, baseline and trigger threshold are independent of the class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.attenuation import Attenuator
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Floats, Indices, Records
from pulsesmith.model.batches import iter_batches
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.preparation.class_roles import ClassRoles
from pulsesmith.training.preparation.events import Events
from pulsesmith.training.preparation.geometry import Geometry

SLICES_PER_OCTAVE = 4
FOLD_COUNT = 4
# If a class has fewer measured events in a slice, all classes get attenuated copies, so that attenuation does not
# reveal the class.
_MIN_MEASURED_COUNT = 50
_COPIES_PER_SLICE = 400
_MAX_ATTENUATED_SAMPLES = 2**25
# In such a slice, this many measured events carry half of a class's weight, and fewer carry less.
_FULL_WEIGHT_COUNT = 10
_MAX_PHASE_BIN_COUNT, _MIN_EVENTS_PER_PHASE_BIN = 8, 30


class Examples(NamedTuple):
    """Measured events and attenuated copies. Each field has one row for each example."""

    records: Records
    labels: Indices
    weights: Floats
    """The weights in the network fit. All classes have the same total in a slice."""
    band_weights: Floats
    """The weights in the band fit for the cut: the number of independent events that each example represents."""
    slices: Indices
    """The index of each example's energy slice."""
    sources: Indices
    """The index of the measured event that each example equals, or was attenuated from."""
    is_attenuated: NDArray[np.bool_]

    def assign_folds(self, seed: int) -> Indices:
        """Return each example's fold, stratified by class and shuffled by `seed`. Copies are in their source's fold."""
        _, first_indices, inverse = np.unique(self.sources, return_index=True, return_inverse=True)
        ranks = np.lexsort(
            (np.random.default_rng(seed).permutation(len(first_indices)), self.labels[first_indices])
        ).argsort()
        folds: Indices = ranks[inverse] % FOLD_COUNT
        return folds


def balance_classes(context: TrainingContext, events: Events) -> Examples:
    """Return `events` of `context` as unmodified examples, with the classes weighted equally."""
    labels, records = events.labels, context.data.records[events.indices]
    weights, slices = 1 / np.bincount(labels)[labels], np.zeros_like(labels)
    return Examples(records, labels, weights, np.ones(len(labels)), slices, events.indices, slices.astype(bool))


def match_classes(
    context: TrainingContext, geometry: Geometry, events: Events, roles: ClassRoles, min_charge: int
) -> Examples:
    """Weight the classes to one energy spectrum, and attenuate higher pulses into the slices where a class is scarce.

    A class is absent from the slices above its own spectrum, where the other classes are matched without it.

    Args:
        context: The fit.
        geometry: The pulse geometry.
        events: The measured events.
        roles: The gamma class and the mixed classes.
        min_charge: The lowest charge of an attenuated copy.

    Returns:
        The measured events, followed by the copies.

    Raises:
        PulsesmithError: The classes have no energy range in common.
    """
    rng, labels, charges = np.random.default_rng(context.settings.seed), events.labels, events.charges
    class_masks = [labels == label for label in range(len(context.data.classes))]
    slices = compute_slices(charges)
    max_slices = np.array([slices[class_mask].max() for class_mask in class_masks])
    # The gammas and the two classes that reach highest set the range, so that small pick-up does not dilute the fit.
    second_label, top_label = np.argsort(max_slices)[-2:].tolist()
    first_slice = min(
        int(np.quantile(slices[class_masks[label]], 0.002))
        for label in (second_label, top_label, second_label if roles.gamma is None else roles.gamma)
    )
    last_slice = int(max_slices[second_label])
    if last_slice < first_slice:
        min_common_charge = 2 ** (first_slice / SLICES_PER_OCTAVE)
        raise PulsesmithError(
            f"the energy ranges do not overlap: the class {context.data.classes[second_label]!r} has no charge "
            f"above {min_common_charge:.0f}; check the polarity and the baseline"
        )
    min_slice = min(int(compute_slices(np.array(min_charge))), first_slice)
    sample_count = context.data.input.record_length * len(class_masks) * (last_slice + 1 - min_slice)
    copy_count = min(_COPIES_PER_SLICE, _MAX_ATTENUATED_SAMPLES // sample_count + 8)
    triggers = np.array([_estimate_trigger(events.select(class_mask)) for class_mask in class_masks])

    weights, band_weights, copies = np.zeros(len(labels)), np.ones(len(labels)), []
    for slice_index in range(min_slice, last_slice + 1):
        present_labels = np.flatnonzero(max_slices >= slice_index)
        measured_rows = [np.flatnonzero(class_masks[label] & (slices == slice_index)) for label in present_labels]
        donor_rows = [np.flatnonzero(class_masks[label] & (slices > slice_index)) for label in present_labels]
        thresholds, trigger_slices = triggers[present_labels].T
        # Near a trigger threshold, only the narrower pulses of a given charge are recorded.
        rows_above_threshold = [rows[events.heights[rows] >= max(thresholds)] for rows in measured_rows]
        has_too_few_events = min(map(len, rows_above_threshold)) < _MIN_MEASURED_COUNT
        if has_too_few_events:
            support_count = min(
                _FULL_WEIGHT_COUNT,
                *(
                    len(class_rows) + len(class_donors)
                    for class_rows, class_donors in zip(measured_rows, donor_rows, strict=True)
                ),
            )
        else:
            support_count = min(map(len, rows_above_threshold))
            for rows, values in zip(
                rows_above_threshold, _match_phases(events, rows_above_threshold, geometry), strict=True
            ):
                weights[rows] = np.sqrt(support_count) * values / values.sum()
        for rows, class_donors, trigger_slice in zip(measured_rows, donor_rows, trigger_slices, strict=True):
            copy_weight = 0.0
            if has_too_few_events and slice_index >= first_slice:
                measured_fraction = max(
                    min(len(rows) / _FULL_WEIGHT_COUNT, 1) / 2, len(rows) / (len(rows) + len(class_donors) or 1)
                )
                weights[rows] = np.sqrt(support_count) * measured_fraction / max(len(rows), 1)
                copy_weight = np.sqrt(support_count) * (1 - measured_fraction) / copy_count
            # Copies have passed no trigger, so they also show the band that a lower threshold would record.
            is_replacement = slice_index <= trigger_slice and len(class_donors) >= _MIN_MEASURED_COUNT
            if len(class_donors) and (copy_weight or is_replacement):
                # High-amplitude donors are rare, and only they show the effect of strong attenuation.
                probabilities = np.sqrt(charges[class_donors])
                source_rows = rng.choice(class_donors, copy_count, p=probabilities / probabilities.sum())
                needs_attenuation = is_replacement or len(rows) < _MIN_MEASURED_COUNT
                band_weight = (
                    needs_attenuation
                    * min(len(class_donors) / copy_count, 1)
                    / (1 if is_replacement else SLICES_PER_OCTAVE)
                )
                copies.append((source_rows, slice_index, copy_weight, band_weight))
                band_weights[rows] *= not is_replacement

    rows = np.concatenate([np.arange(len(labels)), *(source_rows for source_rows, *_ in copies)])
    copy_slices, copy_weights, copy_band_weights = np.repeat(
        np.reshape([copy[1:] for copy in copies], (-1, 3)), copy_count, axis=0
    ).T
    new_charges = np.append(charges, 2 ** ((copy_slices + rng.random(len(copy_slices))) / SLICES_PER_OCTAVE))
    factors, records = new_charges / charges[rows], context.data.records[events.indices[rows]]
    for label in range(len(class_masks)):
        # The spread within a mixed run is not all noise, so a pure class supplies the noise of its copies.
        noise_label = roles.gamma if roles.gamma is not None and label in roles.mixed else label
        if len(attenuated_rows := np.flatnonzero((labels[rows] == label) & (factors < 1))):
            conditioning, pure_records = geometry.conditioning, records[: len(labels)][class_masks[noise_label]]
            assert conditioning.baseline
            attenuator = Attenuator.from_records(
                pure_records, context.data.input.adc, conditioning.sign, conditioning.baseline
            )
            for batch in iter_batches(len(attenuated_rows), max(records.shape[1] // 16, 16)):
                records[attenuated_rows[batch]] = attenuator(
                    records[attenuated_rows[batch]], factors[attenuated_rows[batch]], rng
                )
    _shift_randomly(records, geometry.jitter, rng)
    return Examples(
        records,
        labels[rows],
        np.append(weights, copy_weights),
        np.append(band_weights, copy_band_weights),
        np.append(slices, copy_slices).astype(np.intp),
        events.indices[rows],
        factors < 1,
    )


def compute_slices(charges: Floats) -> Indices:
    """Return the index of the energy slice of each of `charges`."""
    return np.floor(SLICES_PER_OCTAVE * np.log2(np.maximum(charges, 1))).astype(np.intp)


def _estimate_trigger(events: Events) -> tuple[float, int]:
    """Return the lowest height of one class, and the last slice in which that limit selects pulses by their width."""
    threshold = float(np.quantile(events.heights, 0.002))
    low_events = events.select(events.heights <= np.quantile(events.heights, 0.1))
    width = np.quantile(low_events.charges / np.maximum(low_events.heights, 1), 0.99)
    return threshold, int(compute_slices(np.array(threshold * width)))


def _match_phases(events: Events, rows_by_class: list[Indices], geometry: Geometry) -> list[Floats]:
    """Return weights that give each class the same distribution of timing within a sample.

    A digitizer that decimates from the trigger ties that timing to the threshold, which may differ between runs.
    """
    bin_count = (
        min(min(map(len, rows_by_class)) // _MIN_EVENTS_PER_PHASE_BIN, _MAX_PHASE_BIN_COUNT) if geometry.is_fast else 1
    )
    edges = np.quantile(events.phases[np.concatenate(rows_by_class)], np.arange(1, bin_count) / bin_count)
    bins = [np.searchsorted(edges, events.phases[rows]) for rows in rows_by_class]
    fractions = np.array([np.bincount(class_bins, minlength=bin_count) / len(class_bins) for class_bins in bins])
    common_fractions = fractions.min(axis=0) + 1e-6
    return [
        common_fractions[class_bins] / class_fractions[class_bins]
        for class_bins, class_fractions in zip(bins, fractions, strict=True)
    ]


def _shift_randomly(records: Records, max_shift: int, rng: np.random.Generator) -> None:
    """Shift each record in place. The ends are mirrored, so that the new samples have realistic noise."""
    delays = rng.integers(-max_shift, max_shift + 1, len(records))
    columns = np.pad(np.arange(records.shape[1]), max_shift, mode="reflect")
    for delay in range(-max_shift, max_shift + 1):
        rows = np.flatnonzero(delays == delay)
        records[rows] = records[rows][:, columns[max_shift - delay :][: records.shape[1]]]
