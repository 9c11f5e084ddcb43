"""The Jinja environment that all back ends share."""

from collections.abc import Mapping
from functools import cache

import jinja2

from pulsesmith.codegen import literals
from pulsesmith.version import VERSION

_FILTERS = {
    "c_int": literals.format_c_integer,
    "c_rows": literals.format_c_rows,
    "c_string": literals.format_c_string,
    "c_twiddle": literals.format_c_twiddle,
    "macro_value": literals.format_macro_value,
    "markdown": literals.escape_markdown,
}


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pulsesmith.templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(_FILTERS)
    return environment


def render_template(template: str, context: Mapping[str, object]) -> str:
    """Render `template`, such as `c/header.h.j2`, with the variables in `context` and `version`; return the text."""
    return _get_environment().get_template(template).render(context, version=VERSION)
