"""The instructions, flash and RAM of the generated C."""

import pytest

import pulsesmith as ps
from pulsesmith.model.cost_model import estimate_instructions
from tests.support.models import add_energy_stages, make_gates_model, make_spectrum_model
from tests.support.shapes import (
    MODELS,
    make_coarse_fir_model,
    requantize_model,
)
from tests.support.workloads import read_clyc, read_ej309


@pytest.mark.parametrize(("core", "budget"), [("cortex-m4", 5405), ("cortex-m0", 17_600), ("cortex-m55", 1460)])
def test_reference_model_meets_cost_budget(reference_model, core, budget, arm, tmp_path):
    assert (reference_model.conditioning.baseline.length, reference_model.conditioning.window.points) == (16, 256)
    verification = ps.verify(ps.generate(reference_model, core, tmp_path))
    assert verification.bit_exact
    assert f"({core})" in verification.ran_on
    assert budget / 2 < verification.cost.instructions <= budget
    assert 1000 < verification.cost.flash_bytes <= 18_000
    assert 512 < verification.cost.ram_bytes <= 1500


def test_fir_with_64_taps_meets_cost_budget(arm, tmp_path):
    assert (
        ps.verify(ps.generate(make_coarse_fir_model(bits=12), "cortex-m4", tmp_path), random=100).cost.instructions
        <= 7500
    )


# Sized like the candidates of `auto` for a fast scintillator and for a slow one.
FAST_SCINTILLATOR, SLOW_SCINTILLATOR = {"search": (14, 25)}, {"search": (10, 235), "edge": 4, "block": 40}


CANDIDATES = {
    "ratio": lambda: requantize_model(make_gates_model(widths=(31, 44), hidden=(), **FAST_SCINTILLATOR)),
    "gates": lambda: requantize_model(make_gates_model(widths=(3, 4) * 12, hidden=(), **FAST_SCINTILLATOR)),
    "network": lambda: requantize_model(make_gates_model(widths=(3, 4) * 12, **FAST_SCINTILLATOR), 16),
    "long-gates": lambda: requantize_model(
        make_gates_model(widths=(5, 40, 440) * 4, bits=10, start=100, **SLOW_SCINTILLATOR), 8
    ),
    "spectrum": lambda: add_energy_stages(make_spectrum_model(size=64, start=9), **FAST_SCINTILLATOR),
    "lowest-bins": lambda: add_energy_stages(
        make_spectrum_model(points=150, bin_count=64, hidden=(16,)), **FAST_SCINTILLATOR
    ),
    "samples_per_point": lambda: add_energy_stages(
        make_spectrum_model(decimation=8, samples_per_point=8, start=9), **SLOW_SCINTILLATOR
    ),
}


@pytest.mark.parametrize("shape", CANDIDATES)
def test_estimated_cost_matches_measurement(shape, arm, tmp_path):
    model = CANDIDATES[shape]()
    instruction_count = ps.verify(ps.generate(model, "cortex-m4", tmp_path), random=100).cost.instructions
    unit_counts = [len(layer.biases) for layer in model.layers]
    assert estimate_instructions(model.conditioning, model.features, unit_counts) == pytest.approx(
        instruction_count, rel=0.2
    )


def test_search_of_86_samples_meets_cost_budget(arm, tmp_path):
    assert ps.verify(ps.generate(MODELS["long-search"](), "cortex-m4", tmp_path), random=100).cost.instructions <= 850


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["ej309", "clyc"])
def test_default_model_meets_cost_budget_and_estimate(detector, data, arm, tmp_path):
    if detector == "ej309":
        gammas, pulses = read_ej309().values()
        model = ps.train({"gamma": gammas, "neutron": pulses}, mixed="neutron")
    else:
        model = ps.train(pulses := read_clyc())
    verification = ps.verify(ps.generate(model, "cortex-m4", tmp_path), pulses.records[:5000])
    assert verification.bit_exact
    assert verification.cost.instructions <= 850 or detector == "clyc"
    # Without a recording, the worst cases must still reach nearly the slowest path.
    assert ps.verify(tmp_path, random=0).cost.instructions >= 0.98 * verification.cost.instructions
    (estimate,) = (candidate.instructions for candidate in model.training.candidates if candidate.is_selected)
    assert estimate == pytest.approx(verification.cost.instructions, rel=0.2)
