"""Simulated EJ-309 streams whose true detected neutron rate is known."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import pulsesmith as ps
from pulsesmith.simulation.stream import build_stream

BASELINE_LENGTH = 88
# Each pulse keeps the trigger of the default model busy for about this many samples.
DEAD_SAMPLES_PER_PULSE = 150


@dataclass(frozen=True)
class PulsePool:
    """A default model, and pulses that it was not trained on."""

    model: ps.Model
    gammas: np.ndarray
    neutrons: np.ndarray
    neutron_efficiency: float
    """The fraction of `neutrons` that the model's stream labels as neutrons when they do not overlap."""

    def simulate_stream(self, neutron_ratio, dead_fraction, pulse_count, rng):
        """Return a stream with a mean of `pulse_count` pulses, and its true detected neutron rate in Hz."""
        sample_count = int(pulse_count * DEAD_SAMPLES_PER_PULSE / -np.log1p(-dead_fraction))
        mean_counts = np.array([1, neutron_ratio]) * pulse_count / (1 + neutron_ratio)
        pools = zip((self.gammas, self.neutrons), rng.poisson(mean_counts), strict=True)
        records = rng.permutation(np.concatenate([pool[rng.integers(len(pool), size=count)] for pool, count in pools]))
        samples = build_stream(records, BASELINE_LENGTH, self.model.input.adc, sample_count, rng)
        duration_s = sample_count / self.model.input.sample_rate_hz
        return ps.Recording(samples[None], continuous=True), mean_counts[1] * self.neutron_efficiency / duration_s


@cache
def create_pulse_pool(seed=0, training_event_count=10_000, pool_event_count=40_000):
    """Train a default model, and simulate a pool of other pulses."""
    model = ps.train(ps.simulate("ej309", training_event_count, seed=2 * seed + 1), seed=seed)
    pulses = ps.simulate("ej309", pool_event_count, seed=2 * seed + 2)
    gammas, neutrons = (pulses.records[pulses.labels == name] for name in ("gamma", "neutron"))
    # Each neutron is preceded by its own baseline, repeated, so that it triggers in isolation.
    isolated_pulses = np.hstack([*[neutrons[:, :BASELINE_LENGTH]] * 2, neutrons]).ravel()
    efficiency = np.count_nonzero(ps.classify(model, isolated_pulses)["label"] == 1) / len(neutrons)
    return PulsePool(model, gammas, neutrons, efficiency)
