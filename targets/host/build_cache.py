"""Caching of the shared libraries that were built for the host."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pulsesmith.targets.artifact_cache import load_or_build_artifact
from pulsesmith.targets.host.compiler import LIBRARY_NAME, build_compile_command, build_library, write_host_harness
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.tools import run_tool


def build_cached_library(directory: OutputDirectory, build_directory: Path, flags: Sequence[str]) -> Path:
    """Return the path of a library like that of `build_library`, from the cache if it has one.

    Args:
        directory: A directory that has just been generated. The cache key covers no header that an edit could include.
        build_directory: Where the library is written.
        flags: Additional compiler flags.

    Raises:
        PulsesmithError: The compiler is missing, or the C does not build.
    """
    library_bytes = load_or_build_artifact(
        _build_key(directory, build_directory, flags),
        lambda: build_library(directory, build_directory, flags).read_bytes(),
    )
    (library_path := build_directory / LIBRARY_NAME).write_bytes(library_bytes)
    return library_path


def _build_key(directory: OutputDirectory, build_directory: Path, flags: Sequence[str]) -> object:
    command, arguments = build_compile_command(flags), write_host_harness(directory, build_directory)
    source_paths = [directory.get_file(".h"), *(Path(argument) for argument in arguments if argument.endswith(".c"))]
    # The predefined macros identify the compiler and the CPU features, which differ among hosts that share a cache.
    macro_command = [*command, "-w", "-dM", "-E", "-x", "c", os.devnull]
    macros = run_tool(macro_command, build_directory, f"{command[0]} does not run")
    return [sys.platform, command, sorted(macros.splitlines()), [path.read_bytes() for path in source_paths]]
