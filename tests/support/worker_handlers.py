"""Request handlers for the tests of the worker protocol. They run in worker processes."""

import os
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from pulsesmith.io.worker_process import Packet, set_resource_limits


def handle_request(request, send):
    """Perform the action that `request` names, then return the request and the worker's process ID."""
    message = request.message
    match message.get("action"):
        case "report_progress":
            for index in range(3):
                print("text from a library", flush=True)
                send(Packet({"index": index}))
        case "import":
            import_module(message["module"])
        case "return_objects":
            return Packet({}, {"objects": np.array([{}], object)})
        case "exit":
            print("first line\nlast line", file=sys.stderr, flush=True)
            os._exit(3)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "allocate":
            set_resource_limits(2**30, 60)
            np.empty(2**31, np.uint8)
        case "loop":
            set_resource_limits(2**32, 0.05)
            while True:
                pass
        case "sleep":
            try:
                send(Packet({"pid": os.getpid()}))
                time.sleep(120)
            finally:
                if "cleanup_path" in message:
                    Path(message["cleanup_path"]).touch()
    return Packet(message | {"pid": os.getpid()}, request.arrays)
