"""Identifiers and literals. Escaping keeps a user's class names from becoming code in a generated file."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import batched

from pulsesmith.errors import PulsesmithError
from pulsesmith.model.arithmetic import INT32

# A generated header with one of these names would shadow a header that the generated code includes.
_SYSTEM_HEADERS = {"stdint", "stdio", "stddef", "stdarg", "features"}
_ELEMENTS_PER_LINE = 16


def validate_prefix(name: str) -> None:
    """Raise `PulsesmithError` unless `name` is a valid prefix for both file names and C identifiers."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name):
        raise PulsesmithError(f"--name {name!r} must be a letter followed by up to 31 letters, digits or underscores")
    if name.lower() in _SYSTEM_HEADERS:
        raise PulsesmithError(f"--name {name!r} would shadow the C library's {name.lower()}.h: choose another name")


def validate_vhdl_prefix(name: str) -> None:
    """Raise `PulsesmithError` if `name`, a valid C prefix, is not a valid prefix for VHDL identifiers."""
    if "__" in name or name.endswith("_"):
        raise PulsesmithError(
            f"--name {name!r} cannot begin a VHDL identifier: remove its double or trailing underscore"
        )


def make_identifiers(names: Sequence[str]) -> list[str]:
    """Return a distinct upper-case identifier suffix for each of `names`.

    If a suffix would be empty or a duplicate, every suffix starts with its index.
    """
    suffixes = ["_".join(re.findall(r"[A-Za-z0-9]+", name)).upper() for name in names]
    if all(suffixes) and len(set(suffixes)) == len(suffixes):
        return suffixes
    return [f"{index}_{suffix}".rstrip("_") for index, suffix in enumerate(suffixes)]


def format_c_string(text: str) -> str:
    """Return `text` as a C string literal, with octal escapes for quotes, trigraphs, comment markers and non-ASCII."""
    escaped_bytes = re.sub(rb"[^A-Za-z0-9 _.+-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped_bytes.decode()}"'


def format_c_integer(value: int) -> str:
    """Return `value` as a C literal. The minimum int32 is a macro, because C parses it as a negated wider integer."""
    return "INT32_MIN" if value == INT32.low else str(value)


def format_macro_value(value: int) -> str:
    """Return `value` as the body of a C macro, in parentheses if it is negative."""
    return f"({value})" if value < 0 else str(value)


def format_c_rows(values: Iterable[object], indent: int) -> str:
    """Return `values` as the lines of an array initializer, indented by `indent` spaces."""
    lines = (" ".join(f"{value}," for value in row) for row in batched(values, _ELEMENTS_PER_LINE, strict=False))
    return textwrap.indent("\n".join(lines), " " * indent)


def format_c_twiddle(value: complex) -> str:
    """Return the C initializer of the twiddle `value`, whose real and imaginary parts fit 16 bits."""
    return f"TWIDDLE({int(value.real)}, {int(value.imag)})"


def escape_markdown(text: str) -> str:
    """Return `text` with its ASCII punctuation escaped, so that Markdown displays it literally."""
    return re.sub(r"([^\w ]|_)", lambda match: f"\\{match[0]}" if match[0].isascii() else match[0], text)
