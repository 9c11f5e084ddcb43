"""`trigger` with a model, and with invalid input."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.models import (
    ALIGNED_MODELS,
    add_front_end,
)
from tests.support.stream_inputs import (
    TRIGGER_SETTINGS,
    build_rectangular_pulses,
)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda model: ps.trigger(build_rectangular_pulses(), sample_rate=1e6), "no pulse rises"),
        (lambda model: ps.trigger(build_rectangular_pulses()), "--sample-rate"),
        (lambda model: ps.trigger(np.zeros((9, 50)), sample_rate=1e6), "too short"),
        (
            lambda model: ps.trigger(build_rectangular_pulses(), model=model, threshold=3),
            "--threshold 3 conflicts with --model",
        ),
        (lambda model: ps.trigger(build_rectangular_pulses(), threshold=3, release=4), "release must be from 0 to 3"),
        (
            lambda model: ps.trigger(
                build_rectangular_pulses((200, 4, 50)), sample_rate=1e6, record_length=9, pre_trigger=9
            ),
            "pre_trigger is 9; it must be less than the record length, 9",
        ),
    ],
)
def test_trigger_rejects_invalid_input(stream_model, call, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        call(stream_model)


def test_trigger_with_model_restores_fixed_baseline():
    model, codes = (
        add_front_end(ALIGNED_MODELS["gates-three"](), **TRIGGER_SETTINGS),
        build_rectangular_pulses((200, 9, 300)) - 777,
    )
    assert ps.classify(model, ps.trigger(codes, model=model))["charge"].tolist() == [2700]
