"""The generated alarm on simulated counts."""

import ctypes
from dataclasses import dataclass

import numpy as np

import pulsesmith as ps
from pulsesmith.protocol.alarm_settings import AlarmSettings
from pulsesmith.protocol.messages import ALARM_SETTINGS, AlarmState
from tests.support.compilers import run_command
from tests.support.instrument import C_DIRECTORY
from tests.support.stream_inputs import make_stream_model

INTERVALS_PER_HOUR = 36_000
SAMPLE_RATE_HZ = 10_000_000
_CLASSES = ("gamma", "neutron")


@dataclass(frozen=True)
class Scenario:
    """True rates in Hz. For the last 10 minutes of each hour, a source multiplies the gamma rate by `gamma_factor`."""

    neutron_hz: float = 0.1
    gamma_hz: float = 100
    leakage: float = 0.001
    gamma_factor: float = 1
    source_leakage: float | None = None
    """The leakage of the source's gammas, if it differs."""
    dead_time_s: float = 5e-6

    def compute_rates(self):
        """Return the rates of the events labelled neutron and gamma in each interval of an hour."""
        source_hz = self.gamma_hz * (self.gamma_factor - 1) * (np.arange(INTERVALS_PER_HOUR) >= 30_000)
        leaked_hz = self.gamma_hz * self.leakage + source_hz * (self.source_leakage or self.leakage)
        return self.neutron_hz + leaked_hz, self.gamma_hz + source_hz - leaked_hz


class AlarmSimulation:
    """The alarm's C, built in `directory`. Its interval is 0.1 s."""

    def __init__(self, directory):
        ps.generate(make_stream_model(), "c", directory, board="linux")
        sources = [directory / "instrument/psd_alarm.c", C_DIRECTORY / "alarm_driver.c"]
        run_command("cc", "-O2", "-shared", "-fPIC", "-iquote", directory, *sources, "-o", directory / "alarm.so")
        self._library = ctypes.CDLL(str(directory / "alarm.so"))
        self.start()

    def start(self, seed=0, **values):
        """Start an alarm with the settings of a model that leaks 0.1%, which `values` override."""
        settings = AlarmSettings(**{"signal_class": "neutron", "gamma_class": "gamma", "min_leakage": 0.002} | values)
        self._rng = np.random.default_rng(seed)
        fields = ALARM_SETTINGS.pack(**settings.to_wire(_CLASSES))
        assert self._library.start_alarm(fields, ctypes.c_uint64(SAMPLE_RATE_HZ))

    def run_rates(self, neutron_hz, gamma_hz, dead_time_s=0):
        """Continue with one interval for each of the true rates, and return whether the alarm is active after each."""
        neutron_hz, gamma_hz = np.broadcast_arrays(neutron_hz, gamma_hz)
        live_fractions = 1 / (1 + (neutron_hz + gamma_hz) * float(dead_time_s))
        counts = [self._rng.poisson(rate_hz * live_fractions / 10) for rate_hz in (neutron_hz, gamma_hz)]
        states = np.zeros(len(live_fractions), np.uint8)
        self._library.run_alarm(
            *(array.ctypes for array in (*counts, live_fractions, states)), ctypes.c_size_t(len(states))
        )
        return states == AlarmState.ACTIVE

    def count_false_alarms(self, scenario, hour_count):
        """Continue for `hour_count` hours of `scenario`, and return the number of alarms and their total seconds."""
        rates, alarm_count, active_count, was_active = scenario.compute_rates(), 0, 0, False
        for _ in range(hour_count):
            is_active = self.run_rates(*rates, scenario.dead_time_s)
            alarm_count += int((is_active & ~np.append(was_active, is_active[:-1])).sum())
            active_count, was_active = active_count + int(is_active.sum()), is_active[-1]
        return alarm_count, active_count / 10

    def measure_delay(self, seed, quiet_s, neutron_hz=100, gamma_hz=100):
        """Return the seconds from a step, after `quiet_s` at 0.1 neutrons and 100 gammas a second, to the alarm."""
        self.start(seed)
        self.run_rates(np.full(quiet_s * 10, 0.2), 100)
        is_active = self.run_rates(np.full(200, neutron_hz + 0.001 * gamma_hz), gamma_hz)
        return (is_active.argmax() + 1) / 10 if is_active.any() else np.inf
