"""MicroPython's source tree, cross-compilation, and the heap that the import of a module needs."""

import os
import subprocess
import sys
from pathlib import Path

import pulsesmith as ps
from pulsesmith.targets.mcu.micropython.interpreters import Interpreter
from pulsesmith.targets.mcu.micropython.source_tree import SourceTree
from pulsesmith.targets.output_directory import OutputDirectory
from tests.support.paths import ROOT

SOURCE = SourceTree(Path(os.environ.get("MPY_DIR") or ROOT / ".venv" / "micropython" / "source"))
IMPORT_SCRIPT = """
import gc
gc.collect()
heap_filler = bytearray(gc.mem_free() - {free_bytes})
import viper_module
"""


def cross_compile(directory: OutputDirectory, architecture: str, build_directory: Path) -> bytes:
    """Return the viper module of `directory` as mpy-cross compiles it for `architecture` in `build_directory`."""
    output_path = build_directory / "viper.mpy"
    command = [sys.executable, "-m", "mpy_cross", f"-march={architecture}", "-o", str(output_path)]
    subprocess.run([*command, str(directory.get_file(".py"))], check=True)
    return output_path.read_bytes()


def can_import(interpreter: Interpreter, directory: OutputDirectory, free_bytes: int) -> bool:
    """Return whether `interpreter` can compile the viper module of `directory` with `free_bytes` of heap."""
    files = {"viper_module.py": directory.get_file(".py").read_bytes()}
    try:
        interpreter.run(IMPORT_SCRIPT.format(free_bytes=free_bytes), files)
    except ps.PulsesmithError as error:
        if "MemoryError" not in str(error):
            raise
        return False
    return True
