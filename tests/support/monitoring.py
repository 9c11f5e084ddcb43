"""An instrument with a known stream, and helpers that run `monitor` on it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np

import pulsesmith as ps
from tests.support.instrument import TIMEOUT_S, change_sample_rate
from tests.support.processes import wait_until
from tests.support.stream_inputs import BASELINE_LEVEL, make_stream_model

SAMPLE_RATE_HZ = 10_000_000
PICOSECONDS_PER_SAMPLE = 10**12 // SAMPLE_RATE_HZ
HOSTILE_CLASS_NAME = "<b>n</b>[red]"


@cache
def make_monitored_model():
    """Return a two-class stream model whose second class has markup in its name."""
    model = change_sample_rate(make_stream_model(), SAMPLE_RATE_HZ)
    return model.model_copy(update={"classes": ("gamma", HOSTILE_CLASS_NAME)})


def generate_words(pulse_count, mean_spacing, seed=0):
    """Return ADC words with `pulse_count` pulses of random shapes, at random times."""
    rng = np.random.default_rng(seed)
    words = np.full(pulse_count * mean_spacing, BASELINE_LEVEL, np.uint16)
    starts = rng.integers(100, len(words) - 100, pulse_count)
    heights, decay_times = rng.uniform(60, 600, pulse_count), rng.uniform(1.5, 6, pulse_count)
    for offset in range(30):
        np.add.at(words, starts + offset, (heights * np.exp(-offset / decay_times)).astype(np.uint16))
    return words


class BackgroundMonitor:
    """A call of `monitor` in another thread, with its latest `report`."""

    def __init__(self, executor, url, options):
        self.report, self.stop = None, threading.Event()
        options = {"timeout": TIMEOUT_S, "stop": self.stop, "callback": self._store_report} | options
        self.future = executor.submit(ps.monitor, url, **options)

    def _store_report(self, report):
        self.report = report

    def wait_for_report(self, predicate=lambda report: True):
        """Return the first report that satisfies `predicate`."""

        def is_satisfied():
            assert not self.future.done(), self.future.result()
            return self.report is not None and predicate(self.report)

        wait_until(is_satisfied)
        return self.report


@contextmanager
def run_monitor(url, **options):
    """Yield a `BackgroundMonitor` after its first report, and stop it after the block."""
    with ThreadPoolExecutor(1) as executor:
        monitor = BackgroundMonitor(executor, url, options)
        try:
            monitor.wait_for_report()
            yield monitor
        finally:
            monitor.stop.set()
