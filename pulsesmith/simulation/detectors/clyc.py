"""A CLYC scintillator on a SiPM, fitted to pulses measured by Morales et al., Nucl. Eng. Technol. 56 (2024) 745.

Times are in samples, and heights in ADC codes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pulsesmith.data.recording import Recording
from pulsesmith.model import Adc, Floats
from pulsesmith.simulation.signal_chain import (
    Digitizer,
    Rows,
    apply_poles,
    compute_emission,
    sample_balanced_labels,
    sample_heights,
)

_DIGITIZER = Digitizer(
    record_length=2048, sample_rate_hz=100e6, adc=Adc(bits=10, signed=False), noise=0.7, baselines=(385, 500)
)
_POLES = (5.87, 148.6)  # of the sensor and the amplifier
_PHOTOELECTRON_AREA = 35
_ONSET_RANGE = (132, 137)  # first and last sample
_CHUNK_EVENT_COUNT = 64


@dataclass(frozen=True)
class _Particle:
    light: tuple[tuple[float, float], ...]
    heights: Mapping[float, float]

    def generate_records(self, rows: Rows, rng: np.random.Generator) -> Floats:
        event_count, light = len(rows), compute_emission(self.light, _DIGITIZER.record_length)
        photoelectrons = (
            sample_heights(self.heights, event_count, rng) / apply_poles(light, _POLES, _PHOTOELECTRON_AREA).max()
        )
        onset_delays = np.arange(len(light)) - rng.integers(*_ONSET_RANGE, (event_count, 1), endpoint=True)
        expected_counts = np.where(onset_delays < 0, 0, light[onset_delays]) * photoelectrons[:, np.newaxis]
        noise_records = _DIGITIZER.generate_noise_records(event_count, rng)
        return _DIGITIZER.quantize(
            noise_records - apply_poles(rng.poisson(expected_counts), _POLES, _PHOTOELECTRON_AREA)
        )


_PARTICLES = {
    "gamma": _Particle(
        light=((0.074, 0), (0.227, 86), (0.699, 605)),
        heights={0: 8.5, 10: 20, 25: 27, 50: 39, 75: 58, 90: 98, 98: 195, 100: 458},
    ),
    "neutron": _Particle(  # Mostly the capture peak of lithium-6.
        light=((0.287, 81), (0.713, 564)),
        heights={0: 54, 2: 295, 10: 325, 25: 336, 50: 346, 75: 354, 90: 359, 98: 372, 100: 490},
    ),
}


def simulate_clyc(event_count: int, rng: np.random.Generator) -> Recording:
    """Return `event_count` shuffled gammas and neutrons, using `rng`."""
    labels = sample_balanced_labels(_PARTICLES, event_count, rng)
    groups = [(particle.generate_records, np.flatnonzero(labels == name)) for name, particle in _PARTICLES.items()]
    records = _DIGITIZER.generate_records(groups, _CHUNK_EVENT_COUNT, rng)
    return Recording(records, _DIGITIZER.sample_rate_hz, _DIGITIZER.adc.bits, labels)
