"""VHDL cores that take several samples per clock."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import EVENT, Stream
from pulsesmith.model.results import select_fields
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import ghdl, testbench
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.front_end_stimulus import generate_spikes, send_stream
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from tests.support.models import add_front_end, add_restorer, make_fir_model, make_gates_model, make_mlp_model
from tests.support.requirements import require_tools

# Both have records of 75 samples. The second is a charge comparison, whose records are shifted to a fixed baseline.
GATES_MODEL = add_front_end(make_gates_model(widths=(20, 2, 1, 1, 3, 8, 7), hidden=(), start=26, search=(20, 40)))
RATIO_MODEL = add_front_end(
    make_gates_model(widths=(5, 41), hidden=(), start=22, baseline=None, edge=2, block=3), pre_trigger=5
)
MLP_MODEL = add_front_end(make_mlp_model(points=13, baseline=None, hidden=(3,), bits=10, polarity="negative"))
FIR_OPTIONS = {"taps": 6, "peak_tap_index": 2, "points": 15, "bits": 10, "discharge_slope": 40, "dead_time": 90}
FIR_MODEL = make_fir_model(**FIR_OPTIONS)
MODELS = {
    "gates": GATES_MODEL,
    "ratio": RATIO_MODEL,
    "mlp": MLP_MODEL,
    "two samples": add_front_end(make_mlp_model(points=2, start=0, baseline=None, hidden=(3,), bits=10)),
    "record mode only": make_mlp_model(points=9, start=3, hidden=(3,), bits=10),
    "fir": FIR_MODEL,
    "fir with restorer": add_restorer(make_fir_model(**FIR_OPTIONS, signed=False, polarity="negative")),
}
CI_CASES = {("gates", 4), ("mlp", 2), ("fir with restorer", 4)}


@pytest.fixture(autouse=True)
def required_tools():
    require_tools("ghdl", "iverilog")


def build_simulation(model, samples_per_clock, tmp_path):
    directory = OutputDirectory.open(ps.generate(model, "vhdl", tmp_path / "core", samples_per_clock=samples_per_clock))
    architecture = Architecture.from_directory(directory)
    return architecture, testbench.build_in_ghdl(directory, architecture, tmp_path / "ghdl")


def set_sample_rate(model, sample_rate_hz):
    return model.model_copy(update={"input": model.input.model_copy(update={"sample_rate_hz": sample_rate_hz})})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "samples_per_clock"),
    [
        pytest.param(name, count, marks=[pytest.mark.exhaustive] * ((name, count) not in CI_CASES))
        for name in MODELS
        for count in (2, 4, 8)
    ],
)
def test_wide_core_is_bit_exact_in_both_modes(name, samples_per_clock, monkeypatch, tmp_path):
    monkeypatch.setattr(ghdl.GhdlRunner, "_resources", Cost())
    monkeypatch.setattr(ghdl, "_STREAM_SAMPLE_COUNT", 1024)
    monkeypatch.setattr(ghdl, "_STRESS_CLOCKS", 512)
    monkeypatch.setattr(ghdl, "_VERILOG_CLOCKS", 512)
    model, has_verilog = MODELS[name], samples_per_clock == 8
    directory = ps.generate(model, "vhdl", tmp_path, samples_per_clock=samples_per_clock, verilog=has_verilog)
    verification, architecture = (
        ps.verify(directory, random=20),
        Architecture.from_directory(OutputDirectory.open(directory)),
    )
    assert verification.bit_exact, verification
    assert name == "record mode only" or verification.also_compared["pulses in streams"] > 10
    assert 0 < verification.cost.latency_clocks <= architecture.latency
    assert model.fir or verification.cost.interval_clocks == architecture.interval


@pytest.mark.parametrize(("model", "samples_per_clock"), [(GATES_MODEL, 8), (RATIO_MODEL, 4)], ids=["gates", "ratio"])
def test_adjacent_records_trigger_in_every_lane_without_falling_behind(model, samples_per_clock, tmp_path):
    architecture, simulation = build_simulation(model, samples_per_clock, tmp_path)
    stimulus = Stimulus(model, architecture)
    send_stream(stimulus, [({}, generate_spikes(model, model.front_end, 75, 100))])
    responses = simulation.run_stimulus(stimulus)
    assert architecture.spacing == model.input.record_length == 75
    assert responses.beats.tolist() == stimulus.beats.tolist()
    assert responses.words.tolist() == stimulus.words
    assert np.diff(responses.beats["time"]).tolist() == [75] * 99
    assert np.ptp(responses.clocks - responses.beats["time"] / samples_per_clock) <= 2


def test_queued_records_have_stated_dead_time(tmp_path):
    architecture, simulation = build_simulation(MLP_MODEL, 4, tmp_path)
    spacing = architecture.spacing
    assert spacing == 4 * architecture.interval
    assert f"dead time after each pulse is {spacing} samples" in (tmp_path / "core" / "README.md").read_text()
    for pulse_spacing, expected_event_count in ((spacing, 20), (spacing - 1, 1)):
        stimulus = Stimulus(MLP_MODEL, architecture)
        send_stream(stimulus, [({}, generate_spikes(MLP_MODEL, MLP_MODEL.front_end, pulse_spacing, 20))])
        responses = simulation.run_stimulus(stimulus)
        assert len(responses.beats) == expected_event_count
        assert dict(zip(stimulus.registers, responses.words, strict=True))["missed"] == 20 - expected_event_count


@pytest.mark.slow
def test_overloaded_fir_counts_every_pulse_that_it_drops(tmp_path):
    model = make_fir_model(**FIR_OPTIONS | {"dead_time": 0})
    architecture, simulation = build_simulation(model, 4, tmp_path)
    rng, stimulus = np.random.default_rng(0), Stimulus(model, architecture)
    heights = np.convolve(rng.integers(40, 200, 6000) * (rng.random(6000) < 0.1), [1, 0.6, 0.3, 0.1], "same").astype(
        int
    )
    # A last pulse, after the queue has drained, flushes the points before it through the selector.
    bursts = [np.pad(heights, (0, 16)), np.pad([100], (15, 16))]
    for burst in bursts:
        stimulus.send_samples(np.clip(model.conditioning.fixed_baseline + burst, *model.input.adc.range))
        stimulus.wait_for_results()
    responses = simulation.run_stimulus(stimulus.read_registers())
    codes = np.clip(model.conditioning.fixed_baseline + np.concatenate(bursts), *model.input.adc.range)
    expected_events = select_fields(Stream(model).push(codes), EVENT).tolist()
    events = select_fields(responses.beats, EVENT).tolist()
    dropped_count = dict(zip(stimulus.registers, responses.words, strict=True))["dropped"]
    assert events == [event for event in expected_events if event in events]
    assert events[-1] == expected_events[-1]
    assert 100 < dropped_count == len(expected_events) - len(events) < len(expected_events) - 100


@pytest.mark.parametrize(
    ("model", "sample_rate_hz", "expected_bits"),
    [
        (MLP_MODEL, 125.01e6, 16),
        (MLP_MODEL, 200e6, 32),
        (FIR_MODEL, 500e6, 64),
        (MLP_MODEL, 2e9, 128),
        (MODELS["record mode only"], 500e6, 16),
    ],
)
def test_default_width_follows_sample_rate_of_stream(model, sample_rate_hz, expected_bits, tmp_path):
    directory = ps.generate(set_sample_rate(model, sample_rate_hz), "vhdl", tmp_path)
    assert (
        f"s_axis_tdata  : in  std_logic_vector({expected_bits - 1} downto 0)"
        in (directory / "psd_core.vhd").read_text()
    )
    assert ("needs a clock of 250 MHz" in (directory / "README.md").read_text()) == (sample_rate_hz > 1e9)


@pytest.mark.parametrize("samples_per_clock", [0, 3, 16, 2.0, "2"])
def test_invalid_samples_per_clock_is_rejected(samples_per_clock, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=r"--samples-per-clock is .*; expected 1, 2, 4 or 8"):
        ps.generate(MLP_MODEL, "vhdl", tmp_path, samples_per_clock=samples_per_clock)
