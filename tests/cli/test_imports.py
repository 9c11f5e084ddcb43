"""Commands import large libraries only if they need them."""

import inspect
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import pulsesmith as ps
from pulsesmith.targets.registry import TARGETS
from tests.support.paths import FIXTURES
from tests.support.requirements import skip_or_fail


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    ("command", "unused_module"),
    [("--help", "numpy"), ("train --model mlp --sample-rate 250MHz --adc-bits 12 -o new.json single.csv", "torch")],
)
def test_command_does_not_import_unused_module(command, unused_module):
    argv = [sys.executable, "-X", "importtime", "-m", "pulsesmith", *command.split()]
    import_log = subprocess.run(argv, capture_output=True, text=True).stderr
    modules = {line.split("|")[-1].strip() for line in import_log.splitlines()}
    assert "typer" in modules
    assert unused_module not in modules
    assert "Traceback" not in import_log


def test_every_public_name_can_be_imported():
    assert {"__version__", "PulsesmithError", "classify", "train"} <= set(ps.__all__)
    assert [name for name in ps.__all__ if not hasattr(ps, name)] == []


def test_every_public_function_has_a_signature_whose_annotations_resolve():
    functions = [value for name in ps.__all__ if inspect.isfunction(value := getattr(ps, name))]
    assert len(functions) > 20
    assert all(inspect.signature(function).parameters for function in functions)


@pytest.mark.slow
def test_only_network_training_imports_torch_or_tensorflow(cli, arm):
    if not find_spec("hls4ml"):
        skip_or_fail("the extra hls4ml is not installed")
    # The stubs also apply in subprocesses, and record an import even if the ImportError is caught.
    Path("stubs").mkdir()
    for module in ("torch", "tensorflow", "keras", "tf_keras"):
        Path(f"stubs/{module}.py").write_text(f"open({str(Path('imported').resolve())!r}, 'w')\nraise ImportError")
    shutil.copy(FIXTURES / "format1-front-end.json", "m.json")
    shutil.copy(FIXTURES / "format1-mlp.json", "mlp.json")
    commands = [
        "simulate ej309 -n 200 -o run.npz",
        "simulate run.npz -n 10 -o synthetic.npz",
        "simulate ej309 -n 20 --samples 100000 -o stream.npz",
        "simulate water-cherenkov -n 3000 -o tank.npz",
        "inspect run.npz -o run.png",
        "label tank.npz -o labelled.npz",
        "trigger stream.npz -o records.npz",
        "classify m.json run.npz -o events.csv",
        "classify m.json stream.npz -o events.parquet",
        "evaluate m.json run.npz -o report.html",
        "train run.npz -o default.json",
        *(f"generate mlp.json --target {target} -o {target}" for target in TARGETS),
        *(f"verify {target} --random 10" for target in ("c", "cortex-m4")),
    ]
    program = """
import os, sys
from pulsesmith.cli.app import app
for command in sys.argv[1:]:
    assert not app(command.split(), standalone_mode=False), command
    assert not os.path.exists("imported"), command
"""

    def run_commands(*commands):
        python_path = os.pathsep.join([str(Path("stubs").resolve()), os.environ.get("PYTHONPATH", "")])
        argv = [sys.executable, "-c", program, *commands]
        return subprocess.run(argv, env=os.environ | {"PYTHONPATH": python_path}, capture_output=True, text=True)

    process_result = run_commands(*commands)
    assert process_result.returncode == 0, process_result.stderr
    # Training an MLP must trigger the stubs, or the check above is vacuous.
    assert run_commands("train run.npz --model mlp -o new.json").returncode != 0
    assert Path("imported").exists()
