"""The reference stream: its events, counts and run-time thresholds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsesmith as ps
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.models import (
    make_mlp_model,
)
from tests.support.stream_inputs import (
    STREAM_MODELS,
    build_rectangular_pulses,
    list_times_and_reasons,
)
from tests.support.stream_rates import measure_at_rate, select_accepted_gammas
from tests.support.workloads import read_ej309


def test_event_equals_result_of_its_record(stream_model):
    codes, stream = build_rectangular_pulses((200, 9, 300), (200, 2, 100)), ps.Stream(stream_model)
    (event,), (expected,) = stream.push(codes), stream_model.reference(codes[184:248])
    assert event.tolist() == (*expected.tolist(), 400, 200)
    # Dead until sample 64, and from the sample after the trigger for a record's length.
    assert (stream.counts.samples, stream.counts.live) == (1024, 1024 - 64 - 63)
    assert stream.counts.histograms[event["label"]][2900 >> stream_model.front_end.histogram_shift] == 1


@settings(max_examples=15)
@given(st.sampled_from(list(STREAM_MODELS)), st.lists(st.integers(0, 9000), max_size=40))
def test_events_and_counts_are_independent_of_block_boundaries(shape, split_indices):
    model = STREAM_MODELS[shape]()
    words, single_block_stream, multi_block_stream = (
        generate_stress_stream(model, 40),
        ps.Stream(model),
        ps.Stream(model),
    )
    expected = single_block_stream.push(words)
    assert len(expected) > 3
    assert (
        np.concatenate([multi_block_stream.push(block) for block in np.split(words, sorted(split_indices))]).tolist()
        == expected.tolist()
    )
    assert multi_block_stream.counts == single_block_stream.counts


def test_set_changes_thresholds_at_run_time(stream_model):
    stream, codes = ps.Stream(stream_model), build_rectangular_pulses((200, 4, 30))
    (initial_event,) = stream.push(codes)
    stream.set(cut=int(initial_event["score"]) - 1)
    assert stream.push(codes)[["score", "label"]].tolist() == [(1, 1)]
    stream.set(cut=int(initial_event["score"]))
    assert stream.push(codes)[["score", "label"]].tolist() == [(0, 0)]
    stream.set(smallest_charge=121)
    assert list_times_and_reasons(stream.push(codes)) == [(3272, "too-small")]
    stream.set(threshold=30)
    assert not len(stream.push(codes))
    for thresholds, expected_message in (({"threshold": -1}, "threshold"), ({"treshold": 3}, "treshold")):
        with pytest.raises(ps.PulsesmithError, match=expected_message):
            stream.set(**thresholds)


@pytest.mark.slow
def test_pile_up_is_rejected_and_rates_are_corrected(trained_model, ej309_pulses):
    row = measure_at_rate(trained_model, select_accepted_gammas(trained_model, ej309_pulses), 0.1, 15_000)
    assert row["counted_fraction"] < 0.8
    assert row["corrected_fraction"] == pytest.approx(1, abs=0.02)
    assert row["false_neutrons_without_rejection"] >= 10 * row["false_neutrons"] > 0


@pytest.mark.slow
def test_real_records_keep_their_labels_as_a_stream(data):
    gammas, mixed_run = read_ej309().values()
    model = ps.train({"gamma": gammas[:4000], "neutron": mixed_run[:4000]}, mixed="neutron", model="gates")
    records = mixed_run.records[4000:]
    # Baseline samples between the records let the trigger arm.
    stream = np.concatenate([records[:, :64], records[:, :64], records, records[:, :10]], axis=1)
    events, expected = model.stream(stream.ravel()), model.reference(records)
    record_results = expected[events["time"] // stream.shape[1]]
    assert np.count_nonzero(record_results["label"] == 1) > 0.97 * np.count_nonzero(expected["label"] == 1)
    assert np.mean(events["label"][record_results["label"] == 1] == 1) > 0.97
    assert np.mean(events["label"][record_results["label"] == 0] == 1) < 0.01


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda model: ps.Stream(make_mlp_model()), "no front end"),
        (lambda model: model.stream(np.zeros((2, 99))), "one row"),
        (lambda model: model.stream([0.5] * 99), "not an integer ADC code"),
        (lambda model: model.stream([70_000] * 99), "16-bit range"),
    ],
)
def test_stream_rejects_invalid_input(stream_model, call, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        call(stream_model)
