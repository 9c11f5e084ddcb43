"""Data and helpers for the tests of `evaluate`."""

import base64
from html.parser import HTMLParser

from tests.support.workloads import make_two_classes

NO_SHAPE_TEXT = "no shape information"
FAST_TRAINING_OPTIONS = {"model": "fdpm-linear", "sample_rate": "250MHz", "adc_bits": 12, "epochs": 5}


def make_gamma_neutron_runs(event_count, seed):
    """Return the classes of `make_two_classes(event_count, seed)`, named gamma and neutron."""
    return dict(zip(("gamma", "neutron"), make_two_classes(event_count, seed).values(), strict=True))


def replace_provenance(model, **fields):
    """Return a copy of `model` with `fields` replaced in its `training` record."""
    return model.model_copy(update={"training": model.training.model_copy(update=fields)})


class ParsedPage(HTMLParser):
    """The tag names, links and text of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text

    @property
    def figures(self):
        """The SVG source of each embedded figure."""
        return [base64.b64decode(link.partition(",")[2]).decode() for link in self.links]
