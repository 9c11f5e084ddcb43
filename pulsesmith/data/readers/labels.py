"""Normalization of the class labels in a file."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError

_DECIMAL_NUMBER = re.compile(r"[+-]?\d+[.,]?\d*(e[+-]?\d+)?")


def normalize_labels(
    categories: Sequence[object], category_indices: NDArray[Any], describe_position: Callable[[int], str]
) -> NDArray[np.str_]:
    """Return the labels `categories[category_indices]`, trimmed, in lower case, and with 1.0 as 1.

    Raises `PulsesmithError` if a label is empty, NaN or too long. `describe_position` formats a row index for it.
    """
    names = np.array([_normalize_label(label) for label in categories], dtype=np.str_)
    if (is_missing := ((names == "") | (names == "nan"))[category_indices]).any():
        first_index = int(is_missing.argmax())
        actual = "NaN" if names[category_indices[first_index]] else "empty"
        raise PulsesmithError(f"the label {describe_position(first_index)} is {actual}; expected a class name")
    labels: NDArray[np.str_] = names[category_indices]
    return labels


def are_labels_empty(categories: Sequence[object]) -> bool:
    """Return whether all `categories` are empty or NaN, as in a table that has not been labelled."""
    return all(_normalize_label(label) in ("", "nan") for label in categories)


def _normalize_label(label: object) -> str:
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    name = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    if len(name) > 256:  # A string array allocates the maximum length for every label.
        raise PulsesmithError(f"the label {name[:40]!r}... has {len(name):,} characters; the maximum is 256")
    return format(float(name.replace(",", ".")), ".15g") if _DECIMAL_NUMBER.fullmatch(name) else name
