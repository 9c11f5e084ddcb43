"""Models and signals for the tests of continuous streams."""

from functools import cache

import numpy as np

import pulsesmith as ps
from pulsesmith.model import REASONS
from tests.support.models import (
    ALIGNED_MODELS,
    add_front_end,
    make_gates_model,
    make_spectrum_model,
)

BASELINE_LEVEL = 1000
TRIGGER_SETTINGS = {"threshold": 20, "release": 5, "hold_off": 10, "pre_trigger": 16, "reacquire_timeout": 12}
STREAM_MODELS = {
    "gates": lambda: add_front_end(make_gates_model()),
    "anchors": lambda: add_front_end(ALIGNED_MODELS["anchors-peak"](), pre_trigger=18),
    "left-justified": lambda: add_front_end(
        make_spectrum_model(bits=14, signed=True, size=64), coding={"shift": 2, "invert_msb": 1}
    ),
    "16 bits": lambda: add_front_end(make_spectrum_model(bits=16, signed=True, polarity="positive"), smoothing=8),
    "15 bits": lambda: add_front_end(make_spectrum_model(bits=15, size=32), smoothing=0, saturation=None),
    "restored": lambda: add_front_end(ALIGNED_MODELS["gates-three"](), hold_off=300),
    "short": lambda: add_front_end(make_spectrum_model(bits=8, size=32, points=9, baseline=(0, 2)), pre_trigger=2),
}


def make_stream_model():
    """Return a model with a front end and no rejection, for positive pulses in records of 64 samples."""
    return add_front_end(make_spectrum_model(size=64, polarity="positive"), **TRIGGER_SETTINGS)


@cache
def train_ej309_model():
    """Return a gates model that is trained once on simulated EJ-309 pulses."""
    return ps.train(ps.simulate("ej309", 6000, seed=3), model="gates")


@cache
def simulate_ej309_pulses():
    """Return EJ-309 pulses that `train_ej309_model` was not trained on. They are shared, so do not modify them."""
    return ps.simulate("ej309", 12_000, seed=4)


def build_rectangular_pulses(*pulses, sample_count=1024):
    """Return `sample_count` codes with `pulses`, each a start, a length and a height, on a flat baseline."""
    codes = np.full(sample_count, BASELINE_LEVEL)
    for start, length, height in pulses:
        codes[start : start + length] += height
    return codes


def list_times_and_reasons(events):
    """Return the time and the name of the rejection reason of each of `events`."""
    return [(int(event["time"]), REASONS[event["reason"]]) for event in events]
