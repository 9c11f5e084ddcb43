"""The real-time budget of `generate`, and its agreement with measurements."""

import re

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.targets.mcu import budget
from pulsesmith.targets.registry import summarize_directory
from tests.support.instrument import change_sample_rate
from tests.support.models import add_restorer, make_fir_model
from tests.support.rp2040.emulator import count_push_cycles
from tests.support.stream_inputs import STREAM_MODELS

MODELS = STREAM_MODELS | {"fir": lambda: add_restorer(make_fir_model())}
SHAPES = [shape if shape == "gates" else pytest.param(shape, marks=pytest.mark.exhaustive) for shape in MODELS]


def make_model(sample_rate_hz):
    return change_sample_rate(STREAM_MODELS["gates"](), sample_rate_hz)


@pytest.mark.parametrize(
    ("sample_rate_hz", "options", "expected_message"),
    [
        (250e6, {"clock": "133MHz"}, "sample rate is 250 MHz, but cortex-m0 at 133 MHz keeps up with at most"),
        (250e6, {"board": "pico"}, "sample rate is 250 MHz"),
        (50e6, {"board": "pico"}, "sample rate is 50 MHz, but cortex-m0 at 200 MHz keeps up"),
        (1e6, {"clock": "48MHz", "event_rate": "50kHz"}, "--event-rate is 50 kHz; the estimated maximum"),
        (1e6, {"event_rate": "1kHz"}, "--event-rate needs --clock"),
        (1e6, {"clock": "125"}, "--clock is 125 Hz; the minimum is 100 kHz"),
        (1e6, {"clock": "fast"}, "--clock 'fast' is invalid"),
        (1e6, {"clock": float("nan")}, "--clock nan is invalid"),
    ],
)
def test_generate_refuses_infeasible_budget(sample_rate_hz, options, expected_message, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.generate(make_model(sample_rate_hz), "cortex-m0", tmp_path / "firmware", **options)
    assert not (tmp_path / "firmware").exists()


def test_generate_reports_budget_without_any_tool(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    model = make_model(10e6)
    (sentence,) = summarize_directory(ps.generate(model, "cortex-m4", tmp_path, clock="168MHz"))
    estimate = budget.estimate_budget(model, "cortex-m4", 168e6)
    assert f"168 MHz, with no memory wait states: the load between pulses is {estimate.compute_load():.0%}" in sentence
    assert estimate.compute_load(estimate.max_event_rate_hz) == pytest.approx(budget.MAX_LOAD)
    ps.generate(model, "cortex-m4", tmp_path, clock=168e6, event_rate=0.99 * estimate.max_event_rate_hz)


@pytest.mark.parametrize("clock", ["70MHz", "72MHz", "74MHz", "133MHz"])
def test_printed_event_rate_is_accepted(clock, tmp_path):
    model = make_model(10e6)
    (sentence,) = summarize_directory(ps.generate(model, "cortex-m0", tmp_path, clock=clock))
    (event_rate,) = re.findall(r"event rate is ([\d.]+ k?Hz)", sentence)
    assert ps.generate(model, "cortex-m0", tmp_path, clock=clock, event_rate=event_rate)


def test_summary_without_clock_gives_required_clock(tmp_path):
    (sentence,) = summarize_directory(ps.generate(make_model(250e6), "cortex-m0", tmp_path))
    assert re.search(r"stream at 250 MHz needs an estimated clock of over 1\.\d GHz", sentence)


def test_model_without_stream_has_only_event_rate(tmp_path):
    (sentence,) = summarize_directory(ps.generate(make_fir_model(), "cortex-m3", tmp_path, clock="72MHz"))
    assert "highest event rate" in sentence
    assert "load" not in sentence


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_estimate_bounds_emulated_cycles(shape, tmp_path):
    model, pulse_count = MODELS[shape](), 8
    front_end, adc, sign = model.stream_front_end, model.input.adc, model.conditioning.sign
    length = model.fir.taps if model.fir else model.input.record_length - front_end.pre_trigger
    levels = np.full((pulse_count + 1, 2048), 2**adc.bits // 8)
    for index in range(1, pulse_count + 1):
        levels[index, 5 * index :][:length] += 2**adc.bits // 2
    words = front_end.coding.encode_codes((adc.range[sign < 0] + sign * levels.ravel()).astype(adc.dtype), adc)
    assert len(ps.Stream(model).push(words)) == pulse_count

    cycles = count_push_cycles(ps.generate(model, "cortex-m0", tmp_path), words, 256)[8:]
    estimate = budget.estimate_budget(model, "cortex-m0", 1e8)
    assert 1 <= estimate.sample_cycles / (cycles.min() / 256) < 2
    assert 1 <= estimate.event_cycles / ((cycles - cycles.min()).sum() / pulse_count) < 2


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "core", ["cortex-m4", *(pytest.param(core, marks=pytest.mark.exhaustive) for core in ("cortex-m3", "rv32imc"))]
)
def test_estimate_bounds_instruction_counts(core, shape, arm, tmp_path):
    model, costs = MODELS[shape](), budget.COSTS_BY_TARGET[core]
    cost = ps.verify(ps.generate(model, core, tmp_path), random=0).cost
    assert cost.idle_instructions <= budget.estimate_idle_instructions(model, costs) < 2 * cost.idle_instructions
    assert cost.instructions <= budget.estimate_classifier_instructions(model, costs)
