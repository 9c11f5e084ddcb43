"""One loadable instrument for Linux, which tests share."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from pulsesmith.device.client import Instrument
from pulsesmith.model import Model, Stream
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.instrument import STRICT_FLAGS, TIMEOUT_S, build_linux_instrument, run_linux_instrument
from tests.support.stream_inputs import STREAM_MODELS


class InstrumentBuild(NamedTuple):
    model: Model
    executable: Path
    words: np.ndarray
    replay_path: Path

    def compute_reference_events(self):
        return Stream(self.model).push(self.words)


def build_replaying_instrument(model, directory, flags="", pulse_count=600, **options):
    """Build an instrument of `model` with `flags` and UBSan, and write a stress stream for it to replay."""
    flags = f"-O0 {STRICT_FLAGS} -fsanitize=undefined -fno-sanitize-recover=all {flags}"
    executable, words = (
        build_linux_instrument(model, directory, flags, **options),
        generate_stress_stream(model, pulse_count),
    )
    words.tofile(directory / "words.bin")
    return InstrumentBuild(model, executable, words, directory / "words.bin")


@cache
def _build_shared_instrument(directory):
    return build_replaying_instrument(STREAM_MODELS["gates"](), directory, loadable=True)


@pytest.fixture
def instrument_build(tmp_path_factory):
    return _build_shared_instrument(tmp_path_factory.getbasetemp() / "shared-instrument")


@pytest.fixture
def instrument_url(instrument_build):
    with run_linux_instrument(instrument_build.executable, instrument_build.replay_path) as url:
        yield url


@pytest.fixture
def instrument(instrument_url):
    with Instrument(instrument_url, timeout_s=TIMEOUT_S) as client:
        yield client
