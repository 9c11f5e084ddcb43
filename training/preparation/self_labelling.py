"""Labels for one mixed run, from the band fit of a pulse-shape index that needs no labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pulsesmith.data.dataset import Dataset, NamedRecordings, concatenate_recordings
from pulsesmith.errors import PulsesmithError
from pulsesmith.labelling.band_fit import BandFit, find_otsu_threshold, fit_bands
from pulsesmith.labelling.tail_fraction import compute_tail_fractions
from pulsesmith.model import Floats, Indices, Records
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.class_roles import compute_prompt_fractions
from pulsesmith.training.preparation.events import Events
from pulsesmith.training.preparation.geometry import Geometry

CLASSES = ("gamma", "neutron")
GAMMA_LABEL, NEUTRON_LABEL = range(2)
UNLABELLED_CLASS = "mixed"
"""The only class of the dataset until the fit has labelled it."""

# Background neutrons and undetected pile-up give a gamma run a second band, with a smaller fraction than this.
_MIN_BAND_FRACTION, _MIN_BAND_COUNT = 0.01, 30
_MIN_RESOLVED_FRACTION = 0.05
# The minimum tail fraction of the lower band, relative to that of the upper band.
_MIN_TAIL_RATIO = 0.1


def require_labels(recordings: NamedRecordings) -> None:
    """Raise `PulsesmithError`, which suggests `--self-label`, if one of `recordings` has neither class nor labels."""
    for name, recording in recordings:
        if name is None and recording.labels is None:
            raise PulsesmithError(
                f"{recording.source or 'the recording'} has no labels: give it a class as CLASS=FILE, name its "
                "--label-column, or add --self-label if it is a mixed run of neutrons and gammas"
            )


def remove_labels(recordings: NamedRecordings) -> tuple[NamedRecordings, list[str]]:
    """Return `recordings` as the one class `UNLABELLED_CLASS`, and a note if they had classes or labels."""
    has_labels = any(name is not None or recording.labels is not None for name, recording in recordings)
    notes = ["--self-label ignored the labels and class names of the data."] * has_labels
    return [(UNLABELLED_CLASS, replace(recording, labels=None)) for _, recording in recordings], notes


def build_unlabelled_dataset(recordings: NamedRecordings, settings: TrainingOptions) -> Dataset:
    """Return `recordings` as a dataset of one class. Raises `PulsesmithError` if they are invalid or incompatible."""
    if not recordings:
        raise PulsesmithError("--self-label has 0 sources; the minimum is 1")
    unnamed_recordings = [(None, recording) for _, recording in recordings]
    records, model_input = concatenate_recordings(unnamed_recordings, settings.sample_rate, settings.adc_bits)
    has_adc_bits = settings.adc_bits is not None or any(recording.adc_bits for _, recording in recordings)
    return Dataset(records, np.zeros(len(records), np.intp), (UNLABELLED_CLASS,), model_input, has_adc_bits)


def fit_index_bands(context: TrainingContext, geometry: Geometry, events: Events) -> BandFit:
    """Return the band fit of `events` in `context`, on the index that resolves most of them, given `geometry`."""
    # The neutrons of a capture peak have few gammas at their energy, so one threshold for all energies is tried too.
    is_high_energy = events.charges >= np.quantile(events.charges, 0.75)
    fits = [
        fit_bands(indices, events.charges, initial_neutrons=indices > find_otsu_threshold(indices[is_high_energy]))
        for indices in _iter_shape_indices(context, geometry, events)
    ]
    return max(fits, key=lambda fit: count_resolved_events(fit).min())


def _iter_shape_indices(context: TrainingContext, geometry: Geometry, events: Events) -> Iterator[Floats]:
    """Yield indices that are higher for neutrons, whose light arrives later."""
    records = context.data.records[events.indices]
    yield _measure_tail_fractions(records, geometry)
    # A slow scintillator such as CLYC differs on the leading edge. On a fast pulse, that measures the sampling phase.
    if not geometry.is_fast:
        yield -compute_prompt_fractions(records, geometry)


def _measure_tail_fractions(records: Records, geometry: Geometry) -> Floats:
    pulses = map_batches(records, lambda batch: geometry.conditioning.extract_pulses(batch).astype(np.float32))
    return compute_tail_fractions(pulses)[0]


def count_resolved_events(fit: BandFit) -> Floats:
    """Return the number of gammas and the number of neutrons at the energies where `fit` resolves the bands."""
    return np.array([fit.gamma_probabilities[fit.is_distinct].sum(), fit.neutron_probabilities[fit.is_distinct].sum()])


def require_two_bands(fit: BandFit) -> None:
    """Raise `PulsesmithError` unless `fit` resolves two bands that both hold enough events."""
    counts, event_count = count_resolved_events(fit), len(fit.is_distinct)
    min_count = max(_MIN_BAND_COUNT, _MIN_BAND_FRACTION * counts.sum())
    if counts.sum() < _MIN_RESOLVED_FRACTION * event_count:
        reason = (
            f"two bands are resolved at the energies of {counts.sum():,.0f} of {event_count:,} training events; "
            f"the minimum is {_MIN_RESOLVED_FRACTION:.0%}"
        )
    elif counts.min() < min_count:
        reason = (
            f"the {('lower', 'upper')[counts.argmin()]} band has {counts.min():,.0f} of the {counts.sum():,.0f} "
            f"training events at resolved energies; the minimum is {min_count:,.0f}"
        )
    else:
        return
    raise PulsesmithError(
        f"--self-label needs a gamma band and a neutron band, but resolves only one band ({reason}): use a longer "
        "run of a neutron source, or train on labelled runs as CLASS=FILE"
    )


def require_gamma_tail(context: TrainingContext, geometry: Geometry, events: Events, fit: BandFit) -> None:
    """Raise `PulsesmithError` if the lower band of `fit` is a minority of `events` that has no scintillation tail.

    The upper band then holds the gammas. A majority without a tail is accepted, as for the gammas of a phoswich.
    """
    lower_count, upper_count = count_resolved_events(fit)
    if lower_count >= upper_count:
        return
    tail_fractions = _measure_tail_fractions(context.data.records[events.indices], geometry)
    lower_tail, upper_tail = (
        np.quantile(tail_fractions, 0.5, weights=probabilities * fit.is_distinct, method="inverted_cdf")
        for probabilities in (fit.gamma_probabilities, fit.neutron_probabilities)
    )
    if abs(lower_tail) < _MIN_TAIL_RATIO * upper_tail:
        raise PulsesmithError(
            f"--self-label found a lower band of {lower_count:,.0f} training events without a scintillation tail (a "
            f"tail fraction of {lower_tail:.3f}; the upper band has {upper_tail:.3f}), such as pick-up spikes: remove "
            "those events, or train on labelled runs as CLASS=FILE"
        )


def find_resolved_range(fit: BandFit, charges: Floats) -> tuple[float, float]:
    """Return the limits of the unbroken range of `charges`, with the most events, in which `fit` resolves the bands."""
    order = charges.argsort(kind="stable")
    starts, stops = np.flatnonzero(np.diff(fit.is_distinct[order], prepend=False, append=False)).reshape(-1, 2).T
    range_index = (stops - starts).argmax()
    rows = order[starts[range_index] : stops[range_index]]
    # Below its lowest events, a band's position is only an extrapolation.
    min_charges = [
        np.quantile(charges[rows], 0.005, weights=probabilities[rows] + 1e-12, method="inverted_cdf")
        for probabilities in (fit.gamma_probabilities, fit.neutron_probabilities)
    ]
    return float(max(min_charges)), float(charges[rows[-1]])


def assign_band_labels(fit: BandFit, indices: Floats, log_charges: Floats) -> Indices:
    """Return the more probable band of `fit` for events with the pulse-shape `indices` at `log_charges`."""
    deviations, log_densities = [], []
    for band in (fit.gamma, fit.neutron):
        mean, sigma, count = (
            np.interp(log_charges, fit.knots.log_charges, curve) for curve in (band.mean, band.sigma, band.event_count)
        )
        deviations.append((indices - mean) / sigma)
        log_densities.append(np.log((count + 1e-3) / sigma) - deviations[-1] ** 2 / 2)
    # The wider band has the higher density far out on both sides.
    is_neutron = (deviations[GAMMA_LABEL] > 0) & (log_densities[NEUTRON_LABEL] > log_densities[GAMMA_LABEL])
    return np.asarray(is_neutron, dtype=np.intp)
