"""Replacing an output is atomic, and preserves its permissions."""

import resource
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import writers
from tests.support.models import make_spectrum_model
from tests.support.processes import snapshot_directory
from tests.support.workloads import make_two_classes


@pytest.fixture(autouse=True)
def input_files(cli):
    make_spectrum_model().save("m.json")
    Path("run.BIN").write_bytes(writers.encode_compass(make_two_classes(80)["fast"], channel=3))


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("simulate ej309 -n 10 -o new.npz", "new.npz"),
        ("classify m.json run.BIN -o events.csv", "events.csv"),
        ("classify m.json run.BIN run.BIN -o events.parquet", "events.parquet"),
        ("generate m.json --target c -o firmware", "firmware/psd.c"),
    ],
)
def test_replaced_output_preserves_mode(cli, command, output, mode):
    assert cli(command).status == 0
    Path(output).chmod(mode)
    inode = Path(output).stat().st_ino
    assert cli(command).status == 0
    assert Path(output).stat().st_ino != inode
    assert stat.S_IMODE(Path(output).stat().st_mode) == mode


@pytest.mark.parametrize(
    "command",
    [
        "classify m.json run.BIN -o events.csv",
        "classify m.json run.BIN -o events.parquet",
        "inspect run.BIN -o plot.png",
        "simulate clyc -n 20 -o pulses.npz",
        "generate m.json --target c -o out",
        pytest.param("train a=run.BIN b=run.BIN --sample-rate 250MHz --epochs 1 -o new.json", marks=pytest.mark.slow),
    ],
)
def test_disk_full_error_preserves_previous_output(cli, command):
    assert cli(command).status == 0
    snapshot = snapshot_directory()
    process_result = subprocess.run(
        [sys.executable, "-B", "-m", "pulsesmith", *command.split()],
        capture_output=True,
        text=True,
        # A file size limit makes a write fail as a full disk does.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert process_result.returncode == 1
    assert "Traceback" not in process_result.stderr
    assert process_result.stderr.splitlines()[-1].startswith("error: cannot write")
    assert snapshot_directory() == snapshot
