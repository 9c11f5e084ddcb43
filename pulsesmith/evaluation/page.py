"""Rendering of a report as one HTML file, with embedded figures and no scripts."""

import base64
import io
import warnings
from collections.abc import Mapping
from functools import cache

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from pulsesmith.evaluation.formatting import format_energy, format_number, format_percent
from pulsesmith.version import VERSION

_FIGURE_WIDTH_INCHES = 10


def create_figure(height_inches: float = 3.8) -> Figure:
    """Return an empty figure with the width of the page and a height of `height_inches`."""
    return Figure(figsize=(_FIGURE_WIDTH_INCHES, height_inches), layout="constrained")


def escape_label(text: str) -> str:
    """Return `text` escaped for matplotlib, which parses `$` as math and hides a label that starts with `_`."""
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def embed_figure(figure: Figure, alt_text: str) -> Markup:
    """Return an `<img>` element with `alt_text` that contains `figure` as SVG.

    Draw large scatter plots with `rasterized=True` to keep the file small.
    """
    stream = io.BytesIO()
    # The browser renders the text, so missing glyphs are harmless. The fixed salt makes the output reproducible.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pulsesmith"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    content = base64.b64encode(stream.getvalue()).decode()
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(alt_text, content)


def render_page(template_name: str, context: Mapping[str, object]) -> str:
    """Return the HTML of `templates/report/<template_name>`, rendered with the variables in `context`.

    The template extends `page.html.j2`, and defines the blocks `title` and `body`.
    """
    return _create_environment().get_template(template_name).render(context, version=VERSION)


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pulsesmith.templates", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        embed_figure=embed_figure,
        format_energy=format_energy,
        format_number=format_number,
        format_percent=format_percent,
    )
    return environment
