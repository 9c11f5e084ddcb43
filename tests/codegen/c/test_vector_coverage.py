"""The vectors of `verify` and of the self-test reach every branch of the rejection and the cut."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model.results import CLIPPED, OUT_OF_WINDOW, PILED_UP, TOO_SMALL
from pulsesmith.model.stages.energy import KNOT_STEP, compute_log_charge
from pulsesmith.testing.vectors import generate_selftest_records
from tests.support.models import ALIGNED_MODELS
from tests.support.shapes import (
    MODELS,
)


@pytest.mark.parametrize("shape", ALIGNED_MODELS)
def test_worst_cases_cover_every_reason_and_cut_interval(shape):
    model = ALIGNED_MODELS[shape]()
    results = model.reference(ps.worst_cases(model))
    assert set(results["reason"]) == {0, TOO_SMALL, CLIPPED, PILED_UP, OUT_OF_WINDOW if model.rejection.anchors else 0}
    if cut := model.decision.cut:
        steps = (compute_log_charge(results["charge"]) - cut.first) // KNOT_STEP
        assert set(steps.clip(-1, len(cut.knots) - 1)) == set(range(-1, len(cut.knots)))


@pytest.mark.parametrize("generate_records", [ps.worst_cases, generate_selftest_records])
@pytest.mark.parametrize("shape", ["anchors-peak", "anchors-edge", "long-search"])
def test_vectors_cover_both_anchor_limits(shape, generate_records):
    model = MODELS[shape]()
    records, (low, high) = generate_records(model), model.rejection.anchors
    cases = set(zip(model.conditioning(records).anchor, model.reference(records)["reason"], strict=True))
    assert cases >= {(low - 1, OUT_OF_WINDOW), (low, 0), (high, 0), (high + 1, OUT_OF_WINDOW)}


@pytest.mark.parametrize("shape", ["anchors-peak", "anchors-edge"])
def test_worst_cases_cover_reason_priority_outside_anchor_limits(shape):
    model = MODELS[shape]()
    records, (low, high) = ps.worst_cases(model), model.rejection.anchors
    anchors = model.conditioning(records).anchor
    reasons = model.reference(records)["reason"][(anchors < low) | (anchors > high)]
    assert set(reasons) == {TOO_SMALL, CLIPPED, PILED_UP, OUT_OF_WINDOW}


@pytest.mark.parametrize("generate_records", [ps.worst_cases, generate_selftest_records])
@pytest.mark.parametrize("shape", ["anchors-peak", "anchors-edge", "background-spectrum"])
def test_vectors_cover_both_sides_of_background_cut(shape, generate_records):
    model = MODELS[shape]()
    records = generate_records(model)
    crosses_cut = np.diff(model.reference(records)["score"] > 0)
    assert np.abs(np.diff(records.astype(int), axis=0)).sum(axis=1)[crosses_cut].min() == 1
