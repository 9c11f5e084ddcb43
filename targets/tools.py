"""Running external tools, such as compilers and emulators."""

import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pulsesmith.errors import PulsesmithError

_DEFAULT_TIMEOUT_S = 600
_ERROR_PATTERN = re.compile(r"(?i)error:|failure\)|undefined|multiple definition|^raised ")


def require_tool(program: str, package: str) -> None:
    """Raise a `PulsesmithError` that names the Debian `package` if `program` is not on the PATH."""
    if not shutil.which(program):
        raise PulsesmithError(f"{program} is not installed (on Debian or Ubuntu: apt install {package})")


def run_tool(
    command: Sequence[str | Path], working_directory: Path, error_prefix: str, timeout_s: float = _DEFAULT_TIMEOUT_S
) -> str:
    """Run a program, and return its standard output.

    Args:
        command: The program and its arguments.
        working_directory: Where the program runs.
        error_prefix: The start of the error message, which continues with the program's first error line.
        timeout_s: The timeout, in seconds.

    Raises:
        PulsesmithError: The program fails or times out.
    """
    try:
        process = subprocess.run(
            command,
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired as error:
        program = Path(command[0]).name
        raise PulsesmithError(f"{error_prefix}: {program} did not finish within {timeout_s:.0f} s") from error
    if status := process.returncode:
        lines = [line for line in (process.stderr or process.stdout).splitlines() if line and "warning:" not in line]
        error_lines = [line for line in lines if _ERROR_PATTERN.search(line)]
        exit_description = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise PulsesmithError(f"{error_prefix}: {[*error_lines, *lines, exit_description][0]}")
    return process.stdout


def get_tool_version(command: Sequence[str], working_directory: Path) -> str:
    """Return the first line that `command --version` prints in `working_directory`.

    Raises:
        PulsesmithError: The command fails.
    """
    return run_tool([*command, "--version"], working_directory, f"{command[0]} does not run").partition("\n")[0]
