"""The structure of a model: everything that loadable firmware compiles in."""

import reprlib
from collections.abc import Iterator
from typing import Any

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.loadable.bounds import select_word_widths
from pulsesmith.model.loadable.layout import build_layout
from pulsesmith.model.model import Model
from pulsesmith.model.serialization import hash_document

_ABSENT = "absent"


def describe_structure(model: Model) -> dict[str, Any]:
    """Return the values that make up the structure of `model`, by their dotted keys in the model file."""
    document = model.model_dump(mode="json", by_alias=True, exclude={"training", "calibration"})
    document["word_widths"] = select_word_widths(model).model_dump()
    document["decision"].pop("cut", None)
    for field in build_layout(model).fields:
        if field.path and "cut" not in field.path:
            *parent_keys, key = field.path
            parent: Any = document
            for parent_key in parent_keys:
                parent = parent[parent_key]
            parent[key] = f"an array of {' x '.join(map(str, field.shape))}" if field.shape else "a number"
    return dict(_iter_leaves(document, ""))


def compute_structure_hash(model: Model) -> str:
    """Return 16 hexadecimal digits that are equal for models that the same loadable firmware can run."""
    return hash_document(describe_structure(model))


def find_structure_difference(model: Model, expected_model: Model) -> str | None:
    """Return a phrase that names the first structural key in which `model` differs from `expected_model`, or None."""
    actual, expected = describe_structure(model), describe_structure(expected_model)
    for key in expected | actual:
        if (value := actual.get(key, _ABSENT)) != (expected_value := expected.get(key, _ABSENT)):
            return f"{key} is {_format_value(value)}; expected {_format_value(expected_value)}"
    return None


def adopt_structure(model: Model, expected_model: Model) -> Model:
    """Return `model`, with the word widths of `expected_model` if its own parameters would need narrower ones.

    Raises:
        PulsesmithError: The structures differ in another way.
    """
    if select_word_widths(model) != (widths := select_word_widths(expected_model)):
        model = model.model_copy(update={"word_widths": widths})
    if difference := find_structure_difference(model, expected_model):
        raise PulsesmithError(f"the model has another structure: {difference}")
    return model


def _iter_leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        # The kind explains the other differences of a stage, so it comes first.
        for name in sorted(value, key=lambda name: name != "kind"):
            yield from _iter_leaves(value[name], f"{key}.{name}" if key else name)
    elif key == "layers":
        yield "the number of layers", len(value)
        for index, layer in enumerate(value):
            yield from _iter_leaves(layer, f"layers.{index}")
    elif value is not None:
        yield key, value


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else reprlib.Repr(maxlist=20).repr(value)
