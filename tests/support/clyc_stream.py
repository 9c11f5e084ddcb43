"""The operating point of Ai et al.: CLYC pulses at 10 MS/s and 12 bits."""

import numpy as np

import pulsesmith as ps
from pulsesmith.model import Records
from pulsesmith.simulation.stream import build_stream
from tests.support.workloads import read_clyc

SAMPLE_RATE_HZ = 10_000_000
# The slowest light of CLYC decays with this time constant, in samples, and outlasts a record.
_DECAY_SAMPLES = 60


def train_clyc_model() -> ps.Model:
    """Return the default model for the real CLYC pulses, converted to 10 MS/s and 12 bits."""
    return ps.train(read_clyc(), target_rate=SAMPLE_RATE_HZ, target_bits=12)


def simulate_clyc_stream(model: ps.Model, sample_count: int, pulse_count: int) -> Records:
    """Return `sample_count` codes for `model`, with `pulse_count` pulses at random times. Half of them are neutrons.

    The pulses are simulated from the real ones. Their tails continue past the record, and keep the trigger busy.
    """
    assert model.conditioning.baseline
    rng, baseline_length = np.random.default_rng(0), model.conditioning.baseline.stop
    records = ps.simulate(read_clyc(), pulse_count, output_rate=SAMPLE_RATE_HZ, output_bits=12).records
    baselines = records[:, :baseline_length].mean(axis=1, keepdims=True)
    decay = np.exp(-np.arange(4, 4 * _DECAY_SAMPLES) / _DECAY_SAMPLES)
    tails = baselines + (records[:, -8:].mean(axis=1, keepdims=True) - baselines) * decay
    tails += rng.normal(0, np.median(records[:, :baseline_length].std(axis=1, ddof=1)), tails.shape)
    pulses = np.hstack([records, np.rint(tails).astype(records.dtype)])
    return build_stream(pulses, baseline_length, model.input.adc, sample_count, rng)
