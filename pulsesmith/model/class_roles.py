"""The roles of classes (gamma, neutron, mixed run), inferred from their names."""

import re
from collections.abc import Sequence

from pulsesmith.errors import PulsesmithError

_GAMMA_PATTERN = r"gamma|photon|\N{GREEK SMALL LETTER GAMMA}|^g$|na-?22|22-?na|cs-?137|137-?cs|co-?60|60-?co"
_NEUTRON_PATTERN = r"neutron|^n$|am-?be|pu-?be|cf-?252|252-?cf"
_MIXED_PATTERN = f"{_NEUTRON_PATTERN}|mix"
_MUON_PATTERN = r"muon|^(mu|\N{GREEK SMALL LETTER MU})$"


def find_class(classes: Sequence[str], name: str, option: str) -> int:
    """Return the index of `name` in `classes`, ignoring letter case.

    Raises `PulsesmithError` if there is no such class. The message cites `option` as the source of the name.
    """
    normalized_classes = [class_name.casefold() for class_name in classes]
    normalized_name = name.strip().casefold()
    if normalized_name not in normalized_classes:
        raise PulsesmithError(f"{option} names the class {name!r}, but the classes are {', '.join(classes)}")
    return normalized_classes.index(normalized_name)


def find_background_class(classes: Sequence[str], mixed: str | None = None) -> int:
    """Return the index of the background class in `classes`.

    In order of priority, it is not the class `mixed`, is not named for neutrons, and is named for gammas (for electrons
    if another class is named for muons). A tie goes to the first class.
    """
    mixed_label = None if mixed is None else find_class(classes, mixed, "--mixed")
    background_pattern = "electron" if is_height_discriminating(classes) else _GAMMA_PATTERN

    def get_priority(label: int) -> tuple[bool, bool, bool]:
        name = classes[label]
        return label != mixed_label, not _is_match(_MIXED_PATTERN, name), _is_match(background_pattern, name)

    return max(range(len(classes)), key=get_priority)


def find_named_gamma_class(classes: Sequence[str], mixed: str | None = None) -> int | None:
    """Return the index of the gamma class in `classes`, or None if the names do not identify one.

    Among the classes that are neither `mixed` nor named for neutrons, it is the first that is named for gammas, or
    else the only one.
    """
    mixed_label = None if mixed is None else find_class(classes, mixed, "--mixed")
    pure_labels = [
        label for label, name in enumerate(classes) if label != mixed_label and not _is_match(_MIXED_PATTERN, name)
    ]
    gamma_labels = [label for label in pure_labels if _is_match(_GAMMA_PATTERN, classes[label])]
    if gamma_labels:
        return gamma_labels[0]
    return pure_labels[0] if len(pure_labels) == 1 else None


def find_signal_class(classes: Sequence[str], background_label: int) -> int:
    """Return the index of the first class, other than `background_label`, that is named for neutrons or muons.

    If there is none, it is the first other class.
    """
    labels = [label for label in range(len(classes)) if label != background_label]
    return max(labels, key=lambda label: _is_match(f"{_MIXED_PATTERN}|{_MUON_PATTERN}", classes[label]))


def has_radiation_names(classes: Sequence[str]) -> bool:
    """Return whether any of `classes` is named for gammas, neutrons or one of their sources."""
    return any(_is_match(f"{_GAMMA_PATTERN}|{_NEUTRON_PATTERN}", name) for name in classes)


def is_height_discriminating(classes: Sequence[str]) -> bool:
    """Return whether `classes` include muons. In a cosmic-ray station, pulse height is the main discriminant."""
    return any(_is_match(_MUON_PATTERN, name) for name in classes)


def _is_match(pattern: str, class_name: str) -> bool:
    return re.search(pattern, class_name.casefold()) is not None
