"""An EJ-309 liquid scintillator on a photomultiplier, fitted to pulses that Z. Hartwig (MIT) recorded.

The gammas follow a Na-22 run. The neutrons follow the upper band in tail over total of an AmBe run, which is a cut and
not ground truth. Times are in nanoseconds, and heights in ADC codes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from pulsesmith.data.recording import Recording
from pulsesmith.model import Adc, Floats
from pulsesmith.simulation.signal_chain import (
    PHASE_COUNT,
    Digitizer,
    Rows,
    Sensor,
    Trigger,
    compute_emission,
    sample_balanced_labels,
    sample_heights,
)

_DIGITIZER = Digitizer(
    record_length=150,
    sample_rate_hz=250e6,
    adc=Adc(bits=12, signed=False),
    noise=0.81,
    baselines=(3840.2, 3840.8),
    drift=0.02,
)
_SAMPLE_PERIOD_NS = 1e9 / _DIGITIZER.sample_rate_hz
_TRIGGER = Trigger(_DIGITIZER, threshold=30, trigger_index_range=(96, 99), max_trigger_delay=7, sign=-1)
_CHUNK_EVENT_COUNT = 2048

_DECAY_TIMES = (3.40, 14.6, 97.8)
_LIGHT_STEP, _LIGHT_STEP_COUNT = 2, 120
_PHOTOELECTRON_AREA = 7.5  # codes x ns
_GAIN_VARIANCE = 0.3  # of one photoelectron, over the square of its mean
_TRANSIT_TIME, _TRANSIT_SPREAD, _POLE = 10, 2.56, 3.30
_RINGING_AMPLITUDE, _RINGING_PERIOD, _RINGING_DECAY, _RINGING_PHASE = 0.0094, 13.94, 52.7, 2.92


@dataclass(frozen=True)
class _Particle:
    heights: Mapping[float, float]
    slow_light_fractions: Mapping[float, tuple[float, float]]
    """The fractions of the two slower components at several heights, interpolated in the log of the height."""

    def generate_signals(self, rows: Rows, onsets: Floats, rng: np.random.Generator) -> Floats:
        heights = sample_heights(self.heights, len(rows), rng)
        log_heights, knot_fractions = (
            np.log(list(self.slow_light_fractions)),
            np.array(list(self.slow_light_fractions.values())),
        )
        slow_fractions = np.column_stack(
            [np.interp(np.log(heights), log_heights, fractions) for fractions in knot_fractions.T]
        )
        light_fractions = np.column_stack([1 - slow_fractions.sum(axis=1), slow_fractions])
        photoelectrons = heights / (light_fractions @ _compute_peak_heights())
        counts = rng.poisson((light_fractions * photoelectrons[:, np.newaxis]) @ _compute_emissions())
        return _build_sensor().sample_signals(rng.gamma(counts / _GAIN_VARIANCE, _GAIN_VARIANCE), onsets)


_PARTICLES = {
    "gamma": _Particle(  # Two Compton edges, and a little room background that can clip.
        heights={0: 26, 10: 39, 20: 57, 30: 78, 50: 134, 60: 162, 77: 202, 81: 268, 90: 487, 97: 593, 99.7: 635}
        | {99.97: 990, 100: 4500},
        slow_light_fractions={40: (0.166, 0.116), 300: (0.158, 0.103)},
    ),
    "neutron": _Particle(  # A faster proton ionizes less densely, and so gives less slow light.
        heights={0: 26, 10: 34, 25: 58, 50: 155, 70: 329, 85: 648, 95: 1150, 99: 1790, 100: 2800},
        slow_light_fractions={74: (0.25, 0.342), 218: (0.233, 0.298), 3200: (0.175, 0.160)},
    ),
}


def simulate_ej309(event_count: int, rng: np.random.Generator) -> Recording:
    """Return `event_count` shuffled gammas and neutrons, using `rng`."""
    labels = sample_balanced_labels(_PARTICLES, event_count, rng)
    groups = [
        (_TRIGGER.build_record_generator(particle.generate_signals), np.flatnonzero(labels == name))
        for name, particle in _PARTICLES.items()
    ]
    records = _DIGITIZER.generate_records(groups, _CHUNK_EVENT_COUNT, rng)
    return Recording(records, _DIGITIZER.sample_rate_hz, _DIGITIZER.adc.bits, labels)


@cache
def _build_sensor() -> Sensor:
    """Return the photomultiplier: one pole and weak ringing, convolved with the transit-time spread."""
    phase_step_ns = _SAMPLE_PERIOD_NS / PHASE_COUNT
    times = np.arange(_TRIGGER.signal_length * PHASE_COUNT) * phase_step_ns
    ringing = np.exp(-times / _RINGING_DECAY) * np.cos(2 * np.pi * times / _RINGING_PERIOD + _RINGING_PHASE)
    transit = np.exp(-(((times[times <= 2 * _TRANSIT_TIME] - _TRANSIT_TIME) / _TRANSIT_SPREAD) ** 2) / 2)
    response = np.convolve(np.exp(-times / _POLE) + _RINGING_AMPLITUDE * ringing, transit)[: len(times)]
    return Sensor.from_response(
        response * _PHOTOELECTRON_AREA / (response.sum() * phase_step_ns),
        _SAMPLE_PERIOD_NS,
        _LIGHT_STEP_COUNT,
        _LIGHT_STEP,
    )


@cache
def _compute_emissions() -> Floats:
    """Return the fraction of each decay component's light in each step."""
    return np.array([compute_emission([(1, decay / _LIGHT_STEP)], _LIGHT_STEP_COUNT) for decay in _DECAY_TIMES])


@cache
def _compute_peak_heights() -> Floats:
    """Return the height per photoelectron of each component, at the peak sample of the fastest one."""
    pulses = _compute_emissions() @ _build_sensor().responses
    return np.asarray(pulses[np.arange(PHASE_COUNT), :, pulses[:, 0].argmax(axis=1)].mean(axis=0))
