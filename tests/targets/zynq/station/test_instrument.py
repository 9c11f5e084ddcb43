"""The generated instrument with the station's VHDL in GHDL, and with a file in place of the FPGA."""

import struct
import subprocess

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Stream
from pulsesmith.targets.zynq.station.layout import STATION_REGISTERS, StationLayout
from pulsesmith.testing.parameters import generate_variant
from tests.support.instrument import TIMEOUT_S, concatenate_events, read_acquisition, run_linux_process
from tests.support.models import add_front_end, add_restorer, make_fir_model, make_mlp_model
from tests.support.processes import wait_until
from tests.support.source_edits import edit_source
from tests.support.station.instruments import build_instrument, run_instruments
from tests.support.station.models import generate_input_codes, set_sample_rate
from tests.support.station.simulator import StationSimulator, build_in_ghdl

FIR = set_sample_rate(add_restorer(make_fir_model(taps=4, peak_tap_index=1, points=25, dead_time=40)))
MLP = set_sample_rate(
    add_front_end(
        make_mlp_model(points=12, hidden=(3,), bits=14, classes=("a", "b")), coding={"shift": 2, "flip": True}
    )
)
# The low word of the time base wraps soon after this, and its upper word has several bits.
INITIAL_TIME = 1234 * 2**32 - 1500


@pytest.mark.slow
@pytest.mark.parametrize("model", [MLP, FIR], ids=["classifier", "fir"])
def test_times_have_64_bits_and_counts_include_the_events_that_a_full_fifo_drops(model, tmp_path):
    directory = ps.generate(model, "vhdl", tmp_path / "core", board="red-pitaya")
    edit_source(directory / "psd_station_pkg.vhd", r"(EVENT_FIFO_DEPTH : positive :=) \d+", r"\1 4")
    edit_source(directory / "psd_station.vhd", r"time_base <= \(others => '0'\)", f'time_base <= 62x"{INITIAL_TIME:X}"')
    executable, codes = build_instrument(directory, tmp_path / "linux"), generate_input_codes(model, 80, 100)
    with (
        StationSimulator(build_in_ghdl(directory, tmp_path), tmp_path, model, codes) as simulator,
        run_instruments(executable, simulator) as urls,
        ps.Instrument(urls[1], timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start(records=True)
        simulator.run_clocks(3000)
        wait_until(lambda: sum((status := instrument.get_status()).labels) - status.dropped_events > 10)
        instrument.stop()
        event_batches, record_batches = read_acquisition(instrument, has_records=True)
        status = instrument.get_status()

        records = ps.random_records(model, 3)
        instrument.set_thresholds(threshold=9000, **{} if model.fir else {"cut": 2**30})
        assert instrument.classify(records)[0].tolist() == model.reference(records).tolist()
        assert instrument.get_thresholds()["threshold"] == 9000

    assert status.start_time == INITIAL_TIME
    # The reference completes blocks of 32 samples, so it may lack the core's last event or have one more.
    expected = Stream(model).push(simulator.get_words(1, 0, status.samples + 200))[: sum(status.labels)]
    expected["time"] += status.start_time
    for batch in event_batches:
        assert batch.events.tolist() == expected[batch.first_index :][: len(batch.events)].tolist()
    events = concatenate_events(event_batches)
    assert events["time"][-1] > 1234 * 2**32
    assert len(events) + status.dropped_events == len(expected) > len(events)
    assert 0.5 * status.samples < status.live <= status.samples
    if not model.fir:
        assert list(status.labels) == np.bincount(expected["label"], minlength=3).tolist()

    pulse_times = concatenate_events(record_batches)["time"].tolist()
    pulses = np.concatenate([batch.records for batch in record_batches])
    offset, length = INITIAL_TIME + instrument.description.pre_trigger, model.input.record_length
    assert len(pulses) > 5
    assert pulses.tolist() == [simulator.get_codes(1, time - offset, length).tolist() for time in pulse_times]


@pytest.mark.exhaustive
def test_upload_switches_a_running_fir(tmp_path):
    variant = generate_variant(FIR, seed=1)
    # With the same trigger and no dead time, both models find the same pulses.
    trigger = {"threshold": FIR.fir.threshold, "release": FIR.fir.release, "dead_time": 0}
    model, new_model = (
        source.model_copy(update={"decision": source.fir.model_copy(update=trigger)}) for source in (FIR, variant)
    )
    directory = ps.generate(model, "vhdl", tmp_path / "core", board="red-pitaya", loadable=True)
    executable, codes = build_instrument(directory, tmp_path / "linux"), generate_input_codes(model, 400, 100)
    with (
        StationSimulator(build_in_ghdl(directory, tmp_path), tmp_path, model, codes) as simulator,
        run_instruments(executable, simulator) as urls,
        ps.Instrument(urls[0], timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start()
        wait_until(lambda: sum(instrument.get_status().labels) > 3)
        instrument.upload(new_model)
        event_count = sum(instrument.get_status().labels)
        wait_until(lambda: sum(instrument.get_status().labels) > event_count + 3)
        instrument.stop()
        event_batches, _ = read_acquisition(instrument, has_records=False)
        status = instrument.get_status()

    words = simulator.get_words(0, 0, status.samples + 200)
    old_events, new_events = (
        concatenate_events([batch for batch in event_batches if batch.model_hash == source.hash]).tolist()
        for source in (model, new_model)
    )
    assert min(len(old_events), len(new_events)) > 3
    assert old_events == Stream(model).push(words)[: len(old_events)].tolist()
    assert new_events == Stream(new_model).push(words)[len(old_events) + status.missed :][: len(new_events)].tolist()


@pytest.mark.slow
def test_instrument_maps_its_input_and_refuses_another_design(tmp_path):
    directory = ps.generate(FIR, "vhdl", tmp_path / "core", board="red-pitaya")
    executable, device = build_instrument(directory, tmp_path / "linux", is_simulated=False), tmp_path / "memory"
    design_id = int((directory / "psd_station_pkg.vhd").read_text().split("DESIGN_ID ")[1].split('"')[1], 16)
    window_bytes, [magic_register, *_] = StationLayout.input_window_bytes, STATION_REGISTERS

    def write_device(magic, design_id):
        """Put a station after one empty window, with a different hash at each input."""
        content = bytearray(3 * window_bytes)
        for number in (1, 2):
            struct.pack_into("<2I", content, number * window_bytes + magic_register.offset, magic, design_id)
            struct.pack_into("<I", content, number * window_bytes + 0x10, number)
        device.write_bytes(content)

    def get_error(*arguments):
        command = [executable, "--port", "0", "--device", device, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert (process.returncode, process.stderr.count("\n")) == (1, 1)
        return process.stderr

    assert "cannot open --device" in get_error()
    write_device(StationLayout.magic, design_id ^ 1)
    assert "there is no station at 0x0" in get_error()
    assert f"but this program is for {design_id:08x}" in get_error("--address", "0x1000")
    assert "ends before the station's 8192 bytes" in get_error("--address", 8192)
    assert "cannot map --address 0x4" in get_error("--address", 4)
    for option, value in [("--input", 0), ("--input", 3), ("--input", "1x"), ("--address", -1), ("--address", "")]:
        assert f"{option} is '{value}'; expected an integer from" in get_error(option, value)

    write_device(StationLayout.magic, design_id)
    with run_linux_process(executable, "--port", 0, "--device", device, "--address", 4096, "--input", 2) as (url, _):
        with ps.Instrument(url, timeout_s=TIMEOUT_S) as instrument:
            assert int(instrument.get_status().model_hash, 16) == 2
            instrument.set_thresholds(threshold=12345)
        assert "another process already serves --input 2" in get_error("--address", 4096, "--input", 2)
        [changed_index] = np.flatnonzero(np.fromfile(device, "<u4") == 12345)
        assert 4 * changed_index // window_bytes == 2
