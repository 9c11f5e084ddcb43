"""The boards `linux` and `mps2-an386`, and the instrument's behaviour under overload."""

import os
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.device.client import Instrument
from pulsesmith.model import Stream
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.instrument import (
    C_DIRECTORY,
    TIMEOUT_S,
    change_sample_rate,
    concatenate_events,
    read_acquisition,
    run_linux_instrument,
    run_linux_process,
    run_qemu_instrument,
)
from tests.support.instrument_fixture import build_replaying_instrument
from tests.support.models import make_gates_model
from tests.support.processes import wait_until
from tests.support.stream_inputs import STREAM_MODELS, build_rectangular_pulses, make_stream_model


@pytest.mark.parametrize(
    ("target", "board", "message"),
    [
        ("rp2040", None, "use --target cortex-m0 --board pico$"),
        ("Pico 2", None, "use --target cortex-m33 --board pico2$"),
        ("STM32H743ZI", None, "use --target cortex-m7$"),
        ("esp32-c3", None, "use --target rv32imc$"),
        ("z80", None, "unknown target 'z80': choose from c, "),
        ("cortex-m33", "rp2350", "unknown board 'rp2350': for that hardware, use --target cortex-m33 --board pico2$"),
        ("c", "uno", "unknown board 'uno': choose from .*linux"),
        ("cortex-m0", "mps2-an386", "does not apply to --target cortex-m0, only to cortex-m4$"),
        ("vhdl", "linux", "does not apply to --target vhdl, only to c, "),
        ("c", "zedboard", "does not apply to --target c, only to .*vhdl"),
        ("c", "linux", r"--board linux needs a model that takes a stream, .* no front end"),
    ],
)
def test_wrong_target_or_board_names_the_right_one(tmp_path, target, board, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        ps.generate(make_gates_model(), target, tmp_path / "firmware", board=board)
    assert not (tmp_path / "firmware").exists()


@pytest.mark.slow
def test_events_and_results_cross_the_uart_of_qemu(arm, tmp_path):
    model = STREAM_MODELS["left-justified"]()
    directory, words = ps.generate(model, "cortex-m4", tmp_path, board="mps2-an386"), generate_stress_stream(model, 300)
    words.tofile(tmp_path / "words.bin")
    with run_qemu_instrument(directory, "words.bin") as url, Instrument(url, timeout_s=TIMEOUT_S) as instrument:
        instrument.start()
        np.testing.assert_array_equal(concatenate_events(read_acquisition(instrument)[0]), Stream(model).push(words))
        records = ps.random_records(model, 10)
        results, cycles = instrument.classify(records)
    np.testing.assert_array_equal(results, model.reference(records))
    assert cycles.min() > 100


@pytest.mark.slow
def test_verify_builds_a_board_directory(instrument_build):
    verification = ps.verify(instrument_build.executable.parent, random=10)
    assert (verification.bit_exact, verification.board, verification.fits_board) == (True, "linux", None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--port", "70000"], "--port is 70000; the valid range is 0 to 65535"),
        (["--port", "0", "--bind", "127.0.0.1.1"], "--bind is 127.0.0.1.1; expected an IPv4 or IPv6 address"),
        (["--port", "0", "--replay", "absent.bin"], "--replay absent.bin: No such file or directory"),
        (["--port", "0", "--replay", "odd.bin"], "--replay odd.bin: its size is odd, but a word has 2 bytes"),
        (["--port", "0", "--input", "odd.bin"], "--input odd.bin: it is not a FIFO or a device; a file needs --replay"),
        (["--port"], "the option --port is unknown or has no value: see --help"),
    ],
)
def test_linux_refuses_invalid_options(instrument_build, tmp_path, arguments, message):
    (tmp_path / "odd.bin").write_bytes(b"123")
    command = [instrument_build.executable, *arguments]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert process.returncode != 0
    assert process.stderr == f"error: {message}\n"


@pytest.mark.parametrize("method", [b"POST", b"PUT", b"X"])
def test_linux_listens_on_loopback_and_closes_http_requests(instrument_url, instrument, method):
    assert urlsplit(instrument_url).hostname == "127.0.0.1"
    with socket.create_connection(("127.0.0.1", urlsplit(instrument_url).port), TIMEOUT_S) as connection:
        connection.sendall(method + b" / HTTP/1.1\r\n\r\n")
        assert connection.recv(1) == b""
    assert instrument.get_status().state == "stopped"


@pytest.mark.slow
def test_overruns_keep_times_and_give_no_false_event(tmp_path):
    block_length, long_gap = 500, 2**33
    wrapped_names = ("start_adc", "read_adc", "is_adc_block_intact")
    flags = f"-DPSD_ADC_BLOCK_LENGTH={block_length}u -iquote . {C_DIRECTORY / 'overruns.c'} "
    flags += " ".join(f"-Wl,--wrap=psd_port_{name}" for name in wrapped_names)
    build = build_replaying_instrument(STREAM_MODELS["restored"](), tmp_path, flags)
    with (
        run_linux_instrument(build.executable, build.replay_path) as url,
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start(records=True)
        (batches, record_batches), status = read_acquisition(instrument, has_records=True), instrument.get_status()
    gap_starts = [start for start in range(0, len(build.words), block_length) if start // block_length % 16 in (5, 11)]
    expected_events, processed_count = [], 0
    for start, stop in zip([0, *np.add(gap_starts, block_length)], [*gap_starts, None], strict=True):
        events = (stream := Stream(build.model)).push(build.words[start:stop])
        events["time"] += int(start) + (long_gap if start else 0)
        expected_events.append(events)
        processed_count += stream.counts.samples
    np.testing.assert_array_equal(concatenate_events(batches), np.concatenate(expected_events))
    assert (status.samples, status.overrun_count) == (processed_count, len(gap_starts))
    assert 0 <= len(build.words) + long_gap - status.samples - status.lost_samples < 32
    assert long_gap < sum(batch.lost_samples for batch in batches) <= status.lost_samples
    starts = concatenate_events(record_batches)["time"].astype(int) % long_gap - build.model.front_end.pre_trigger
    assert len(starts) == sum(status.labels)
    np.testing.assert_array_equal(
        np.concatenate([batch.records for batch in record_batches]),
        build.model.front_end.coding.decode_words(
            build.words[starts[:, None] + np.arange(build.model.input.record_length)], build.model.input.adc
        ),
    )


@pytest.fixture(scope="module")
def small_build(tmp_path_factory):
    """An instrument at 1 MS/s, with queues of 64 events and 4 raw pulses, and a window of 0.1 s."""
    flags = "-DPSD_EVENT_QUEUE_BYTES=1024u -DPSD_RECORD_QUEUE_BYTES=700u -DPSD_ADC_BLOCK_LENGTH=500u"
    model = change_sample_rate(make_stream_model(), 1e6)
    return build_replaying_instrument(model, tmp_path_factory.mktemp("small"), f"{flags} -DPSD_DEFAULT_WINDOW_MS=100u")


def test_absent_host_loses_only_counted_events(small_build, tmp_path):
    os.mkfifo(fifo_path := tmp_path / "adc")
    expected, batches = small_build.compute_reference_events(), []
    with (
        run_linux_process(small_build.executable, "--port", 0, "--input", fifo_path) as (url, _),
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start(records=True)
        with fifo_path.open("wb") as fifo:
            for start in range(0, len(small_build.words) - 16384, 16384):
                fifo.write(small_build.words[start : start + 16384].tobytes())
                fifo.flush()
                wait_until(lambda stop=start + 16384: instrument.get_status().samples == stop)
                # The second read acknowledges the first.
                batches += instrument.read_events() + instrument.read_events()
        status = instrument.get_status()
    next_index = 0
    for batch in batches:
        assert batch.first_index == next_index + batch.dropped_count
        next_index = batch.first_index + len(batch.events)
        np.testing.assert_array_equal(batch.events, expected[batch.first_index : next_index])
    assert sum(batch.dropped_count for batch in batches) > 0
    assert len(concatenate_events(batches)) + status.dropped_events == sum(status.labels)
    assert status.dropped_records == sum(status.labels) - 4


def test_alarm_output_and_rates_follow_a_burst_without_a_host(small_build, tmp_path):
    model = small_build.model
    periods = [build_rectangular_pulses((100, width, 300), sample_count=1000) for width in range(1, 48)]
    period = next(words for words in periods if Stream(model).push(words)["label"].tolist() == [1])
    np.concatenate([np.full(500_000, period[0]), np.tile(period, 300)]).astype("<u2").tofile(tmp_path / "burst.bin")
    arguments = ("--port", 0, "--replay", tmp_path / "burst.bin", "--start")
    with (
        run_linux_process(small_build.executable, *arguments) as (url, process),
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        wait_until(lambda: instrument.get_status().state == "ended")
        status = instrument.get_status()
        assert (status.alarm.state, status.alarm.alarm_count, status.alarm.background_hz) == ("active", 1, 0)
        # The mean since the start is 375 a second. The dead time adds a tenth to the 1,000 of the burst.
        assert 1000 < status.rates_hz[1] < 1150
        instrument.stop()
        assert [process.stdout.readline() for _ in range(2)] == ["alarm on\n", "alarm off\n"]
