"""Compilation of generated C into a shared library for the host."""

import os
import platform
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from pulsesmith.errors import PulsesmithError
from pulsesmith.targets.c_build import write_harness
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.tools import require_tool, run_tool

LIBRARY_NAME = "firmware.so"


def get_host_compiler() -> list[str]:
    """Return the host's C compiler command: `$CC`, or `cc`. Raise `PulsesmithError` if it is not installed."""
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    require_tool(command[0], "gcc")
    return command


def add_vector_flags(flags: Sequence[str] = ()) -> list[str]:
    """Return `flags`, preceded by the flags that enable the host's widest vectors. AArch64 has NEON by default."""
    has_architecture_flag = any(argument.startswith("-march=") for argument in [*get_host_compiler(), *flags])
    needs_native_flag = platform.machine().lower() in ("x86_64", "amd64") and not has_architecture_flag
    return ["-ftree-vectorize", *["-march=native"] * needs_native_flag, *flags]


def build_compile_command(flags: Sequence[str]) -> list[str]:
    """Return the command that builds a shared library with `flags`, without its sources and output."""
    # Local binding separates two loaded models of the same name, and makes a missing function a link error.
    linker_flags = ["-Wl,-Bsymbolic,--no-undefined"] if sys.platform == "linux" else []
    # The harness's functions must be exported, even if `flags` hide symbols.
    return [*get_host_compiler(), "-O2", "-shared", "-fPIC", *linker_flags, *flags, "-fvisibility=default"]


def write_host_harness(directory: OutputDirectory, build_directory: Path) -> list[str]:
    """Write the harness for `directory` into `build_directory`, and return the compiler's source arguments.

    Raises:
        PulsesmithError: `directory` contains no C.
    """
    if f"{directory.manifest.name}.c" not in directory.manifest.sha256:
        raise PulsesmithError(
            f"{directory.path} contains no C, because its target is {directory.manifest.target}: use `verify` instead"
        )
    return write_harness(directory, build_directory, "harness/host.c.j2")


def build_library(directory: OutputDirectory, build_directory: Path, flags: Sequence[str] = ()) -> Path:
    """Compile the C of `directory` and the harness with `flags`, and return the library's path in `build_directory`.

    Raises:
        PulsesmithError: The compiler is missing, or the C does not build.
    """
    library_path = build_directory / LIBRARY_NAME
    command = [*build_compile_command(flags), *write_host_harness(directory, build_directory), "-o", str(library_path)]
    run_tool(command, build_directory, f"{directory.path} does not build")
    return library_path
