"""The three implementations of a generated module (viper, native and user C), each paired with an interpreter."""

import platform
from dataclasses import dataclass
from pathlib import Path

from pulsesmith.errors import PulsesmithError
from pulsesmith.targets.mcu.micropython.interpreters import Interpreter, find_installed_interpreter, switch_to_cortex_m4
from pulsesmith.targets.mcu.micropython.source_tree import SourceTree
from pulsesmith.targets.output_directory import OutputDirectory

# A built-in module would shadow a file of the same name.
_FILE_MODULE_NAME = "pulsesmith_module"


@dataclass(frozen=True)
class Implementation:
    """One implementation under one interpreter. A built-in user C module has no file `suffix` or `content`."""

    title: str
    interpreter: Interpreter
    suffix: str = ""
    content: bytes = b""

    @classmethod
    def from_viper_source(cls, directory: OutputDirectory, interpreter: Interpreter) -> Implementation:
        """Return the .py file of `directory`, to be compiled by `interpreter`."""
        return cls("viper module", interpreter, ".py", directory.get_file(".py").read_bytes())

    @property
    def is_viper(self) -> bool:
        """Whether it is the viper module, as source or cross-compiled."""
        return self.title.startswith("viper")

    def prepare_import(self, built_in_name: str) -> tuple[str, dict[str, bytes]]:
        """Return the module name to import and the files that it needs. A user C module has `built_in_name`."""
        if not self.suffix:
            return built_in_name, {}
        return _FILE_MODULE_NAME, {_FILE_MODULE_NAME + self.suffix: self.content}


def build_implementations(directory: OutputDirectory, build_directory: Path) -> list[Implementation]:
    """Return every implementation of the module in `directory` that can run on this computer.

    These are all three under the ports that `$MPY_DIR` builds in `build_directory`, and then the viper module under the
    installed interpreter.

    Raises:
        PulsesmithError: There is no interpreter and no `$MPY_DIR`, or a build fails.
    """
    source_tree, installed_interpreter = SourceTree.from_environment(), find_installed_interpreter(build_directory)
    if not (source_tree or installed_interpreter):
        raise PulsesmithError(
            "micropython is not on the PATH (on Debian 13 or Ubuntu: apt install micropython; conda-forge has it too). "
            "Or set MPY_DIR to MicroPython's source, which also runs the C modules and a 32-bit board"
        )
    implementations = []
    if source_tree:
        qemu_port = source_tree.build_qemu_port([directory], build_directory)
        m3_module = source_tree.build_native_module(directory, build_directory, "armv7m")
        implementations += _list_implementations(directory, qemu_port, m3_module)
        # The image rejects a module whose header names a later architecture, so this one is also marked armv7m.
        m4_module = source_tree.build_native_module(
            directory, build_directory, "armv7m", "CFLAGS_EXTRA=-mcpu=cortex-m4"
        )
        implementations.append(Implementation("native module", switch_to_cortex_m4(qemu_port), ".mpy", m4_module))
    # MicroPython has neither viper nor native modules for AArch64.
    if source_tree and (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        unix_port = source_tree.build_unix_port([directory], build_directory)
        x64_module = source_tree.build_native_module(directory, build_directory, "x64")
        implementations += _list_implementations(directory, unix_port, x64_module)
    if installed_interpreter:
        implementations.append(Implementation.from_viper_source(directory, installed_interpreter))
    return implementations


def _list_implementations(
    directory: OutputDirectory, interpreter: Interpreter, native_module: bytes
) -> list[Implementation]:
    return [
        Implementation.from_viper_source(directory, interpreter),
        Implementation("native module", interpreter, ".mpy", native_module),
        Implementation("user C module", interpreter),
    ]
