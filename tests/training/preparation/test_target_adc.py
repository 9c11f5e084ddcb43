"""Training for another ADC, and the conversion of the same recordings by the other commands."""

from dataclasses import replace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data.sources import validate_records
from pulsesmith.model.results import CLIPPED
from tests.support.workloads import read_clyc

FAST_OPTIONS = {"model": "charge-comparison", "epochs": 1}
CONVERSION_WARNING = "converted the records from 150 samples at 250 MS/s and 12 bits to 74 samples at 125 MS/s and 14"


@pytest.fixture(scope="module")
def run():
    return ps.simulate("ej309", 400, seed=1)


@pytest.fixture(scope="module")
def model(run):
    return ps.train(run, target_rate="125MHz", target_bits=14, **FAST_OPTIONS)


def test_model_takes_target_input_and_reports_cost(model, tmp_path):
    assert (model.input.record_length, model.input.sample_rate_hz, model.input.adc.bits) == (74, 125e6, 14)
    assert "The baseline noise changed from" in model.training.notes[0]
    assert "Cost of the conversion: tuned charge comparison" in model.training.notes[1]
    model.save(tmp_path / "model.json")
    assert ps.load(tmp_path / "model.json").training.source_adc == model.training.source_adc


def test_evaluate_selects_the_held_out_events_of_training(model, run):
    with pytest.warns(UserWarning, match=CONVERSION_WARNING):
        report = ps.evaluate(model, run[::-1], held_out=True)
    assert (report.events, report.errors.count) == (model.training.held_out.events, model.training.held_out.errors)
    assert report.trained_on.count == 0


def test_classify_converts_source_records_and_rejects_clipped_ones(model, run):
    records = run.records.copy()
    records[0, records[0].argmin()] = 0
    with pytest.warns(UserWarning, match=CONVERSION_WARNING):
        events = ps.classify(model, records)
    assert events["reason"][0] == CLIPPED


@pytest.mark.parametrize(("fields", "text"), [({"sample_rate_hz": 5e8}, "500 MS/s"), ({"adc_bits": 10}, "10 bits")])
def test_third_adc_error_names_the_conversion(model, run, fields, text):
    with pytest.raises(ps.PulsesmithError, match=f"150 samples at {text}, but the model's training converted"):
        validate_records(model, replace(run, **fields))


def test_width_alone_identifies_source_records(run):
    model = ps.train(run, target_bits=14, **FAST_OPTIONS)
    with pytest.warns(UserWarning, match="converted the records"):
        assert np.array_equal(validate_records(model, run), 4 * run.records)
    with pytest.warns(UserWarning, match="add --adc-bits 12"):
        assert np.array_equal(validate_records(model, replace(run, adc_bits=None, source="run.npy")), run.records)
    with pytest.warns(UserWarning, match="pass a Recording with adc_bits=12"):
        validate_records(model, ps.Recording(run.records))


def test_conversion_warning_states_unknown_sample_rate(model, run):
    with pytest.warns(UserWarning, match="sample rate is unknown, so only their length identifies them"):
        validate_records(model, replace(run, sample_rate_hz=None))


def test_stream_of_source_width_is_rejected(run):
    model, stream = ps.train(run, target_bits=14, **FAST_OPTIONS), ps.simulate("ej309", 10, samples=20_000)
    with pytest.raises(ps.PulsesmithError, match="the stream has 12 bits, but the model's input has 14"):
        ps.classify(model, stream)
    with pytest.warns(UserWarning, match="the ADC width is unknown"):
        ps.classify(model, replace(stream, adc_bits=None), skip_run_check=True)


@pytest.mark.parametrize(
    ("options", "fields", "message"),
    [
        ({"target_rate": "500MHz"}, {}, "--target-rate is 500 MS/s; the maximum is the recording's 250 MS/s"),
        ({"target_rate": "5MHz"}, {}, "leaves 2 of the 150 samples"),
        ({"target_rate": "fast"}, {}, "--target-rate: 'fast' is not a sample rate"),
        ({"target_bits": 17}, {}, "--target-bits must be from 8 to 16"),
        ({"target_bits": 10}, {"adc_bits": None}, "add --adc-bits"),
        ({"target_bits": 10}, {"continuous": True}, "--target-bits 10 needs triggered records"),
    ],
)
def test_invalid_target_is_rejected(run, options, fields, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.train(replace(run, **fields), **options)


@pytest.mark.usefixtures("data", "arm")
def test_clyc_at_10_megasamples_is_bit_exact_on_cortex_m0(tmp_path):
    model = ps.train(pulses := read_clyc(), target_rate="10MHz", target_bits=12)
    assert model.training.held_out.errors <= 2
    ps.generate(model, "cortex-m0", tmp_path / "firmware")
    with pytest.warns(UserWarning, match="to 204 samples at 10 MS/s and 12 bits"):
        verification = ps.verify(tmp_path / "firmware", pulses, random=10)
    assert (verification.bit_exact, verification.given_events) == (True, 200)
