"""Validation of the names of a model's classes."""

from collections.abc import Sequence

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.results import REJECTED

MAX_CLASSES = 64
_MAX_NAME_LENGTH = 64


def validate_class_names(classes: Sequence[str]) -> None:
    """Raise `PulsesmithError` unless `classes` holds 2 to 64 distinct, printable names other than `rejected`."""
    if len(classes) < 2:
        description = f"a single class, {classes[0]!r}" if classes else "no class"
        raise PulsesmithError(f"found {description}, but a classifier needs at least two classes")
    if len(classes) > MAX_CLASSES:
        raise PulsesmithError(f"found {len(classes)} classes; the maximum is {MAX_CLASSES}")
    for name in classes:
        if not name.strip() or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
            raise PulsesmithError(
                f"the class name {name[:70]!r} is invalid: expected 1 to {_MAX_NAME_LENGTH} printable characters"
            )
        if name.casefold() == REJECTED:
            raise PulsesmithError(f"the class name {name!r} is reserved for rejected events")
    folded_names = [name.casefold() for name in classes]
    if duplicates := [name for name in classes if folded_names.count(name.casefold()) > 1]:
        raise PulsesmithError(f"the class names {duplicates} must differ in more than letter case")
