"""The command line."""

import io
import shlex
import signal
import sys
import warnings

from pulsesmith.cli.app import app
from pulsesmith.errors import PulsesmithError


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can correct is printed as one line, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may not cover a class name.
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # Exiting through an exception deletes incomplete output files.
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app(prog_name="pulsesmith")
    except PulsesmithError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        message = f"not enough memory for `pulsesmith {shlex.join(sys.argv[1:])}`" + (
            f": {error}" if error.args else ""
        )
    else:
        return
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    sys.exit(f"error: {' '.join(message.splitlines())}")
