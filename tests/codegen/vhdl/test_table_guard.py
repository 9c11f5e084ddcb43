"""Cores with tables that GHDL 2 would synthesize as zero, simulated as Verilog."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Model
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import testbench, upload_stimulus, verilog
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import build_record_stimulus
from tests.support.models import make_gates_model, make_mlp_model
from tests.support.requirements import require_tools

RATIO_MODEL = make_gates_model(widths=(4, 29), hidden=())


def make_two_knot_model():
    document = RATIO_MODEL.model_dump(exclude_defaults=True)
    document["decision"]["cut"]["knots"] = (5000, 0)
    return Model.model_validate(document)


def make_linear_model(weight_mask=1, biases=(1, 2, -(2**29), 4 - 2**29)):
    """Return a single layer of 16-bit weights, with 4 outputs and 24 inputs. `weight_mask` is 0 for pruned weights."""
    model = make_mlp_model(points=24, baseline=None, hidden=(), classes=tuple("abcd"), bits=12)
    weights = np.random.default_rng(0).integers(-(2**15), 2**15, (4, 24)) * weight_mask
    document = model.model_dump(exclude_defaults=True)
    document["layers"][0].update(weights=weights.tolist(), biases=biases)
    return Model.model_validate(document)


OUTPUT_INDICES, INPUT_INDICES = np.indices((4, 24))
CASES = {
    "upload columns": (lambda: RATIO_MODEL, {"loadable": True, "samples_per_clock": 2}),
    "knots": (make_two_knot_model, {}),
    "first row": (lambda: make_linear_model((OUTPUT_INDICES < 2) | (INPUT_INDICES > 0)), {"multipliers": "dsp"}),
    "initial sums": (lambda: make_linear_model(biases=(99_999, 0, 0, 0)), {"event_rate": "10kHz"}),
    "constant outputs": (lambda: make_linear_model((OUTPUT_INDICES == 0) & (INPUT_INDICES < 2), (1, 2, 3, 4)), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * (name != "upload columns")) for name in CASES]
)
def test_verilog_keeps_tables_that_end_in_zeros(name, monkeypatch, tmp_path):
    require_tools("ghdl", "iverilog")
    monkeypatch.setattr(upload_stimulus, "_VARIANT_SAMPLES", 1)
    make_model, options = CASES[name]
    model = make_model()
    directory = OutputDirectory.open(ps.generate(model, "vhdl", tmp_path / "core", verilog=True, **options))
    architecture, records = Architecture.from_directory(directory), ps.random_records(model, 8)
    core_file = directory.get_file(verilog.VERILOG_SUFFIX)
    simulation = testbench.build_in_icarus(directory, architecture, tmp_path / "icarus", [core_file])
    upload_stimuli = upload_stimulus.build_upload_stimuli(model, architecture, records)
    stimulus = upload_stimuli[0] if upload_stimuli else build_record_stimulus(model, architecture, records)
    assert simulation.run_stimulus(stimulus).beats.tolist() == stimulus.beats.tolist()
