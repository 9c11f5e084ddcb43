"""The constants and inline functions of the generated header."""

import re

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model.results import TOO_SMALL
from pulsesmith.model.stages.energy import Calibration
from tests.support.compilers import (
    STRICT_FLAGS,
    assert_bit_exact,
    run_command,
)
from tests.support.models import make_gates_model
from tests.support.requirements import require_tools
from tests.support.shapes import (
    MODELS,
    replace_fields,
)


@pytest.mark.parametrize(
    ("shape", "reasons"),
    [
        ("plain", "TOO_SMALL"),
        ("gates", "CLIPPED TOO_SMALL PILED_UP"),
        ("anchors-edge", "CLIPPED TOO_SMALL PILED_UP OUT_OF_WINDOW"),
        ("fir-plain", "TOO_SMALL OTHER"),
        ("fir-two-classes", "TOO_SMALL CLIPPED OTHER"),
    ],
)
def test_header_defines_only_possible_reasons(shape, reasons, tmp_path):
    model = MODELS[shape]()
    header = (ps.generate(model, "c", tmp_path) / "psd.h").read_text()
    codes = dict(re.findall(r"#define PSD_REASON_(\w+) (\d)", header))
    assert list(codes) == reasons.split()
    # The run-time thresholds can reject any model's pulse as too small.
    assert {0, *map(int, codes.values())} == {TOO_SMALL, *model.reference(ps.worst_cases(model))["reason"]}
    assert f"#define PSD_LABEL_REJECTED {len(model.classes)}\n" in header


@pytest.mark.parametrize("name", ["\N{GREEK SMALL LETTER GAMMA}", "rejected?"])
def test_header_keeps_rejected_label_for_any_class_name(name, tmp_path):
    assert_bit_exact(make_gates_model(classes=(name, "n")), "c", tmp_path, random=4)
    assert "#define PSD_LABEL_REJECTED 2\n" in (tmp_path / "psd.h").read_text()


@pytest.mark.parametrize(("gain", "offset"), [(0.0371, -12.4), (1e-7, 0), (3.25, 7), (1.5e6, -1e9)])
def test_header_converts_charge_to_kevee(gain, offset, tmp_path):
    require_tools("gcc")
    model = replace_fields(make_gates_model(), calibration=Calibration(kevee_per_charge=gain, offset_kevee=offset))
    ps.generate(model, "c", tmp_path)
    charges = np.linspace(*model.conditioning.compute_charge_range(model.input.adc), 501).astype(int)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "psd.h"\n'
        'int main(void) { int q; while (scanf("%d", &q) == 1) printf("%lld\\n", (long long)psd_kevee(q)); }\n'
    )
    run_command("gcc", *STRICT_FLAGS, "main.c", "psd.c", "-o", "main", cwd=tmp_path)
    output = np.array(run_command("./main", cwd=tmp_path, input=" ".join(map(str, charges))).split(), dtype=float)
    assert np.abs(output - model.calibration.kevee(charges)).max() < 0.501


def test_header_rejects_calibration_that_overflows(tmp_path):
    model = replace_fields(make_gates_model(), calibration=Calibration(kevee_per_charge=1e30, offset_kevee=0))
    with pytest.raises(ps.PulsesmithError, match="calibration reaches"):
        ps.generate(model, "c", tmp_path)
