"""The HTML page of `evaluate`."""

import re

import pulsesmith as ps
from pulsesmith.evaluation.report import weights
from tests.support.evaluation import NO_SHAPE_TEXT, ParsedPage


def test_page_is_self_contained_and_starts_with_summary(report):
    html = report.to_html()
    page = ParsedPage(html)
    assert len(page.links) == 7
    assert all(link.startswith("data:") for link in page.links)
    assert not page.tags & {"script", "link", "a", "iframe"}
    assert "http" not in html.replace("http-equiv", "")
    assert re.findall("<h2>(.*)</h2>", html)[0] == "Summary"
    assert all(paragraph in page.text for paragraph in report.verdict)
    assert NO_SHAPE_TEXT not in html
    assert not re.search(r"\b(nan|None)\b", page.text)
    assert html == report.to_html()


def test_class_names_are_escaped(model, runs):
    names = ("<script>$\\x$", "_中子 & co")
    renamed_model = model.model_copy(update={"classes": names})
    page = ParsedPage(ps.evaluate(renamed_model, dict(zip(names, runs.values(), strict=True))).to_html())
    assert "script" not in page.tags
    assert all(name in page.text for name in names)
    assert "&lt;script&gt;$\\x$" in page.figures[0]
    assert "_中子 &amp; co" in page.figures[0]


def test_weights_of_unregistered_feature_kind_are_plotted_against_index(model, report, monkeypatch):
    assert weights.plot_weights(report._events, [1]).axes[0].get_xlabel() == "frequency (MHz)"
    monkeypatch.delitem(weights._AXIS_BUILDERS, model.features.kind)
    axes = weights.plot_weights(report._events, [1]).axes[0]
    assert axes.get_xlabel() == "feature index"
    assert len(axes.patches[0].get_data().values) == len(model.layers[0].weights[0])
