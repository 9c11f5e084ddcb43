"""A program for the Python of a board: runs the driver on the simulated board, and saves its results."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pynq

from tests.support.board.ghdl_core import GhdlCore
from tests.support.board.simulated_board import SimulatedBoard, write_hwh
from tests.support.board.vivado_build import Build


def main():
    directory, inputs = Path.cwd(), np.load("inputs.npz")
    build = Build(0, "", json.loads(Path("calls.json").read_text()))
    write_hwh(directory / "psd.hwh", build, c_sg_length_width=10)
    simulation = GhdlCore(directory, build)
    board = pynq.Device._active_device = SimulatedBoard(build, simulation)
    pynq.ps.CPU_ARCH = board.arch  # pynq 3 selects its clock driver by the host's architecture.
    driver = runpy.run_path("psd_driver.py")
    with driver["Classifier"](timeout=120) as core:
        outputs = {"results": core.classify(inputs["records"]), "selftest_failures": core.selftest()[0]}
        core.set(threshold=int(inputs["threshold"]))
        core.start_stream()
        board.feed_from_adc(inputs["words"])
        events = core.read_events(60, count=int(inputs["event_count"]))
        outputs.update(events=events, rates_hz=core.counts().rates_hz, histograms=driver["histograms"](events))
        core.upload("new.bin")
        new_results = core.classify(inputs["records"])
        outputs.update(new_results=new_results, kevee=core.kevee(new_results["charge"]))
    simulation.close()
    np.savez("outputs.npz", python_version=sys.version_info[:2], numpy_version=np.__version__, **outputs)


if __name__ == "__main__":
    main()
