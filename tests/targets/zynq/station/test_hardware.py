"""The station's VHDL in GHDL, through its registers."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import EVENT, Stream
from pulsesmith.model.results import select_fields
from pulsesmith.targets.zynq.interface import STREAM_MODE, list_registers
from pulsesmith.targets.zynq.station.layout import ControlFlag
from tests.support.models import add_restorer, make_fir_model
from tests.support.source_edits import edit_source
from tests.support.station.models import set_sample_rate
from tests.support.station.simulator import StationSimulator, build_in_ghdl

FIR = set_sample_rate(add_restorer(make_fir_model(taps=4, peak_tap_index=1, points=25, dead_time=0)))
FIFO_DEPTH, PULSE_SPACING = 16, 23


def read_entry(simulator):
    """Return the index of the oldest event of the second input, the event, and its pulse or None."""
    index, *words, flags = (simulator.read(1, f"event_{number}") for number in (5, 0, 1, 2, 3, 4))
    pulse_words = [simulator.read(1, "pulse_sample") for _ in range(FIR.input.record_length * (flags >> 31))]
    [event] = np.array(words, "<u4").view(EVENT).tolist()
    return index, event, pulse_words or None


@pytest.mark.slow
def test_full_fifos_drop_whole_events_and_pulses_and_the_indices_show_the_gap(tmp_path):
    directory = ps.generate(FIR, "vhdl", tmp_path / "core", board="red-pitaya")
    edit_source(directory / "psd_station_pkg.vhd", r"(EVENT_FIFO_DEPTH : positive :=) \d+", rf"\1 {FIFO_DEPTH}")
    edit_source(directory / "psd_station_pkg.vhd", r"(PULSE_FIFO_DEPTH : positive :=) \d+", r"\1 256")
    rng = np.random.default_rng(0)
    codes = FIR.conditioning.fixed_baseline + rng.integers(-9, 9, (2, 40 * PULSE_SPACING))
    codes[1, ::PULSE_SPACING] += rng.integers(900, 3000, 40)
    [mode] = (register.offset for register in list_registers(FIR) if register.name == "mode")

    with StationSimulator(build_in_ghdl(directory, tmp_path), tmp_path, FIR, codes) as simulator:
        simulator.run_clocks(100)
        simulator.write(1, mode, STREAM_MODE)
        simulator.write(1, "control", ControlFlag.ACQUIRE | ControlFlag.CAPTURE | ControlFlag.CLEAR)
        simulator.run_clocks(30 * PULSE_SPACING)
        assert simulator.read(1, "event_count") == FIFO_DEPTH < simulator.read(1, "result_count")
        assert simulator.read(0, "event_count") == 0
        entries = [read_entry(simulator) for _ in range(2 * FIFO_DEPTH)]
        simulator.write(1, "control", 0)
        simulator.run_clocks(100)
        simulator.write(1, "control", ControlFlag.CLEAR)
        assert simulator.read(1, "event_count") == simulator.read(1, "result_count") == 0

    indices, events, pulses = zip(*entries, strict=True)
    expected = select_fields(Stream(FIR).push(simulator.get_words(1, 0, 10_000)), EVENT)[list(indices)]
    assert indices[:FIFO_DEPTH] == tuple(range(FIFO_DEPTH))
    assert indices[FIFO_DEPTH] > FIFO_DEPTH
    assert list(events) == expected.tolist()
    assert 4 <= sum(map(bool, pulses)) < len(pulses)
    length = FIR.input.record_length
    for time, pulse in zip(expected["time"].tolist(), pulses, strict=True):
        assert pulse in (
            None,
            simulator.get_words(1, time - FIR.input.record_length // 4, length).tolist(),
        )
