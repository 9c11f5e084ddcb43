"""Simulation of a continuous recording, by placing triggered pulses at random times."""

from dataclasses import replace

import numpy as np

from pulsesmith.data.recording import Recording
from pulsesmith.dsp.record_layout import find_pulse_layout
from pulsesmith.model import Adc, Records

_CHUNK_SAMPLES = 2**20


def convert_to_stream(pulses: Recording, sample_count: int, seed: int) -> Recording:
    """Return an unlabelled continuous recording of `sample_count` samples, with `pulses` at times set by `seed`."""
    records, adc = pulses.records, Adc.from_samples(pulses.records, pulses.adc_bits)
    _, baseline = find_pulse_layout(records)
    row = build_stream(records, baseline.stop, adc, sample_count, np.random.default_rng([seed, 1]))
    return replace(pulses, records=row[None], labels=None, times_ps=None, continuous=True)


def build_stream(
    records: Records, baseline_length: int, adc: Adc, sample_count: int, rng: np.random.Generator
) -> Records:
    """Place each record's pulse once, at a random time, on a noisy baseline.

    Args:
        records: Triggered records.
        baseline_length: The number of leading samples that give a record's baseline. They are not copied.
        adc: The ADC, whose range clips the sum.
        sample_count: The length of the stream.
        rng: The source of the times and the noise.

    Returns:
        One row of ADC codes.
    """
    levels = records[:, :baseline_length].mean(axis=1)
    level = np.median(levels)
    noise = np.sqrt(
        max(float(np.median(records[:, :baseline_length].var(axis=1, ddof=min(baseline_length - 1, 1)))) - 1 / 12, 0)
    )
    starts, length = np.sort(rng.integers(0, sample_count, len(records))), records.shape[1] - baseline_length
    row: Records = np.empty(sample_count, adc.dtype)
    for chunk_start in range(0, sample_count, _CHUNK_SAMPLES):
        chunk_length = min(_CHUNK_SAMPLES, sample_count - chunk_start)
        overlapping_pulses = slice(*np.searchsorted(starts, [chunk_start - length, chunk_start + chunk_length]))
        sample_indices = (starts[overlapping_pulses, None] - chunk_start + length + np.arange(length)).ravel()
        # A clipped pulse must reach the rail from the stream's baseline too.
        is_clipped = np.isin(records[overlapping_pulses, baseline_length:], adc.range)
        shapes = (
            records[overlapping_pulses, baseline_length:]
            - np.where(is_clipped, level, levels[overlapping_pulses, None])
        ).ravel()
        signal, pulse_counts = (
            np.bincount(sample_indices, weights, chunk_length + length)[length:][:chunk_length]
            for weights in (shapes, None)
        )
        # Add noise only between the pulses, which already contain noise.
        signal = signal + (pulse_counts == 0) * noise * rng.standard_normal(chunk_length, dtype=np.float32)
        row[chunk_start : chunk_start + chunk_length] = np.clip(np.rint(signal + level), *adc.range)
    return row
