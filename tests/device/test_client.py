"""The client, against the generated instrument for Linux."""

import fcntl
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.device.client import Instrument
from pulsesmith.device.errors import AcquisitionLostError, ConnectionLostError, RequestError
from pulsesmith.model import Stream
from pulsesmith.protocol import messages
from pulsesmith.protocol.framing import FrameDecoder, encode_frame
from pulsesmith.protocol.messages import Command, StatusCode
from pulsesmith.testing.streams import build_modified_thresholds
from tests.support.faulty_proxy import FaultyProxy
from tests.support.instrument import (
    TIMEOUT_S,
    concatenate_events,
    read_acquisition,
    run_linux_instrument,
    run_linux_process,
)
from tests.support.processes import wait_until


def test_replay_gives_the_references_events_counts_and_raw_pulses(instrument_build, instrument):
    model, stream = instrument_build.model, Stream(instrument_build.model)
    expected_events, expected_counts = stream.push(instrument_build.words), stream.counts
    assert (instrument.description.model_hash, instrument.description.input) == (model.hash, model.input)
    for _ in range(2):
        instrument.start(records=True)
        event_batches, record_batches = read_acquisition(instrument, has_records=True)
        np.testing.assert_array_equal(concatenate_events(event_batches), expected_events)
        np.testing.assert_array_equal(concatenate_events(record_batches), expected_events)
        status = instrument.get_status()
        assert (status.state, status.dropped_events, status.dropped_records) == ("ended", 0, 0)
        for name in ("samples", "live", "missed", "piled_up", "labels"):
            assert getattr(status, name) == getattr(expected_counts, name)
        assert status.rates_hz == pytest.approx(expected_counts.rates_hz, rel=1e-3)
        np.testing.assert_array_equal(instrument.get_histograms(), expected_counts.histograms)
    indices = expected_events["time"][:, None].astype(int) + np.arange(model.input.record_length)
    expected_records = model.front_end.coding.decode_words(
        instrument_build.words[indices - model.front_end.pre_trigger], model.input.adc
    )
    np.testing.assert_array_equal(np.concatenate([batch.records for batch in record_batches]), expected_records)
    assert min(status.labels) > 10


def test_record_spacing_limits_the_raw_pulses(instrument):
    instrument.start(records=True, record_spacing=5000)
    times = concatenate_events(read_acquisition(instrument, has_records=True)[1])["time"]
    assert len(times) > 5
    assert np.diff(times).min() >= 5000


def test_thresholds_apply_to_later_acquisitions(instrument_build, instrument):
    stream = Stream(instrument_build.model)
    assert instrument.get_thresholds() == stream.thresholds.model_dump()
    stream.thresholds = build_modified_thresholds(instrument_build.model)
    assert instrument.set_thresholds(**stream.thresholds.model_dump()) == stream.thresholds.model_dump()
    instrument.start()
    np.testing.assert_array_equal(
        concatenate_events(read_acquisition(instrument)[0]), stream.push(instrument_build.words)
    )
    np.testing.assert_array_equal(instrument.get_histograms(), stream.counts.histograms)


def test_invalid_settings_are_refused_by_the_client_and_by_the_firmware(instrument):
    thresholds, settings = instrument.get_thresholds(), instrument.set_alarm_settings(window_s=2, min_leakage=0.01)
    assert (settings.window_s, settings.min_leakage) == (2, 0.01)
    for method, values, message in [
        (instrument.set_thresholds, {"gain": 1}, "no threshold 'gain', only threshold, release"),
        (instrument.set_thresholds, {"threshold": 70_000}, "threshold is 70000.*65535"),
        (instrument.set_alarm_settings, {"window_s": 0}, "window_s is 0.*0.01"),
        (instrument.set_alarm_settings, {"background_s": 5}, "background_s is 5; the minimum is 10 times window_s"),
        (instrument.set_alarm_settings, {"signal_class": "muon"}, "signal_class names the class 'muon'"),
        (instrument.read_events, {}, r"call start\(\) first"),
    ]:
        with pytest.raises(ps.PulsesmithError, match=message):
            method(**values)
    for command, fields in [
        (Command.SET_THRESHOLDS, messages.build_threshold_fields({"threshold": 1, "histogram_shift": 31})),
        (Command.SET_ALARM, settings.to_wire(instrument.description.classes) | {"signal_label": 9}),
    ]:
        with pytest.raises(RequestError, match="outside its range"):
            instrument.connection.send_request(command, **fields)
    assert (instrument.get_thresholds(), instrument.get_alarm_settings()) == (thresholds, settings)


def test_the_gamma_class_can_become_the_signal_class(instrument):
    previous = instrument.get_alarm_settings()
    settings = instrument.set_alarm_settings(signal_class=previous.gamma_class.upper())
    assert (settings.signal_class, settings.gamma_class) == (previous.gamma_class, previous.signal_class)
    with pytest.raises(ps.PulsesmithError, match="they must differ"):
        instrument.set_alarm_settings(signal_class=settings.gamma_class, gamma_class=settings.gamma_class)


def test_a_start_whose_response_is_lost_belongs_to_its_client(instrument, monkeypatch):
    def lose_response(*arguments, **fields):
        send_request(*arguments, **fields)
        raise ConnectionLostError("the response was lost")

    instrument.start()
    send_request = instrument.connection.send_request
    with monkeypatch.context() as patch:
        patch.setattr(instrument.connection, "send_request", lose_response)
        with pytest.raises(ConnectionLostError):
            instrument.start()
    assert instrument.get_status().state != "stopped"


def test_server_executes_a_request_once_and_ignores_stale_ones(instrument_url):
    def encode_request(sequence, code, body=b"", version=1):
        return encode_frame(messages.HEADER.pack(version=version, code=code, session=5, sequence=sequence) + body)

    push = encode_request(3, Command.PUSH_TEST_WORDS.code, messages.TEST_PUSH.pack(position=0) + bytes(64))
    requests = [encode_request(2, Command.RESET_TEST.code), push, push, encode_request(2, Command.RESET_TEST.code)]
    requests += [encode_request(4, 99), encode_request(5, 1, version=2), encode_request(6, 1, b"x")]
    decoder, payloads = FrameDecoder(), []
    with socket.create_connection(("127.0.0.1", urlsplit(instrument_url).port), TIMEOUT_S) as connection:
        connection.sendall(b"".join(requests))
        while len(payloads) < 6:
            payloads += decoder.decode_bytes(connection.recv(4096))
    assert [(header["sequence"], header["status"]) for header in map(messages.HEADER.unpack, payloads)] == [
        *[(2, StatusCode.OK), (3, StatusCode.OK), (3, StatusCode.OK)],
        *[(4, StatusCode.UNSUPPORTED), (5, StatusCode.BAD_VERSION), (6, StatusCode.BAD_LENGTH)],
    ]


@pytest.mark.slow
def test_noise_and_a_disconnection_lose_no_event(instrument_build, instrument_url):
    with (
        FaultyProxy(instrument_url, fault_interval=300) as proxy,
        Instrument(proxy.url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start()
        batches = []
        wait_until(lambda: batches.extend(instrument.read_events()) or batches)
        assert not instrument.is_finished
        proxy.is_connected = False
        with pytest.raises(ConnectionLostError):
            wait_until(lambda: batches.extend(instrument.read_events()) or instrument.get_status() is None)
        proxy.is_connected = True
        instrument.reconnect()
        batches += read_acquisition(instrument)[0]
        assert instrument.retry_count > 10
        assert instrument.get_status().bad_frames > 0
    np.testing.assert_array_equal(concatenate_events(batches), instrument_build.compute_reference_events())


def test_reset_is_detected_and_a_new_acquisition_recovers(instrument_build):
    executable, replay_path = instrument_build.executable, instrument_build.replay_path
    with run_linux_instrument(executable, replay_path) as url:
        instrument = Instrument(url, timeout_s=TIMEOUT_S)
        instrument.start()
    with instrument:
        with pytest.raises(ConnectionLostError, match="was lost"):
            instrument.read_events()
        with run_linux_process(executable, "--port", urlsplit(url).port, "--replay", replay_path, "--start"):
            instrument.reconnect()
            for method in (instrument.read_events, instrument.get_status, instrument.stop):
                with pytest.raises(AcquisitionLostError, match="was reset"):
                    method()
            instrument.start()
            events = concatenate_events(read_acquisition(instrument)[0])
    np.testing.assert_array_equal(events, instrument_build.compute_reference_events())


def test_live_words_may_be_split_within_a_word(instrument_build, tmp_path):
    os.mkfifo(fifo_path := tmp_path / "adc")
    word_bytes = instrument_build.words.tobytes()

    def write_words():
        with fifo_path.open("wb", buffering=0) as fifo:
            for start in range(0, len(word_bytes), 1001):
                fifo.write(word_bytes[start : start + 1001])

    with (
        ThreadPoolExecutor(1) as executor,
        run_linux_process(instrument_build.executable, "--port", 0, "--input", fifo_path) as (url, _),
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start()
        executor.submit(write_words)
        events = concatenate_events(read_acquisition(instrument)[0])
    np.testing.assert_array_equal(events, instrument_build.compute_reference_events())


def test_a_locked_serial_port_names_the_cause():
    controller_descriptor, terminal_descriptor = os.openpty()
    with os.fdopen(controller_descriptor), os.fdopen(terminal_descriptor) as terminal:
        fcntl.flock(terminal, fcntl.LOCK_EX)
        with pytest.raises(ConnectionLostError, match="has locked the port"):
            Instrument(os.ttyname(terminal_descriptor))


def test_unusable_ports_give_one_line_errors(tmp_path):
    with pytest.raises(ConnectionLostError, match=r"^cannot open .*absent: No such file or directory: expected a port"):
        Instrument(str(tmp_path / "absent"))
    with pytest.raises(ps.PulsesmithError, match="the URL 'ftp://x' is invalid"):
        Instrument("ftp://x")
    # This port returns each request, which is no response.
    with pytest.raises(ConnectionLostError, match=r"loop:// did not respond within 0\.1 s"):
        Instrument("loop://", timeout_s=0.1)
