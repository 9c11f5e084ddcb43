"""The Pico's ports: the selection of the ADC and the clock, the UF2 image, and the image in the RP2040 emulator."""

import os
import re
import struct

import numpy as np
import pandas as pd
import pytest

import pulsesmith as ps
from pulsesmith.device.client import Instrument
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE
from pulsesmith.targets.mcu.boards.pico import ADC_BLOCK_LENGTH, BLOCK_COUNT_BITS, MAX_USB_EVENT_RATE_HZ
from pulsesmith.targets.mcu.boards.pico_sampling import OnChipSampler, ParallelSampler, select_sampling
from pulsesmith.targets.mcu.budget import estimate_budget
from pulsesmith.targets.registry import summarize_directory
from pulsesmith.testing.parameters import generate_variant
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.clyc_stream import simulate_clyc_stream, train_clyc_model
from tests.support.compilers import run_command
from tests.support.instrument import change_sample_rate
from tests.support.models import add_front_end, make_gates_model, make_spectrum_model
from tests.support.monitoring import run_monitor
from tests.support.rp2040.emulator import (
    RESPONSE_TIMEOUT_S,
    SDK_DIRECTORY,
    acquire_events,
    build_uf2,
    configure_build,
    run_emulated_pico,
)


def make_model(sample_rate_hz, bits=12, signed=False, **coding):
    return change_sample_rate(add_front_end(make_gates_model(bits=bits, signed=signed), coding=coding), sample_rate_hz)


def make_large_model(sample_rate_hz, unit_count):
    return change_sample_rate(add_front_end(make_spectrum_model(hidden=(unit_count,))), sample_rate_hz)


@pytest.fixture(scope="module")
def build_image(tmp_path_factory):
    """All models share one build directory, so that the SDK is compiled once."""
    directory, images = tmp_path_factory.mktemp("pico"), {}

    def build(model):
        if model.hash not in images:
            ps.generate(model, "cortex-m0", directory, board="pico")
            # This header differs between models only in a comment, so TinyUSB need not be compiled again.
            os.utime(directory / "pico/tusb_config.h", (0, 0))
            image = build_uf2(directory)
            images[model.hash] = image.copy(directory / f"{model.hash}.uf2")
        return images[model.hash]

    return build


@pytest.fixture(scope="module")
def clyc_model(data):
    return train_clyc_model()


@pytest.mark.parametrize(
    ("model_options", "max_clock_hz", "expected_clock_hz", "expected_sampler"),
    [
        ({"sample_rate_hz": 500e3}, 200e6, 200e6, OnChipSampler(96 * 256, drops_low_bits=False)),
        ({"sample_rate_hz": 128e3, "bits": 8}, 133e6, 133e6, OnChipSampler(375 * 256, drops_low_bits=True)),
        ({"sample_rate_hz": 100e3, "bits": 10, "shift": 2}, 150e6, 150e6, OnChipSampler(480 * 256, False)),
        ({"sample_rate_hz": 100e3, "signed": True}, 200e6, 200e6, ParallelSampler(80, 12, 13)),
        ({"sample_rate_hz": 500e3, "bits": 14}, 200e6, 200e6, ParallelSampler(16, 12, 13)),
        ({"sample_rate_hz": 200e6 / 402}, 200e6, 200e6, ParallelSampler(67, 3, 3)),
        ({"sample_rate_hz": 10e6}, 200e6, 200e6, ParallelSampler(1, 10, 10)),
        ({"sample_rate_hz": 10e6}, 133e6, 130e6, ParallelSampler(1, 6, 7)),
        ({"sample_rate_hz": 3e6}, 200e6, 198e6, ParallelSampler(3, 11, 11)),
    ],
)
def test_model_selects_adc_and_clock(model_options, max_clock_hz, expected_clock_hz, expected_sampler):
    pll, sampler = select_sampling(make_model(**model_options), max_clock_hz)
    assert (pll.output_hz, type(sampler), sampler) == (expected_clock_hz, type(expected_sampler), expected_sampler)
    assert pll.vco_hz % 12_000_000 == 0
    assert 750e6 <= pll.vco_hz <= 1600e6


@pytest.mark.parametrize(
    ("model", "options", "expected_message"),
    [
        (
            make_model(10e6),
            {"clock": "250MHz"},
            "--clock is 250 MHz; the valid range for --board pico is 54 MHz",
        ),
        (make_model(10.013e6), {}, "train with another --target-rate, such as 10MHz"),
        (make_model(3.125e6), {"event_rate": "16kHz"}, "the estimated maximum for cortex-m0 at 200 MHz is 15 kHz"),
        (make_gates_model(), {}, "front end"),
        (make_large_model(1e6, 1024), {}, "bytes of RAM; the RP2040 has 262,144"),
        (make_large_model(20e6, 256), {}, "ms that the sample buffer lasts"),
    ],
)
def test_generate_refuses_what_board_cannot_sample(model, options, expected_message, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.generate(model, "cortex-m0", tmp_path, board="pico", **options)


def test_summary_gives_wiring_and_selected_clock(tmp_path):
    ps.generate(make_model(10e6, 14, signed=True), "cortex-m0", tmp_path, board="pico", clock="133MHz")
    summary = " ".join(summarize_directory(tmp_path))
    assert "14-bit ADC with two's complement output: its bits to GP2 (LSB) to GP15" in summary
    assert "Estimated at 130 MHz" in summary
    assert f"at {DEFAULT_BAUD_RATE:,} baud" in summary
    assert "VREG_VOLTAGE" not in (tmp_path / "CMakeLists.txt").read_text()


def assert_valid_uf2(image, family_name):
    """Compare the blocks with the constants of the SDK's header, and return the flash's content."""
    header = (SDK_DIRECTORY / "src/common/boot_uf2_headers/include/boot/uf2.h").read_text()
    constants = {name: int(value, 16) for name, value in re.findall(r"#define (\w+)\s+(0x[0-9a-fA-F]+)", header)}
    blocks = list(struct.iter_unpack("<8I476sI", image.read_bytes()))
    start = [constants[name] for name in ("UF2_MAGIC_START0", "UF2_MAGIC_START1", "UF2_FLAG_FAMILY_ID_PRESENT")]
    for index, (*fields, _, end) in enumerate(blocks):
        assert fields == [*start, 0x1000_0000 + 256 * index, 256, index, len(blocks), constants[family_name]]
        assert end == constants["UF2_MAGIC_END"]
    return b"".join(block[8][:256] for block in blocks)


@pytest.mark.slow
def test_monitor_receives_reference_events_from_on_chip_adc(build_image, tmp_path):
    model = make_model(500e3)
    words = generate_stress_stream(model, 100)
    words = np.pad(words & 0xFFF, (0, -len(words) % ADC_BLOCK_LENGTH), mode="edge")
    expected = ps.Stream(model).push(words)
    assert len(expected) > 30
    assert_valid_uf2(image := build_image(model), "RP2040_FAMILY_ID")
    with (
        run_emulated_pico(image, words, "usb") as pico,
        run_monitor(pico.url, output=tmp_path / "events.csv", timeout=RESPONSE_TIMEOUT_S) as monitor,
    ):
        monitor.wait_for_report(
            lambda report: report.real_time_s >= len(words) / 500e3 and report.events >= len(expected)
        )
    ps.classify(model, words, output=tmp_path / "expected.csv")
    table, expected_table = (
        pd.read_csv(tmp_path / name).drop(columns="file") for name in ("events.csv", "expected.csv")
    )
    assert table["score"].tolist() == expected["score"].tolist()
    pd.testing.assert_frame_equal(table, expected_table)
    assert pico.duration_s == pytest.approx((len(words) + ADC_BLOCK_LENGTH) / 500e3, rel=1e-3)


@pytest.mark.slow
def test_clyc_stream_at_10_megasamples_loses_no_sample(clyc_model, build_image):
    sample_count = 5 * ADC_BLOCK_LENGTH << BLOCK_COUNT_BITS
    words = simulate_clyc_stream(clyc_model, sample_count, sample_count // 1600)
    expected = ps.Stream(clyc_model).push(words)
    event_rate_hz = len(expected) / sample_count * 10e6
    assert event_rate_hz > 5000
    with run_emulated_pico(build_image(clyc_model), words, "uart") as pico:
        events, status = acquire_events(pico.url, sample_count)
    assert (status.samples, status.lost_samples, status.dropped_events) == (sample_count, 0, 0)
    assert events.tolist() == expected.tolist()
    assert pico.clock_hz == 200e6
    assert pico.duration_s == pytest.approx((sample_count + ADC_BLOCK_LENGTH) / 10e6, rel=1e-3)
    estimate = estimate_budget(clyc_model, "cortex-m0", 200e6, has_instrument=True)
    assert 0.4 < pico.loads[1] < estimate.compute_load(event_rate_hz) < 0.9


@pytest.mark.slow
@pytest.mark.exhaustive
def test_usb_carries_printed_event_rate(build_image):
    # The event queue of 1,024 entries can hide at most a quarter of these events, and the rate is a third too high.
    model, pulse_count = make_model(4e6), 4096
    pulse = np.full(round(4e6 / MAX_USB_EVENT_RATE_HZ * 3 / 4), 3000, np.uint16)
    pulse[100:105] = 1000
    words = np.tile(pulse, pulse_count)
    expected = ps.Stream(model).push(words)
    assert len(expected) == pulse_count
    with run_emulated_pico(build_image(model), words, "usb") as pico:
        events, status = acquire_events(pico.url, len(words))
    assert (status.lost_samples, status.dropped_events) == (0, 0)
    assert events.tolist() == expected.tolist()


@pytest.mark.slow
def test_overrun_is_counted_and_gives_no_wrong_event(clyc_model, build_image):
    # Pulses that follow each other without a gap need more cycles than the chip has. Each has another height.
    spacing, pulse_count = 256, 384
    heights = 500 + 7 * np.arange(pulse_count)[:, None]
    pulses = 3500 - np.rint(heights * np.where(np.arange(spacing) < 190, np.exp(-np.arange(spacing) / 80), 0))
    words = np.pad(pulses.ravel(), 2 * ADC_BLOCK_LENGTH, constant_values=3500).astype(np.uint16)
    with run_emulated_pico(build_image(clyc_model), words, "usb") as pico:
        events, status = acquire_events(pico.url, len(words))
    assert status.overrun_count > 0
    assert status.samples + status.lost_samples == len(words)
    # A height is measured from the restored baseline, which settles anew after a gap.
    fields = ["time", "score", "charge", "label", "reason"]
    expected = set(ps.Stream(clyc_model).push(words)[fields].tolist())
    assert len(events) > 20
    assert set(events[fields].tolist()) < expected


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "model",
    [make_model(250e3, 8), make_model(2e6, 12, signed=True, shift=4), make_model(5e6, 16)],
    ids=["on-chip-8-bits", "left-justified", "16-bits"],
)
def test_word_formats_reach_stream(model, build_image):
    coding, adc = model.front_end.coding, model.input.adc
    words = generate_stress_stream(model, 50)
    words = np.pad(words, (0, -len(words) % ADC_BLOCK_LENGTH), mode="edge")
    bus_words = coding.encode_codes(coding.decode_words(words, adc), adc) >> coding.shift
    with run_emulated_pico(build_image(model), bus_words << 4 * (adc.bits == 8)) as pico:
        events, _ = acquire_events(pico.url, len(words))
    assert events.tolist() == ps.Stream(model).push(words).tolist() != []


@pytest.mark.slow
def test_instrument_counts_cycles_of_classification(build_image):
    model = make_model(500e3)
    records = ps.random_records(model, 5)
    with (
        run_emulated_pico(build_image(model), np.zeros(1)) as pico,
        Instrument(pico.url, timeout_s=RESPONSE_TIMEOUT_S) as instrument,
    ):
        results, cycles = instrument.classify(records)
    assert results.tolist() == model.reference(records).tolist()
    assert 1000 < np.max(cycles) < estimate_budget(model, "cortex-m0", 200e6).event_cycles


@pytest.mark.slow
@pytest.mark.exhaustive
def test_loadable_image_verifies_and_follows_upload(tmp_path):
    model = make_model(500e3)
    variant = generate_variant(model, 1)
    words = generate_stress_stream(variant, 50) & 0xFFF
    words = np.pad(words, (0, -len(words) % ADC_BLOCK_LENGTH), mode="edge")
    image = build_uf2(ps.generate(model, "cortex-m0", tmp_path, board="pico", loadable=True))
    with run_emulated_pico(image, words) as pico:
        assert ps.verify(tmp_path, port=pico.url, random=10, timeout=RESPONSE_TIMEOUT_S)
        ps.upload(variant, pico.url, timeout=RESPONSE_TIMEOUT_S)
        events, _ = acquire_events(pico.url, len(words))
    assert events.tolist() == ps.Stream(variant).push(words).tolist() != []


@pytest.mark.slow
def test_pico2_port_compiles(tmp_path):
    ps.generate(make_model(10e6), "cortex-m33", tmp_path, board="pico2")
    objects = [f"pico/{source.name}.o" for source in sorted(tmp_path.glob("pico/*.c"))]
    configure_build(tmp_path, "-GUnix Makefiles")
    assert run_command("make", "-C", tmp_path / "build", *objects).count("Building C object") == 5


@pytest.mark.slow
@pytest.mark.exhaustive
def test_pico2_builds_image(tmp_path):
    image = build_uf2(ps.generate(make_model(10e6), "cortex-m33", tmp_path, board="pico2", loadable=True))
    # The RP2350's boot ROM starts only an image that has this marker of a metadata block in its first 4 KiB.
    assert struct.pack("<I", 0xFFFFDED3) in assert_valid_uf2(image, "RP2350_ARM_S_FAMILY_ID")[:4096]
