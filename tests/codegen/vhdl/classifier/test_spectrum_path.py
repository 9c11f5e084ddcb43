"""The VHDL scaler, FFT and quotient in GHDL, each against the corresponding stage of the reference."""

import re
from fractions import Fraction
from math import floor

import numpy as np
import pytest

from pulsesmith.codegen.vhdl.classifier import quotient, scaler
from pulsesmith.model import Model
from pulsesmith.model.arithmetic import INT32
from pulsesmith.testing.vectors import random_records, worst_cases
from tests.support.classifier_bench import create_layout
from tests.support.models import make_mlp_model, make_spectrum_model
from tests.support.requirements import require_tools
from tests.support.vhdl_blocks import BlockBench, Port

RESET = [{"reset": 1}]
# The maximum number of clocks that a test of one shape simulates.
MAX_CLOCKS = 12_000


def modify_stage(model, stage_name, **changes):
    document = model.model_dump(exclude_defaults=True)
    return Model.model_validate(document | {stage_name: document[stage_name] | changes})


SCALERS = {
    "reference": lambda: make_spectrum_model(bits=14),
    "smallest": lambda: make_spectrum_model(size=32, bits=8, signed=True, polarity="positive", baseline=(0, 2)),
    "padded": lambda: make_spectrum_model(
        size=128, points=21, decimation=3, samples_per_point=3, baseline=(2, 4), start=6
    ),
    "two-points": lambda: make_spectrum_model(size=32, points=2, bits=16, baseline=(0, 1)),
    "widest": lambda: make_spectrum_model(size=32, bits=16, decimation=64, samples_per_point=63, baseline=(0, 256)),
    "nominal": lambda: make_spectrum_model(size=64, nominal_charge=5000, polarity="positive"),
    "largest-nominal": lambda: make_spectrum_model(size=32, nominal_charge=32_704 << 16),
    "small-area": lambda: modify_stage(make_spectrum_model(size=32), "conditioning", area=40),
    "network": lambda: make_mlp_model(normalise=True, points=37),
    "fixed-baseline": lambda: make_mlp_model(normalise=True, points=5, baseline=None, polarity="negative"),
}
SPECTRA = {
    **{str(size): lambda size=size: make_spectrum_model(size=size, bits=14) for size in (32, 64, 128, 256, 512, 1024)},
    "lowest": lambda: make_spectrum_model(size=128, bin_count=11, points=100),
    "lowest-two": lambda: make_spectrum_model(size=32, bin_count=2),
    "small-area": SCALERS["small-area"],
}
QUOTIENTS = {
    "reference": lambda: make_spectrum_model(score_shift=12),
    "narrow": lambda: make_spectrum_model(size=32, hidden=(2,), score_shift=0),
    "widest": lambda: make_spectrum_model(size=32, score_shift=27),
    "three-classes": lambda: make_spectrum_model(size=32, classes=tuple("abc")),
    "small-area": lambda: modify_stage(make_spectrum_model(size=32, score_shift=0), "conditioning", area=3),
}


@pytest.fixture(autouse=True)
def required_tools():
    require_tools("ghdl")


def build_scaler(model):
    return scaler.build_block(create_layout(model), "psd")


def build_spectrum(model):
    layout = create_layout(model)
    return layout.features.build_block(layout, "psd")


def build_quotient(model):
    return quotient.build_block(create_layout(model), "psd")


def create_bench(block, top, directory):
    entity = block.units[top].partition("end entity")[0]
    ports = {"in": [], "out": []}
    for name, direction, vector_type, high in re.findall(r"(\w+) +: (in|out) +(\w+)\((\d+) downto 0\)", entity):
        ports[direction].append(Port(name, vector_type, int(high) + 1))
    return BlockBench(f"psd_{top}", ports["in"], ports["out"], directory)


def split_columns(bench, outputs):
    """Return the clocks of `outputs`, and the words and the width of each port."""
    times, *words = np.array(outputs).T
    return times, {port.name: (column, port.bits) for port, column in zip(bench.outputs, words, strict=True)}


def simulate_block(block, top, directory, clocks):
    bench = create_bench(block, top, directory)
    return split_columns(bench, bench.simulate(block, clocks))


def unpack_lanes(port, lane_count=1):
    """Return the two's-complement lanes of each word of `port`, with lane 0 in the lowest bits."""
    words, bits = port[0], port[1] // lane_count
    return ((words[:, None] >> bits * np.arange(lane_count)) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def generate_test_records(model, count):
    corner_cases = worst_cases(model)
    selected_indices = np.random.default_rng(0).permutation(len(corner_cases))[: count // 2]
    return np.concatenate([corner_cases[selected_indices], random_records(model, count - len(selected_indices))])


def build_scaler_inputs(model, records):
    """Return the inputs for each record. The baseline is valid only with the first point."""
    conditioning = model.conditioning
    baselines = conditioning.compute_baseline(records)[:, 0] * (
        conditioning.baseline.length if conditioning.baseline else 1
    )
    points = conditioning.window.extract_points(records[:, conditioning.window.start : conditioning.window.stop])
    return [
        [{"in_valid": 1, "in_point": point, "in_baseline": 0 if index else baseline} for index, point in enumerate(row)]
        for row, baseline in zip(points, baselines, strict=True)
    ]


def build_spectrum_inputs(model, records):
    pulse = model.conditioning(records)
    points = np.pad(pulse.points, [(0, 0), (0, model.width - pulse.points.shape[1])]).astype(int) % 2**16
    return [
        [{"in_valid": 1, "in_points": pair, "in_scaled_charge": charge, "in_divisor": divisor} for pair in row]
        for row, charge, divisor in zip(
            points[:, ::2] + (points[:, 1::2] << 16), pulse.scaled_charge, pulse.divisor, strict=True
        )
    ]


def schedule_records(records, block):
    """Return the clocks for `records`, mostly at the block's interval, and the clock of each record's last input."""
    clocks, last_input_clocks = [*RESET], []
    for index, record in enumerate(records):
        clocks += record
        last_input_clocks.append(len(clocks) - 1)
        clocks += [{}] * (max(block.interval - len(record), 0) + (index % 4 == 3) * (index // 4 * 7 % 45))
    return clocks + [{}] * (block.latency + block.interval), np.array(last_input_clocks)


def check_scaled_points(model, records, outputs):
    pulse, lane_count = model.conditioning(records), create_layout(model).features.point_lane_count
    padded_points = np.pad(pulse.points, [(0, 0), (0, model.width - pulse.points.shape[1])])
    np.testing.assert_array_equal(
        unpack_lanes(outputs["out_points"], lane_count).reshape(padded_points.shape), padded_points
    )
    for name in ("scaled_charge", "divisor"):
        expected = getattr(pulse, name).repeat(model.width // lane_count)
        np.testing.assert_array_equal(unpack_lanes(outputs[f"out_{name}"])[:, 0], expected)


def check_features(model, records, outputs):
    pulse, beats = model.conditioning(records), np.array(create_layout(model).features.list_beats(), dtype=float)
    is_used, order = ~np.isnan(beats), beats[~np.isnan(beats)].astype(int)
    assert sorted(order) == [*range(model.features.count)]
    features = unpack_lanes(outputs["out_features"], beats.shape[1]).reshape(len(records), *beats.shape)
    np.testing.assert_array_equal(features[:, is_used], model.features(pulse)[:, order])
    np.testing.assert_array_equal(unpack_lanes(outputs["out_divisor"])[:: len(beats), 0], pulse.divisor)


@pytest.mark.parametrize("shape", SCALERS)
def test_scaler_matches_reference_at_stated_latency(shape, tmp_path):
    model = SCALERS[shape]()
    block = build_scaler(model)
    records = generate_test_records(model, MAX_CLOCKS // block.interval)
    clocks, last_input_clocks = schedule_records(build_scaler_inputs(model, records), block)
    times, outputs = simulate_block(block, "scaler", tmp_path, clocks)
    check_scaled_points(model, records, outputs)
    times = times.reshape(len(records), -1)
    assert (np.diff(times) == 1).all()
    assert (times[:, -1] - last_input_clocks == block.latency).all()


@pytest.mark.parametrize("shape", ["smallest", "padded", "fixed-baseline"])
def test_scaler_maintains_interval_after_record_with_gaps(shape, tmp_path):
    model, rng = SCALERS[shape](), np.random.default_rng(0)
    block, records = build_scaler(model), generate_test_records(model, 40)
    inputs = build_scaler_inputs(model, records)
    for record in inputs[::3]:
        for _ in range(rng.integers(3 * block.interval)):
            record.insert(rng.integers(1, len(record)), {"in_point": 1, "in_baseline": 1})
    times, outputs = simulate_block(block, "scaler", tmp_path, schedule_records(inputs, block)[0])
    check_scaled_points(model, records, outputs)
    assert np.diff(times.reshape(len(records), -1)[:, 0]).min() == block.interval


@pytest.mark.parametrize("shape", SPECTRA)
def test_spectrum_matches_reference_at_stated_latency(shape, tmp_path):
    model = SPECTRA[shape]()
    block = build_spectrum(model)
    records = generate_test_records(model, MAX_CLOCKS // 2 // block.interval)
    clocks, last_input_clocks = schedule_records(build_spectrum_inputs(model, records), block)
    times, outputs = simulate_block(block, "spectrum", tmp_path, clocks)
    check_features(model, records, outputs)
    assert (times.reshape(len(records), -1)[:, -1] - last_input_clocks == block.latency).all()


def generate_quotient_cases(model, count):
    """Return margins of all magnitudes, and margins whose quotient is at or next to a tie or a limit of the score."""
    rng, shift = np.random.default_rng(0), model.decision.shift
    low, high = (bound >> shift for bound in model.decision.compute_numerator_range(model.compute_layer_ranges()[-1]))
    max_divisor = model.conditioning.area
    cases = [(margin, divisor) for margin in (low, high, 0, 1, -1) for divisor in (1, 2, max_divisor)]
    while len(cases) < count:
        divisor, margin = (
            int(max_divisor ** rng.random() + 0.5),
            int(rng.choice([-1, 1]) * (high - low) ** rng.random()),
        )
        cases.append((margin, divisor))
        for score in (*INT32, margin % 999 - 500):
            cases.append((((2 * score + 1) * divisor >> shift + 1) + int(rng.integers(-1, 2)), divisor))
    return np.array([(min(max(margin, low), high), divisor) for margin, divisor in cases], dtype=object)


def build_quotient_inputs(_model, cases):
    return [[{"in_valid": 1, "in_margin": margin, "in_divisor": divisor}] for margin, divisor in cases]


def check_scores(model, cases, outputs):
    exact_scores = [
        floor(Fraction(margin << model.decision.shift, divisor) + Fraction(1, 2)) for margin, divisor in cases
    ]
    assert unpack_lanes(outputs["out_score"])[:, 0].tolist() == [
        min(max(score, INT32.low), INT32.high) for score in exact_scores
    ]


@pytest.mark.parametrize("shape", QUOTIENTS)
def test_quotient_rounds_and_saturates_at_stated_latency(shape, tmp_path):
    model = QUOTIENTS[shape]()
    block, cases = build_quotient(model), generate_quotient_cases(model, 400)
    clocks, last_input_clocks = schedule_records(build_quotient_inputs(model, cases), block)
    times, outputs = simulate_block(block, "quotient", tmp_path, clocks)
    check_scores(model, cases, outputs)
    assert (times - last_input_clocks == block.latency).all()


# For each block: the functions that build it, build its inputs, and check its outputs.
BLOCKS = {
    "scaler": (build_scaler, build_scaler_inputs, check_scaled_points),
    "spectrum": (build_spectrum, build_spectrum_inputs, check_features),
    "quotient": (build_quotient, build_quotient_inputs, check_scores),
}


@pytest.mark.parametrize("top", BLOCKS)
def test_reset_in_any_clock_clears_all_state(top, tmp_path):
    model, (build_block, build_inputs, check_outputs) = (
        make_spectrum_model(size=64 if top == "spectrum" else 32),
        BLOCKS[top],
    )
    if top == "quotient":
        cases = generate_quotient_cases(model, 0)[[0, 5]]
    else:
        # The gain of the low-amplitude record would overflow the points of the high-amplitude one, if it survived the
        # reset.
        cases = random_records(model, 2)
        cases[1] = 100 + cases[1] % 3
    block, (interrupted_inputs, complete_inputs) = build_block(model), build_inputs(model, cases)
    clocks, valid_clocks, reset_clocks = [*RESET], [], range(1, len(interrupted_inputs) + block.latency + 1)
    for reset_clock in reset_clocks:
        clocks += (interrupted_inputs + [{}] * block.latency)[:reset_clock] + RESET
        start = len(clocks)
        clocks += complete_inputs + [{}] * max(block.latency, block.interval)
        valid_clocks += range(start, len(clocks))
    times, outputs = simulate_block(block, top, tmp_path, clocks)
    is_after_reset = np.isin(times, valid_clocks)
    check_outputs(
        model,
        cases[[1] * len(reset_clocks)],
        {name: (words[is_after_reset], bits) for name, (words, bits) in outputs.items()},
    )


@pytest.mark.slow
@pytest.mark.parametrize("top", BLOCKS)
def test_netlist_matches_reference_and_estimates(top, tmp_path):
    require_tools("yosys", "iverilog")
    model, (build_block, build_inputs, check_outputs) = (
        make_spectrum_model(size=64, bits=14, score_shift=12),
        BLOCKS[top],
    )
    block = build_block(model)
    cases = generate_quotient_cases(model, 40) if top == "quotient" else generate_test_records(model, 4)
    bench = create_bench(block, top, tmp_path)
    cost, outputs = bench.simulate_netlist(block, schedule_records(build_inputs(model, cases), block)[0])
    check_outputs(model, cases, split_columns(bench, outputs)[1])
    assert cost.dsp == block.dsp
    assert block.lut == pytest.approx(cost.lut, rel=0.3)
