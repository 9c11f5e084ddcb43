"""The base class of the model file's objects, and the translation of their validation errors."""

import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, ValidationError

from pulsesmith.errors import PulsesmithError


class FrozenModel(BaseModel):
    """An immutable, validated object. Unknown keys are errors, because ignoring one could change the results."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True)


@contextmanager
def translate_validation_error(context: str, union_keys: Collection[str] = ()) -> Iterator[None]:
    """Convert a pydantic `ValidationError` into a one-line error that names the first invalid key and its value.

    Args:
        context: The start of the message.
        union_keys: The top-level keys that hold a tagged union. Pydantic inserts the tag into the path of an error
            below such a key, and the message omits it.

    Raises:
        PulsesmithError: A validation inside the `with` block failed.
    """
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        keys, message = list(details["loc"]), details["msg"].removeprefix("Value error, ")
        if keys and keys[0] in union_keys:
            del keys[1:2]
        path = ".".join(map(str, keys))
        if details["type"] == "value_error":
            # The messages of validators name their key and value, but cannot know the index of a list item.
            prefix = f"{path}: " if keys and isinstance(keys[-1], int) else ""
        elif details["type"] == "missing":
            prefix, message = "", f"the required key {path} is missing"
        else:
            prefix = f"{path or 'the value'} is {' '.join(reprlib.repr(details['input']).split())}: "
            message = "unknown key" if details["type"] == "extra_forbidden" else message[0].lower() + message[1:]
        raise PulsesmithError(f"{context}: {prefix}{message}") from error
