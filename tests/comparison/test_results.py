"""The results of `compare`, and their files."""

import json
from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.comparison.results import MethodResult
from pulsesmith.comparison.sweeps import NOMINAL_CONDITION


def test_rejected_event_counts_as_predicted_background():
    is_signal = np.array([True, True, False, False])
    row = MethodResult.from_scores(
        "default",
        NOMINAL_CONDITION,
        settings=[],
        scores=np.array([3.0, 2, 1, -1]),
        is_rejected=np.array([True, False, True, False]),
        is_signal=is_signal,
        is_high_amplitude=is_signal,
        samplings={"all": np.arange(4)},
    )
    assert (row.rejected, row.tallies["all"].errors, row.tallies["all"].auc) == (2, 1, 1)


def test_save_replaces_other_file_only_with_force(runs, tmp_path):
    comparison = ps.compare(runs, sample_rate="250MHz", methods="energy")
    report_path = tmp_path / "report.json"
    report_path.write_text("unrelated content")
    with pytest.raises(ps.PulsesmithError, match="--force"):
        comparison.save(report_path)
    comparison.save(report_path, force=True)
    comparison.save(report_path)
    assert json.loads(report_path.read_text()) == json.loads(comparison.to_json())


def test_page_escapes_class_names_and_shows_warnings(tmp_path):
    recording = ps.simulate("clyc", 60)
    labels = np.where(recording.labels == "gamma", "<script>", "$\\n$ & n")
    ps.compare(replace(recording, labels=labels), tmp_path / "report.html", methods="fci", mixed="<SCRIPT>")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "The &lt;script&gt; run is mixed" in page
    assert "pulses are simulated" in page
