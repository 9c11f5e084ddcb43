"""The fixture that loads a generated core into a simulated board."""

import runpy
from functools import partial
from types import SimpleNamespace

import pytest

from tests.support.board.ghdl_core import GhdlCore
from tests.support.board.simulated_cores import ReferenceCore
from tests.support.board.vivado import generate_hls_core, generate_vhdl_core, run_script
from tests.support.requirements import require_tools, skip_or_fail


@pytest.fixture
def board_fixture(tmp_path, monkeypatch):
    """A function that generates a core, runs its Vivado script, and sets up a simulated board. VHDL runs in GHDL."""
    try:
        import pynq

        from tests.support.board.simulated_board import SimulatedBoard, write_hwh
    except ImportError:
        skip_or_fail("pynq is not installed")
    simulations = []

    def create_setup(model, board="pynq-z2", directory_name="out", is_vhdl=False, options=None, **dma_settings):
        is_vhdl = is_vhdl or bool(model.fir or options)
        generate_core = generate_vhdl_core if is_vhdl else generate_hls_core
        directory = generate_core(model, tmp_path / directory_name, board, **options or {})
        require_tools(*["ghdl"] * is_vhdl)
        build = run_script(directory)
        write_hwh(directory / "psd.hwh", build, **dma_settings)
        simulations.extend([GhdlCore(directory, build)] if is_vhdl else [])
        device = SimulatedBoard(build, simulations[-1] if is_vhdl else ReferenceCore(model))
        monkeypatch.setattr(pynq.Device, "_active_device", device, raising=False)
        monkeypatch.delattr(pynq.Clocks, "_real_instance", raising=False)
        driver_path = str(directory / "psd_driver.py")
        # The simulation is far slower than a board.
        driver = runpy.run_path(driver_path)
        open_classifier = partial(driver["Classifier"], timeout=120)
        return SimpleNamespace(
            board=device, directory=directory, driver_path=driver_path, open_classifier=open_classifier, driver=driver
        )

    yield create_setup
    for simulation in simulations:
        simulation.close()
