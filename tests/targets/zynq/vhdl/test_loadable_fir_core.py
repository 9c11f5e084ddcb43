"""The switch of a loadable FIR core in a running stream, its overflow check, and its options."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.codegen.vhdl.parameters import UploadStatus
from pulsesmith.model import EVENT, Model
from pulsesmith.model.loadable.block import encode_block, pack_block, read_parameters
from pulsesmith.model.results import select_fields
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.interface import RECORD_MODE, STREAM_MODE
from pulsesmith.targets.zynq.vhdl import testbench
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.upload_stimulus import UploadStimulus
from pulsesmith.testing.parameters import generate_variant
from pulsesmith.testing.vectors import worst_cases
from tests.support.models import add_restorer, make_fir_model
from tests.support.netlist import simulate_netlist
from tests.support.requirements import require_tools

FIR = make_fir_model(taps=5, peak_tap_index=2, points=12, bits=10, height_weight=3, discharge_slope=40)


def build_core(model, tmp_path, **options):
    """Return the simulation of a loadable core of `model`, and an empty stimulus for it."""
    require_tools("ghdl")
    directory = OutputDirectory.open(ps.generate(model, "vhdl", tmp_path / "core", loadable=True, **options))
    architecture = Architecture.from_directory(directory)
    return testbench.build_in_ghdl(directory, architecture, tmp_path / "ghdl"), UploadStimulus(model, architecture)


def replace_decision(model, **settings):
    return Model.model_validate(dict(model) | {"decision": dict(model.decision) | settings})


@pytest.mark.parametrize(
    ("lane_count", "period"),
    [(1, 7), (2, 7), *(pytest.param(*case, marks=pytest.mark.exhaustive) for case in [(2, 25), (4, 9), (8, 49)])],
)
def test_running_stream_classifies_each_pulse_with_one_model_or_counts_it(lane_count, period, tmp_path):
    models = [FIR, replace_decision(generate_variant(FIR, seed=1), dead_time=0)]
    assert models[0].conditioning.fixed_baseline != models[1].conditioning.fixed_baseline
    pulses = np.zeros((48, period), int)
    pulses[:, 2:5] = np.random.default_rng(0).integers(60, 300, (len(pulses), 3))
    words = np.pad(pulses.ravel(), (0, 16)) + FIR.conditioning.fixed_baseline
    old_events, new_events = (select_fields(ps.Stream(model).push(words), EVENT).tolist() for model in models)
    assert len(old_events) == len(new_events) == len(set(old_events) - set(new_events)) == len(pulses)
    simulation, template = build_core(FIR, tmp_path, samples_per_clock=lane_count)

    # Each run commits at another phase of a pulse, and the samples continue through the switch.
    stimulus, run_count = UploadStimulus(FIR, template.architecture), 7
    for run_index in range(run_count):
        stimulus.send_block(encode_block(FIR))
        stimulus.write_registers(upload_commit=0)
        stimulus.wait_for_results()
        stimulus.write_registers(mode=STREAM_MODE)
        stimulus.send_block(encode_block(models[1]))
        split_index = 8 * period + run_index * lane_count
        stimulus.send_samples(words[:split_index])
        stimulus.write_registers(upload_commit=0)
        stimulus.send_samples(words[split_index:])
        stimulus.wait_clocks(len(words))
        stimulus.commands += [f"R {stimulus.registers[name].offset}" for name in ("upload_event", "dropped")]
    responses = simulation.run_stimulus(stimulus)

    expected = []
    for old_count, lost_count in responses.words.reshape(run_count, 2):
        assert old_count >= 4 and 0 < lost_count < len(pulses) - old_count
        expected += old_events[:old_count] + new_events[old_count + lost_count :]
    assert select_fields(responses.beats, EVENT).tolist() == expected


def test_wide_core_counts_a_pulse_that_overlaps_the_switch_if_no_other_pulse_follows(tmp_path):
    words = np.full(160, FIR.conditioning.fixed_baseline)
    words[16:24] += 200
    assert len(ps.Stream(FIR).push(words)) == 1
    simulation, stimulus = build_core(FIR, tmp_path, samples_per_clock=2)
    # The switch follows the first beat of the pulse, an inner one, or the last one.
    for split_index in (18, 22, 24):
        stimulus.write_registers(mode=STREAM_MODE)
        stimulus.send_block(encode_block(FIR))
        stimulus.send_samples(words[:split_index])
        stimulus.wait_for_results()
        stimulus.write_registers(upload_commit=0)
        stimulus.send_samples(words[split_index:])
        stimulus.wait_clocks(len(words))
        stimulus.commands.append(f"R {stimulus.registers['dropped'].offset}")
    responses = simulation.run_stimulus(stimulus)
    assert len(responses.beats) == 0
    assert responses.words.tolist() == [1, 1, 1]


def test_wide_core_counts_a_pulse_that_overflows_the_queue_if_no_other_pulse_follows(tmp_path):
    words = np.full(8000, FIR.conditioning.fixed_baseline)
    words[16:3200] += 200
    simulation, stimulus = build_core(FIR, tmp_path, samples_per_clock=4)
    stimulus.send_samples(words)
    stimulus.wait_clocks(len(words) // 4)
    stimulus.commands.append(f"R {stimulus.registers['dropped'].offset}")
    responses = simulation.run_stimulus(stimulus)
    assert len(responses.beats) == 0
    assert responses.words.tolist() == [1]


def test_core_accepts_exactly_the_blocks_whose_margin_fits_32_bits(tmp_path):
    model = make_fir_model(taps=3, peak_tap_index=1, points=6, bits=15, shift=1, templates=[[1, 2, 3], [40_000, 2, 1]])
    simulation, stimulus = build_core(model, tmp_path)
    stimulus.write_registers(mode=RECORD_MODE)
    for height_weight in (0, 4096, 1):
        max_norm = ((2**30 - 1 - height_weight * 2**15) * 2 - 2) // (2**15 - 1)
        templates = np.array([[-7, 9, max_norm - 16], [-(max_norm - 2), 1, -1]])
        settings = {"height_weight": height_weight, "tie_height": 0}
        variant = replace_decision(model, templates=templates.tolist(), **settings)
        for excess in ([[-1, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, -1]]):
            with pytest.raises(ValueError, match="the margin needs 33 bits"):
                replace_decision(model, templates=(templates + excess).tolist(), **settings)
            stimulus.send_block(pack_block(variant, read_parameters(variant) | {"templates": templates + excess}))
            stimulus.write_registers(upload_commit=0)
            stimulus.expect_status(UploadStatus.OUT_OF_RANGE)
        stimulus.write_registers(mode=RECORD_MODE)
        stimulus.send_block(encode_block(variant))
        stimulus.write_registers(upload_commit=0)
        stimulus.expect_switch(variant, 0)
        stimulus.finish_records(worst_cases(variant)[:40])
    responses = simulation.run_stimulus(stimulus)
    assert responses.words.tolist() == stimulus.words
    assert responses.beats.tolist() == stimulus.beats.tolist()


@pytest.mark.exhaustive
@pytest.mark.parametrize("lane_count", [1, 4])
def test_verify_compares_uploads_in_vhdl_and_verilog(lane_count, tmp_path):
    require_tools("ghdl", "yosys", "iverilog")
    path = ps.generate(add_restorer(FIR), "vhdl", tmp_path, loadable=True, verilog=True, samples_per_clock=lane_count)
    verification = ps.verify(path, random=40)
    assert verification.bit_exact, verification
    assert verification.also_compared["results amid uploads"] > 100
    assert verification.cost.dsp == 2 * FIR.decision.taps + 2


@pytest.mark.exhaustive
def test_loadable_netlist_matches_reference(tmp_path):
    require_tools("ghdl", "yosys", "iverilog")
    _, actual, expected = simulate_netlist(ps.generate(FIR, "vhdl", tmp_path, loadable=True), ps.random_records(FIR, 8))
    assert actual == expected


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"multipliers": "logic"}, "--multipliers logic builds the FIR's coefficients into its adders, so --loadable"),
        ({"board": "red-pitaya-pynq"}, r"130 DSP slices \(the maximum is 80\).*omit --loadable.*fewer --taps"),
    ],
)
def test_loadable_core_needs_dsp_slices(options, expected_message, tmp_path):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.generate(make_fir_model(), "vhdl", tmp_path, loadable=True, **options)
    assert not list(tmp_path.iterdir())
