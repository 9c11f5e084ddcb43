"""The installed package works outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from tests.support.paths import ROOT
from tests.support.requirements import require_tools

LATEST_PYTHON = "python3.15"


def run_command(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def copy_checkout(destination):
    ignore_filter = shutil.ignore_patterns(".*", "build", "*.egg-info", "pulsesmith-demo")
    return shutil.copytree(ROOT, destination, ignore=ignore_filter)


def test_every_package_is_listed_for_installation():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages = {
        ".".join((package, *path.parent.relative_to(ROOT / directory).parts))
        for package, directory in settings["package-dir"].items()
        for path in (ROOT / directory).rglob("*.py")
    }
    assert packages == set(settings["packages"])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs(source, tmp_path):
    require_tools("git")
    checkout, python = copy_checkout(tmp_path / "copy"), tmp_path / "venv" / "bin" / "python"
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--no-isolation", cwd=checkout)
        [requirement] = checkout.glob("dist/*.whl")
    else:
        for git_arguments in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
            run_command("git", *git_arguments.split(), cwd=checkout)
        requirement = f"git+{checkout.as_uri()}"

    # The new environment reuses these libraries by path, which excludes the hook of the editable install.
    run_command(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    run_command(python, "-m", "pip", "install", *options, requirement, cwd=tmp_path)
    shutil.rmtree(checkout)
    assert str(packages) in run_command(
        python, "-c", "import pulsesmith.templates as t; print(t.__file__)", cwd=tmp_path
    )

    program = python.with_name("pulsesmith")
    if source == "wheel":
        assert "\nc: bit-exact, 0 mismatches" in run_command(program, "demo", cwd=tmp_path)
        assert (tmp_path / "pulsesmith-demo" / "scores.png").read_bytes().startswith(b"\x89PNG")
    # This replaces the demo's own output, if there is one.
    model, directory = ROOT / "tests/fixtures/format1-anchors.json", "pulsesmith-demo/c"
    run_command(program, "generate", model, "--target", "c", "-o", directory, cwd=tmp_path)
    assert "bit-exact" in run_command(program, "verify", directory, cwd=tmp_path)


@pytest.mark.slow
def test_installation_without_torch_trains_generates_and_verifies_on_the_latest_python(tmp_path):
    require_tools(LATEST_PYTHON)
    environment, working_directory = tmp_path / "venv", tmp_path / "work"
    python, program = environment / "bin/python", environment / "bin/pulsesmith"
    # Outside the checkout, pyenv does not apply .python-version.
    run_command(LATEST_PYTHON, "-m", "venv", environment, cwd=tmp_path)
    checkout = copy_checkout(tmp_path / "copy")
    run_command(python, "-m", "pip", "install", "--requirement", "requirements/core.txt", cwd=checkout)
    run_command(python, "-m", "pip", "install", "--no-deps", ".", cwd=checkout)
    assert sum(path.lstat().st_size for path in environment.rglob("*")) < 700e6

    run_command(python, "-m", "pip", "install", "pytest", cwd=tmp_path)
    working_directory.mkdir()
    shutil.copy(ROOT / "tests/fixtures/format1-front-end.json", working_directory / "model.json")
    shutil.copy(ROOT / "examples/firmware_tests/test_classifier.py", working_directory)
    run_command(program, "simulate", "ej309", "-n", "500", "-o", "pulses.npz", cwd=working_directory)
    run_command(program, "generate", "model.json", "--target", "cortex-m4", "-o", "firmware", cwd=working_directory)
    assert "6 passed" in run_command(python, "-m", "pytest", "test_classifier.py", cwd=working_directory)
    run_command(program, "generate", "model.json", "--target", "c", "-o", "portable", cwd=working_directory)
    assert "bit-exact" in run_command(program, "verify", "portable", "pulses.npz", cwd=working_directory)
    run_command(program, "classify", "model.json", "pulses.npz", "-o", "events.csv", cwd=working_directory)
    assert len((working_directory / "events.csv").read_text().splitlines()) == 501

    run_command(program, "train", "pulses.npz", "-o", "default.json", cwd=working_directory)
    command = [program, "train", "pulses.npz", "--model", "mlp", "-o", "mlp.json"]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.endswith("needs torch, which is not installed: run pip install torch\n")
