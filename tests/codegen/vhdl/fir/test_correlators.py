"""The VHDL correlators against a convolution."""

import numpy as np
import pytest

from pulsesmith.codegen.vhdl.fir import bounds, correlators
from tests.support.models import FIR_SHAPES, make_fir_model
from tests.support.requirements import require_tools
from tests.support.vhdl_blocks import BlockBench, Port, pack_lanes

EXTREME_TEMPLATES = [[-(2**17), 2**17 - 1, 0, 87381, -87381, 1, 109227], [0, 0, -4, 0, 0, -4, 0]]
SHAPES = FIR_SHAPES | {
    "extreme": {"taps": 7, "peak_tap_index": 2, "templates": EXTREME_TEMPLATES},
    "one-coefficient": {"taps": 2, "peak_tap_index": 0, "templates": [[0, -109227], [0, 0]], "bits": 8, "shift": 0},
}


def build_stimulus(fir, point_range, latency, output_bits):
    """Return the inputs and the expected outputs of random, worst-case and small points, each after a reset."""
    rng, clocks, expected = np.random.default_rng(0), [], []
    worst_case_points = [
        sign * np.sign(template) * point_range.high for template, sign in zip(fir.templates, (1, -1), strict=True)
    ]
    random_points = rng.integers(point_range.low, point_range.high + 1, 70)
    for points in (random_points, np.concatenate(worst_case_points), rng.integers(-3, 4, 9)):
        clocks.append({"reset": 1, "in_valid": 1, "in_point": point_range.high})
        expected = [outputs for outputs in expected if outputs[0] < len(clocks) - 1]
        sums = [np.convolve(points, template[::-1]) + 2**fir.shift // 2 >> fir.shift for template in fir.templates]
        for point, *correlations in zip(points, *sums, strict=False):
            expected.append((len(clocks) + latency, *(pack_lanes([value], output_bits) for value in correlations)))
            clocks.append({"in_valid": 1, "in_point": point})
            clocks += [{"in_point": point_range.low}] * rng.choice([0, 0, 0, 1, 3])
    return clocks + [{}] * latency, expected


@pytest.mark.parametrize("has_multipliers", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_correlators_match_convolution(shape, has_multipliers, tmp_path):
    require_tools("ghdl")
    model = make_fir_model(**SHAPES[shape])
    point_range = model.conditioning.compute_point_range(model.input.adc)
    output_bits = bounds.compute_ranges(model, model.fir, is_loadable=False).correlations.signed_bits
    block = correlators.build_block(model, model.fir, "psd", has_multipliers)
    inputs = [Port("in_point", "signed", point_range.signed_bits)]
    outputs = [Port(name, "signed", output_bits) for name in ("low_correlation", "high_correlation")]
    clocks, expected = build_stimulus(model.fir, point_range, block.latency, output_bits)
    assert BlockBench("psd_correlators", inputs, outputs, tmp_path).simulate(block, clocks) == expected
