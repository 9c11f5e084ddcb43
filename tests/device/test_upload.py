"""`upload`, and `verify --port`."""

import json
import os
import zlib

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.device.client import Instrument
from pulsesmith.device.errors import RequestError
from pulsesmith.model import Stream
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.model.stages.energy import Calibration
from pulsesmith.protocol.messages import Command, StatusCode
from pulsesmith.testing.parameters import generate_variant, iter_invalid_blocks
from tests.support.compilers import run_command
from tests.support.instrument import (
    TIMEOUT_S,
    concatenate_events,
    read_acquisition,
    run_linux_instrument,
    run_linux_process,
)
from tests.support.instrument_fixture import build_replaying_instrument
from tests.support.models import add_restorer, make_fir_model
from tests.support.processes import wait_until
from tests.support.source_edits import edit_source, increment_match
from tests.support.stream_inputs import make_stream_model


def test_results_equal_the_uploaded_models_reference(instrument_build, instrument):
    for seed in range(6):
        model = generate_variant(instrument_build.model, seed, is_extreme=seed % 2 == 1)
        assert instrument.upload(model).model_hash == model.hash
        records = ps.random_records(model, 200, seed)
        np.testing.assert_array_equal(instrument.classify(records)[0], model.reference(records))
        instrument.start()
        events = concatenate_events(read_acquisition(instrument)[0])
        np.testing.assert_array_equal(events, Stream(model).push(instrument_build.words))


@pytest.mark.slow
def test_commands_upload_and_verify_a_model(instrument_build, instrument_url, cli):
    calibration = Calibration(kevee_per_charge=0.123456789, offset_kevee=-7.5)
    model = generate_variant(instrument_build.model, 1).model_copy(update={"calibration": calibration})
    model.save("new.json")
    port_options = (instrument_url, "--timeout", TIMEOUT_S)
    description = json.loads(cli("upload new.json --json", *port_options).out)
    assert (description["model_hash"], description["calibration"]) == (model.hash, calibration.model_dump())
    result = cli("verify new.json --random 50 --json --port", *port_options)
    report = json.loads(result.out)
    assert (result.status, report["mismatches"]) == (0, 0)
    assert report["also_compared"]["events of streams"] > 100
    assert "cycles" in report["cost"]
    result = cli("verify", instrument_build.executable.parent, "--port", *port_options)
    assert result.status == 1
    assert f"runs model {model.hash}, but the expected model is {instrument_build.model.hash}" in result.err


def test_bad_uploads_change_nothing(instrument_build, instrument):
    model, connection = instrument_build.model, instrument.connection
    with pytest.raises(ps.PulsesmithError, match=r"has the structure \w+, but the firmware .* --like"):
        instrument.upload(make_stream_model())
    block = encode_block(generate_variant(model, 1))
    uploads = [(block[:100], block, StatusCode.BAD_CHECKSUM)]
    uploads += [(invalid.content, invalid.content, StatusCode.BAD_PARAMETERS) for invalid in iter_invalid_blocks(model)]
    for sent_bytes, announced_bytes, expected_status in uploads:
        connection.send_request(Command.WRITE_BUFFER, sent_bytes, offset=0)
        with pytest.raises(RequestError) as error:
            connection.send_request(
                Command.LOAD_PARAMETERS, length=len(announced_bytes), crc=zlib.crc32(announced_bytes)
            )
        assert error.value.status == expected_status
    assert instrument.identify().model_hash == model.hash
    instrument.start()
    events = concatenate_events(read_acquisition(instrument)[0])
    np.testing.assert_array_equal(events, instrument_build.compute_reference_events())


def upload_during_stream(build, variant, split_index, fifo_path):
    """Let a second host upload `variant` after `split_index` words, and return the event batches and the status."""
    os.mkfifo(fifo_path)
    with (
        run_linux_process(build.executable, "--port", 0, "--input", fifo_path) as (url, _),
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start()
        with fifo_path.open("wb") as fifo:
            fifo.write(build.words[:split_index].tobytes())
            fifo.flush()
            wait_until(lambda: instrument.get_status().samples == split_index)
            ps.upload(variant, url, timeout=TIMEOUT_S)
            fifo.write(build.words[split_index:].tobytes())
        return read_acquisition(instrument)[0], instrument.get_status()


def test_each_event_names_the_model_that_classified_it(instrument_build, tmp_path):
    model, words = instrument_build.model, instrument_build.words
    variant = generate_variant(model, 2).model_copy(update={"front_end": model.front_end})
    split_index = int(instrument_build.compute_reference_events()["time"][100]) // 32 * 32 + 32
    batches, _ = upload_during_stream(instrument_build, variant, split_index, tmp_path / "adc")
    old_events = Stream(model).push(words[:split_index])
    for expected_model, expected in [(model, old_events), (variant, Stream(variant).push(words)[len(old_events) :])]:
        actual = concatenate_events(batch for batch in batches if batch.model_hash == expected_model.hash)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.slow
def test_fir_pulse_that_spans_an_upload_is_missed(tmp_path):
    model = add_restorer(
        make_fir_model(),
    )
    build = build_replaying_instrument(model, tmp_path / "firmware", pulse_count=100, loadable=True, name="handle")
    templates = tuple(reversed(model.fir.templates))
    variant = model.model_copy(update={"decision": model.fir.model_copy(update={"templates": templates})})
    events, variant_events = build.compute_reference_events(), Stream(variant).push(build.words)
    # At its split index, the selection has started the spanning pulse, and has not finished it.
    split_indices = ((events["time"] + model.fir.lookahead) // 32 * 32 + 32).tolist()
    spanning_index, split_index = next(
        (index, split_index)
        for index, split_index in enumerate(split_indices)
        if index > 10 and len(Stream(model).push(build.words[:split_index])) == index
    )
    batches, status = upload_during_stream(build, variant, split_index, tmp_path / "adc")
    assert [batch.model_hash for batch in batches] == sorted(
        (batch.model_hash for batch in batches), key=variant.hash.__eq__
    )
    expected = np.concatenate([events[:spanning_index], variant_events[spanning_index + 1 :]])
    np.testing.assert_array_equal(concatenate_events(batches), expected)
    assert status.missed == 1
    with (
        run_linux_instrument(build.executable, build.replay_path) as url,
        Instrument(url, timeout_s=TIMEOUT_S) as instrument,
    ):
        instrument.start(records=True)
        record_batches = read_acquisition(instrument, has_records=True)[1]
        starts = concatenate_events(record_batches)["time"].astype(int) - instrument.description.pre_trigger
        assert len(starts) + instrument.get_status().dropped_records == len(events)
    assert len(starts) > 0.9 * len(events)
    expected_records = build.words[starts[:, None] + np.arange(model.input.record_length)]
    actual_records = np.concatenate([batch.records for batch in record_batches])
    np.testing.assert_array_equal(
        actual_records, model.stream_front_end.coding.decode_words(expected_records, model.input.adc)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "location"),
    [
        (r"(#define SMOOTHING_BITS )(\d+)", "of streams"),
        (r"(weights\w*\[[^=]*= \{[^-\d]*-?)(\d+)", "of the worst cases"),
    ],
    ids=["front end", "weight"],
)
def test_verify_fails_when_one_constant_is_changed(tmp_path, pattern, location):
    directory = ps.generate(make_stream_model(), "c", tmp_path, board="linux")
    edit_source(directory / "psd.c", pattern, increment_match)
    run_command("make", "-C", directory, "CFLAGS=-O0")
    with run_linux_process(directory / "psd_instrument", "--port", 0) as (url, _):
        verification = ps.verify(directory, port=url, random=20, timeout=TIMEOUT_S)
        with pytest.raises(ps.PulsesmithError, match="accepts no parameters: generate it again with --loadable"):
            ps.upload(make_stream_model(), url, timeout=TIMEOUT_S)
    assert not verification
    assert location in verification.first_mismatch
