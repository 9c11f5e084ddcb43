import shlex
import sys
from collections import namedtuple

import pytest
from hypothesis import settings

from pulsesmith.cli import main
from tests.support.exhaustive import mark_exhaustive_cases
from tests.support.paths import DATA
from tests.support.requirements import require_tools, skip_or_fail
from tests.support.stream_inputs import make_stream_model, simulate_ej309_pulses, train_ej309_model
from tests.support.workloads import train_reference_model

pytest_plugins = ["tests.support.board.fixture", "tests.support.instrument_fixture"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CommandResult = namedtuple("CommandResult", "status out err")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    mark_exhaustive_cases(items)


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep builds out of the user's cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    if not (DATA / "clyc" / "clyc200.csv").exists():
        skip_or_fail(f"no real recordings in {DATA}: docs/contributing.md says where they come from")
    return DATA


@pytest.fixture
def arm():
    require_tools("arm-none-eabi-gcc", "qemu-system-arm")


@pytest.fixture(params=["c", "cortex-m4"])
def target(request):
    if request.param != "c":
        request.getfixturevalue("arm")
    return request.param


@pytest.fixture(scope="session")
def reference_model():
    return train_reference_model()


@pytest.fixture(scope="module")
def stream_model():
    return make_stream_model()


@pytest.fixture(scope="module")
def trained_model():
    return train_ej309_model()


@pytest.fixture(scope="module")
def ej309_pulses():
    return simulate_ej309_pulses()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["pulsesmith", *shlex.split(line), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        code = exit_info.value.code
        return CommandResult(1, out, f"{err}{code}\n") if isinstance(code, str) else CommandResult(code, out, err)

    return run_command
