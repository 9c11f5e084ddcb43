"""The front end's trigger and baseline restorer."""

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.models import (
    ALIGNED_MODELS,
    add_front_end,
)
from tests.support.stream_inputs import (
    BASELINE_LEVEL,
    TRIGGER_SETTINGS,
    build_rectangular_pulses,
    list_times_and_reasons,
)


@pytest.mark.parametrize(
    ("pulses", "expected", "missed_count"),
    [
        ([(200, 4, 20)], [], 0),
        ([(200, 4, 21)], [(200, "")], 0),
        ([(63, 1, 50)], [], 0),
        ([(64, 1, 50)], [(64, "")], 0),
        # Between two rises the signal stays above the release, or the second is within the hold-off.
        ([(200, 30, 6), (200, 2, 50), (225, 2, 50)], [(200, "")], 0),
        ([(200, 2, 50), (209, 2, 50)], [(200, "")], 0),
        ([(200, 30, 5), (200, 2, 50), (225, 2, 50)], [(200, "piled-up")], 1),
        ([(200, 2, 50), (210, 2, 50)], [(200, "piled-up")], 1),
        # The record ends at 248, and the trigger is armed again at 264.
        ([(200, 2, 50), (247, 2, 50)], [(200, "piled-up")], 1),
        ([(200, 2, 50), (248, 2, 50)], [(200, "")], 1),
        ([(200, 2, 50), (263, 2, 50)], [(200, "")], 1),
        ([(200, 2, 50), (264, 2, 50)], [(200, ""), (264, "")], 0),
        # A long pulse reaches into the next one's pre-trigger, or just does not.
        ([(200, 100, 50), (315, 2, 50)], [(200, "")], 1),
        ([(200, 100, 50), (316, 2, 50)], [(200, ""), (316, "")], 0),
        ([(200, 2, 4095 - BASELINE_LEVEL), (230, 2, 50)], [(200, "clipped")], 1),
    ],
)
def test_trigger_at_boundary_conditions(stream_model, pulses, expected, missed_count):
    stream = ps.Stream(stream_model)
    assert list_times_and_reasons(stream.push(build_rectangular_pulses(*pulses))) == expected
    assert stream.counts.missed == missed_count


def test_restorer_ignores_pulses_and_tracks_drift_and_steps(stream_model):
    stream = ps.Stream(stream_model)
    stream.push(build_rectangular_pulses(*((start, 200, 500) for start in range(100, 4000, 330)), sample_count=4096))
    assert stream.trigger.baseline == BASELINE_LEVEL
    assert not len(
        stream.push(
            np.append(np.linspace(BASELINE_LEVEL, BASELINE_LEVEL + 200, 2**16).round(), [BASELINE_LEVEL + 200] * 4096)
        )
    )
    assert BASELINE_LEVEL + 199 <= stream.trigger.baseline <= BASELINE_LEVEL + 200
    stream.push(np.full(1024, BASELINE_LEVEL + 900))
    assert stream.trigger.baseline == BASELINE_LEVEL + 900
    assert stream.push(build_rectangular_pulses((200, 2, 21)) + 900)["height"].tolist() == [21]


def test_fixed_baseline_is_restored():
    model = add_front_end(ALIGNED_MODELS["gates-three"](), **TRIGGER_SETTINGS)
    events = [model.stream(build_rectangular_pulses((200, 9, 300)) - shift) for shift in (0, 777)]
    assert events[0] == events[1]
    assert events[0]["charge"].tolist() == [2700]
