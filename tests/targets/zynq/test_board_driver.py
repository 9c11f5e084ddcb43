"""The generated driver, unmodified, on the real pynq package with a simulated board."""

import ast
import gc
import runpy
import subprocess
import sys
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from pulsesmith.model import EVENT, Stream, Thresholds
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.model.results import STREAM_EVENT
from pulsesmith.model.stages.energy import Calibration
from pulsesmith.targets.zynq.interface import list_registers
from pulsesmith.testing.parameters import generate_variant, iter_invalid_blocks
from pulsesmith.testing.streams import build_modified_thresholds, generate_stress_stream
from pulsesmith.testing.vectors import random_records, worst_cases
from tests.support.models import (
    FIR_SHAPES,
    MLP_SHAPES,
    add_front_end,
    add_restorer,
    make_fir_model,
    make_mlp_model,
    make_spectrum_model,
)

FIR = make_fir_model(taps=8, peak_tap_index=2, points=25, dead_time=40)
MLP = make_mlp_model()
SCRIPT_WITHOUT_PYNQ = """
import runpy, sys
sys.modules["pynq"] = None
import pulsesmith as ps
directory = ps.generate("model.json", sys.argv.pop(), "out", board="zedboard")
runpy.run_path(str(directory / "psd_driver.py"), run_name="__main__")
"""


def is_identical(actual, expected):
    return actual.dtype == expected.dtype and actual.tolist() == expected.tolist()


def replace_fir_settings(model, **settings):
    return model.model_copy(update={"decision": model.decision.model_copy(update=settings)})


def make_adc_stream(pulse_count):
    """Return a stream of `pulse_count` pulses, followed by enough baseline samples to complete the last event."""
    level, rng = FIR.conditioning.fixed_baseline, np.random.default_rng(2)
    shapes = np.exp(-np.arange(30) / rng.uniform(0.5, 5, (pulse_count, 1)))
    signal = np.append(rng.uniform(300, 17_000, (pulse_count, 1)) * shapes, np.zeros(100))
    return np.clip(rng.normal(level + signal, 5), *FIR.input.adc.range).astype(np.int16)


def drop_results(accepted_count, results):
    return accepted_count, []


def stall_input(accepted_count, results):
    return 0, []


def corrupt_last_result(accepted_count, results):
    return accepted_count, [(bytes([tdata[0] ^ tlast]) + tdata[1:], bool(tlast)) for tdata, tlast in results]


def clear_tlast(accepted_count, results):
    return accepted_count, [(data, False) for data, _ in results]


@pytest.mark.parametrize("length_bits", [26, 14])
def test_vhdl_core_matches_reference_for_transfers_above_16_kb(length_bits, board_fixture):
    setup = board_fixture(FIR, **({} if length_bits == 26 else {"c_sg_length_width": length_bits}))
    records = np.concatenate([worst_cases(FIR), random_records(FIR, 600)])
    expected = FIR.reference(records)
    assert records.nbytes > 3 * 2**14
    assert set(expected["label"]) == {0, 1, 2, 3}
    with setup.open_classifier() as core:
        assert is_identical(core.classify(records), expected)
        lengths, buffer_count = list(setup.board.dma.lengths), len(setup.board.buffers)
        assert is_identical(core.classify(records[-1]), expected[-1:])
        assert is_identical(core.classify(records[:0]), expected[:0])
    assert setup.board.dma.length_bits == length_bits
    assert len(setup.board.buffers) == buffer_count
    assert len(lengths) == (1 if length_bits == 26 else -(-len(records) // (16_383 // records[0].nbytes)))


def test_simulated_dma_hangs_on_16384_bytes_like_the_hardware(board_fixture):
    setup = board_fixture(MLP, c_sg_length_width=14)
    dma = setup.open_classifier().overlay.dma
    setup.board.fifo_depth = 999
    buffer = setup.board.allocate(2**14, np.uint8)
    buffer[:] = 0
    buffer.flush()
    for length, is_idle in ((16_382, True), (16_384, False)):
        dma.write(0x18, buffer.device_address)
        dma.write(0x28, length)
        assert any(dma.sendchannel.idle for _ in range(200)) == is_idle


@pytest.mark.parametrize(
    ("model", "length_bits", "record_count"),
    [
        pytest.param(
            make_fir_model(taps=8, peak_tap_index=2, points=30, start=8171), 14, 4, id="vhdl, a record above 16 kB"
        ),
        pytest.param(make_fir_model(taps=8, peak_tap_index=2, points=300), 8, 12, id="vhdl, chunks inside the window"),
        pytest.param(make_fir_model(**FIR_SHAPES["wide"]), 10, 40, id="vhdl, unsigned 16 bits"),
        pytest.param(make_mlp_model(start=8128), 14, 3, id="a record of exactly 16 kB"),
        pytest.param(make_mlp_model(points=3, baseline=None), 14, 3000, id="results longer than their records"),
        pytest.param(make_mlp_model(**MLP_SHAPES["wide"]), 26, 9000, id="unsigned 16 bits"),
        pytest.param(make_spectrum_model(), 14, 100, id="spectrum"),
    ],
)
def test_transfers_are_split_to_the_limit_in_the_hwh(model, length_bits, record_count, board_fixture):
    setup, records = board_fixture(model, c_sg_length_width=length_bits), random_records(model, record_count)
    assert is_identical(setup.open_classifier().classify(records), model.reference(records))
    assert len(setup.board.dma.lengths) > 2
    assert max(setup.board.dma.lengths) < 2**length_bits


def test_driver_rejects_core_with_another_hash(board_fixture):
    other_setup = board_fixture(replace_fir_settings(FIR, threshold=7), directory_name="other")
    setup = board_fixture(FIR)
    with pytest.raises(RuntimeError, match=f"the core has the hash {FIR.hash}, but this driver is for the model"):
        other_setup.open_classifier(setup.directory / "psd.bit")
    assert setup.board.dma.lengths == []


def test_registers_change_the_results_as_they_change_the_reference(board_fixture):
    core, records = board_fixture(FIR).open_classifier(), random_records(FIR, 200)
    assert all(core.get(register.name) == register.reset_value for register in list_registers(FIR))
    model = FIR
    for settings in ({"threshold": 3000}, {"base_reference": -(2**31)}, {"saturation": -2000}):
        previous_results, model = model.reference(records), replace_fir_settings(model, **settings)
        core.set(**settings)
        assert {name: core.get(name) for name in settings} == settings
        assert is_identical(core.classify(records), model.reference(records))
        assert not is_identical(previous_results, model.reference(records))
    core.reload()
    assert is_identical(core.classify(records), model.reference(records))


def test_registers_accept_only_values_within_limits(board_fixture):
    core = board_fixture(FIR).open_classifier()
    for register in list_registers(FIR):
        if register.limits is None:
            with pytest.raises(ValueError, match="is read-only"):
                core.set(**{register.name: 0})
            continue
        low, high = register.limits.low, 4096 if register.name == "packet" else register.limits.high
        for value in (low, np.int64(high)):
            core.set(**{register.name: value})
            assert core.get(register.name) == value
        for value in (low - 1, high + 1, low + 0.5, float("nan"), "1"):
            with pytest.raises(ValueError, match=f"{register.name} must be an integer from {low} to {high}"):
                core.set(**{register.name: value})
    with pytest.raises(ValueError, match="unknown register 'treshold': choose from"):
        core.set(release=5, treshold=5)
    assert core.get("release") != 5


@pytest.mark.parametrize("model", [FIR, MLP], ids=["vhdl", "hls"])
@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (drop_results, "did not send all results"),
        (stall_input, "did not accept all samples"),
        (clear_tlast, "did not send all results"),
    ],
)
def test_unresponsive_core_raises_timeout_and_recovers(model, inject_fault, message, board_fixture):
    setup, records = board_fixture(model), random_records(model, 20)
    core, default_fault_injector = setup.open_classifier(timeout=0.5), setup.board.inject_fault
    setup.board.inject_fault = inject_fault
    with pytest.raises(TimeoutError, match=f"the core {message} within the timeout of 0.5 s"):
        core.classify(records[:10])
    assert not setup.board.dma.receive.is_busy
    setup.board.inject_fault, core.timeout = default_fault_injector, 60
    if model is MLP:
        with pytest.raises(RuntimeError, match=r"call reload\(\)"):
            core.classify(records)
        core.reload()
    assert is_identical(core.classify(records[10:]), model.reference(records[10:]))
    assert setup.board.download_count == (2 if model is MLP else 1)


def test_ctrl_c_in_the_middle_of_a_record_does_not_shift_the_next_results(board_fixture):
    setup, records = board_fixture(FIR), random_records(FIR, 100)
    core, default_fault_injector = setup.open_classifier(), setup.board.inject_fault

    def raise_interrupt(accepted_count, results):
        if setup.board.dma.send.transferred_bytes:
            setup.board.inject_fault = default_fault_injector
            raise KeyboardInterrupt
        return accepted_count, results

    setup.board.inject_fault = raise_interrupt
    with pytest.raises(KeyboardInterrupt):
        core.classify(records)
    assert is_identical(core.classify(records[::-1]), FIR.reference(records[::-1]))


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (
            lambda accepted_count, results: (accepted_count, [(data, True) for data, _ in results]),
            "TLAST after 1 of 5 results",
        ),
        (
            lambda accepted_count, results: (accepted_count, results[:1] + results),
            r"the DMA failed to write memory \(status 0x11\)",
        ),
    ],
)
def test_too_few_or_too_many_results_are_errors(inject_fault, message, board_fixture):
    setup = board_fixture(MLP)
    core, setup.board.inject_fault = setup.open_classifier(), inject_fault
    with pytest.raises(RuntimeError, match=message):
        core.classify(random_records(MLP, 5))


@pytest.mark.parametrize("packet", [1, 7])
def test_stream_events_match_reference(packet, board_fixture):
    setup, samples, records = board_fixture(FIR), make_adc_stream(150), random_records(FIR, 8)
    expected = Stream(FIR).push(samples)
    with setup.open_classifier() as core:
        with pytest.raises(RuntimeError, match="call start_stream"):
            core.read_events(0)
        # Earlier samples must not affect the stream, and the stream must not affect the records after it.
        setup.board.feed_from_adc(samples[:999])
        core.start_stream(packet)
        assert is_identical(core.read_events(0.01), np.empty(0, STREAM_EVENT))
        setup.board.feed_from_adc(samples)
        packetized_count = len(expected) // packet * packet
        first = core.read_events(60, count=10)
        assert 10 <= len(first) < 10 + packet
        assert is_identical(
            np.concatenate([first, core.read_events(60, count=packetized_count - len(first))]),
            expected[:packetized_count],
        )
        assert core.dropped == 0
        assert core.vetoed == len(replace_fir_settings(FIR, dead_time=0).stream(samples)) - len(expected) > 0
        setup.board.feed_from_adc(samples[:999])
        assert is_identical(core.classify(records), FIR.reference(records))


def test_a_fir_with_a_restorer_follows_the_baseline_of_a_stream(board_fixture):
    model = add_restorer(FIR)
    setup, stream, words = board_fixture(model), Stream(model), generate_stress_stream(model, 40)
    expected = stream.push(words)
    with setup.open_classifier() as core:
        core.start_stream()
        setup.board.feed_from_adc(words)
        assert is_identical(core.read_events(60, count=len(expected)), expected)
        assert len(expected) > 5
        assert core.get("stream_baseline") == stream.trigger.baseline < 0
        assert core.vetoed == stream.counts.missed
        assert core.selftest()[0] == 0


def test_front_end_events_counts_and_rates_match_reference(board_fixture):
    model = add_front_end(make_mlp_model(points=12, hidden=(3,), bits=10, classes=("a", "b"), polarity="negative"))
    setup, stream, records = board_fixture(model, is_vhdl=True), Stream(model), random_records(model, 30)
    with setup.open_classifier() as core:
        core.start_stream()
        assert core.counts().rates_hz.tolist() == [0, 0]
        events, counts = [], []
        for changes in ({}, build_modified_thresholds(model).model_dump(exclude={"histogram_shift"})):
            core.set(**changes)
            stream.set(**changes)
            words = generate_stress_stream(model, 40, seed=len(changes))
            setup.board.feed_from_adc(words)
            expected = stream.push(words)
            events.append(core.read_events(60, count=len(expected)))
            counts.append(core.counts())
            assert is_identical(events[-1], expected)
            assert len(expected) > 5
            assert counts[-1]._asdict() == {name: getattr(stream.counts, name) for name in counts[-1]._fields}
        assert counts[1].rates_hz == pytest.approx(stream.counts.rates_hz)
        assert counts[1].rates_hz.any()
        assert (counts[1] - counts[0]).samples == len(words)
        assert sum((counts[1] - counts[0]).labels) == len(expected)
        assert setup.driver["histograms"](np.concatenate(events)).tolist() == [*map(list, stream.counts.histograms)]
        assert core.get("baseline") == stream.trigger.baseline
        assert is_identical(core.classify(records), stream.thresholds.applied(model.reference(records), 2))
        assert core.counts().samples == 0
        assert sum(core.counts().labels) == len(records)


@pytest.mark.parametrize(
    "samples_per_clock",
    [pytest.param(2, marks=pytest.mark.exhaustive), pytest.param(4, marks=pytest.mark.exhaustive), 8],
)
def test_records_are_padded_for_a_core_with_several_samples_per_clock(samples_per_clock, board_fixture):
    model = add_front_end(make_mlp_model(points=12, start=17, hidden=(3,), bits=10, classes=("a", "b")))
    assert model.input.record_length % 2
    setup = board_fixture(model, options={"samples_per_clock": samples_per_clock}, c_sg_length_width=9)
    records, words = random_records(model, 20), generate_stress_stream(model, 60)
    with setup.open_classifier() as core:
        (stream := Stream(model)).set(dead_time=core.get("dead_time"))
        expected = stream.push(words)
        assert is_identical(core.classify(records), model.reference(records))
        assert len(setup.board.dma.lengths) > 1
        core.start_stream()
        setup.board.feed_from_adc(np.append(words, [words[-1]] * 4096))
        assert len(expected) > 3
        assert is_identical(core.read_events(60, count=len(expected))[: len(expected)], expected)


@pytest.mark.slow
def test_upload_switches_a_running_stream_and_survives_selftest_and_reload(board_fixture):
    model = add_front_end(make_mlp_model(points=12, hidden=(3,), bits=10, classes=("a", "b")))
    new_model, records = generate_variant(model, seed=1), random_records(model, 10)
    new_setup = board_fixture(new_model, directory_name="new", options={"loadable": True}, c_sg_length_width=8)
    setup = board_fixture(model, options={"loadable": True}, c_sg_length_width=8)
    words, stream = generate_stress_stream(model, 20), Stream(model)
    with setup.open_classifier() as core:
        core.start_stream()
        setup.board.feed_from_adc(words)
        expected = stream.push(words)
        assert is_identical(core.read_events(60, count=len(expected)), expected)
        for invalid_block in iter_invalid_blocks(model):
            if invalid_block.error in ("size", "crc", "structure"):
                with pytest.raises(ValueError, match="parameter block"):
                    core.upload(invalid_block.content)
        assert core.model_hash == model.hash
        with pytest.raises(RuntimeError, match="has no energy calibration"):
            core.kevee(1)

        assert core.upload(new_setup.directory / "psd_parameters.bin") == len(expected) > 3
        assert core.model_hash == new_model.hash
        assert core.get("threshold") == new_model.front_end.threshold != model.front_end.threshold
        assert core.kevee([0, 4000]) == pytest.approx(new_model.calibration.kevee([0, 4000]))
        setup.board.feed_from_adc(words)
        assert len(core.read_events(60, count=1)) > 0
        assert core.selftest()[0] == 0
        core.reload()
        assert is_identical(core.classify(records), new_model.reference(records))
        assert not is_identical(model.reference(records), new_model.reference(records))
        core.upload((setup.directory / "psd_parameters.bin").read_bytes())
        # The new model's driver takes over the old bitstream.
        assert new_setup.open_classifier(core.overlay).model_hash == new_model.hash


@pytest.mark.exhaustive
def test_upload_replaces_the_coefficients_and_thresholds_of_a_fir(board_fixture):
    new_model, records = generate_variant(FIR, seed=1), random_records(FIR, 10)
    with board_fixture(FIR, options={"loadable": True}, c_sg_length_width=8).open_classifier() as core:
        core.start_stream()
        core.upload(encode_block(new_model))
        assert core.model_hash == new_model.hash
        assert core.get("tie_height") == new_model.fir.tie_height != FIR.fir.tie_height
        assert core.selftest()[0] == 0
        core.reload()
        assert is_identical(core.classify(records), new_model.reference(records))
        assert not is_identical(FIR.reference(records), new_model.reference(records))


def test_a_vhdl_core_without_a_front_end_takes_records(board_fixture):
    model = make_mlp_model(points=12, hidden=(3,), bits=10, classes=tuple("abcdefghijklmnopqrstuvwxyz"))
    setup, records = board_fixture(model, is_vhdl=True, c_sg_length_width=10), random_records(model, 90)
    expected = Thresholds(smallest_charge=-5).applied(model.reference(records), 26)
    with setup.open_classifier() as core:
        core.set(smallest_charge=-5)
        assert core.selftest()[0] == 0
        assert not hasattr(core, "start_stream")
        core.reload()
        assert is_identical(core.classify(records), expected)
        assert core.counts().labels == tuple(np.bincount(expected["label"]))
        assert expected["reason"].any()


def test_times_are_extended_beyond_32_bits(board_fixture, monkeypatch):
    setup, samples, period_s = board_fixture(FIR), make_adc_stream(4), 2**32 / FIR.input.sample_rate_hz
    core, host_clock = setup.open_classifier(), SimpleNamespace(seconds=0.0, time_offset=0)
    monkeypatch.setitem(
        core.read_events.__globals__, "time", SimpleNamespace(monotonic=lambda: host_clock.seconds, sleep=time.sleep)
    )

    def add_time_offset(accepted_count, results):
        events = np.frombuffer(b"".join(data for data, _ in results), EVENT).copy()
        events["time"] += np.uint32(host_clock.time_offset % 2**32)
        return accepted_count, [(event.tobytes(), tlast) for event, (_, tlast) in zip(events, results, strict=True)]

    def read_after_gap(sample_count, is_polled):
        """Skip `sample_count` idle samples, and return the times of the next events with the expected ones."""
        host_clock.time_offset += sample_count
        host_clock.seconds += sample_count / FIR.input.sample_rate_hz
        if is_polled:
            assert len(core.read_events(0)) == 0
        setup.board.feed_from_adc(samples)
        expected = stream.push(samples)["time"] + host_clock.time_offset
        assert len(expected) > 1
        return core.read_events(60, count=len(expected))["time"].tolist(), expected.tolist()

    setup.board.inject_fault, stream = add_time_offset, Stream(FIR)
    core.start_stream()
    with warnings.catch_warnings(action="error"):
        # The first gap puts a wrap-around between two pulses of one call.
        for sample_count, is_polled in [(2**32 - 50, True), (2**31, False), (5 * 2**32 + 7, True), (2**32, True)]:
            times, expected_times = read_after_gap(sample_count, is_polled)
            assert times == expected_times
    with pytest.warns(RuntimeWarning, match=f"may be wrong by a multiple of {period_s:.3g} s"):
        read_after_gap(3 * 2**31, is_polled=False)


def test_kevee_follows_the_calibration(board_fixture):
    model = MLP.model_copy(update={"calibration": Calibration(kevee_per_charge=0.031, offset_kevee=-4.5)})
    charges = [-7, 0, 123_456]
    assert board_fixture(model).open_classifier().kevee(charges).tolist() == model.calibration.kevee(charges).tolist()
    with pytest.raises(RuntimeError, match="has no energy calibration"):
        board_fixture(MLP, directory_name="uncalibrated").open_classifier().kevee(charges)


def test_ctrl_c_retains_received_events(board_fixture):
    setup, samples = board_fixture(FIR), make_adc_stream(20)
    core, default_fault_injector, expected = (
        setup.open_classifier(),
        setup.board.inject_fault,
        Stream(FIR).push(samples),
    )

    def raise_interrupt(accepted_count, results):
        if setup.board.dma.receive.is_busy and not setup.board.fifo:
            raise KeyboardInterrupt
        return accepted_count, results

    core.start_stream()
    setup.board.feed_from_adc(samples)
    setup.board.inject_fault = raise_interrupt
    with pytest.raises(KeyboardInterrupt):
        core.read_events(60)
    setup.board.inject_fault = default_fault_injector
    assert is_identical(core.read_events(0), expected)


def test_events_that_are_not_read_in_time_are_counted(board_fixture):
    setup, level = board_fixture(FIR), FIR.conditioning.fixed_baseline
    samples = np.append(np.tile([level + 999, level, level, level], 1500), [level] * 50)
    expected, core = Stream(FIR).push(samples), setup.open_classifier()
    core.start_stream(packet=1)
    setup.board.feed_from_adc(samples)
    retained_count = len(expected) - core.dropped
    assert 1024 < retained_count < len(expected)
    assert is_identical(core.read_events(60, count=retained_count), expected[:retained_count])
    assert len(core.read_events(0.05)) == 0


def test_design_without_read_channel_streams_until_driver_is_deleted(board_fixture):
    setup, samples = board_fixture(FIR, c_include_mm2s=0), make_adc_stream(10)
    core, expected = setup.open_classifier(), Stream(FIR).push(samples)
    with pytest.raises(RuntimeError, match="has no read channel"):
        core.classify(random_records(FIR, 1))
    core.start_stream()
    setup.board.feed_from_adc(samples)
    assert is_identical(core.read_events(60, count=len(expected)), expected)
    assert setup.board.dma.receive.is_busy
    del core
    gc.collect()
    assert not setup.board.dma.receive.is_busy


def test_input_validation_matches_reference(board_fixture):
    setup, records = board_fixture(MLP), random_records(MLP, 6)
    core, expected = setup.open_classifier(), MLP.reference(records)
    for converted_records in (
        records.tolist(),
        records.astype(">i4"),
        records.astype(float),
        np.asfortranarray(records),
    ):
        assert is_identical(core.classify(converted_records), expected)
    transfer_count = len(setup.board.dma.lengths)

    def replace_sample(value):
        modified_records = records.astype(np.result_type(type(value)))
        modified_records[4, 9] = value
        return modified_records

    for invalid_records, message in [
        (records[:, 1:], "a length of 63 samples, but the model takes 64"),
        (records.ravel(), "a length of 384 samples"),
        (records[None], r"the shape \(1, 6, 64\)"),
        ([[0] * 64, [0] * 63], "ragged"),
        (records.astype(str), "must be numbers"),
        (
            replace_sample(8192),
            r"sample 9 of event 4 is 8192, beyond the range of a signed 14-bit ADC \(-8192 to 8191\)",
        ),
        (replace_sample(-8193), "beyond the range"),
        (replace_sample(2**16), "beyond the range"),
        (replace_sample(np.inf), "sample 9 of event 4 is inf"),
        (replace_sample(np.nan), "sample 9 of event 4 is (nan|NaN)"),
        (replace_sample(0.5), "sample 9 of event 4 is 0.5.*not an? (whole|integer)"),
    ]:
        for classify in (core.classify, MLP.reference):
            with pytest.raises(ValueError, match=message):
                classify(invalid_records)
    assert len(setup.board.dma.lengths) == transfer_count
    assert is_identical(core.classify(records), expected)


def test_driver_rejects_incompatible_design(board_fixture):
    with pytest.raises(ValueError, match="must be built with c_micro_dma = 0"):
        board_fixture(MLP, directory_name="micro", c_micro_dma=1, c_s2mm_burst_size=16).open_classifier()
    setup = board_fixture(MLP)
    with pytest.raises(ValueError, match="no block named 'axi_dma_0', only dma, core"):
        setup.open_classifier(dma="axi_dma_0")
    with pytest.raises(ValueError, match="'core' is not an AXI DMA"):
        setup.open_classifier(dma="core")
    (setup.directory / "psd.hwh").unlink()
    with pytest.raises(FileNotFoundError, match=r"psd\.hwh is missing"):
        setup.open_classifier()


def test_shared_overlay_works_until_another_bitstream_is_loaded(board_fixture):
    setup, records = board_fixture(MLP), random_records(MLP, 3)
    first = setup.open_classifier()
    with setup.open_classifier(first.overlay) as second:
        assert is_identical(second.classify(records), MLP.reference(records))
        assert setup.board.download_count == 1
    with pytest.raises(RuntimeError, match="is closed"):
        second.classify(records)
    assert is_identical(first.classify(records), MLP.reference(records))
    setup.open_classifier()
    with pytest.raises(RuntimeError, match="another bitstream has been loaded"):
        first.classify(records)


@pytest.mark.parametrize("board", ["zedboard", "pynq-z2", "red-pitaya"])
def test_clock_frequency_is_independent_of_the_crystal(board, board_fixture):
    setup = board_fixture(MLP, board)
    setup.open_classifier()
    assert setup.board.clock_mhz == pytest.approx(125)


@pytest.mark.parametrize("model", [FIR, MLP], ids=["vhdl", "hls"])
def test_selftest_passes_and_detects_a_single_bit_error(model, board_fixture, monkeypatch, capsys):
    setup = board_fixture(model, c_sg_length_width=10)
    monkeypatch.setattr(sys, "argv", [setup.driver_path])
    runpy.run_path(setup.driver_path, run_name="__main__")
    assert capsys.readouterr().out.startswith("passed: all ")
    assert len(setup.board.dma.lengths) >= 3
    transfer_count = len(setup.board.dma.lengths)
    setup.board.inject_fault = corrupt_last_result
    with pytest.raises(SystemExit, match=rf"FAILED: {transfer_count} of \d+ results differ"):
        runpy.run_path(setup.driver_path, run_name="__main__")


def test_selftest_restores_register_settings(board_fixture):
    core = board_fixture(FIR, c_sg_length_width=12).open_classifier()
    core.set(threshold=5000)
    assert core.selftest()[0] == 0
    assert core.get("threshold") == 5000


@pytest.mark.parametrize(("target", "make_model"), [("vhdl", make_fir_model), ("hls", make_mlp_model)])
def test_driver_is_self_contained_and_reports_missing_pynq(target, make_model, tmp_path):
    classes = ('"""; exit(3) #', "μ \\ {x}", "it's")
    make_model(classes=classes).save(tmp_path / "model.json")
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT_WITHOUT_PYNQ, target], capture_output=True, text=True, cwd=tmp_path
    )
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert "needs pynq, which comes with a board's PYNQ image" in process.stderr

    driver_path = tmp_path / "out/psd_driver.py"
    tree = ast.parse(driver_path.read_text("ascii"), feature_version=(3, 8))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", node.names[0].name) for node in imports} - sys.stdlib_module_names == {
        "numpy",
        "pynq",
    }
    assert runpy.run_path(str(driver_path))["LABELS"] == (*classes, "rejected")
