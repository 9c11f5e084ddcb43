"""Display of an HTML report in a notebook."""

from html import escape


def embed_page(page: str) -> str:
    """Return an element that shows the HTML document `page`, without applying its styles to the notebook."""
    style = "width: 100%; height: 45rem; border: 0; resize: vertical"
    return f'<iframe sandbox title="pulsesmith report" style="{style}" srcdoc="{escape(page)}"></iframe>'
