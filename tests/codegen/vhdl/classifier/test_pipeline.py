"""The VHDL classifier, without the core around it, against the reference in GHDL."""

import numpy as np
import pytest

from pulsesmith.codegen.vhdl.block import Budget
from pulsesmith.codegen.vhdl.classifier import pipeline
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import load
from pulsesmith.model.results import CLIPPED, PILED_UP, TOO_SMALL
from pulsesmith.testing.vectors import generate_selftest_records, random_records, worst_cases
from tests.support.classifier_bench import check_classifier, create_layout
from tests.support.models import ALIGNED_MODELS, MLP_SHAPES, make_mlp_model
from tests.support.paths import FIXTURES
from tests.support.random_models import make_random_pipeline
from tests.support.requirements import require_tools
from tests.support.shapes import BACKGROUND_CASES, build_constant_model


@pytest.fixture
def directory(tmp_path):
    require_tools("ghdl")
    return tmp_path


def load_fixture(kind):
    return load(FIXTURES / f"format1-{kind}.json")


def generate_test_records(model, corner_case_count):
    corner_cases = worst_cases(model)
    return np.concatenate([corner_cases[:: -(-len(corner_cases) // corner_case_count)], random_records(model, 16)])


@pytest.mark.parametrize("shape", ["gates", "gates-ratio", "gates-three", "trained"])
def test_gates_accept_records_back_to_back(shape, directory):
    model = load_fixture("gates") if shape == "trained" else ALIGNED_MODELS[shape]()
    records = generate_test_records(model, 1000 if shape == "gates" else 120)
    assert set(model.reference(records)["reason"]) == {0, CLIPPED, TOO_SMALL, PILED_UP}
    block, _ = check_classifier(model, records, directory)
    assert block.interval == model.input.record_length


@pytest.mark.parametrize("shape", ["anchors-peak", "anchors-edge", "background-spectrum"])
def test_anchor_limits_and_background_cut_match_reference(shape, directory):
    model = ALIGNED_MODELS[shape]()
    check_classifier(
        model, np.concatenate([generate_selftest_records(model), worst_cases(model)[-40:]]), directory, reset_count=3
    )


@pytest.mark.parametrize("case", BACKGROUND_CASES)
def test_scores_at_and_next_to_background_cut_match_reference(case, directory):
    model = build_constant_model(*case[:3])
    check_classifier(model, random_records(model, 2), directory, reset_count=1)


def test_gate_sums_wider_than_32_bits_match_reference(directory):
    model = ALIGNED_MODELS["gates-wide"]()
    check_classifier(model, random_records(model, 8), directory, reset_count=1)


@pytest.mark.parametrize("shape", MLP_SHAPES)
def test_sample_networks_match_reference(shape, directory):
    model = make_mlp_model(**MLP_SHAPES[shape])
    check_classifier(model, generate_test_records(model, 24), directory, reset_count=3)


@pytest.mark.parametrize("shape", ["spectrum", "lowest-bins"])
def test_aligned_spectra_match_reference(shape, directory):
    model = ALIGNED_MODELS[shape]()
    check_classifier(model, generate_test_records(model, 16), directory, reset_count=3)


@pytest.mark.parametrize(("kind", "seed_count"), [("samples", 24), ("gates", 16), ("spectrum", 4)])
def test_random_stage_combinations_match_reference(kind, seed_count, directory):
    for seed in range(seed_count):
        model, seed_directory = make_random_pipeline(seed, kind), directory / str(seed)
        seed_directory.mkdir()
        check_classifier(model, generate_test_records(model, 24), seed_directory)


@pytest.mark.parametrize("samples_per_clock", [2, 4, 8])
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 30), marks=pytest.mark.exhaustive)], ids=str)
def test_random_gates_match_reference_in_every_lane(seeds, samples_per_clock, directory):
    for seed in seeds:
        model = make_random_pipeline(100 * samples_per_clock + seed, "gates")
        (seed_directory := directory / str(seed)).mkdir()
        check_classifier(model, generate_test_records(model, 24), seed_directory, samples_per_clock=samples_per_clock)


@pytest.mark.parametrize(
    ("shape", "samples_per_clock"), [("gates", 4), ("gates-ratio", 8), ("anchors-edge", 2), ("anchors-peak", 4)]
)
def test_wide_rejection_rules_match_reference(shape, samples_per_clock, directory):
    model = ALIGNED_MODELS[shape]()
    records = np.concatenate([generate_selftest_records(model), generate_test_records(model, 100)])
    assert PILED_UP in model.reference(records)["reason"]
    check_classifier(model, records, directory, reset_count=3, samples_per_clock=samples_per_clock)


@pytest.mark.parametrize("is_pruned", [True, False])
def test_leading_or_unweighted_baseline_adds_no_latency(is_pruned, directory):
    model = load_fixture("mlp") if is_pruned else make_mlp_model(start=8)
    block, latency = check_classifier(model, generate_test_records(model, 16), directory, reset_count=3)
    assert block.interval == model.input.record_length
    # The rest of the core takes 3 of the 16 clocks.
    assert latency <= block.latency <= 13


def test_linear_model_meets_latency_limit(directory):
    model = load_fixture("linear")
    block, latency = check_classifier(model, random_records(model, 8), directory, reset_count=2)
    assert block.interval == 256
    assert latency <= block.latency <= 384 - 3


def test_longer_interval_uses_fewer_multipliers(directory):
    model = load_fixture("mlp")
    shared_block, _ = check_classifier(model, random_records(model, 16), directory, Budget(2000, 80), reset_count=3)
    assert 64 < shared_block.interval <= 2000
    assert shared_block.dsp < pipeline.build_block(create_layout(model), "psd", Budget(64, 80)).dsp


def test_window_buffer_deeper_than_limit_is_rejected():
    with pytest.raises(PulsesmithError, match=r"buffer 100,010 samples .* maximum is 65,536: train on shorter records"):
        pipeline.build_block(create_layout(make_mlp_model(baseline=(100_000, 8))), "psd", Budget(10**6, 80))
