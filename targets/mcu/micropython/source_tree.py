"""Building interpreters and native modules with MicroPython's source tree."""

import hashlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.targets.artifact_cache import load_or_build_artifact
from pulsesmith.targets.mcu.micropython.interpreters import QEMU, STDIN_ADDRESS, Interpreter
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.tools import get_tool_version, require_tool, run_tool

_REQUIRED_SOURCE_FILES = ("py/dynruntime.mk", "tools/ar_util.py")
_MODULE_BUILD_FILES = ("Makefile", "micropython.mk")
# The directories of the tree that the builds read, and the environment variables that change them.
_SOURCE_DIRECTORIES = ("py", "extmod", "shared", "drivers", "lib", "tools", "ports/qemu", "ports/unix")
_BUILD_VARIABLE_PATTERN = re.compile(r"MICROPY_.*|.*FLAGS.*|CC|CROSS_COMPILE|COPT|DEBUG|VARIANT|CPATH|C_INCLUDE_PATH")
_COMPILERS = ("gcc", "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc")
_DISABLED_UNIX_FEATURES = ("PY_BTREE", "PY_FFI", "PY_SOCKET", "PY_SSL", "PY_THREAD", "VFS_FAT", "VFS_LFS1", "VFS_LFS2")


@dataclass(frozen=True)
class SourceTree:
    """MicroPython's source tree. Each build method raises `PulsesmithError` if a tool is missing or the build fails.

    Builds are cached by the content of the tree and of the modules, the compilers' versions and the options.
    """

    path: Path

    @classmethod
    def from_environment(cls) -> SourceTree | None:
        """Return the tree that `$MPY_DIR` names, or None if it is unset. Raise `PulsesmithError` if it is invalid."""
        if not (mpy_dir := os.environ.get("MPY_DIR")):
            return None
        path = Path(mpy_dir).expanduser().resolve()
        for file_name in _REQUIRED_SOURCE_FILES:
            if not (path / file_name).is_file():
                raise PulsesmithError(
                    f"MPY_DIR is {mpy_dir}, which is not the source of MicroPython 1.25 or later: it has no {file_name}"
                )
        return cls(path)

    @property
    def version(self) -> str:
        """The name and version, such as "MicroPython 1.25.0"."""
        header = (self.path / "py" / "mpconfig.h").read_text()
        return "MicroPython " + ".".join(re.findall(r"#define MICROPY_VERSION_(?:MAJOR|MINOR|MICRO) +(\d+)", header))

    def build_qemu_port(self, modules: Sequence[OutputDirectory], build_directory: Path) -> Interpreter:
        """Return the 32-bit port for a Cortex-M3, built in `build_directory` with `modules` as user C modules."""
        require_tool("arm-none-eabi-gcc", "gcc-arm-none-eabi libnewlib-arm-none-eabi")
        require_tool(QEMU, QEMU)
        # The hyphen prevents a clash with the name of a generated module.
        (console_module := build_directory / "qemu-modules" / "pulsesmith-console").mkdir(parents=True)
        console_source = render_template("harness/micropython_console.c.j2", {"stdin_address": STDIN_ADDRESS})
        (console_module / "console.c").write_text(console_source)
        (console_module / "micropython.mk").write_text(
            "SRC_USERMOD_LIB_C += $(USERMOD_DIR)/console.c\n"
            "LDFLAGS_USERMOD += -Wl,--wrap=mp_hal_stdin_rx_chr,--wrap=mp_hal_stdout_tx_strn\n"
        )
        make_options = ("BOARD=MPS2_AN385", "MICROPY_HEAP_SIZE=3000000")
        image = self._build_port("qemu", "firmware.elf", modules, build_directory, *make_options)
        emulator_version = get_tool_version([QEMU], build_directory).partition(" (")[0]
        description = f"{self.version} in {emulator_version}, mps2-an385 (cortex-m3)"
        return Interpreter(image, description, "mps2-an385")

    def build_unix_port(self, modules: Sequence[OutputDirectory], build_directory: Path) -> Interpreter:
        """Return the host port, built in `build_directory` with `modules` as user C modules."""
        require_tool("gcc", "gcc")
        # Its speed is not measured, so it is built without optimisation.
        make_options = ["COPT=-O0", "CFLAGS_EXTRA=-g0", *(f"MICROPY_{name}=0" for name in _DISABLED_UNIX_FEATURES)]
        program = self._build_port("unix", "micropython", modules, build_directory, *make_options)
        return Interpreter(program, f"{self.version} on this computer (x86_64)")

    def build_native_module(
        self, module: OutputDirectory, build_directory: Path, architecture: str, *make_options: str
    ) -> bytes:
        """Run the generated Makefile, and return the content of the .mpy file.

        Args:
            module: The generated files.
            build_directory: The directory in which a copy of them is built.
            architecture: The Makefile's `ARCH`.
            *make_options: Further arguments of make.
        """
        require_tool("make", "make")
        require_extra("micropython", "building a native module", "elftools", "ar")
        module_copy = _copy_module_sources(module, build_directory / "native")
        variables = ["MPY_DIR=micropython", f"ARCH={architecture}", *make_options]

        def run_make() -> bytes:
            # Make does not support spaces in paths, so the tree is linked and the interpreter's path is quoted.
            (module_copy / "micropython").unlink(missing_ok=True)
            (module_copy / "micropython").symlink_to(self.path)
            failure_message = f"{module.path} does not build as a native module for ARCH={architecture}"
            run_tool(["make", "--always-make", *variables, f'PYTHON="{sys.executable}"'], module_copy, failure_message)
            return (module_copy / f"{module.manifest.name}.mpy").read_bytes()

        sources = [module_copy / path.name for path in _list_module_sources(module)]
        return self._load_or_build(variables, sources, run_make)

    def _build_port(
        self, port: str, file_name: str, modules: Sequence[OutputDirectory], build_directory: Path, *make_options: str
    ) -> Path:
        """Return the path of the program `file_name` of `port`, in `build_directory`."""
        require_tool("make", "make")
        module_root, program = build_directory / f"{port}-modules", build_directory / port / file_name
        for module in modules:
            _copy_module_sources(module, module_root)
        # Frozen modules would need mpy-cross and a submodule.
        options = ["FROZEN_MANIFEST=", "MICROPY_ROM_TEXT_COMPRESSION=0", *make_options]

        def run_make() -> bytes:
            paths = [f"BUILD={program.parent}", f"USER_C_MODULES={module_root}", f'PYTHON="{sys.executable}"']
            module_paths = ", ".join(str(module.path) for module in modules)
            command = ["make", f"--jobs={os.process_cpu_count() or 1}", *paths, *options]
            failure_message = f"MicroPython's {port} port does not build with {module_paths}"
            run_tool(command, self.path / "ports" / port, failure_message)
            return program.read_bytes()

        content = self._load_or_build([port, *options], sorted(module_root.glob("*/*")), run_make)
        program.parent.mkdir(exist_ok=True)
        program.write_bytes(content)
        program.chmod(0o755)
        return program

    def _load_or_build(self, options: Sequence[str], sources: Sequence[Path], run_make: Callable[[], bytes]) -> bytes:
        """Return the cached result of `run_make`, which builds the files `sources` with the make `options`."""
        environment = sorted(item for item in os.environ.items() if _BUILD_VARIABLE_PATTERN.fullmatch(item[0]))
        source_contents = [(path.parts[-2:], path.read_bytes()) for path in sources]
        return load_or_build_artifact((self._fingerprint, environment, options, source_contents), run_make)

    @cached_property
    def _fingerprint(self) -> tuple[object, ...]:
        """The digest of the tree's sources, and the identity of the host and its compilers."""
        digest = hashlib.sha256()
        for source_directory in _SOURCE_DIRECTORIES:
            for directory, subdirectories, file_names in (self.path / source_directory).walk():
                subdirectories[:] = sorted(name for name in subdirectories if not _is_build_output(name))
                for path in filter(Path.is_file, (directory / name for name in sorted(file_names))):
                    digest.update(bytes(path.relative_to(self.path)) + hashlib.sha256(path.read_bytes()).digest())
        compiler_versions = [get_tool_version([name], self.path) for name in _COMPILERS if shutil.which(name)]
        return digest.hexdigest(), compiler_versions, platform.machine(), platform.libc_ver()


def _is_build_output(directory_name: str) -> bool:
    return directory_name in ("__pycache__", "build") or directory_name.startswith("build-")


def _list_module_sources(module: OutputDirectory) -> list[Path]:
    build_files = (module.path / file_name for file_name in _MODULE_BUILD_FILES)
    return [*map(module.get_file, (".h", ".c", "_module.c")), *build_files]


def _copy_module_sources(module: OutputDirectory, parent_directory: Path) -> Path:
    """Copy the C sources and build files of `module`, so that the build writes nothing into the user's directory."""
    destination = parent_directory / module.manifest.name
    destination.mkdir(parents=True, exist_ok=True)
    for path in _list_module_sources(module):
        if not path.is_file():
            raise PulsesmithError(f"{path} is missing: generate the directory again")
        shutil.copy2(path, destination)
    return destination
