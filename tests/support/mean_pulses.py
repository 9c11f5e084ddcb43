"""Mean pulses for the tests of simulation from data."""

import numpy as np

import pulsesmith as ps

TIMES = np.arange(128) * 4.0
ONSET_DELAYS = (np.arange(128) - 40).clip(0)
FAST_PULSE, SLOW_PULSE = (np.round(np.exp(-ONSET_DELAYS / decay) - np.exp(-ONSET_DELAYS / 2), 6) for decay in (8, 16))
SHAPES = {"fast": FAST_PULSE, "slow": SLOW_PULSE}


def simulate_from_templates(events=2000, shapes=SHAPES, **options):
    """Return `events` pulses simulated from the mean pulses `shapes` at 250 MS/s, with `options` for `ps.simulate`."""
    return ps.simulate(shapes, events, **{"templates": True, "sample_rate": "250MHz", **options})


def extract_pulses(run, name):
    """Return the baseline-free, positive pulses of the class `name` in the simulated `run`."""
    records = run.records[run.labels == name]
    return run.detector.sign * (records - records[:, :32].mean(axis=1, keepdims=True))


def format_table(*columns, header=None, separator=",", is_transposed=False):
    """Return `columns` as text, with an optional `header` and `separator` between cells; as rows if `is_transposed`."""
    rows = [header] * bool(header) + list(zip(*columns, strict=True))
    return "".join(separator.join(map(str, row)) + "\n" for row in (zip(*rows, strict=True) if is_transposed else rows))
