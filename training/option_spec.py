"""The metadata of a training option, from which its flag, its keyword, its help text and its validation follow."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.training.registry import MODELS


@dataclass(frozen=True)
class OptionSpec:
    """The metadata in a field `name: Annotated[type, OptionSpec(...)] = default` of `TrainingOptions`."""

    help: str
    """The description in `train --help` and `help(ps.train)`. The choices, limits and models are appended."""
    metavar: str | None = None
    limits: tuple[float, float] | None = None
    """The minimum and maximum of the value, or of each item of a tuple."""
    choices: Collection[str] = ()
    """The valid values, or items of a tuple. Letter case and surrounding spaces are ignored."""
    models: Collection[str] = tuple(MODELS)
    """The model kinds that accept another value than the default."""
    parser: Literal["span", "integers", "names", "class_windows", "calibration_points", "path", "text"] | None = None
    """The command-line syntax, for a type that is not a number, a string or a boolean."""
    convert: Callable[[Any], Any] | None = None
    """Converts a shorthand value before the type check."""
    has_flag: bool = True
    """False if the command has no such flag, or gets it from the options that describe a file."""


class DeclaredOption(NamedTuple):
    """One field of an options dataclass."""

    name: str
    value_type: Any
    default: Any
    spec: OptionSpec

    @property
    def flag(self) -> str:
        """The name on the command line, such as `--fft-size`."""
        return "--" + self.name.replace("_", "-")

    @property
    def description(self) -> str:
        """The help text, followed by the choices, the limits and the model kinds."""
        spec, sentences = self.spec, [self.spec.help]
        if spec.choices:
            sentences.append(f"Choices: {', '.join(spec.choices)}.")
        if spec.limits:
            sentences.append("Range: {} to {}.".format(*spec.limits))
        if excluded_models := [kind for kind in MODELS if kind not in spec.models]:
            is_inclusion_list_shorter = len(spec.models) <= len(excluded_models)
            sentences.append(
                f"Only for {', '.join(spec.models)}."
                if is_inclusion_list_shorter
                else f"Not for {', '.join(excluded_models)}."
            )
        return " ".join(sentences)

    def validate_value(self, value: Any) -> Any:
        """Return `value` converted to the option's type, or raise `PulsesmithError` if it violates the declaration."""
        spec = self.spec
        value = self._coerce_value(spec.convert(value) if spec.convert else value)
        if value is None:
            return None
        items = value if isinstance(value, tuple) else (value,)
        if spec.choices:
            items = tuple(item.strip().lower() for item in items)
            for item in items:
                require_choice(self.flag, item, spec.choices)
        if spec.limits:
            low, high = spec.limits
            for item in items:
                if not low <= item <= high:
                    raise PulsesmithError(f"{self.flag} must be from {low} to {high}, not {item}")
        return items if isinstance(value, tuple) else items[0]

    def _coerce_value(self, value: Any) -> Any:
        from pydantic import TypeAdapter, ValidationError  # Too slow to import for --help.

        try:
            return TypeAdapter(
                self.value_type, config={"coerce_numbers_to_str": True, "arbitrary_types_allowed": True}
            ).validate_python(value)
        except ValidationError as error:
            value_text = textwrap.shorten(repr(value), 60)
            raise PulsesmithError(f"{self.name}={value_text} is invalid: {error.errors()[0]['msg']}") from error


@cache
def list_options(options_class: Any) -> tuple[DeclaredOption, ...]:
    """Return the options that the fields of the dataclass `options_class` declare, in order."""
    return tuple(
        DeclaredOption(field.name, get_args(field.type)[0], field.default, get_args(field.type)[1])
        for field in dataclasses.fields(options_class)
    )


def build_keyword_parameters(options_class: Any) -> list[inspect.Parameter]:
    """Return a keyword-only parameter for each option of `options_class`."""
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=value_type)
        for name, value_type, default, _ in list_options(options_class)
    ]


def format_docstring_entries(options_class: Any) -> str:
    """Return an entry of a docstring's `Args:` section for each option of `options_class`."""
    return "\n".join(
        textwrap.fill(f"{option.name}: {option.description}", 116, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for option in list_options(options_class)
    )


def validate_keywords(options_class: Any, keywords: Collection[str]) -> None:
    """Raise `TypeError`, with the closest option name, if one of `keywords` is not an option of `options_class`."""
    from difflib import get_close_matches

    names = [option.name for option in list_options(options_class)]
    for keyword in keywords:
        if keyword not in names:
            suggestion = "".join(f". Did you mean {name!r}?" for name in get_close_matches(keyword, names, n=1))
            raise TypeError(f"train() got an unexpected keyword argument {keyword!r}{suggestion}")
