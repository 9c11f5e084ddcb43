"""A water Cherenkov tank on a photomultiplier and a Red Pitaya.

The constants are illustrative: they give the heights and rise times that Garcia et al. quote, and are not fitted to
a recording. Times are in nanoseconds, and heights in ADC codes.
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
    apply_poles,
    compute_emission,
    sample_balanced_labels,
    sample_heights,
)

MUON_LIFETIME_NS = 2197.0

_DIGITIZER = Digitizer(
    record_length=64, sample_rate_hz=125e6, adc=Adc(bits=14, signed=True), noise=3, baselines=(-20, 20)
)
_SAMPLE_PERIOD_NS = 1e9 / _DIGITIZER.sample_rate_hz
# A later trigger would leave fewer than 12 baseline samples.
_TRIGGER = Trigger(_DIGITIZER, threshold=150, trigger_index_range=(16, 16), max_trigger_delay=4)
_POST_TRIGGER_NS = (_DIGITIZER.record_length - _TRIGGER.trigger_index_range[0]) * _SAMPLE_PERIOD_NS
_CHUNK_EVENT_COUNT = 4096

_POLES = (1.5, 3.18)  # the photomultiplier, and the 50 MHz filter
_PHOTOELECTRON_AREA = 400  # codes x ns
_LIGHT_STEP, _LIGHT_STEP_COUNT = 2, 80
# A short track emits one flash. A track through the tank emits for longer, and more of its light is reflected.
_SHORT_TRACK_LIGHT = ((0.08, 0), (0.92, 13))
_LONG_TRACK_LIGHT = ((1, 26),)
_LONG_TRACK_DURATION = 12
_TRACK_LENGTH_STD = 0.15

_EVENT_RATE_HZ = 500  # a tank of a square metre or so
_STOPPING_FRACTION = 0.05  # of the muons
_RINGING_FRACTION = 0.5  # of the discharges; the others are sparks that reach the end of the ADC's range
_RINGING_HEIGHTS = {0.0: 600.0, 100: 12000}
_RINGING_MHZ, _RINGING_DECAYS = (12, 40), (25, 80)
_SPARK_HEIGHTS = {0.0: 10000.0, 100: 30000}
_AFTERPULSE_FRACTION, _AFTERPULSE_DELAYS = 0.3, (120, 340)


@dataclass(frozen=True)
class _Particle:
    """A longer track gives more light and a slower pulse, so a muon that clips a corner looks like an electron."""

    heights: Mapping[float, float]
    track_height_range: tuple[float, float]  # the heights up to which its track is short, and from which it is long

    def generate_signals(self, onsets: Floats, rng: np.random.Generator) -> Floats:
        heights = sample_heights(self.heights, len(onsets), rng)
        track_lengths = rng.normal(np.interp(heights, self.track_height_range, (0, 1)), _TRACK_LENGTH_STD).clip(0, 1)
        expected_counts = (heights * np.array([1 - track_lengths, track_lengths])).T @ _compute_track_emissions()
        return _build_sensor().sample_signals(rng.poisson(expected_counts).astype(float), onsets)


_ELECTRON = _Particle(
    {0: 250, 25: 600, 50: 1000, 75: 1600, 95: 2500, 99: 3100, 100: 4500}, track_height_range=(2200, 6000)
)
_DECAY_ELECTRON = _Particle({0: 250, 10: 800, 50: 1500, 100: 2200}, _ELECTRON.track_height_range)
_AFTERPULSE = _Particle({0: 250, 100: 900}, _ELECTRON.track_height_range)
_MUON = _Particle(
    {0: 700, 0.5: 1500, 2.5: 3000, 20: 4200, 50: 5000, 80: 5900, 99: 7300, 100: 8500}, track_height_range=(500, 2500)
)


def simulate_water_cherenkov(event_count: int, rng: np.random.Generator) -> Recording:
    """Return `event_count` electrons, muons and discharges in the order of their time stamps, using `rng`."""
    labels = sample_balanced_labels(("electron", "muon", "discharge"), event_count, rng)
    is_stopping_muon = (labels == "muon") & (rng.random(event_count) < _STOPPING_FRACTION)
    delays = np.where(is_stopping_muon, rng.exponential(MUON_LIFETIME_NS, event_count), np.inf)
    # An electron that arrives after the muon's record is a separate event, and counts towards the electrons.
    parent_indices = np.flatnonzero(is_stopping_muon & (delays >= _POST_TRIGGER_NS))
    is_decay_electron = np.zeros(event_count, dtype=bool)
    is_decay_electron[rng.choice(np.flatnonzero(labels == "electron"), len(parent_indices), replace=False)] = True
    times = np.cumsum(
        np.where(is_decay_electron, 0, _POST_TRIGGER_NS + rng.exponential(1e9 / _EVENT_RATE_HZ, event_count))
    )
    times[is_decay_electron] = times[parent_indices] + delays[parent_indices]
    order = times.argsort(kind="stable")
    labels, delays, is_decay_electron, times = labels[order], delays[order], is_decay_electron[order], times[order]

    def generate_muon_signals(rows: Rows, onsets: Floats, rng: np.random.Generator) -> Floats:
        return _add_second_pulses(_MUON.generate_signals(onsets, rng), _DECAY_ELECTRON, onsets, delays[rows], rng)

    groups = [
        (lambda _, onsets, rng: _ELECTRON.generate_signals(onsets, rng), (labels == "electron") & ~is_decay_electron),
        (lambda _, onsets, rng: _DECAY_ELECTRON.generate_signals(onsets, rng), is_decay_electron),
        (generate_muon_signals, labels == "muon"),
        (lambda _, onsets, rng: _generate_discharges(onsets, rng), labels == "discharge"),
    ]
    generators = [(_TRIGGER.build_record_generator(signals), np.flatnonzero(mask)) for signals, mask in groups]
    records = _DIGITIZER.generate_records(generators, _CHUNK_EVENT_COUNT, rng)
    times_ps = (times // _SAMPLE_PERIOD_NS).astype(np.int64) * round(_SAMPLE_PERIOD_NS * 1000)
    return Recording(records, _DIGITIZER.sample_rate_hz, _DIGITIZER.adc.bits, labels, times_ps=times_ps)


def _generate_discharges(onsets: Floats, rng: np.random.Generator) -> Floats:
    """Return the signals of discharges, which are electrical and so have no photon statistics."""
    event_count = len(onsets)
    is_ringing = rng.random(event_count) < _RINGING_FRACTION
    heights = np.where(
        is_ringing, *(sample_heights(spectrum, event_count, rng) for spectrum in (_RINGING_HEIGHTS, _SPARK_HEIGHTS))
    )
    frequencies_ghz = np.where(is_ringing, rng.uniform(*_RINGING_MHZ, event_count) / 1000, 0)[:, np.newaxis]
    decay_times = np.where(is_ringing, rng.uniform(*_RINGING_DECAYS, event_count), rng.uniform(15, 40, event_count))[
        :, np.newaxis
    ]
    elapsed_times = (np.arange(_TRIGGER.signal_length) * _SAMPLE_PERIOD_NS - onsets[:, np.newaxis]).clip(0)
    # The filter's response to a damped cosine that starts at the onset.
    pole, filter_pole = 2j * np.pi * frequencies_ghz - 1 / decay_times, -1 / _POLES[-1]
    signals = ((np.exp(pole * elapsed_times) - np.exp(filter_pole * elapsed_times)) / (1 - pole / filter_pole)).real
    signals *= (heights / signals.max(axis=1))[:, np.newaxis]
    delays = np.where(
        rng.random(event_count) < _AFTERPULSE_FRACTION, rng.uniform(*_AFTERPULSE_DELAYS, event_count), np.inf
    )
    return _add_second_pulses(signals, _AFTERPULSE, onsets, delays, rng)


def _add_second_pulses(
    signals: Floats, particle: _Particle, onsets: Floats, delays: Floats, rng: np.random.Generator
) -> Floats:
    """Add a second pulse wherever its delay is inside the record."""
    is_in_record = delays < _POST_TRIGGER_NS
    signals[is_in_record] += particle.generate_signals((onsets + delays)[is_in_record], rng)
    return signals


@cache
def _build_sensor() -> Sensor:
    phase_step_ns = _SAMPLE_PERIOD_NS / PHASE_COUNT
    impulse = np.eye(1, _TRIGGER.signal_length * PHASE_COUNT)[0]
    response = apply_poles(impulse, np.array(_POLES) / phase_step_ns, _PHOTOELECTRON_AREA / phase_step_ns)
    return Sensor.from_response(response, _SAMPLE_PERIOD_NS, _LIGHT_STEP_COUNT, _LIGHT_STEP)


@cache
def _compute_track_emissions() -> Floats:
    """Return the photoelectrons per step that give a height of one code, for a short and for a long track."""
    short_track_light, long_track_light = (
        compute_emission([(fraction, decay / _LIGHT_STEP) for fraction, decay in light], _LIGHT_STEP_COUNT)
        for light in (_SHORT_TRACK_LIGHT, _LONG_TRACK_LIGHT)
    )
    light_curves = np.array(
        [
            short_track_light,
            np.convolve(long_track_light, np.ones(_LONG_TRACK_DURATION // _LIGHT_STEP))[:_LIGHT_STEP_COUNT],
        ]
    )
    return np.asarray(light_curves / _build_sensor().compute_heights(light_curves)[:, np.newaxis])
