"""The FIR reference against a sample-by-sample implementation of section 3.4 of Garcia et al."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsesmith as ps
from tests.support.fir_oracle import decode_events, run_scalar_fir
from tests.support.models import FIR_SHAPES, make_fir_model


@settings(max_examples=12)
@pytest.mark.parametrize("shape", FIR_SHAPES)
@given(seed=st.integers(0, 99), dead_time=st.integers(0, 40))
def test_stream_matches_scalar_oracle(shape, seed, dead_time):
    model = make_fir_model(**FIR_SHAPES[shape] | {"dead_time": dead_time})
    stream = ps.random_records(model, 8, seed).ravel()
    assert decode_events(model, model.stream(stream)) == run_scalar_fir(model, stream) != []


@pytest.mark.parametrize("shape", FIR_SHAPES)
def test_reference_returns_first_pulse_of_window(shape):
    model = make_fir_model(**FIR_SHAPES[shape] | {"baseline": None})
    records, window = ps.random_records(model, 60), model.conditioning.window
    baseline_samples = np.full(model.decision.taps, model.conditioning.fixed_baseline)
    for record, result in zip(records, decode_events(model, model.reference(records)), strict=True):
        pulses = run_scalar_fir(model, [*record[window.start : window.stop], *baseline_samples])
        assert result == (pulses[0][:-1] if pulses else (0, 0, "rejected", "too-small", 0))


def test_height_breaks_correlation_tie():
    template = [0, 2**14, 0]
    model = make_fir_model(
        taps=3, peak_tap_index=1, templates=[template, template], baseline=None, tie_height=3000, base_reference=0
    )
    records = np.full((2, 64), model.conditioning.fixed_baseline)
    records[:, 20] += [2999, 3000]
    assert model.reference(records)[["score", "label", "height"]].tolist() == [(0, 0, 2999), (0, 1, 3000)]


def test_stream_requires_front_end_and_one_row(reference_model):
    with pytest.raises(ps.PulsesmithError, match="no front end"):
        reference_model.stream(np.zeros(999))
    with pytest.raises(ps.PulsesmithError, match="one row"):
        make_fir_model().stream(np.zeros((2, 64)))
