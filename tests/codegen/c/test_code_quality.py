"""Static checks of the generated C."""

import re

import pytest

import pulsesmith as ps
from pulsesmith.codegen.c.misra import DEVIATIONS
from tests.support.compilers import run_command
from tests.support.requirements import require_tools
from tests.support.shapes import MODELS

CORTEX_M4_MACROS = ["-D__GNUC__=12", "-D__arm__", "-D__thumb2__", "-D__ARM_FEATURE_SIMD32"]
IDENTITY_OPERATION = re.compile(
    r"(?:<<|>>|[+^]) (?:0|0x0+)u?\b(?!\.)|\* 1\b(?! <<)|nonnegative\((?:\(\w+\))?clip_\d+\(.*, 0, "
)


@pytest.mark.parametrize(
    ("shape", "target", "macros"),
    [
        ("front-end", "c", ["-DPORTABLE"]),
        ("long-search", "cortex-m4", CORTEX_M4_MACROS),
        ("plain", "cortex-m0", ["-D__GNUC__=12", "-D__arm__", "-D__thumb__"]),
        ("long-search", "rv32imc", ["-D__GNUC__=12", "-D__riscv_mul", "-D__riscv_xlen=32"]),
        pytest.param("padded", "cortex-m3", ["-D__GNUC__=12", "-D__thumb2__"], marks=pytest.mark.exhaustive),
        ("fir-restorer", "cortex-m55", [*CORTEX_M4_MACROS, "-D__ARM_FEATURE_MVE"]),
    ],
)
def test_misra_violations_are_documented_deviations(shape, target, macros, tmp_path):
    require_tools("cppcheck")
    ps.generate(MODELS[shape](), target, tmp_path)
    # With a -D option, cppcheck checks only that preprocessor configuration.
    options = [
        "--quiet",
        "--addon=misra",
        "--std=c99",
        "--platform=unix32",
        "--template={id}",
        "--output-file=findings",
    ]
    run_command("cppcheck", *options, *macros, "psd.c", cwd=tmp_path)
    reported_rules = {line.removeprefix("misra-c2012-") for line in (tmp_path / "findings").read_text().splitlines()}
    assert "2.5" in reported_rules, "the MISRA add-on did not run"
    assert reported_rules - {rule for deviation in DEVIATIONS for rule in deviation.rules} == set()
    assert DEVIATIONS[-1].reason in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("shape", ["front-end", "mlp-imported", "plain", "gates-three", "fir-restorer"])
def test_source_has_no_identity_operations(shape, tmp_path):
    source = (ps.generate(MODELS[shape](), "cortex-a53", tmp_path) / "psd.c").read_text()
    assert IDENTITY_OPERATION.findall(re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)) == []
