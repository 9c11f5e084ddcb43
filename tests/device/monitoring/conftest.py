import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from pulsesmith.targets.mcu.boards.linux import LINUX
from tests.support.instrument import build_linux_instrument, run_linux_instrument, run_linux_process
from tests.support.monitoring import generate_words, make_monitored_model
from tests.support.requirements import require_tools

SMALL_QUEUE_BYTES = 2**17


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="package")
def model():
    return make_monitored_model()


@pytest.fixture(scope="package")
def executable(model, tmp_path_factory):
    """A loadable instrument whose event queue holds about 8,000 events."""
    require_tools("make", "cc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(LINUX), "config", replace(LINUX.config, event_queue_bytes=SMALL_QUEUE_BYTES))
        return build_linux_instrument(model, tmp_path_factory.mktemp("instrument"), "-O0", loadable=True)


@pytest.fixture(scope="package")
def words():
    return generate_words(2000, 400)


@pytest.fixture
def replay_url(executable, words):
    words.tofile("words.bin")
    with run_linux_instrument(executable, "words.bin") as url:
        yield url


@pytest.fixture
def run_live_instrument(executable):
    """Return a context manager that yields an instrument's URL, and a function that feeds words to its ADC."""

    @contextmanager
    def run_instrument(port=0):
        os.mkfifo(path := Path("adc"))
        with run_linux_process(executable, "--port", port, "--input", path) as (url, _), path.open("wb") as fifo:

            def feed_words(words):
                fifo.write(words.tobytes())
                fifo.flush()

            path.unlink()
            yield url, feed_words

    return run_instrument
