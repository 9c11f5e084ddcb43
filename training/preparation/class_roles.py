"""Identification of the gamma class and the mixed runs, and correction of their labels from the band fit."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.labelling.band_fit import BandFit, fit_bands
from pulsesmith.model import Floats, Records
from pulsesmith.model.class_roles import (
    find_background_class,
    find_class,
    find_named_gamma_class,
    has_radiation_names,
    is_height_discriminating,
)
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.events import Events
from pulsesmith.training.preparation.geometry import Geometry

_MIN_ODDS, _MIN_SEPARATION = 100, 3.0
# A run is mixed if the gamma band holds this fraction of its events, where the bands are resolved.
_MIN_GAMMA_FRACTION, _MIN_GAMMA_COUNT = 0.02, 8
# A gamma run with a larger fraction in another class's band is not a pure run.
_MAX_CONTAMINATION_FRACTION, _MIN_CONTAMINANT_COUNT = 0.2, 20
# If the names do not identify the gammas, prompt light must separate the classes with at least this ROC AUC.
_MIN_PROMPT_AUC = 0.65


class ClassRoles(NamedTuple):
    """The labels of the classes that have a special role in the cut."""

    gamma: int | None
    """The class whose leakage the cut limits. Without one, the largest output wins."""
    mixed: tuple[int, ...]
    """The classes whose runs also contain gammas."""
    evidence: Literal["names", "shape", "none"] = "names"
    """What identified the gammas. The band fit overrides any evidence but the names."""


def assign_roles(context: TrainingContext, geometry: Geometry, events: Events) -> ClassRoles:
    """Return the roles that follow from the options in `context`, the class names and the prompt light of `events`.

    `geometry` locates the prompt light. Raises `PulsesmithError` if `--mixed` names no class.
    """
    classes, settings = context.data.classes, context.settings
    mixed_labels = () if settings.mixed is None else (find_class(classes, settings.mixed, "--mixed"),)
    is_requested = bool(mixed_labels or settings.gamma_leakage)
    if settings.even_odds or not (is_requested or has_radiation_names(classes) or settings.is_normalised):
        return ClassRoles(None, mixed_labels)
    if is_height_discriminating(classes):
        return ClassRoles(find_background_class(classes, settings.mixed) if is_requested else None, mixed_labels)
    if (named_label := find_named_gamma_class(classes, settings.mixed)) is not None:
        return ClassRoles(named_label, mixed_labels)

    fractions = compute_prompt_fractions(context.data.records[events.indices], geometry)
    pure_labels = [label for label in range(len(classes)) if label not in mixed_labels]
    gamma_label = max(pure_labels, key=lambda label: np.median(fractions[events.labels == label]))
    is_significant = is_requested or compute_auc(fractions, events.labels == gamma_label) > _MIN_PROMPT_AUC
    return ClassRoles(gamma_label, mixed_labels, "shape" if is_significant else "none")


def compute_prompt_fractions(all_records: Records, geometry: Geometry) -> Floats:
    """Return the fraction of the charge of each of `all_records` that is prompt light, located by `geometry`."""
    # A gamma's light arrives earlier: in the peak of an organic scintillator, and in the first step of CLYC's rise.
    assert geometry.conditioning.alignment
    edge, anchor_offset = geometry.conditioning.alignment.edge, geometry.anchor_offset

    def measure_prompt_fractions(records: Records) -> Floats:
        pulses, radius = geometry.conditioning.extract_pulses(records), edge or geometry.rise_time + 1
        charge_before = pulses[:, max(anchor_offset - radius, 0) : anchor_offset].sum(axis=1)
        charge_after = pulses[:, anchor_offset : anchor_offset + radius].sum(axis=1)
        fractions: Floats = (charge_after - charge_before if edge else charge_after + charge_before) / np.abs(
            pulses
        ).sum(axis=1).clip(1)
        return fractions

    return map_batches(all_records, measure_prompt_fractions)


def relabel_events(
    events: Events, logits: Floats, roles: ClassRoles, classes: Sequence[str]
) -> tuple[Events, ClassRoles, float]:
    """Correct the labels and the roles with a band fit.

    Args:
        events: The training events.
        logits: Each event's logits from a preliminary fit.
        roles: The initial roles, with a gamma class.
        classes: The class names.

    Returns:
        The events, with a mixed run's highest gammas relabelled and the gamma run's other particles removed; the roles;
        and the fraction of the gamma run that was removed.

    Raises:
        PulsesmithError: The run that has a gamma name contains two bands.
    """
    assert roles.gamma is not None
    labels, mixed_labels, contamination_fraction = events.labels.copy(), set(roles.mixed), 0.0
    is_gamma_run, is_contaminant = labels == roles.gamma, np.zeros(len(labels), dtype=bool)
    for label in sorted(set(range(len(classes))) - {roles.gamma}):
        rows = np.flatnonzero(is_gamma_run | (events.labels == label))
        fit = fit_bands(logits[rows, label] - logits[rows, roles.gamma], events.charges[rows], is_gamma_run[rows])
        if _is_gamma_run_mixed(fit):
            if roles.evidence != "names" and not roles.mixed:
                return relabel_events(events, logits, ClassRoles(label, (roles.gamma,), "shape"), classes)
            raise PulsesmithError(
                f"the class {classes[roles.gamma]!r} has a gamma name, but its run has two bands, and "
                f"{fit.upper_fractions[0]:.0%} of it lies in the band of {classes[label]!r}: check that the files "
                "are not swapped, and use a gamma source's run as the class gamma. --even-odds needs no gamma run."
            )
        is_gamma, is_neutron = (
            fit.is_resolved & is_in_run & (probabilities > np.maximum(_MIN_ODDS * other_probabilities, 0.5))
            for is_in_run, probabilities, other_probabilities in (
                (~fit.is_gamma_run, fit.gamma_probabilities, fit.neutron_probabilities),
                (fit.is_gamma_run, fit.neutron_probabilities, fit.gamma_probabilities),
            )
        )
        if is_gamma.sum() >= max(_MIN_GAMMA_FRACTION * np.sum(fit.is_resolved & ~fit.is_gamma_run), _MIN_GAMMA_COUNT):
            mixed_labels.add(label)
        # Closer bands keep their labels: correcting those would train the model on its own preliminary errors.
        is_separated = fit.is_resolved & (fit.knots.interpolate(fit.separations) > _MIN_SEPARATION)
        if label in mixed_labels:
            is_above_gamma_run = events.charges[rows] > np.quantile(events.charges[is_gamma_run], 0.98)
            labels[rows[is_gamma & is_separated & is_above_gamma_run]] = roles.gamma
        is_contaminant[rows[is_neutron & is_separated]] = True
        contamination_fraction += int(np.sum(is_neutron & is_separated)) / max(
            int(np.sum(is_separated & fit.is_gamma_run)), 1
        )
    if roles.evidence == "none" and not mixed_labels:
        return events, ClassRoles(None, (), "none"), 0.0
    relabelled_events = events._replace(labels=labels).select(~is_contaminant)
    return relabelled_events, roles._replace(mixed=tuple(sorted(mixed_labels))), contamination_fraction


def _is_gamma_run_mixed(fit: BandFit) -> bool:
    """Return whether much of the gamma run lies in the upper band, at energies where the other run fills that band."""
    gamma_run_fraction, other_run_fraction = fit.upper_fractions
    other_counts = fit.knots.interpolate(fit.knots.accumulate(fit.neutron_probabilities * ~fit.is_gamma_run))
    is_confirmed = fit.is_gamma_run & fit.is_distinct & (other_counts >= _MIN_GAMMA_COUNT)
    has_min_count = fit.neutron_probabilities[is_confirmed].sum() >= _MIN_CONTAMINANT_COUNT
    return bool(
        has_min_count
        and _MAX_CONTAMINATION_FRACTION < gamma_run_fraction < other_run_fraction - _MAX_CONTAMINATION_FRACTION
    )
