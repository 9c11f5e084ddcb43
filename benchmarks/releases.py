"""The time of `train` and of a repeated `verify`, as a ratio to that of another release.

python -m benchmarks.releases PROGRAM

PROGRAM is the `pulsesmith` executable of the other release's environment. Each time is the best of several alternating
runs of the entire command. The first run fills the caches, and is not counted.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.paths import DATA

_EJ309_RUNS = shlex.join([f"gamma={DATA}/ej309/Na22.npy", f"neutron={DATA}/ej309/AmBe.npy"])
_SETUP_COMMANDS = ("simulate ej309 -n 100 -o small.npz", "train small.npz -o model.json")


class Case(NamedTuple):
    """A timed command, and the command that prepares its input."""

    title: str
    command_line: str
    setup_command_line: str = "--version"


CASES = (
    Case("`train`, the two EJ-309 runs", f"train {_EJ309_RUNS} --sample-rate 250MHz --adc-bits 12 -o real.json"),
    Case("`train`, 100 events", "train small.npz -o small.json"),
    *(
        Case(f"`verify`, {target}", f"verify {target} small.npz", f"generate model.json --target {target} -o {target}")
        for target in ("micropython", "vhdl")
    ),
)


def time_command(program: Path, command_line: str, directory: Path) -> float:
    """Run `program` with `command_line` in `directory`, which also holds its cache, and return the seconds."""
    environment = os.environ | {"XDG_CACHE_HOME": str(directory), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    process = subprocess.run([program, *shlex.split(command_line)], cwd=directory, env=environment, capture_output=True)
    if process.returncode:
        sys.exit(f"{program} {command_line}: {process.stderr.decode()}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the cases whose title contains this text")
    arguments = parser.parse_args()
    programs = (arguments.program.absolute(), Path(sys.executable).with_name("pulsesmith"))
    print(f"| Command | Other release, s | This release, s | Ratio | This release's first run, s |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as other_directory, tempfile.TemporaryDirectory() as current_directory:
        directories = dict(zip(programs, map(Path, (other_directory, current_directory)), strict=True))

        def time_both_releases(command_line: str) -> list[float]:
            return [time_command(program, command_line, directory) for program, directory in directories.items()]

        for command_line in _SETUP_COMMANDS:
            time_both_releases(command_line)
        for title, command_line, setup_command_line in CASES:
            if arguments.only in title:
                time_both_releases(setup_command_line)
                first_run, *later_runs = (time_both_releases(command_line) for _ in range(arguments.repeats + 1))
                other_s, current_s = map(min, zip(*later_runs, strict=True))
                print(f"| {title} | {other_s:.1f} | {current_s:.1f} | {current_s / other_s:.2f} | {first_run[1]:.1f} |")


if __name__ == "__main__":
    main()
