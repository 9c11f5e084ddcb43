"""Loadable C: it equals the reference of each block that it accepts, and refuses all others."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Stream
from pulsesmith.testing.parameters import generate_variant
from tests.support.compilers import STRICT_FLAGS, generate_test_records, run_command
from tests.support.loadable import LOADABLE_MODELS

CI_CASES = {("linear-gates", "c"), ("background", "c"), ("mlp", "cortex-m4")}
UBSAN_COMPILER = "cc -fsanitize=undefined -fno-sanitize-recover=all"


def list_cases(targets):
    return [
        pytest.param(name, target, marks=() if (name, target) in CI_CASES else pytest.mark.exhaustive)
        for name in LOADABLE_MODELS
        for target in targets
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"), list_cases(["c", "cortex-m4", "cortex-m0", "cortex-m55"]), indirect=["target"]
)
def test_loaded_blocks_equal_their_reference(name, target, tmp_path, monkeypatch):
    """On the host, the code runs under UBSan."""
    monkeypatch.setenv("CC", UBSAN_COMPILER)
    directory = ps.generate(LOADABLE_MODELS[name](), target, tmp_path, loadable=True)
    run_command("cc", *STRICT_FLAGS, "-fsyntax-only", directory / "psd.c", directory / "psd_selftest.c")
    verification = ps.verify(directory, random=20)
    assert verification.bit_exact, verification
    assert verification.also_compared["results with loaded parameters"] > 400
    assert verification.also_compared["responses to parameter blocks"] > 40


@pytest.mark.slow
def test_verify_detects_a_missing_overflow_check(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -U__SSE2__")
    source = ps.generate(LOADABLE_MODELS["mlp"](), "c", tmp_path, loadable=True) / "psd.c"
    source.write_text(source.read_text().replace("are_sums_in_range(block) != 0", "are_sums_in_range(block) >= 0"))
    assert "responses to parameter blocks" in ps.verify(tmp_path, random=0).first_mismatch


@pytest.fixture(scope="module")
def fir_firmware(tmp_path_factory):
    return ps.compile(ps.generate(LOADABLE_MODELS["fir"](), "c", tmp_path_factory.mktemp("fir"), loadable=True))


def test_compiled_firmware_loads_a_model_and_refuses_another_structure(fir_firmware):
    model = LOADABLE_MODELS["fir"]()
    variant, records = generate_variant(model, seed=5), generate_test_records(model, 100, 100)
    fir_firmware.load(variant)
    assert fir_firmware.selftest() == 0
    with pytest.raises(ps.PulsesmithError, match="has another structure than the firmware: classes is"):
        fir_firmware.load(LOADABLE_MODELS["linear-gates"]())
    assert fir_firmware.model == variant
    assert np.array_equal(fir_firmware(records), variant.reference(records))
    assert not np.array_equal(fir_firmware(records), model.reference(records))


def test_switch_during_a_fir_pulse_applies_from_the_next_pulse(fir_firmware):
    model = LOADABLE_MODELS["fir"]()
    variant = generate_variant(model, seed=5)
    pulse = np.concatenate([np.zeros(1024), 2000 * np.exp(-np.arange(1024) / 100)])
    words = (model.conditioning.fixed_baseline + model.conditioning.sign * np.tile(pulse, 2)).astype(np.int16)
    fir_firmware.load(model)
    stream, reference_stream = fir_firmware.stream(), Stream(variant)
    assert len(stream.push(words[:1152])) == 0
    fir_firmware.load(variant)
    reference_stream.thresholds = model.thresholds
    old_events, new_events = Stream(model).push(words), reference_stream.push(words)
    assert (old_events["score"] != new_events["score"]).all()
    assert stream.push(words[1152:]).tolist() == [old_events[0].tolist(), new_events[1].tolist()]


def test_fixed_firmware_refuses_to_load(tmp_path):
    model = LOADABLE_MODELS["fixed-baseline-fir"]()
    with pytest.raises(ps.PulsesmithError, match="is not loadable: generate it with --loadable"):
        ps.compile(ps.generate(model, "c", tmp_path)).load(model)
