"""The kernels of the Cortex-M3 and RV32, and the layer formats that they share with the Cortex-M0."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.targets.mcu.riscv import RV32IMC_BOARD
from tests.support.compilers import (
    BOARDS_BY_CORE,
    STRICT_FLAGS,
    assert_bit_exact_in_qemu,
    assert_bit_exact_without_library_calls,
    run_command,
)
from tests.support.models import make_gates_model, make_mlp_model, make_spectrum_model
from tests.support.requirements import require_tools
from tests.support.shapes import MODELS, replace_fields

CORES = ("cortex-m3", "rv32imc")
CLANG_TARGETS = {"cortex-m0": "arm-none-eabi", "cortex-m3": "arm-none-eabi", "rv32imc": "riscv32-unknown-elf"}
# Together, these use every primitive of the two kernels.
CI_CASES = [
    *((shape, core) for shape in ("padded", "front-end") for core in CORES),
    ("unsigned-16", "cortex-m3"),
    ("skipping", "rv32imc"),
    ("mlp-plain", "cortex-m3"),
    ("mlp-wide", "rv32imc"),
    ("fir-restorer", "rv32imc"),
]


@pytest.fixture(autouse=True)
def require_cross_tools(arm):
    require_tools(*RV32IMC_BOARD.architecture.packages_by_tool)


def replace_first_layer(model, **fields):
    first_layer, *other_layers = model.model_dump()["layers"]
    return replace_fields(model, layers=[first_layer | fields, *other_layers])


def make_offset_pair_model(**options):
    """Return a model whose first rows have extreme weights, on both sides of the limit of a 32-bit pair."""
    model = make_spectrum_model(size=32, hidden=(16,), **options)
    weights = np.array(model.layers[0].weights)
    for unit, weight in enumerate((32767, -32768, 30_000, -30_000, 0)):
        weights[unit] = weight
    return replace_first_layer(model, weights=weights.tolist())


def make_sparse_model():
    """Return a pruned MLP with one unit that has no weight, and one that has every weight."""
    model = make_mlp_model(points=21, hidden=(9,))
    return replace_first_layer(model, weights=[[0] * 21, [-3] * 21, *model.layers[0].weights[2:]])


@pytest.mark.parametrize(
    ("shape", "core"),
    [
        pytest.param(shape, core, marks=() if (shape, core) in CI_CASES else pytest.mark.exhaustive)
        for shape in MODELS
        for core in CORES
    ],
)
def test_model_shape_is_bit_exact_without_library_calls(shape, core, tmp_path):
    assert_bit_exact_without_library_calls(MODELS[shape](), core, tmp_path)


# Each budget for the reference model is half of CMSIS-DSP's instructions.
@pytest.mark.parametrize(("core", "budget"), [("cortex-m3", 10_422), ("rv32imc", 12_064)])
def test_reference_model_and_long_search_meet_cost_budgets(reference_model, core, budget, tmp_path):
    for model, max_instructions in ((reference_model, budget), (MODELS["long-search"](), 1250)):
        verification = ps.verify(ps.generate(model, core, tmp_path), random=50)
        assert verification.bit_exact
        assert f"({core})" in verification.ran_on
        assert max_instructions / 2 < verification.cost.instructions <= max_instructions


@pytest.mark.parametrize("loadable", [False, True])
@pytest.mark.parametrize(
    ("make_model", "function_name"),
    [(make_offset_pair_model, "sum_small_pairs"), (make_sparse_model, "add_sparse_products")],
)
def test_layer_format_is_bit_exact_on_cortex_m0(make_model, function_name, loadable, tmp_path):
    directory = ps.generate(make_model(), "cortex-m0", tmp_path, loadable=loadable)
    assert function_name in (directory / "psd.c").read_text()
    assert ps.verify(directory, random=200).bit_exact


@pytest.mark.parametrize(
    "make_model", [lambda: make_offset_pair_model(bin_count=8), make_sparse_model], ids=["pairs", "sparse"]
)
def test_layer_format_is_bit_exact_without_optimization_and_in_portable_c(make_model, tmp_path):
    model = make_model()
    directory, records = ps.generate(model, "cortex-m0", tmp_path / "out"), ps.worst_cases(model)
    assert_bit_exact_in_qemu(model, "cortex-m0", directory, tmp_path, ["-O0"])
    assert (ps.compile(directory, flags=STRICT_FLAGS)(records) == model.reference(records)).all()


@pytest.mark.parametrize(
    ("core", "flag"),
    [
        ("cortex-m3", "-mno-unaligned-access"),
        ("rv32imc", "-march=rv32imac_zba_zbb"),
        *(pytest.param(core, flag, marks=pytest.mark.exhaustive) for core in CORES for flag in ("-O0", "-Os", "-O3")),
    ],
)
def test_kernel_is_bit_exact_with_other_compiler_flags(core, flag, tmp_path):
    model = MODELS["long-search"]()
    assert_bit_exact_in_qemu(model, core, ps.generate(model, core, tmp_path / "out"), tmp_path, [flag])


@pytest.mark.parametrize(
    ("core", "make_model", "flags"),
    [
        ("cortex-m0", make_sparse_model, ["-Os", "-fno-omit-frame-pointer"]),
        ("cortex-m4", MODELS["fir-packed"], ["-O0", "-ffixed-r9"]),
    ],
)
def test_assembly_is_bit_exact_with_reserved_registers(core, make_model, flags, tmp_path):
    model = make_model()
    assert_bit_exact_in_qemu(model, core, ps.generate(model, core, tmp_path / "out"), tmp_path, flags)


@pytest.mark.parametrize(
    ("core", "make_model"),
    [
        ("cortex-m0", make_offset_pair_model),
        ("cortex-m0", make_sparse_model),
        ("cortex-m3", lambda: make_spectrum_model(size=64)),
        ("rv32imc", lambda: make_gates_model(signed=True, polarity="positive", search=(2, 41))),
    ],
)
def test_kernel_is_bit_exact_with_clang(core, make_model, tmp_path):
    require_tools("clang")
    model = make_model()
    directory = ps.generate(model, core, tmp_path / "out")
    flags = [flag for flag in BOARDS_BY_CORE[core].compile_command[1:] if not flag.startswith("--specs")]
    flags += [f"--target={CLANG_TARGETS[core]}", "-ffreestanding", *STRICT_FLAGS]
    run_command("clang", *flags, "-c", directory / "psd.c", cwd=tmp_path)
    (directory / "psd.c").write_text("")
    assert_bit_exact_in_qemu(model, core, directory, tmp_path, ["psd.o"])
