"""The generated instrument of a station, running on the host against a simulator."""

import shutil
import socketserver
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.compilers import run_command
from tests.support.instrument import STRICT_FLAGS, run_linux_process


def build_instrument(directory, build_directory, is_simulated=True):
    """Build the instrument of the generated `directory` with its Makefile, and return the executable.

    If `is_simulated`, only the file that maps the registers is replaced, by one that sends each access to a socket.
    """
    shutil.copytree(directory / "linux", build_directory)
    if is_simulated:
        shutil.copy(Path(__file__).with_name("simulated_bus.c"), build_directory / "board/psd_bus.c")
    run_command("make", "-C", build_directory, f"CFLAGS=-O0 {STRICT_FLAGS}")
    return build_directory / "psd_instrument"


@contextmanager
def run_instruments(executable, simulator):
    """Serve both inputs of `simulator`, and yield their URLs."""

    class AccessHandler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                for line in self.rfile:
                    self.wfile.write(simulator.send_command(line.decode()).encode())

    with ExitStack() as stack:
        # The path of a Unix socket is limited to about 100 bytes.
        socket_path = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "bus"))
        server = stack.enter_context(socketserver.ThreadingUnixStreamServer(socket_path, AccessHandler))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        stack.callback(server.shutdown)
        arguments = [executable, "--port", 0, "--device", socket_path, "--input"]
        yield [stack.enter_context(run_linux_process(*arguments, number))[0] for number in (1, 2)]
