"""The files that make a generated C directory a library for CMake, Arduino, PlatformIO and Zephyr."""

from pulsesmith.codegen.c import pipeline
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import Model

_TEMPLATES_BY_PATH = {
    "CMakeLists.txt": "CMakeLists.txt",
    "library.properties": "library.properties",
    "examples/Count/Count.ino": "sketch.ino",
    "library.json": "library.json",
    "zephyr/module.yml": "module.yml",
    "zephyr/Kconfig": "Kconfig",
    "zephyr/CMakeLists.txt": "zephyr.cmake",
}


def render_files(model: Model, name: str) -> dict[str, str]:
    """Return the text of each packaging file for `model` and the prefix `name`, by its path in the directory."""
    context = pipeline.build_interface_context(model, name) | {"model": model}
    return {path: render_template(f"packaging/{template}.j2", context) for path, template in _TEMPLATES_BY_PATH.items()}
