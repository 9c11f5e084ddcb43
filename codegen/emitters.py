"""Lookup in a back end's registry, which maps a stage's `kind` to its emitter."""

from collections.abc import Mapping

from pulsesmith.errors import PulsesmithError


def get_emitter[Emitter](registry: Mapping[str, Emitter], kind: str, back_end: str) -> Emitter:
    """Return the emitter that `registry` holds for the stage `kind`.

    Raises:
        PulsesmithError: The back end named `back_end` has no emitter for `kind`.
    """
    if kind not in registry:
        raise PulsesmithError(
            f"the {back_end} back end does not support the stage {kind!r}; it supports {', '.join(registry)}"
        )
    return registry[kind]
