"""Labelled pulses from a model of a detector, its photosensor and its digitizer."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pulsesmith.data.recording import Recording
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.simulation.detectors.clyc import simulate_clyc
from pulsesmith.simulation.detectors.ej309 import simulate_ej309
from pulsesmith.simulation.detectors.water_cherenkov import simulate_water_cherenkov
from pulsesmith.simulation.from_data.template_detector import Detector

_MAX_OUTPUT_BYTES = 2_048_000_000
# Each preset's function, and its bytes per event. With short records, the label and time stamp count too.
PRESETS = {
    "clyc": (simulate_clyc, 4096),
    "ej309": (simulate_ej309, 512),
    "water-cherenkov": (simulate_water_cherenkov, 256),
}


def is_preset_name(argument: str) -> bool:
    """Return whether `argument` is meant as a preset: it is one, or it is a single word that names no file."""
    is_word = re.fullmatch(r"[\w -]{1,60}", argument) and not Path(argument).exists()
    return argument.lower() in PRESETS or bool(is_word)


def simulate(detector: str | Detector, event_count: int, *, seed: int = 0) -> Recording:
    """Simulate labelled pulses, with the classes equally frequent and shuffled.

    Args:
        detector: A name in `PRESETS`, or a detector that was built from templates.
        event_count: The number of pulses.
        seed: The random seed. The same seed gives the same pulses.

    Returns:
        The pulses.

    Raises:
        PulsesmithError: The preset is unknown, or `event_count` or `seed` is out of range.
    """
    generate_recording: Callable[[int, np.random.Generator], Recording]
    if isinstance(detector, str):
        require_choice("detector", name := detector.lower(), PRESETS)
        generate_recording, event_bytes = PRESETS[name]
    else:
        generate_recording, name = detector, "templates"
        event_bytes = 2 * detector.digitizer.record_length + 8 * max(map(len, detector.templates)) + 16
    max_event_count = _MAX_OUTPUT_BYTES // event_bytes
    if not 1 <= event_count <= max_event_count:
        raise PulsesmithError(f"--events is {event_count:,}; the valid range is 1 to {max_event_count:,}")
    if seed < 0:
        raise PulsesmithError(f"--seed must be 0 or more, not {seed}")
    return replace(
        generate_recording(event_count, np.random.default_rng(seed)), source=f"simulated {name}", simulated=True
    )
