"""MicroPython interpreters that run generated modules: an installed one, or one that was built from source."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.targets.emulation import QEMU_OPTIONS
from pulsesmith.targets.tools import run_tool

QEMU = "qemu-system-arm"
# The first timer of the MPS2 boards ticks at 25 MHz, and with -icount shift=7 an instruction lasts 128 ns.
TIMER_ADDRESS = 0x4000_0000
TICKS_PER_INSTRUCTION = 3.2
# Addresses in the boards' 16 MB of external RAM, which the port does not use.
STDIN_ADDRESS, _FILES_ADDRESS = 0x2100_0000, 0x2101_0000
_SCRIPT_MODULE = "pulsesmith_script"


@dataclass(frozen=True)
class Interpreter:
    """A host executable or, with a `machine`, a firmware image for that QEMU machine."""

    program: Path
    description: str
    machine: str | None = None

    def run(self, script: str, files: Mapping[str, bytes], timeout: float = 60) -> str:
        """Run a script and return what it prints.

        Args:
            script: The MicroPython source.
            files: The content of each file in the script's working directory, by file name.
            timeout: The time limit in seconds.

        Raises:
            PulsesmithError: The interpreter fails or times out, or the script raises an exception.
        """
        files = {**files, f"{_SCRIPT_MODULE}.py": script.encode()}
        failure_message = f"the script failed under {self.description}"
        with tempfile.TemporaryDirectory(prefix="pulsesmith-") as temporary_directory:
            directory = Path(temporary_directory)
            for file_name, content in files.items():
                (directory / file_name).write_bytes(content)
            if self.machine:
                command = self._prepare_emulator(files, directory)
                # The raw REPL acknowledges a program with ">OK".
                output = run_tool(command, directory, failure_message, timeout).partition(">OK")[2]
            else:
                (directory / "start.py").write_text(
                    f"import sys\ntry: import {_SCRIPT_MODULE}\nexcept Exception as error: sys.print_exception(error)"
                )
                output = run_tool([self.program, "-X", "heapsize=64M", "start.py"], directory, failure_message, timeout)
        if "Traceback (most recent call last)" in output or re.search(r"^\w+Error\b", output, re.MULTILINE):
            raise PulsesmithError(f"{failure_message}: {output.strip().splitlines()[-1]}")
        return output

    def _prepare_emulator(self, files: Mapping[str, bytes], directory: Path) -> list[str | Path]:
        """Return a QEMU command that loads `files` into memory, and sends the raw REPL a program that serves them."""
        assert self.machine
        command: list[str | Path] = [QEMU, "-M", self.machine, *QEMU_OPTIONS, "-icount", "shift=7"]
        command += ["-kernel", self.program]
        file_extents, address = {}, _FILES_ADDRESS
        for file_name, content in files.items():
            if content:
                command += ["-device", f"loader,file={file_name},addr={address},force-raw=on"]
            file_extents[file_name] = address, len(content)
            address += len(content)
        context = {"file_extents": file_extents, "timer_address": TIMER_ADDRESS, "script_module": _SCRIPT_MODULE}
        boot_program = render_template("harness/micropython_boot.py.j2", context)
        (directory / "input").write_text(f"\x01{boot_program}\x04")
        return [*command, "-device", f"loader,file=input,addr={STDIN_ADDRESS},force-raw=on"]


def find_installed_interpreter(working_directory: Path) -> Interpreter | None:
    """Return the `micropython` on the PATH, or None.

    It runs once in `working_directory` to report its version, and `PulsesmithError` is raised if that fails.
    """
    if not (program := shutil.which("micropython")):
        return None
    version_script = "import sys; print('%d.%d.%d' % sys.implementation.version[:3])"
    version = run_tool([program, "-c", version_script], working_directory, f"{program} does not run").strip()
    return Interpreter(Path(program).absolute(), f"the installed MicroPython {version} on this computer")


def switch_to_cortex_m4(qemu_port: Interpreter) -> Interpreter:
    """Return the image of `qemu_port` on the Cortex-M4 board, where a native module can use DSP instructions."""
    description = qemu_port.description.replace("mps2-an385 (cortex-m3)", "mps2-an386 (cortex-m4)")
    return replace(qemu_port, description=description, machine="mps2-an386")
