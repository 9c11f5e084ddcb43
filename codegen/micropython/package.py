"""The files of the target `micropython`: one API, as a viper module and as a wrapper of the C code."""

import keyword

import numpy as np

from pulsesmith.codegen.c import pipeline
from pulsesmith.codegen.micropython.interface import build_module_context
from pulsesmith.codegen.micropython.viper import SelftestVector, render_viper_module
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.testing.vectors import generate_selftest_records

# The viper module holds its self-test records in RAM.
_MAX_SELFTEST_SAMPLES = 2048
_MAX_SELFTEST_RECORDS = 5
# MicroPython's built-in modules and start-up scripts.
_RESERVED_NAMES = """
    array asyncio binascii bluetooth boot builtins cmath collections errno esp esp32 framebuf gc hashlib heapq io json
    machine main math micropython network os platform pyb random re rp2 select socket ssl struct sys time uctypes vfs
"""


def render_package_files(model: Model, name: str, target: object) -> dict[str, str]:
    """Render the viper module, the C module, their build files and the README.

    Args:
        model: The model to implement.
        name: The name of the module.
        target: The target, which selects the C kernels.

    Returns:
        The text of each file, by file name.

    Raises:
        PulsesmithError: `name` cannot be imported in MicroPython, or a stage has no emitter.
    """
    if keyword.iskeyword(name) or name in _RESERVED_NAMES.split():
        raise PulsesmithError(
            f"--name {name!r} is reserved in MicroPython as a keyword, module or start-up script: choose another name"
        )
    test_vectors = build_selftest_vectors(model)
    context = build_module_context(model, name, is_viper=False) | {"target": target, "test_vectors": test_vectors}
    c_files = pipeline.render_files(model, name, target)
    templates = {f"{name}_module.c": "module.c"} | {
        file_name: file_name for file_name in ("Makefile", "micropython.mk", "micropython.cmake", "README.md")
    }
    return {
        f"{name}.py": render_viper_module(model, name, target, test_vectors),
        **{file_name: c_files[file_name] for file_name in (f"{name}.h", f"{name}.c", f"{name}_selftest.c")},
        **{file_name: render_template(f"micropython/{stem}.j2", context) for file_name, stem in templates.items()},
    }


def build_selftest_vectors(model: Model) -> list[SelftestVector]:
    """Return the records that the `selftest()` of a module for `model` embeds, each with its expected result."""
    record_count = np.clip(_MAX_SELFTEST_SAMPLES // model.input.record_length, 1, _MAX_SELFTEST_RECORDS)
    records = generate_selftest_records(model)[:record_count]
    return list(zip(records.tolist(), model.reference(records).tolist(), strict=True))
