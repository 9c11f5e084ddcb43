"""The page of `analyze` in Chromium, as a file and as a notebook displays it."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.requirements import require_tools


@pytest.fixture
def page():
    require_tools("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser.new_page(viewport={"width": 400, "height": 800})


@pytest.mark.slow
def test_the_page_shows_its_figures_and_rates_without_errors(page, analysis, tmp_path):
    source_name = "<script>document.title = 'injected'</script>.npz"
    analysis = analysis.model_copy(update={"sources": (source_name,)})
    analysis.save(path := tmp_path / "run.html")
    console_messages, requested_urls = [], []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(path.as_uri())

    assert page.title() == f"Analysis of {source_name}"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("tbody tr").last.locator("td").all_inner_texts()[:2] == [
        "neutron",
        f"{analysis.counts['neutron']:,}",
    ]
    assert console_messages == []
    assert [url for url in requested_urls if not url.startswith("data:")] == [path.as_uri()]

    page.set_content(f"<h1>notebook</h1>{analysis._repr_html_()}")
    assert "Net neutron rate" in page.frame_locator("iframe").locator(".summary").inner_text()
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"
