"""The Makefile's choice of interpreter, with stubs in place of Python."""

import os
import shutil
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.requirements import require_tools


@pytest.fixture
def run_make(tmp_path):
    """Return a function that runs make where pyenv has only Python 3.15, so that its shims fail in the checkout."""
    require_tools("make")
    checkout, shims, interpreter = tmp_path / "checkout", tmp_path / "shims", tmp_path / "python3.15"
    shutil.copytree(ROOT / "requirements", checkout / "requirements")
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, checkout)
    shims.mkdir()
    scripts = {
        shims / "python3.14": "exit 127",
        shims / "python3": f'[ ! -e .python-version ] && exec "{interpreter}" "$@"',
        interpreter: 'case "$2" in *sys.executable*) echo "$0" ;; *print*) echo 3.15 ;; esac',
    }
    for path, script in scripts.items():
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    environment = {"PATH": f"{shims}{os.pathsep}{os.environ['PATH']}"}
    return lambda *arguments: subprocess.run(
        ["make", *arguments], cwd=checkout, env=environment, capture_output=True, text=True
    )


def test_the_demo_uses_python_3_15_if_pyenv_has_no_other(run_make, tmp_path):
    assert run_make("check-python").returncode == 0
    assert f"{tmp_path / 'python3.15'} -m venv --clear .venv" in run_make("--dry-run", "demo").stdout


def test_missing_python_error_gives_install_command(run_make):
    process = run_make("check-test-python")
    assert process.returncode != 0
    assert "is 3.15. Install Python 3.14" in process.stderr
