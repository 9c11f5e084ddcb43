"""The live page: its guards, and its behaviour in Chromium."""

import json
import shutil
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import pulsesmith as ps
from tests.support.instrument import TIMEOUT_S
from tests.support.monitoring import HOSTILE_CLASS_NAME, SAMPLE_RATE_HZ, run_monitor
from tests.support.requirements import require_tools

JSON_HEADER = {"Content-Type": "application/json"}


def send_request(page_url, method, path, headers, body=None):
    connection = HTTPConnection(urlsplit(page_url).netloc, timeout=TIMEOUT_S)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()
    finally:
        connection.close()


def test_only_the_page_itself_changes_thresholds(replay_url):
    with run_monitor(replay_url, http=0) as monitor:
        url = monitor.wait_for_report(lambda report: report.state == "ended").page_url
        rebound_host = f"other.example:{urlsplit(url).port}"
        for headers, expected_status in [
            (JSON_HEADER | {"Origin": "https://other.example"}, 403),
            (JSON_HEADER | {"Origin": "http://127.0.0.1:1"}, 403),
            (JSON_HEADER | {"Origin": "null"}, 403),
            ({"Content-Type": "text/plain"}, 403),
            (JSON_HEADER | {"Host": rebound_host, "Origin": f"http://{rebound_host}"}, 400),
        ]:
            assert send_request(url, "POST", "/api/thresholds", headers, '{"threshold": 99}')[0] == expected_status
        assert send_request(url, "GET", "/api/state", {"Host": rebound_host})[0] == 400
        preflight_headers = send_request(url, "OPTIONS", "/api/thresholds", {"Origin": "https://other.example"})[1]
        assert "Access-Control-Allow-Origin" not in preflight_headers
        assert "frame-ancestors 'none'" in send_request(url, "GET", "/", {})[1]["Content-Security-Policy"]
        for body in ('{"threshold": -1}', '{"threshold": 1.5}', '{"self": 1}', '{"gain": 1}', "[", "[1]"):
            status, _, text = send_request(url, "POST", "/api/thresholds", JSON_HEADER, body)
            assert (status, list(json.loads(text))) == (400, ["error"])
        headers = JSON_HEADER | {"Origin": url.removesuffix("/")}
        thresholds = json.loads(send_request(url, "POST", "/api/thresholds", headers, '{"cut": 5}')[2])
        assert (thresholds["threshold"], thresholds["cut"]) == (20, 5)


def test_a_port_in_use_is_an_error(replay_url):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(ps.PulsesmithError, match="cannot listen"):
        ps.monitor(replay_url, http=listener.getsockname()[1])


@pytest.mark.slow
def test_the_plots_change_and_a_threshold_takes_effect(words, run_live_instrument):
    require_tools("chromium")
    errors, requested_urls = [], []
    with (
        run_live_instrument() as (url, feed_words),
        run_monitor(url, http=0, output="events.csv", window=0.01) as monitor,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: requested_urls.append(request.url))

        def feed_and_read_plots(feed_count):
            feed_words(words)
            end_time_s = (feed_count * len(words) - 1) / SAMPLE_RATE_HZ
            monitor.wait_for_report(lambda report: report.real_time_s >= end_time_s)
            previous_report = monitor.report
            report = monitor.wait_for_report(lambda report: report is not previous_report)
            if feed_count == 1:
                page.goto(report.page_url)
            expect(page.locator("#tiles p").first).to_contain_text(f"{report.counts['gamma']:,} ", timeout=120_000)
            plots = page.evaluate("[...document.querySelectorAll('.plot')].map(plot => plot.data)")
            return report, plots

        first_report, first_plots = feed_and_read_plots(1)
        page.get_by_label("Trigger").fill("300")
        page.get_by_role("button", name="Apply").click()
        monitor.wait_for_report(lambda report: report.thresholds["threshold"] == 300)
        report, plots = feed_and_read_plots(2)

        assert [bool(plot) and plot != first_plot for plot, first_plot in zip(plots, first_plots, strict=True)] == [
            True
        ] * 4
        assert [sum(trace["y"]) for trace in plots[1]] == list(report.counts.values())[:2]
        assert page.locator("#spectra .legendtext").all_text_contents() == ["gamma", HOSTILE_CLASS_NAME]
        assert page.locator("#tiles h2").all_text_contents()[:2] == ["gamma", HOSTILE_CLASS_NAME]
    assert errors == []
    assert all(url.startswith((report.page_url, "data:", "blob:")) for url in requested_urls)
    heights = pd.read_csv("events.csv")["height"]
    assert heights[: first_report.events].min() < 100 < 250 < heights[first_report.events :].min()
    changes = json.loads(Path("events.csv.acquisition.json").read_text())["threshold_changes"]
    assert [change["thresholds"]["threshold"] for change in changes] == [20, 300]
