"""The options `adc_bits` and `sample_rate` also describe arrays."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data.sources import load_with_options
from tests.support.models import make_gates_model


def test_options_supply_only_what_a_source_lacks():
    records, options = np.zeros((2, 16), np.uint16), {"adc_bits": 12, "sample_rate": "10MHz"}
    recording = load_with_options(records, options)
    assert (recording.adc_bits, recording.sample_rate_hz) == (12, 1e7)
    assert load_with_options(ps.Recording(records, adc_bits=14), options).adc_bits == 14


def test_classify_checks_the_sample_rate_of_an_array():
    model = make_gates_model()
    with pytest.raises(ps.PulsesmithError, match="7 MS/s"):
        ps.classify(model, ps.random_records(model, 5), sample_rate="7MHz")
